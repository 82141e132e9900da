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
    pub warnings: Vec<String>,
    pub background_tasks: u32,
    pub session: String,
    /// Milliseconds since the Unix epoch. It moves only when a test moves it.
    pub now: u64,
    pub folders: Folders,
    pub model: Option<String>,
    pub standing: Standing,
    pub screen: Glance,
    pub usage: Option<ContextUse>,
    pub halted: bool,
    pub watched: bool,
    /// The notes of the checked messages and clears, oldest first. A clear's message is `/clear`.
    pub checked: Vec<(Message, String)>,
    pub confirmed: bool,
    /// By policy, scope and name. The policy under test publishes under its own name.
    pub published: BTreeMap<(String, Scope, String), Publication>,
    seed: u64,
    name: String,
    pub machine: machine::Machine,
    pub project: project::Project,
    pub(crate) grants: Vec<String>,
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
            warnings: vec![],
            background_tasks: 0,
            session: "session".into(),
            now: 1_800_000_000_000,
            folders: Folders { project: "/project".into(), cwd: "/project".into(), home: "/home/user".into() },
            model: None,
            standing: Standing::Owner(OwnPane {
                id: "%0".into(),
                identity: "pane".into(),
                processes: vec!["agent".into()],
            }),
            screen: Glance { hash: "still".into(), composer: Composer::Idle },
            usage: None,
            halted: false,
            watched: false,
            checked: vec![],
            confirmed: false,
            published: BTreeMap::new(),
            seed: 1,
            name: String::new(),
            machine: machine::Machine::default(),
            project: project::Project::default(),
            grants: vec![],
        }
    }

    pub fn setting(mut self, name: &str, value: Value) -> Self {
        self.settings.insert(name.into(), value);
        self
    }

    /// Calls the policy's handler.
    pub fn handle<P: Policy>(&mut self, event: Event) -> std::result::Result<Outcome, String> {
        let Description { name, grants, .. } = P::describe();
        HOST.set(Self { name, grants, ..self.clone() });
        let muted = self.turns.last().is_some_and(|turn| turn.muted && turn.state == State::Running);
        let context = Context { agent: Some(self.agent), session: Some(self.session.clone()), seat: self.seat, muted };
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

pub(crate) type Answer<T> = std::result::Result<T, Refusal>;

pub(crate) fn with_host<T>(call: impl FnOnce(&Host) -> T) -> T {
    HOST.with_borrow(call)
}

pub(crate) fn granted<T>(grant: &str, call: impl FnOnce(&mut Host) -> T) -> Answer<T> {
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

    pub fn background_tasks() -> Answer<u32> {
        granted("transcript:turn", |host| host.background_tasks)
    }

    pub fn usage() -> Answer<ContextUse> {
        granted("transcript:usage", |host| host.usage)?.ok_or(Refusal::Unavailable("there is no reply yet".into()))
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

    pub fn queue_checked(message: &Message, note: &str) -> Answer<()> {
        granted("send:self", |host| host.checked.push((message.clone(), note.into())))
    }

    pub fn clear(note: &str) -> Answer<()> {
        granted("send:clear", |host| host.checked.push((Message::to("self").text("/clear"), note.into())))
    }

    fn own_pane<T>(call: impl Fn(&mut Host) -> T) -> Answer<T> {
        granted("send:clear", &call).or_else(|_| granted("send:self", &call))
    }

    pub fn confirm() -> Answer<()> {
        own_pane(|host| host.confirmed = true)
    }

    pub fn halted() -> Answer<bool> {
        own_pane(|host| host.halted)
    }

    pub fn queue(message: &Message) -> Answer<()> {
        if message.steer {
            granted("send:steer", |_| ())?;
        }
        let labelled = !["self", "host", "reviewer"].contains(&message.to.as_str());
        let target = if labelled && granted("send:any", |_| ()).is_ok() { "any" } else { &message.to };
        granted(&format!("send:{target}"), |host| {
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

pub mod facts {
    use super::*;

    pub fn now() -> Answer<u64> {
        granted("facts:clock", |host| host.now)
    }

    /// The same on every run of a test, and different on every call.
    pub fn random(count: u32) -> Answer<Vec<u8>> {
        granted("facts:random", |host| {
            let mut next = || {
                host.seed = host.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                host.seed.to_be_bytes()[0]
            };
            (0..count).map(|_| next()).collect()
        })
    }

    pub fn paths() -> Answer<Folders> {
        granted("facts:paths", |host| host.folders.clone())
    }

    pub fn model() -> Answer<Option<String>> {
        granted("facts:model", |host| host.model.clone())
    }

    pub fn installed(program: &str) -> Answer<bool> {
        granted("facts:installed", |host| host.machine.installed.iter().any(|own| own == program))
    }

    pub fn staged() -> Answer<Vec<String>> {
        granted("facts:staged", |host| host.machine.staged.clone())
    }

    pub fn pane() -> Answer<Standing> {
        granted("facts:pane", |host| host.standing.clone())
    }

    pub fn screen(_rows: u32) -> Answer<Glance> {
        granted("facts:screen", |host| host.screen.clone())
    }

    pub fn watched() -> Answer<bool> {
        granted("facts:watcher", |host| host.watched)
    }

    pub fn publish(scope: Scope, name: &str, value: Option<&str>) -> Answer<()> {
        granted("facts:publish", |host| {
            let key = (host.name.clone(), scope, name.to_owned());
            match value {
                Some(value) => host.published.insert(key, Publication { value: value.into(), time: host.now }),
                None => host.published.remove(&key),
            };
        })
    }

    pub fn published(policy: &str, scope: Scope, name: &str) -> Answer<Option<Publication>> {
        granted(&format!("facts:from-{policy}"), |host| {
            host.published.get(&(policy.into(), scope, name.into())).cloned()
        })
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

    pub fn warn(text: &str) {
        HOST.with_borrow_mut(|host| host.warnings.push(text.into()));
    }
}
