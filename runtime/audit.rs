//! The audit log: every call into a guest and out of one. It holds sizes, never text.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::files;
use crate::ids::{PolicyName, words};
use crate::log::Journal;
use crate::paths::{Kept, Paths};
use crate::policy::grant::Grant;

words! {
    Outcome {
        Ok = "ok",
        /// The policy does not hold the grant.
        Denied = "denied",
        /// It holds the grant, but the turn is muted.
        Withheld = "withheld",
        Unavailable = "unavailable",
        Invalid = "invalid",
        /// The guest returned an error, crashed, or went over a limit.
        Failed = "failed",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub time: Time,
    pub policy: PolicyName,
    /// The function, as the WIT names it.
    pub call: String,
    /// The grant that the call needs.
    pub grant: Option<Grant>,
    pub bytes: usize,
    pub outcome: Outcome,
    pub micros: u64,
}

pub fn journal(paths: &Paths) -> Journal {
    Journal { path: paths.kept(Kept::Audit) }
}

/// What one policy has done, over all time.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub used: BTreeMap<Grant, u64>,
    pub denied: BTreeMap<Grant, u64>,
    pub failures: u64,
    /// Calls into it, the time that they took together, and the longest.
    pub calls: u64,
    pub micros: u64,
    pub slowest_micros: u64,
}

type Totals = BTreeMap<PolicyName, Usage>;

/// Denied labels are a guest's own invention, so only so many are counted.
const DENIED_GRANTS: usize = 64;

/// In place of a call: the name has passed from one policy to another, whose totals start afresh.
const FORGOTTEN: &str = "(changed hands)";

/// Keeps what `policy` has done from being counted against the next one to have its name.
pub fn forget(paths: &Paths, policy: &PolicyName) -> Result<()> {
    if !totals(paths)?.contains_key(policy) {
        return Ok(());
    }
    let (time, policy, call) = (Time::now(), policy.clone(), FORGOTTEN.to_owned());
    write(paths, &[Record { time, policy, call, grant: None, bytes: 0, outcome: Outcome::Ok, micros: 0 }])
}

fn totals_path(paths: &Paths) -> PathBuf {
    paths.kept(Kept::AuditTotals)
}

/// The totals of the records that have been retired, and of those in `log`.
fn totals_with(paths: &Paths, log: &Path) -> Result<Totals> {
    let stored = files::optional(fs::read(totals_path(paths)))?;
    let mut totals: Totals = stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    for record in Journal::parse::<Record>(&files::optional(fs::read(log))?.unwrap_or_default()) {
        if record.call == FORGOTTEN {
            totals.remove(&record.policy);
            continue;
        }
        let usage = totals.entry(record.policy).or_default();
        if ["handler.handle", "classifier.classify", "filter.filter"].contains(&record.call.as_str()) {
            (usage.calls, usage.micros) = (usage.calls + 1, usage.micros.saturating_add(record.micros));
            usage.slowest_micros = usage.slowest_micros.max(record.micros);
        }
        usage.failures += u64::from(record.outcome == Outcome::Failed);
        match (record.grant, record.outcome) {
            (Some(grant), Outcome::Denied)
                if usage.denied.len() < DENIED_GRANTS || usage.denied.contains_key(&grant) =>
            {
                *usage.denied.entry(grant).or_default() += 1;
            }
            (None, _) | (_, Outcome::Denied) => {}
            (Some(grant), _) => *usage.used.entry(grant).or_default() += 1,
        }
    }
    Ok(totals)
}

pub fn totals(paths: &Paths) -> Result<Totals> {
    totals_with(paths, &journal(paths).path)
}

pub fn write(paths: &Paths, records: &[Record]) -> Result<()> {
    let retire =
        |log: &Path| files::write_private(&totals_path(paths), &serde_json::to_vec(&totals_with(paths, log)?)?);
    if records.is_empty() { Ok(()) } else { journal(paths).append(records, retire) }
}
