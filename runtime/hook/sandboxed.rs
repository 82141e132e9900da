//! The host's own part in tool events: keeping a reviewer in its sandbox, and carrying commands out of one.

use anyhow::{Context, Result};

use super::Hook;
use crate::agents::Agent;
use crate::agents::answer::Answer;
use crate::command::{self, Run, request};
use crate::conversation::{Conversation, Focus};
use crate::pair::confine;
use crate::pair::owner::{Caller, Inquiry};
use crate::policy::grant::EventKind;
use crate::policy::manifest::Manner;
use crate::scene::Site;
use crate::session::SessionFile;

impl Hook {
    pub(super) fn for_sandbox(&self) -> Result<Answer> {
        let mut answer = Answer::default();
        let mentions_request =
            || self.payload.tool_response.as_ref().is_some_and(|response| response.get().contains(request::MARKER));
        match self.kind {
            EventKind::PreTool if self.agent == Agent::Codex && std::env::var_os(confine::VARIABLE).is_some() => {
                let line = self.payload.shell_line();
                let paths = &self.runtime.paths;
                let stored = SessionFile::peek(paths, self.agent, &self.payload.session_id).unwrap_or_default();
                let site = Site { session: stored.folder.as_deref(), cwd: &self.payload.cwd() };
                let confined = line.as_ref().and_then(|line| confine::sandboxed_line(paths, site.folder(), line));
                answer.input = confined.filter(|_| line.as_deref().and_then(request::lone_command).is_none());
            }
            EventKind::PreTool if self.is_muted_subagents_command()? => {
                answer.deny.push("[kibitz] this subagent works for a muted turn, so it cannot run that command".into());
            }
            EventKind::PostTool if mentions_request() => {
                let report = self.carry_out().unwrap_or_else(|error| {
                    crate::log::write(&self.runtime.paths, "command", &format!("{error:#}"));
                    Some(format!("[kibitz] error: the command was not carried out: {error:#}"))
                });
                answer.context.extend(report);
            }
            _ => {}
        }
        Ok(answer)
    }

    /// Whether a subagent that a muted turn left running is about to run a policy's command. The command itself
    /// would see no turn under way, and take it for the user's.
    fn is_muted_subagents_command(&self) -> Result<bool> {
        let Some(subagent) = &self.payload.agent_id else { return Ok(false) };
        let line = self.payload.shell_line().unwrap_or_default();
        let mut names = line.split("kibitz ").skip(1).filter_map(|rest| rest.split_whitespace().next());
        if !names.any(|name| command::find(&self.runtime.policies, name).is_some()) {
            return Ok(false);
        }
        let ledger = SessionFile::peek(&self.runtime.paths, self.agent, &self.payload.session_id)?.ledger;
        let path = self.payload.transcript_path.clone();
        let mut conversation = Conversation::new(&self.runtime, Some(self.agent), path, ledger, Focus::Back(0));
        Ok(conversation.task_muted(subagent) || conversation.is_told_to_mute(subagent))
    }

    /// Runs the command that the tool call asked for, if it did, and returns what it printed.
    fn carry_out(&self) -> Result<Option<String>> {
        let Some((line, output)) = self.payload.shell_line().zip(self.payload.shell_output()) else { return Ok(None) };
        let Some(mut args) = request::decode(&line, &output)? else { return Ok(None) };
        let name = args.remove(0);
        let (policy, command) =
            command::find(&self.runtime.policies, &name).context("no enabled policy has that command")?;
        let session = &self.payload.session_id;
        let standing = Inquiry::start(Some(self.agent)).finish(&self.runtime.paths, Some((self.agent, session)))?;
        let caller = Caller { agent: Some(self.agent), session: Some(session.clone()), standing };
        let caller = if command.manner == Manner::Plain { caller } else { caller.tolerated() };
        let hook = Some((self.payload.transcript_path.clone(), Focus::Within(self.payload.turn().cloned())));
        let output = command::run(
            &self.runtime,
            policy,
            Run { name: &name, args, caller, cwd: &self.payload.cwd(), hook, tool: false },
        )?;
        Ok(Some(format!(
            "[kibitz] `kibitz {name}` was carried out, with exit status {}.\n{}{}",
            output.code, output.stdout, output.stderr
        )))
    }
}
