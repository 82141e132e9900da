//! A host for native tests. Like the real one it gives a policy only what its description asks for,
//! withholds muted turns, and discards the effects of a call that fails.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::roles::handler::Guest;
use crate::*;

/// What a policy can see, and what it did.
#[derive(Clone, Debug)]
pub struct Host {
    pub agent: Agent,
    pub seat: Seat,
    /// Oldest first.
    pub turns: Vec<Turn>,
    pub settings: BTreeMap<String, Value>,
    pub stash: BTreeMap<(Scope, String), String>,
    pub sent: Vec<Message>,
    pub timers: Vec<(u32, String)>,
    pub notes: Vec<String>,
    grants: Vec<String>,
}

thread_local!(static HOST: RefCell<Host> = RefCell::new(Host::with([])));

impl Host {
    /// A Claude Code host of a pair, with this conversation.
    pub fn with(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self {
            agent: Agent::Claude,
            seat: Seat::Host,
            turns: turns.into_iter().collect(),
            settings: BTreeMap::new(),
            stash: BTreeMap::new(),
            sent: vec![],
            timers: vec![],
            notes: vec![],
            grants: vec![],
        }
    }

    pub fn setting(mut self, name: &str, value: Value) -> Self {
        self.settings.insert(name.into(), value);
        self
    }

    /// Calls the policy's handler.
    pub fn handle<P: Policy>(&mut self, event: Event) -> std::result::Result<Outcome, String> {
        HOST.set(Self { grants: P::describe().grants, ..self.clone() });
        let muted = self.turns.last().is_some_and(|turn| turn.muted && turn.state == State::Running);
        let context = Context { agent: Some(self.agent), session: Some("session".into()), seat: self.seat, muted };
        let outcome = Exports::<P>::handle(context, event)?;
        *self = HOST.with_borrow(Self::clone);
        Ok(outcome)
    }

    /// Runs `kibitz NAME ARGS`, as the user or as the model.
    pub fn run<P: Policy>(&mut self, line: &[&str], by_model: bool) -> std::result::Result<Outcome, String> {
        let args = line[1..].iter().map(|&arg| arg.into()).collect();
        self.handle::<P>(Event::Command(Invocation { name: line[0].into(), args, by_model }))
    }

    /// Calls the policy's filter.
    pub fn filter<P: Policy>(&self, text: &str) -> Result<String> {
        HOST.set(Self { grants: vec![], ..self.clone() });
        P::filter(text.into())
    }

    /// The text of each section of each message sent.
    pub fn texts(&self) -> Vec<&str> {
        self.sent.iter().flat_map(|message| &message.sections).map(|section| section.text.as_str()).collect()
    }
}

type Answer<T> = std::result::Result<T, Refusal>;

fn granted<T>(grant: &str, call: impl FnOnce(&mut Host) -> T) -> Answer<T> {
    HOST.with_borrow_mut(|host| match host.grants.iter().any(|held| held == grant) {
        true => Ok(call(host)),
        false => Err(Refusal::NotGranted(grant.into())),
    })
}

pub mod transcript {
    use super::*;

    fn readable(turn: &Turn) -> bool {
        !turn.muted || granted("transcript:muted", |_| ()).is_ok()
    }

    pub fn current() -> Answer<Turn> {
        let turn = granted("transcript:turn", |host| host.turns.last().cloned())?;
        Some(turn.ok_or(Refusal::Unavailable("there is no turn".into()))?).filter(readable).ok_or(Refusal::Muted)
    }

    pub fn recent(count: u32) -> Answer<Vec<Turn>> {
        let turns = granted("transcript:session", |host| host.turns.clone())?;
        Ok(turns.into_iter().rev().take(count as usize).filter(readable).collect())
    }
}

pub mod stash {
    use super::*;

    fn open<T>(scope: Scope, call: impl FnOnce(&mut BTreeMap<(Scope, String), String>) -> T) -> Answer<T> {
        let name = ["session", "pane", "pair", "project"][scope as usize];
        granted(&format!("stash:{name}"), |host| call(&mut host.stash))
    }

    pub fn get(scope: Scope, key: &str) -> Answer<Option<String>> {
        open(scope, |stash| stash.get(&(scope, key.into())).cloned())
    }

    pub fn put(scope: Scope, key: &str, value: &str) -> Answer<()> {
        open(scope, |stash| drop(stash.insert((scope, key.into()), value.into())))
    }

    pub fn append(scope: Scope, key: &str, value: &str) -> Answer<()> {
        open(scope, |stash| stash.entry((scope, key.into())).or_default().push_str(value))
    }

    pub fn delete(scope: Scope, key: &str) -> Answer<()> {
        open(scope, |stash| drop(stash.remove(&(scope, key.into()))))
    }

    pub fn list(scope: Scope, prefix: &str) -> Answer<Vec<String>> {
        let wanted = |(own, key): &(Scope, String)| (*own == scope && key.starts_with(prefix)).then(|| key.clone());
        open(scope, |stash| stash.keys().filter_map(wanted).collect())
    }
}

pub mod send {
    use super::*;

    pub fn queue(message: &Message) -> Answer<()> {
        if message.steer {
            granted("send:steer", |_| ())?;
        }
        granted(&format!("send:{}", message.to), |host| {
            if message.key.is_none() || host.sent.iter().all(|sent| sent.key != message.key) {
                host.sent.push(message.clone());
            }
        })
    }
}

pub mod timer {
    use super::*;

    pub fn set(delay_ms: u32, note: &str) -> Answer<()> {
        granted("timer", |host| host.timers.push((delay_ms, note.into())))
    }
}

pub mod settings {
    use super::*;

    pub fn get(name: &str) -> Option<Value> {
        HOST.with_borrow(|host| host.settings.get(name).cloned())
    }
}

pub mod log {
    use super::*;

    pub fn note(text: &str) {
        HOST.with_borrow_mut(|host| host.notes.push(text.into()));
    }
}
