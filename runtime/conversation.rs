//! Which prompts a reply answers, and whether a mute covers it.
//!
//! A background task's wake-up belongs to the turn that launched the task, and that turn may itself have been a
//! wake-up. Those turns are a turn's *ancestry*, and a mute on any of them covers it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::agents::turn::{Origin, Prompt, State, Turn, distinct};
use crate::agents::{Agent, Turns};
use crate::ids::{TaskId, TurnId};
use crate::limits;
use crate::runtime::Runtime;
use crate::session::Ledger;

/// How many of the newest turns a hook's own is looked for in.
const NEAR: usize = 3;
/// How many turns back the launch of a task is looked for, when only delay depends on finding it.
const LATELY: usize = 20;
const POLL: Duration = Duration::from_millis(20);

/// A turn as policies see it.
#[derive(Clone, Debug)]
pub struct View {
    pub id: Option<TurnId>,
    pub prompts: Vec<Tagged>,
    pub reply: Option<String>,
    pub state: State,
    pub muted: bool,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Tagged {
    pub text: String,
    pub origin: Origin,
    pub tags: Vec<String>,
}

impl View {
    pub fn bytes(&self) -> usize {
        self.prompts.iter().map(|prompt| prompt.text.len()).sum::<usize>() + self.reply.as_ref().map_or(0, String::len)
    }
}

/// The turn that an event is about.
#[derive(Clone)]
pub enum Focus {
    /// Prompts that were just submitted, and are not in the transcript yet.
    Submitted { id: Option<TurnId>, prompts: Vec<Prompt> },
    /// A turn that has just ended. Its reply may not be in the transcript yet.
    Stopped { id: Option<TurnId>, reply: Option<String>, running: Vec<TaskId> },
    /// A turn under way.
    Within(Option<TurnId>),
    /// The turn with this many after it.
    Back(usize),
}

pub struct Conversation {
    pub runtime: Arc<Runtime>,
    pub agent: Option<Agent>,
    pub path: Option<PathBuf>,
    ledger: Ledger,
    focus: Focus,
    /// How long to wait for the agent to write a turn.
    pub patience: Duration,
    reader: Option<Turns>,
    /// Newest first, as far as they have been read.
    turns: Vec<Turn>,
    /// The prompts of a turn, classified, and whether they mute it.
    classified: BTreeMap<usize, (Vec<Tagged>, bool)>,
    ancestries: BTreeMap<usize, Result<BTreeSet<usize>, String>>,
    current: Option<Result<View, String>>,
}

impl Conversation {
    pub fn new(
        runtime: &Arc<Runtime>,
        agent: Option<Agent>,
        path: Option<PathBuf>,
        ledger: Ledger,
        focus: Focus,
    ) -> Self {
        Self {
            runtime: Arc::clone(runtime),
            agent,
            path,
            ledger,
            focus,
            patience: if agent == Some(Agent::Claude) { limits::FLUSH_TIME } else { Duration::ZERO },
            reader: None,
            turns: Vec::new(),
            classified: BTreeMap::new(),
            ancestries: BTreeMap::new(),
            current: None,
        }
    }

    /// Moves to an earlier or later turn of what has been read, for a replay.
    pub fn focus_on(&mut self, back: usize) {
        (self.focus, self.current) = (Focus::Back(back), None);
    }

    /// The turn with `index` after it.
    pub fn turn(&mut self, index: usize) -> Result<Option<&Turn>> {
        while self.turns.len() <= index {
            let reader = match (&mut self.reader, self.agent, &self.path) {
                (Some(reader), ..) => reader,
                (reader, Some(agent), Some(path)) => reader.insert(agent.read_transcript(path)?),
                (_, None, _) => bail!("this is not an agent's session, so there is no transcript"),
                (.., None) => bail!("this session has no transcript yet"),
            };
            let Some(turn) = reader.next() else { break };
            self.turns.push(turn.context("cannot read the transcript")?);
        }
        Ok(self.turns.get(index))
    }

    /// Reads the transcript afresh until `found` is satisfied or patience runs out, and gives its last answer.
    fn await_flush<T>(&mut self, found: impl Fn(&mut Self) -> Result<Option<T>>) -> Result<Option<T>> {
        let start = Instant::now();
        loop {
            let answer = found(self);
            if matches!(answer, Ok(Some(_))) || start.elapsed() >= self.patience {
                return answer;
            }
            std::thread::sleep(POLL);
            (self.reader, self.turns) = (None, Vec::new());
        }
    }

    /// Whether the prompt hook has already found the event's turn muted.
    pub fn known_muted(&self) -> bool {
        match &self.focus {
            Focus::Submitted { id, .. } | Focus::Stopped { id, .. } | Focus::Within(id) => {
                id.as_ref().is_some_and(|id| self.ledger.is_muted(id))
            }
            Focus::Back(_) => false,
        }
    }

    /// Whether the event's turn is muted. One that cannot be told counts as muted.
    pub fn muted(&mut self) -> bool {
        self.known_muted() || self.current().map_or(true, |view| view.muted)
    }

    /// Whether the turn that launched `task` is muted, if it is among the latest.
    pub fn task_muted(&mut self, task: &TaskId) -> bool {
        self.launcher(task, 0..limits::RECENT_TURNS)
            .is_some_and(|index| self.view(index).map_or(true, |view| view.muted))
    }

    /// Whether the model is in the middle of a turn, so that a command run now is its own and not the user's.
    pub fn model_is_acting(&mut self) -> bool {
        let (open, prompt_is_enough) = (self.ledger.open.clone().map(|open| open.id), self.agent == Some(Agent::Codex));
        let stopped = self.ledger.stopped.clone();
        let end_unwritten = |turn: &Turn| {
            turn.state == State::Running && stopped.as_ref().is_some_and(|id| turn.ids.first() == Some(id))
        };
        let acting = self.await_flush(|this| {
            let turn = this.turn(0)?;
            let caught_up = open.as_ref().is_none_or(|id| turn.is_some_and(|turn| turn.ids.contains(id)));
            Ok(match turn.filter(|turn| turn.state == State::Running) {
                Some(turn) if end_unwritten(turn) => None,
                // Esc before any output leaves a prompt that looks the same until the model's call is written.
                Some(turn) => (turn.answered || prompt_is_enough).then_some(true),
                None => caught_up.then_some(false),
            })
        });
        match acting {
            Ok(Some(acting)) => acting,
            // Another program's hook made the model go on.
            _ if self.turns.first().is_some_and(end_unwritten) => true,
            // Only the prompt hook knows of this turn. If it is muted, the safe guess is that it is running.
            _ => open.is_some_and(|id| {
                self.ledger.is_muted(&id) && self.turns.first().is_none_or(|turn| !turn.ids.contains(&id))
            }),
        }
    }

    /// The event's turn.
    pub fn current(&mut self) -> Result<View> {
        let view = self.current.take().unwrap_or_else(|| {
            let view = self.locate().and_then(|index| self.view(index));
            view.map_err(|error| format!("cannot tell which prompt this turn answers: {error:#}"))
        });
        self.current.insert(view).clone().map_err(|why| anyhow!(why))
    }

    /// The ids of the prompts that the event's turn answers, newest first. No classifier runs.
    pub fn answered(&mut self) -> Result<Vec<TurnId>> {
        let ancestry = self.locate().and_then(|index| self.ancestry(index))?;
        let prompted = ancestry.into_iter().filter(|&index| !self.is_wake_up(index));
        Ok(prompted.flat_map(|index| self.turns[index].ids.clone()).collect())
    }

    /// Up to `count` turns, from the event's backwards. One whose prompt cannot be told is marked muted.
    pub fn recent(&mut self, count: usize) -> Result<Vec<View>> {
        let mut views = Vec::new();
        // Whatever the answer, this has put the event's turn first if it can be found.
        let _ = self.current();
        let first = if let Focus::Back(back) = self.focus { back } else { 0 };
        for index in first..first + count {
            let Some(turn) = self.turn(index)? else { break };
            let (id, reply, state) = (turn.ids.first().cloned(), turn.reply.clone(), turn.state);
            views.push(self.view(index).unwrap_or(View {
                id,
                prompts: Vec::new(),
                reply,
                state,
                muted: true,
                files: Vec::new(),
            }));
        }
        Ok(views)
    }

    /// Brings the event's turn into `turns`, and returns where it is.
    fn locate(&mut self) -> Result<usize> {
        match self.focus.clone() {
            Focus::Back(back) => {
                self.turn(back)?.context("the transcript has no turn")?;
                return Ok(back);
            }
            Focus::Submitted { id, prompts } => {
                self.put_first(Turn { ids: id.into_iter().collect(), prompts, ..Turn::default() })
            }
            Focus::Within(id) => self.find(id.as_ref(), None)?,
            Focus::Stopped { id, reply, running } => {
                self.find(id.as_ref(), reply.as_deref())?;
                self.finish(reply, &running);
            }
        }
        Ok(0)
    }

    fn put_first(&mut self, turn: Turn) {
        self.turns.insert(0, turn);
        self.classified.clear();
        self.ancestries.clear();
    }

    /// Makes the turn with `id` the first, from the transcript or else from what the prompt hook captured.
    /// It never settles for an earlier turn.
    fn find(&mut self, id: Option<&TurnId>, reply: Option<&str>) -> Result<()> {
        let search = |this: &mut Self| {
            for index in 0..NEAR {
                let Some(turn) = this.turn(index)? else { break };
                // Without an id, only the newest turn will do, and not if it already has another reply.
                let fits = || {
                    index == 0 && (turn.state == State::Running || reply.is_none() || turn.reply.as_deref() == reply)
                };
                if id.map_or_else(fits, |id| turn.ids.contains(id)) {
                    return Ok(Some(index));
                }
            }
            Ok(None)
        };
        let captured = self.ledger.open.clone().filter(|open| Some(&open.id) == id && !open.prompts.is_empty());
        if reply.is_some() && captured.as_ref().is_some_and(|open| open.prompts.len() > 1) {
            // Whether a later prompt was taken in, or waits for the next turn, is sure only once the reply is written.
            let replied = |this: &mut Self| Ok(search(this)?.filter(|&at| this.turns[at].reply.as_deref() == reply));
            let _ = self.await_flush(replied);
        }
        let found = if captured.is_some() { search(self) } else { self.await_flush(search) };
        let mut turn = match (found, &captured) {
            (Ok(Some(index)), _) => self.turns.drain(..=index).next_back().unwrap_or_default(),
            (_, Some(_)) => Turn::default(),
            (Ok(None), None) => bail!("it is not in the transcript, and its prompt was not captured"),
            (Err(error), None) => return Err(error),
        };
        if let Some(id) = id {
            turn.ids.retain(|own| own != id);
            turn.ids.insert(0, id.clone());
        }
        if let Some(mut captured) = captured.map(|open| open.prompts) {
            // A later capture may be queued for the next turn, so only the first is surely this one's.
            let later = captured.split_off(1);
            if turn.damaged || turn.prompts.is_empty() {
                (turn.prompts, turn.damaged) = (captured, false);
            }
            // A wake-up that the turn took in may not be written yet, and may carry a mute.
            if reply.is_none() || turn.reply.as_deref() != reply {
                let unwritten: Vec<_> = later
                    .into_iter()
                    .filter(|prompt| prompt.origin == Origin::WakeUp && !turn.prompts.contains(prompt))
                    .collect();
                turn.prompts.extend(unwritten);
            }
        }
        self.put_first(turn);
        Ok(())
    }

    /// Gives the first turn what only the Stop hook knows.
    fn finish(&mut self, reply: Option<String>, running: &[TaskId]) {
        if self.turns[0].reply != reply {
            // The transcript is behind, so a task that nothing else accounts for was launched in this turn.
            for task in running {
                if !self.ledger.running.contains(task) && self.launcher(task, 0..LATELY).is_none() {
                    self.turns[0].tasks.push(task.clone());
                }
            }
        }
        let waiting =
            self.kin(0).iter().any(|&index| self.turns[index].tasks.iter().any(|task| running.contains(task)));
        (self.turns[0].reply, self.turns[0].state) = (reply, if waiting { State::Waiting } else { State::Done });
    }

    fn launcher(&mut self, task: &TaskId, among: std::ops::Range<usize>) -> Option<usize> {
        among
            .map_while(|index| Some((index, self.turn(index).ok()??.tasks.contains(task))))
            .find_map(|(index, launched)| launched.then_some(index))
    }

    /// The turn at `index` and every turn that led to it through a background task.
    fn ancestry(&mut self, index: usize) -> Result<BTreeSet<usize>> {
        if !self.ancestries.contains_key(&index) {
            let ancestry = self.trace(index).map_err(|error| format!("{error:#}"));
            self.ancestries.insert(index, ancestry);
        }
        self.ancestries[&index].clone().map_err(|why| anyhow!(why))
    }

    fn trace(&mut self, index: usize) -> Result<BTreeSet<usize>> {
        let turn = &self.turns[index];
        ensure!(!turn.damaged, "a line of the transcript that may hold a prompt is damaged");
        ensure!(turn.prompts.iter().any(|prompt| prompt.origin != Origin::System), "the agent began it by itself");
        let wake_ups: Vec<_> = turn
            .prompts
            .iter()
            .filter(|prompt| prompt.origin == Origin::WakeUp)
            .map(|prompt| prompt.tasks.clone())
            .collect();
        let (mut ancestry, start) = (BTreeSet::from([index]), Instant::now());
        for names in wake_ups {
            for earlier in index.. {
                let turn = self.turn(earlier)?.filter(|_| !names.is_empty() && start.elapsed() < limits::IO_TIME);
                let turn = turn.context("it was woken by a background task that no turn in the transcript launched")?;
                let named = |tasks: &[TaskId]| tasks.iter().any(|task| names.contains(task));
                let launched = named(&turn.tasks) || named(&turn.calls);
                if earlier > index && (launched || named(&turn.steered)) {
                    ancestry.extend(self.ancestry(earlier)?);
                }
                if launched {
                    break;
                }
            }
        }
        Ok(ancestry)
    }

    fn is_wake_up(&self, index: usize) -> bool {
        self.turns[index].prompts.iter().all(|prompt| prompt.origin == Origin::WakeUp)
    }

    /// The turns whose work ends with this one: for a wake-up, its ancestry and their other wake-ups.
    fn kin(&mut self, index: usize) -> Vec<usize> {
        let ancestry = self.ancestry(index).ok().filter(|_| self.is_wake_up(index)).unwrap_or_else(|| [index].into());
        let oldest = ancestry.last().copied().unwrap_or(index);
        let mut related =
            |other| self.is_wake_up(other) && self.ancestry(other).is_ok_and(|theirs| !theirs.is_disjoint(&ancestry));
        (index..=oldest).filter(|&other| ancestry.contains(&other) || related(other)).collect()
    }

    fn classify(&mut self, index: usize) -> &(Vec<Tagged>, bool) {
        let turn = &self.turns[index];
        self.classified.entry(index).or_insert_with(|| {
            let mut muted = turn.ids.iter().any(|id| self.ledger.is_muted(id));
            let prompts = turn.prompts.iter().map(|prompt| match prompt.origin {
                origin @ (Origin::User | Origin::Command | Origin::Shell) => {
                    let classified = self.runtime.classify(&prompt.text);
                    muted |= classified.muted;
                    Tagged { text: classified.text, origin, tags: classified.tags }
                }
                origin => Tagged { text: prompt.text.clone(), origin, tags: Vec::new() },
            });
            (prompts.collect(), muted)
        })
    }

    fn view(&mut self, index: usize) -> Result<View> {
        let (mut prompts, mut muted) = (Vec::new(), false);
        for earlier in self.ancestry(index)?.into_iter().rev() {
            let (own, own_muted) = self.classify(earlier);
            prompts.extend(own.iter().filter(|prompt| earlier == index || prompt.origin != Origin::WakeUp).cloned());
            muted |= own_muted;
        }
        // A mute typed during one of the other wake-ups covers that one's files.
        let kin: Vec<_> = self
            .kin(index)
            .into_iter()
            .rev()
            .filter(|&other| other == index || muted || !self.classify(other).1)
            .collect();
        let files = distinct(kin.into_iter().flat_map(|other| self.turns[other].files.clone()).collect());
        let turn = &self.turns[index];
        Ok(View { id: turn.ids.first().cloned(), prompts, reply: turn.reply.clone(), state: turn.state, muted, files })
    }
}
