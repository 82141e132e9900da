//! Running policies for show: as the host of a pair that is not there, with state that is thrown away.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::{Entry, Hook};
use crate::agents::Agent;
use crate::agents::payload::Payload;
use crate::agents::turn::{Origin, Prompt};
use crate::conversation::ledger::Ledger;
use crate::conversation::{Conversation, Focus};
use crate::dispatch::{Dispatched, Occasion, Sent, dispatch};
use crate::ids::TurnId;
use crate::pair::{Part, Seat};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::EventKind;
use crate::process::Pid;
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::Event;
use crate::scene::{Scene, Site};
use crate::session::SessionFile;
use crate::tmux::{Pane, Tmux};

pub struct Rehearsal {
    pub runtime: Arc<Runtime>,
    agent: Agent,
    seat: Seat,
    _state: TempDir,
}

/// What the policies did with one turn of a transcript.
pub struct Replayed {
    pub id: Option<TurnId>,
    pub sent: Vec<Sent>,
    pub failures: Vec<String>,
}

impl Rehearsal {
    /// `policies` makes the policies to try, given the paths that they are to use.
    pub fn new(paths: &Paths, agent: Agent, policies: impl FnOnce(&Paths) -> Result<Policies>) -> Result<Self> {
        let state = tempfile::Builder::new().prefix("kibitz-").tempdir().context("cannot make a temporary folder")?;
        let paths = Paths { state: state.path().join("state"), ..paths.clone() };
        let (server, id) = ("rehearsal".parse()?, "%0".parse()?);
        let host = Pane {
            server,
            id,
            window: "@0".parse()?,
            pid: Pid(0),
            dead: false,
            host: None,
            label: None,
            title: String::new(),
        };
        let reviewer = Pane {
            id: "%1".parse()?,
            host: Some(host.id.clone()),
            label: Some(agent.other().reviewer_label().parse()?),
            ..host.clone()
        };
        let seat = Seat::among(&Tmux::default(), &host.id.clone(), &[host, reviewer]).context("no seat")?;
        let policies = policies(&paths)?;
        Ok(Self { runtime: Arc::new(Runtime::new(paths, policies)), agent, seat, _state: state })
    }

    /// Handles one hook's payload. Returns what was done, and the answer that the agent would get.
    pub fn hook(&self, entry: Entry, input: &[u8]) -> Result<(Dispatched, Option<Value>)> {
        let payload = Payload::parse(input)?;
        let Some(kind) = entry.kind(&payload) else { return Ok(Default::default()) };
        let mut session = SessionFile::new(&self.runtime.paths, self.agent, &payload.session_id);
        session.create()?;
        if kind.is_tool() && payload.transcript_path.as_ref().is_none_or(|path| !path.exists()) {
            // A payload on its own has no prompt that could have muted it.
            session.data.ledger.clear = payload.turn().cloned();
        }
        let mut hook = Hook {
            runtime: Arc::clone(&self.runtime),
            agent: self.agent,
            kind,
            payload,
            session,
            seat: Some(self.seat.clone()),
            broken_config: false,
            rehearsal: true,
        };
        hook.follow_folder();
        let mut done = hook.apply(hook.plan(), None).inspect_err(|error| self.runtime.problem(error));
        if kind == EventKind::PreTool {
            let mut guarded = done.unwrap_or_default();
            hook.fail_closed(None, &mut guarded.answer);
            done = Ok(guarded);
        }
        let done = done?;
        hook.session.save()?;
        let answer = done.answer.render(self.agent, kind, &hook.payload.hook_event_name);
        Ok((done, answer))
    }

    /// Plays the prompts and the stop of every turn of a transcript, oldest first. `ledger` has the mutes that
    /// its session recorded.
    pub fn replay(&self, transcript: &Path, ledger: &Ledger, cwd: &Path) -> Result<Vec<Replayed>> {
        let conversation = |focus| {
            Conversation::new(&self.runtime, Some(self.agent), Some(transcript.to_owned()), ledger.clone(), focus)
        };
        let scene = |conversation| {
            let mut scene = Scene::new(conversation, Some("replay".parse()?), Some(self.seat.clone()), Site::at(cwd))?;
            scene.rehearsal = true;
            anyhow::Ok(Arc::new(scene))
        };
        let whole = scene(conversation(Focus::Back(0)))?;
        let mut count = 0;
        while whole.conversation().turn(count)?.is_some() {
            count += 1;
        }
        let play = |scene: &Arc<Scene>, kind, event, replayed: &mut Replayed| {
            let Ok(view) = scene.conversation().current() else { return };
            let occasion = Occasion { event, kind: Some(kind), muted: view.muted, bytes: view.bytes() };
            let done = dispatch(scene, &occasion, &Hook::handlers(&self.runtime, kind, Part::Host));
            replayed.sent.extend(done.sent);
            replayed.failures.extend(done.failures.iter().map(|failure| format!("{failure:#}")));
            self.runtime.report().records.clear();
        };
        (0..count)
            .rev()
            .map(|back| {
                let turn = whole.conversation().turn(back)?.cloned().unwrap_or_default();
                let mut replayed = Replayed { id: turn.ids.first().cloned(), sent: Vec::new(), failures: Vec::new() };
                let mut so_far = ledger.clone();
                for prompt in turn
                    .prompts
                    .iter()
                    .filter(|prompt| matches!(prompt.origin, Origin::User | Origin::Command | Origin::Peer))
                {
                    let prompts: Vec<Prompt> = vec![prompt.clone()];
                    let focus = Focus::Submitted { id: replayed.id.clone(), prompts };
                    let mut submitted = Conversation::new(&self.runtime, Some(self.agent), None, so_far.clone(), focus);
                    if let Some(id) = replayed.id.as_ref().filter(|_| submitted.muted()) {
                        so_far.mute(id);
                    }
                    play(&scene(submitted)?, EventKind::Prompt, Event::Prompt, &mut replayed);
                }
                if turn.state == crate::agents::turn::State::Done && turn.reply.is_some() {
                    whole.conversation().focus_on(back);
                    play(&whole, EventKind::Stop, Event::Stop(false), &mut replayed);
                }
                Ok(replayed)
            })
            .collect()
    }
}
