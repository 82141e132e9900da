//! The view of what each policy may do and has done.

use anyhow::Result;

use super::board::{Badge, Board, Item, Row, Tone};
use crate::audit::{self, Usage};
use crate::log::{self, Journal};
use crate::overview::policies::report;
use crate::paths::Paths;
use crate::policy::{Policies, Policy};

const FAILURES: usize = 3;

pub fn board(paths: &Paths) -> Result<Board> {
    let (mut policies, mut totals) = (Policies::load(paths)?.0, audit::totals(paths)?);
    policies.sort_by_key(|policy| !policy.enabled);
    let failed = totals.values().any(|usage| usage.failures > 0);
    let lines = if failed { std::fs::read(log::journal(paths).path).unwrap_or_default() } else { Vec::new() };
    let errors: Vec<_> = Journal::parse::<log::Entry>(&lines).rev().filter(|entry| entry.source == "error").collect();
    let items = policies.iter().map(|policy| item(policy, totals.remove(&policy.name).unwrap_or_default(), &errors));
    Ok(Board { items: items.collect(), ..Board::default() })
}

fn millis(micros: u64) -> String {
    format!("{:.2} ms", micros as f64 / 1000.0)
}

/// `errors` are the log's, newest first.
fn item(policy: &Policy, usage: Usage, errors: &[log::Entry]) -> Item {
    let name = policy.name.to_string();
    // To say more of a disabled one, it might have to be compiled.
    if !policy.enabled {
        let rows =
            vec![Row::new("", Tone::Plain, format!("It never runs. `kibitz policy enable {name}` turns it on."))];
        return Item { name, badges: vec![Badge::new("disabled", Tone::Dim)], rows, ..Item::default() };
    }
    let (calls, mean, slowest) = (usage.calls, usage.micros.checked_div(usage.calls).map(millis), usage.slowest_micros);
    let report = report(policy, usage);
    let troubles =
        [(report.faults.len() as u64, "faulty"), (report.failures, "failed"), (report.denied.values().sum(), "denied")];
    let troubles = troubles.into_iter().filter(|(count, _)| *count > 0);
    let mut badges: Vec<_> = troubles.map(|(count, word)| Badge::new(format!("{count} {word}"), Tone::Bad)).collect();
    badges.push(Badge::new(mean.as_ref().map_or("unused".into(), |mean| format!("{calls} × {mean}")), Tone::Dim));

    let mut rows: Vec<_> =
        policy.manifest().iter().map(|manifest| Row::new("", Tone::Plain, &manifest.about)).collect();
    rows.push(Row::new("module", Tone::Dim, format!("{}, {}", report.module, report.digest.short())));
    rows.extend(
        mean.map(|mean| {
            Row::new("calls", Tone::Dim, format!("{calls}, {mean} on average, {} at most", millis(slowest)))
        }),
    );
    rows.extend(report.faults.iter().map(|fault| Row::new("fault", Tone::Bad, fault)));
    if report.failures > 0 {
        let blame = format!("{}: ", policy.name.blame());
        let own = |error: &log::Entry| Some(Row::new("", Tone::Bad, error.text.split_once(&blame)?.1).at(error.time));
        let latest: Vec<_> = errors.iter().filter_map(own).take(FAILURES).collect();
        rows.push(Row::heading("Latest failures"));
        let none = "None is in the log. A command that refuses its arguments counts too, and says why to its caller.";
        rows.extend(latest.is_empty().then(|| Row::new("", Tone::Plain, none)).into_iter().chain(latest));
    }
    rows.extend((!report.denied.is_empty()).then(|| Row::heading("Denied")));
    rows.extend(
        report.denied.iter().map(|(grant, count)| Row::new(format!("{grant} ×{count}"), Tone::Bad, grant.meaning())),
    );
    rows.push(Row::heading("Grants"));
    rows.extend(report.requested.iter().map(|grant| match report.used.get(grant) {
        _ if !report.holds.contains(grant) => Row::new(format!("{grant} withheld"), Tone::Warn, grant.meaning()),
        Some(count) => Row::new(format!("{grant} ×{count}"), Tone::Good, grant.meaning()),
        None => Row::new(grant.to_string(), Tone::Dim, grant.meaning()),
    }));
    rows.extend((!report.flows.is_empty()).then(|| Row::heading("Worth a look")));
    rows.extend(report.flows.iter().map(|flow| Row::new("", Tone::Warn, format!("It {flow}."))));
    Item { name, badges, rows, ..Item::default() }
}
