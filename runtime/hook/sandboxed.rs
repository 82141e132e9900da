//! The host's own part in tool events: keeping a reviewer in its sandbox, and carrying commands out of one.

use anyhow::{Context, Result};

use super::Hook;
use crate::agents::Agent;
use crate::agents::payload::Answer;
use crate::command::{self, Run, request};
use crate::conversation::Focus;
use crate::pair::confine;
use crate::pair::owner::{Caller, Inquiry};
use crate::policy::grant::EventKind;

impl Hook {
    pub(super) fn for_sandbox(&self) -> Result<Answer> {
        let mut answer = Answer::default();
        let mentions_request =
            || self.payload.tool_response.as_ref().is_some_and(|response| response.get().contains(request::MARKER));
        match self.kind {
            EventKind::PreTool if self.agent == Agent::Codex && std::env::var_os(confine::VARIABLE).is_some() => {
                let line = self.payload.shell_line();
                let confined = line
                    .as_ref()
                    .and_then(|line| confine::sandboxed_line(&self.runtime.paths, &self.payload.cwd(), line));
                answer.input = confined.filter(|_| line.as_deref().and_then(request::lone_command).is_none());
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

    /// Runs the command that the tool call asked for, if it did, and returns what it printed.
    fn carry_out(&self) -> Result<Option<String>> {
        let Some((line, output)) = self.payload.shell_line().zip(self.payload.shell_output()) else { return Ok(None) };
        let Some(mut args) = request::decode(&line, &output)? else { return Ok(None) };
        let name = args.remove(0);
        let (policy, _) = command::find(&self.runtime.policies, &name).context("no enabled policy has that command")?;
        let session = &self.payload.session_id;
        let standing = Inquiry::start(Some(self.agent)).finish(&self.runtime.paths, Some((self.agent, session)))?;
        let caller = Caller { agent: Some(self.agent), session: Some(session.clone()), standing };
        let hook = Some((self.payload.transcript_path.clone(), Focus::Within(self.payload.turn().cloned())));
        let output =
            command::run(&self.runtime, policy, Run { name: &name, args, caller, cwd: &self.payload.cwd(), hook })?;
        Ok(Some(format!(
            "[kibitz] `kibitz {name}` was carried out, with exit status {}.\n{}{}",
            output.code, output.stdout, output.stderr
        )))
    }
}
