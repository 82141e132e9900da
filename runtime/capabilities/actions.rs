//! Reading what the model did in a turn. A mute is enforced as for the turn's text.

use std::path::Path;

use super::transcript::turn;
use super::{Access, Reply, unavailable};
use crate::agents::steps::{Errand, Kind, Step};
use crate::policy::grant::Grant;
use crate::sandbox::wit::actions as wit;
use crate::sandbox::wit::types::Refusal;
use crate::scene::Scene;

fn step(step: Step, scene: &Scene) -> wit::Step {
    let relative = Path::new(&step.text).strip_prefix(&scene.project).ok().filter(|_| step.kind == Kind::Edit);
    let kind = match step.kind {
        Kind::Said => wit::StepKind::Said,
        Kind::Command => wit::StepKind::Command,
        Kind::Edit => wit::StepKind::Edit,
        Kind::Subagent => wit::StepKind::Subagent,
        Kind::Tool => wit::StepKind::Tool,
    };
    let text = relative.map(|path| path.to_string_lossy().into_owned()).unwrap_or(step.text);
    wit::Step { kind, text, failed: step.failed, output: step.output }
}

fn errand(Errand { task, started, work, .. }: Errand, scene: &Scene) -> wit::Errand {
    wit::Errand {
        task,
        started_ms: started.0,
        steps: work.steps.into_iter().map(|own| step(own, scene)).collect(),
        report: work.reply,
        input_tokens: work.input_tokens,
        output_tokens: work.output_tokens,
    }
}

impl wit::Host for Access {
    fn account_of(&mut self, id: String) -> Reply<Option<wit::Account>> {
        const CALL: &str = "actions.account-of";
        self.checked(CALL, Grant::ACTIONS, |access, scene| {
            let trusted = access.grants.contains(&Grant::MUTED);
            let read = || {
                let mut conversation = scene.conversation();
                let Some((view, ids)) = conversation.named(&id).map_err(unavailable)? else { return Ok(None) };
                if view.muted && !trusted {
                    return Err(Refusal::Muted);
                }
                let mut work = conversation.work(&ids).map_err(unavailable)?;
                conversation.withhold_muted(&mut work);
                Ok(Some((view, work)))
            };
            let Some((view, work)) = access.excusing_first(CALL, read)? else {
                return Ok((None, 0));
            };
            access.note_muted_read(CALL, std::slice::from_ref(&view));
            let bytes = view.bytes() + work.bytes();
            let account = wit::Account {
                turn: turn(view, scene),
                closed: work.closed,
                ended_ms: work.ended.map(|time| time.0),
                steps: work.steps.into_iter().map(|own| step(own, scene)).collect(),
                errands: work.errands.into_iter().map(|own| errand(own, scene)).collect(),
                omitted_errands: work.omitted_errands,
                input_tokens: work.input_tokens,
                output_tokens: work.output_tokens,
            };
            Ok((Some(account), bytes))
        })
    }

    fn shell_output(&mut self) -> Reply<Option<String>> {
        self.checked("actions.shell-output", Grant::ACTIONS, |access, scene| {
            access.unless_sealed()?;
            Ok((scene.shell_output.clone(), scene.shell_output.as_ref().map_or(0, String::len)))
        })
    }
}
