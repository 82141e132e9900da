//! Runs a policy's query, and again whenever its records change, for as long as it asks. `kibitz watch` and
//! `kibitz await` are such queries.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use serde_json::json;

use super::ui;
use crate::command::query;
use crate::pair::owner::Caller;
use crate::paths::project_root;
use crate::policy::Policy;
use crate::policy::manifest::{Command, Manner};
use crate::records::watcher::Watcher;
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::Output;
use crate::scene::Site;
use crate::{audit, probe, records};

/// Prints the output of every run but the last, which it returns.
pub fn follow(
    runtime: &Arc<Runtime>,
    policy: &Policy,
    command: &Command,
    args: &[String],
    site: Site<'_>,
) -> Result<Output> {
    let run = |note| {
        let result = query::run(runtime, policy, command, args.to_vec(), site, note);
        // A sandbox forbids this, and the answer is good all the same.
        let _ = audit::write(&runtime.paths, &std::mem::take(&mut runtime.report().records));
        result
    };
    let (mut output, mut again) = run(None)?;
    if again.is_none() {
        return Ok(output);
    }

    let (bell, rung) = mpsc::sync_channel(1);
    let session = Caller::session_without_tmux().filter(|_| command.manner == Manner::Watcher);
    let consumer = session.and_then(|(_, session)| probe::Consumer::attach(&runtime.paths, &session).ok());
    let folders = [
        Some(records::root(project_root(site.folder()), &policy.name)),
        consumer.as_ref().map(|own| own.folder().into()),
    ];
    let watch = |folder: &std::path::PathBuf| {
        let bell = bell.clone();
        Watcher::new(folder, move || _ = bell.try_send(()))
    };
    let mut watchers = folders.iter().flatten().map(watch).collect::<Result<Vec<_>>>()?;
    // Nothing was being watched during the first run.
    let _ = bell.try_send(());
    while let Some(wanted) = again {
        watchers.iter_mut().try_for_each(Watcher::arm)?;
        write!(io::stdout(), "{}", output.stdout)?;
        write!(io::stderr(), "{}", output.stderr)?;
        let _ = rung.recv_timeout(wanted.timeout);
        watchers.iter_mut().try_for_each(Watcher::arm)?;
        if consumer.as_ref().is_some_and(probe::Consumer::is_dismissed) {
            let stderr = "[kibitz] the session that this watched for has ended\n".into();
            return Ok(Output { stdout: String::new(), stderr, code: 0 });
        }
        for nonce in consumer.iter().flat_map(probe::Consumer::take) {
            let as_json = args.iter().any(|arg| arg == "--json");
            ui::line(if as_json {
                json!({"event": "probe", "nonce": nonce}).to_string()
            } else {
                format!("probe {nonce}")
            })?;
        }
        (output, again) = run(Some(wanted.note))?;
    }
    Ok(output)
}
