//! Commands that only read. They need no pane, so they never wait for tmux, and they work in an agent's sandbox.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::agents::Agent;
use crate::agents::status_line::StatusLine;
use crate::capabilities::records::{Again, Round};
use crate::conversation::{Conversation, Focus};
use crate::dispatch::{Occasion, Prepared};
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::Policy;
use crate::policy::manifest::{Command, Manner};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::{Event, Invocation, Output};
use crate::scene::{Scene, Site};
use crate::session::SessionFile;
use crate::text::visible;
use crate::{child, limits};

/// The folder of the session that this process is a command of, if it is one.
pub fn session_folder(paths: &Paths) -> Result<Option<PathBuf>> {
    let Some((agent, session)) = Caller::session_without_tmux() else { return Ok(None) };
    Ok(SessionFile::glance(paths, agent, &session)?.folder)
}

/// A status line goes by its input instead of `site`. `note` is what the run before asked to be given. The audit
/// records are left in the runtime's report.
pub fn run(
    runtime: &Arc<Runtime>,
    policy: &Policy,
    command: &Command,
    args: Vec<String>,
    site: Site<'_>,
    note: Option<String>,
) -> Result<(Output, Option<Again>)> {
    let (paths, draws) = (&runtime.paths, command.manner == Manner::StatusLine);
    let mut status = StatusLine::default();
    if draws {
        let [input] = child::read_all([std::io::stdin().as_fd()], limits::IO_TIME)
            .context("cannot read the status line's JSON on standard input")?;
        status = StatusLine::parse(&input);
    }
    let (agent, session) = match draws {
        true => (Some(Agent::Claude), status.session_id.clone()),
        false => Caller::session_without_tmux().unzip(),
    };
    let known = agent.zip(session.as_ref());
    let stored =
        known.map(|(agent, session)| SessionFile::glance(paths, agent, session)).transpose()?.unwrap_or_default();
    let found = || known.and_then(|(agent, session)| agent.find_transcript(paths, session));
    let transcript = status.transcript_path.clone().or_else(found).or(stored.transcript);
    let site = match draws {
        true => Site { session: stored.folder.as_deref(), cwd: status.cwd.as_deref().unwrap_or(site.cwd) },
        false => site,
    };

    let conversation = Conversation::new(runtime, agent, transcript, stored.ledger, Focus::Back(0));
    let mut scene = Scene::new(conversation, session, None, site)?;
    (scene.model, scene.window) = (status.model(), status.context_window);
    scene.round = Some(Round { note });
    let bytes = args.iter().map(String::len).sum();
    let event = Event::Command(Invocation { name: command.name.to_string(), args, by_model: false });
    let occasion = Occasion { event, kind: None, muted: false, bytes };
    let mut done = Prepared::new(&Arc::new(scene), &occasion, &[policy]).only_reading().commit(None);
    done.failures.pop().map_or(Ok(()), Err)?;
    let output = done.output.unwrap_or(Output { stdout: String::new(), stderr: String::new(), code: 0 });
    let stdout = if draws { coloured(&output.stdout) } else { visible(&output.stdout) };
    Ok((Output { stdout, stderr: visible(&output.stderr), code: output.code }, done.again))
}

/// As [`visible`], but the plain colours and their reset stay.
fn coloured(text: &str) -> String {
    let colours = ["0", "31", "32", "33", "34", "35", "36"];
    let restore = |text: String, code| text.replace(&format!("␛[{code}m"), &format!("\x1b[{code}m"));
    colours.into_iter().fold(visible(text), restore)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_status_line_may_have_colours_and_no_other_control() {
        assert_eq!(super::coloured("\x1b[31mred\x1b[0m\x1b[2J\x1b[8m"), "\x1b[31mred\x1b[0m␛[2J␛[8m");
    }
}
