//! The policies of one process, the pure roles that they play, and what there is to report at its end.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};

use crate::audit::{self, Outcome, Record};
use crate::capabilities::Access;
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::policy::grant::{Grant, Role};
use crate::policy::{Policies, Policy};
use crate::sandbox::wit::classifier::Classification;
use crate::sandbox::{Called, Export};
use crate::text::one_line;
use crate::{limits, log};

pub struct Runtime {
    pub paths: Paths,
    pub policies: Policies,
    report: Mutex<Report>,
}

#[derive(Default)]
pub struct Report {
    /// What the user has to be told.
    pub problems: Vec<String>,
    pub records: Vec<Record>,
    /// The handlers that did not fail. None until handlers have been called.
    pub answered: Option<Vec<PolicyName>>,
    /// What guests that import WASI printed. It may be conversation text, so it is never stored.
    pub stderr: String,
}

/// A prompt as the classifiers left it.
pub struct Classified {
    pub text: String,
    pub muted: bool,
    /// Whether it is muted for want of a classifier's word.
    pub failed: bool,
    pub tags: Vec<String>,
}

impl Runtime {
    pub fn new(paths: Paths, policies: Policies) -> Self {
        Self { paths, policies, report: Mutex::default() }
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Logs a failure, and keeps it to be told to the user.
    pub fn problem(&self, text: impl std::fmt::Display) {
        let text = one_line(&format!("{text:#}"), 600);
        let problems = &mut self.report().problems;
        if !problems.contains(&text) {
            log::write(&self.paths, "error", &text);
            problems.push(text);
        }
    }

    /// Writes out the audit records so far.
    pub fn write_audit(&self) {
        let records = std::mem::take(&mut self.report().records);
        if let Err(error) = audit::write(&self.paths, &records) {
            self.problem(error.context("the audit log is incomplete"));
        }
    }

    /// Records a call into a guest after the calls that it made.
    pub fn account<R>(&self, called: &mut Called<R>, call: &str, grant: Option<Grant>, bytes: usize, start: Instant) {
        let outcome = if called.result.is_ok() { Outcome::Ok } else { Outcome::Failed };
        called.access.record(call, grant, bytes, outcome, start);
        let mut report = self.report();
        report.records.append(&mut called.access.records);
        report.stderr += &called.stderr;
    }

    /// The enabled policies with a pure role. One that was given the role and cannot be read is an error.
    fn with_role(&self, role: Role) -> impl Iterator<Item = Result<&Policy>> {
        let holds = move |policy: &Policy| policy.holds(&Grant::Role(role)).with_context(|| policy.blame());
        self.policies.enabled().filter_map(move |policy| holds(policy).map(|holds| holds.then_some(policy)).transpose())
    }

    /// Runs the classifiers. If there is none, or one fails, the prompt is muted.
    pub fn classify(&self, prompt: &str) -> Classified {
        let mut classified = Classified { text: prompt.to_owned(), muted: false, failed: false, tags: Vec::new() };
        let mut count = 0;
        let result = self.with_role(Role::Classifier).try_for_each(|policy| {
            let policy = policy?;
            let own = self.classify_with(policy, &classified.text).with_context(|| policy.blame())?;
            classified.text = own.text;
            classified.muted |= own.muted;
            classified.tags.extend(own.tag.map(|tag| one_line(&tag, 32)));
            count += 1;
            anyhow::Ok(())
        });
        if let Err(error) =
            result.and_then(|()| if count == 0 { Err(anyhow!("no classifier is enabled")) } else { Ok(()) })
        {
            self.problem(format!("{error:#}; so the turn counts as muted"));
            (classified.failed, classified.muted) = (!classified.muted, true);
        }
        classified
    }

    fn classify_with(&self, policy: &Policy, text: &str) -> Result<Classification> {
        ensure!(text.len() <= limits::MESSAGE_BYTES, "the prompt is over the limit of {} bytes", limits::MESSAGE_BYTES);
        let start = Instant::now();
        let mut called =
            policy.load()?.call::<_, (Classification,)>(Export::CLASSIFY, Access::pure(policy)?, text.len(), [(text,)]);
        self.account(&mut called, "classifier.classify", Some(Grant::Role(Role::Classifier)), text.len(), start);
        Ok(called.result?.remove(0).0)
    }

    /// Runs the filters over the parts of one message or record. After an error it must not leave.
    pub fn filter(&self, texts: &mut [&mut String]) -> Result<()> {
        self.with_role(Role::Filter).try_for_each(|policy| {
            let policy = policy?;
            self.filter_with(policy, texts).with_context(|| policy.blame())
        })
    }

    fn filter_with(&self, policy: &Policy, texts: &mut [&mut String]) -> Result<()> {
        let (start, bytes) = (Instant::now(), texts.iter().map(|text| text.len()).sum());
        let inputs = texts.iter().map(|text| (text.as_str(),));
        let called =
            policy.load()?.call::<_, (Result<String, String>,)>(Export::FILTER, Access::pure(policy)?, bytes, inputs);
        let mut called =
            called.and_then(|outputs| outputs.into_iter().map(|(output,)| output.map_err(guest_error)).collect());
        self.account::<Vec<String>>(&mut called, "filter.filter", Some(Grant::Role(Role::Filter)), bytes, start);
        texts.iter_mut().zip(called.result?).for_each(|(text, filtered)| **text = filtered);
        Ok(())
    }
}

/// An error that a guest returned, made safe to show.
pub fn guest_error(text: String) -> anyhow::Error {
    anyhow!(one_line(&text, limits::NOTE_CHARS))
}
