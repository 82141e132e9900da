//! Reading the session's turns. This is where a mute is enforced.

use std::time::Instant;

use super::{Access, Reply, invalid, unavailable};
use crate::agents::turn::{Origin, State};
use crate::agents::usage::Usage;
use crate::audit::Outcome;
use crate::conversation::View;
use crate::limits;
use crate::policy::grant::{Grant, TranscriptScope};
use crate::sandbox::wit::transcript as wit;
use crate::sandbox::wit::types::Refusal;
use crate::scene::Scene;

impl Access {
    pub(super) fn note_muted_read(&mut self, call: &str, views: &[View]) {
        let bytes = views.iter().filter(|view| view.muted).map(View::bytes).reduce(|a, b| a + b);
        if let Some(bytes) = bytes {
            self.record(call, Some(Grant::MUTED), bytes, Outcome::Ok, Instant::now());
        }
    }
}

impl wit::Host for Access {
    fn usage(&mut self) -> Reply<wit::ContextUse> {
        let reading = |Usage { tokens, window, percent }| wit::Reading { tokens, window, percent };
        self.checked("transcript.usage", Grant::Transcript(TranscriptScope::Usage), |_, scene| {
            let (now, reported) = crate::meter::read(scene).map_err(unavailable)?;
            Ok((wit::ContextUse { now: reading(now), reported: reported.map(reading) }, 0))
        })
    }

    fn background_tasks(&mut self) -> Reply<u32> {
        self.checked("transcript.background-tasks", Grant::Transcript(TranscriptScope::Turn), |_, scene| {
            Ok((scene.conversation().background_tasks() as u32, 0))
        })
    }

    fn current(&mut self) -> Reply<wit::Turn> {
        const CALL: &str = "transcript.current";
        self.checked(CALL, Grant::Transcript(TranscriptScope::Turn), |access, scene| {
            let trusted = access.grants.contains(&Grant::MUTED);
            let view = access.clock.excusing(|| match scene.conversation() {
                conversation if conversation.known_muted() && !trusted => Err(Refusal::Muted),
                mut conversation => conversation.current().map_err(unavailable),
            })?;
            if view.muted && !trusted {
                return Err(Refusal::Muted.into());
            }
            access.note_muted_read(CALL, std::slice::from_ref(&view));
            let bytes = view.bytes();
            Ok((turn(view, scene), bytes))
        })
    }

    fn recent(&mut self, count: u32) -> Reply<Vec<wit::Turn>> {
        const CALL: &str = "transcript.recent";
        self.checked(CALL, Grant::Transcript(TranscriptScope::Session), |access, scene| {
            if count as usize > limits::RECENT_TURNS {
                return Err(invalid(&format!("at most {} turns can be read at once", limits::RECENT_TURNS)).into());
            }
            let read = || scene.conversation().recent(count as usize);
            let mut views = access.excusing_first(CALL, read).map_err(unavailable)?;
            views.retain(|view| !view.muted || access.grants.contains(&Grant::MUTED));
            access.note_muted_read(CALL, &views);
            let bytes = views.iter().map(View::bytes).sum();
            Ok((views.into_iter().map(|view| turn(view, scene)).collect(), bytes))
        })
    }
}

pub(super) fn turn(view: View, scene: &Scene) -> wit::Turn {
    let prompts = view.prompts.into_iter().map(|prompt| wit::Prompt {
        text: prompt.text,
        tags: prompt.tags,
        origin: match prompt.origin {
            Origin::User => wit::Origin::User,
            Origin::Command => wit::Origin::Command,
            Origin::Shell => wit::Origin::Shell,
            Origin::Peer => wit::Origin::Peer,
            Origin::WakeUp => wit::Origin::WakeUp,
            Origin::System => wit::Origin::System,
        },
    });
    let relative = |path: &std::path::PathBuf| {
        path.strip_prefix(&scene.project).unwrap_or(path).to_string_lossy().replace('\n', "␊")
    };
    wit::Turn {
        id: view.id.map(|id| id.to_string()).unwrap_or_default(),
        prompts: prompts.collect(),
        reply: view.reply,
        state: match view.state {
            State::Running => wit::State::Running,
            State::Waiting => wit::State::Waiting,
            State::Done => wit::State::Done,
            State::Interrupted => wit::State::Interrupted,
            State::Failed => wit::State::Failed,
        },
        muted: view.muted,
        files: view.files.iter().map(relative).collect(),
        moved_to: scene.moved_to().map(|root| root.to_string_lossy().into_owned()),
    }
}
