//! What a guest can reach. Every call goes through [`Access::checked`], which holds the grant check and the
//! audit record. Nothing changes outside until the guest has returned and its [`Effects`] are committed.

mod actions;
mod facts;
mod files;
pub mod guard;
mod panes;
mod paths;
pub mod records;
pub mod send;
mod sqlite;
pub mod stash;
pub mod timer;
mod transcript;

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use crate::audit::{Outcome, Record};
use crate::clock::Time;
use crate::ids::PolicyName;
use crate::limits;
use crate::policy::grant::Grant;
use crate::policy::{Policy, Settings};
use crate::sandbox::wit::types::Refusal;
use crate::sandbox::{Clock, Spent, wit};
use crate::scene::Scene;
use crate::text::one_line;

/// A value or a refusal for the guest, inside what may be a trap.
type Reply<T> = wasmtime::Result<Result<T, Refusal>>;

/// One guest's authority, for one call.
pub struct Access {
    /// None while it describes itself.
    policy: Option<PolicyName>,
    grants: Vec<Grant>,
    settings: Settings,
    /// None for the pure roles.
    scene: Option<Arc<Scene>>,
    /// Set when the event holds muted text, which must not be passed on.
    sealed: bool,
    calls: usize,
    pub clock: Clock,
    pub effects: Effects,
    pub records: Vec<Record>,
}

/// What a handler asked for.
#[derive(Default)]
pub struct Effects {
    pub sends: Vec<send::Outgoing>,
    pub stashes: Vec<stash::Stash>,
    pub records: Option<records::Records>,
    pub timers: Vec<timer::Request>,
    pub notes: Vec<String>,
    /// The notes that the user is to be shown.
    pub warnings: Vec<String>,
    /// Set when it lets a checked message go.
    pub confirmed: bool,
}

/// How a capability call went wrong.
enum Failure {
    Refused(Refusal),
    Trap(wasmtime::Error),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<wasmtime::Error> for Failure {
    fn from(trap: wasmtime::Error) -> Self {
        Self::Trap(trap)
    }
}

fn unavailable(why: impl std::fmt::Display) -> Refusal {
    Refusal::Unavailable(format!("{why:#}"))
}

/// The argument itself is left out: it may be conversation text, and a guest's error is logged.
fn invalid(rule: &str) -> Refusal {
    Refusal::Invalid(rule.to_owned())
}

impl Access {
    pub fn none() -> Self {
        Self {
            policy: None,
            grants: Vec::new(),
            settings: Settings::new(),
            scene: None,
            sealed: false,
            calls: 0,
            clock: Clock::start(),
            effects: Effects::default(),
            records: Vec::new(),
        }
    }

    /// Runs `work` off the guest's time if this is its first `call`, so that asking again and again is not free.
    fn excusing_first<T>(&mut self, call: &str, work: impl FnOnce() -> T) -> T {
        if self.records.iter().all(|record| record.call != call) { self.clock.excusing(work) } else { work() }
    }

    /// For a classifier or a filter: its settings, and no capability whatever it holds.
    pub fn pure(policy: &Policy) -> Result<Self> {
        Ok(Self { policy: Some(policy.name.clone()), settings: policy.settings(None)?, ..Self::none() })
    }

    pub fn handler(policy: &Policy, scene: &Arc<Scene>, sealed: bool) -> Result<Self> {
        Ok(Self {
            policy: Some(policy.name.clone()),
            grants: policy.grants()?,
            settings: policy.settings(scene.settings.get(&policy.name))?,
            scene: Some(Arc::clone(scene)),
            sealed,
            ..Self::none()
        })
    }

    pub fn record(&mut self, call: &str, grant: Option<Grant>, bytes: usize, outcome: Outcome, start: Instant) {
        let micros = start.elapsed().as_micros() as u64;
        let record =
            |policy| Record { time: Time::now(), policy, call: call.to_owned(), grant, bytes, outcome, micros };
        self.records.extend(self.policy.clone().map(record));
    }

    fn count_call(&mut self) -> wasmtime::Result<()> {
        self.calls += 1;
        Spent::check("calls to the host", self.calls, limits::HOST_CALLS)?;
        if self.clock.left().is_zero() { Err(Spent::time().into()) } else { Ok(()) }
    }

    /// Runs `body`, which returns its value and the bytes it moved, if the guest holds `grant`.
    fn checked<T>(
        &mut self,
        call: &str,
        grant: Grant,
        body: impl FnOnce(&mut Self, &Scene) -> Result<(T, usize), Failure>,
    ) -> Reply<T> {
        self.count_call()?;
        let start = Instant::now();
        let result = match self.scene.clone().filter(|_| self.grants.contains(&grant)) {
            Some(scene) => body(self, &scene),
            None => Err(Refusal::NotGranted(grant.to_string()).into()),
        };
        self.clock.charge(start.elapsed());
        let (outcome, bytes, reply) = match result {
            Ok((value, bytes)) => (Outcome::Ok, bytes, Ok(Ok(value))),
            Err(Failure::Trap(trap)) => (Outcome::Invalid, 0, Err(trap)),
            Err(Failure::Refused(refusal)) => {
                let outcome = match refusal {
                    Refusal::NotGranted(_) => Outcome::Denied,
                    Refusal::Muted => Outcome::Withheld,
                    Refusal::Unavailable(_) => Outcome::Unavailable,
                    Refusal::Invalid(_) => Outcome::Invalid,
                };
                (outcome, 0, Ok(Err(refusal)))
            }
        };
        self.record(call, Some(grant), bytes, outcome, start);
        reply
    }

    fn unless_sealed(&self) -> Result<(), Refusal> {
        if self.sealed { Err(Refusal::Muted) } else { Ok(()) }
    }
}

impl wit::types::Host for Access {}

impl wit::settings::Host for Access {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<wit::settings::Value>> {
        self.count_call()?;
        Ok(self.settings.get(&name).cloned())
    }
}

impl Access {
    /// The line to keep, unless this call may keep none.
    fn log_line(&mut self, call: &str, text: &str) -> wasmtime::Result<Option<String>> {
        self.count_call()?;
        Spent::check("log lines", self.effects.notes.len() + self.effects.warnings.len() + 1, limits::NOTES)?;
        let kept = self.scene.is_some() && !self.sealed;
        self.record(call, None, text.len(), if kept { Outcome::Ok } else { Outcome::Withheld }, Instant::now());
        Ok(kept.then(|| one_line(text, limits::NOTE_CHARS)))
    }
}

impl wit::log::Host for Access {
    fn note(&mut self, text: String) -> wasmtime::Result<()> {
        self.log_line("log.note", &text).map(|line| self.effects.notes.extend(line))
    }

    fn warn(&mut self, text: String) -> wasmtime::Result<()> {
        self.log_line("log.warn", &text).map(|line| self.effects.warnings.extend(line))
    }
}
