//! `kibitz audit`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::{log, ui};
use crate::audit::{self, Outcome, Record};
use crate::clock::Time;
use crate::ids::PolicyName;
use crate::overview::policies::{Report, report};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::Grant;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    log: Option<Log>,
    /// Exit 1 if a module has changed or a policy was given a grant that it does not ask for
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Log {
    /// List the calls into and out of policies
    Log {
        /// Only this policy's
        #[arg(long, value_name = "NAME")]
        policy: Option<PolicyName>,
        /// Only those refused for want of a grant, or withheld by a mute
        #[arg(long)]
        denied: bool,
        /// Only since then: 10m, 2h, 1d, 2027-01-02 or 2027-01-02T09:30
        #[arg(long, value_name = "WHEN", value_parser = since)]
        since: Option<Time>,
        /// Keep printing calls as they are made
        #[arg(short, long)]
        follow: bool,
        /// Print a JSON object a line
        #[arg(long)]
        json: bool,
    },
}

fn since(text: &str) -> Result<Time> {
    let now = jiff::ZonedDateTime::now();
    let ago = text.parse::<jiff::Span>().and_then(|span| now.checked_sub(span.abs())).map(|then| then.timestamp());
    let local = |_| {
        text.parse::<jiff::civil::DateTime>()?.to_zoned_datetime(now.time_zone().clone()).map(|then| then.timestamp())
    };
    let then =
        ago.or_else(|_| text.parse()).or_else(local).ok().context("expected a span such as 10m or 1d, or a date")?;
    Ok(Time(then.as_millisecond().max(0) as u64))
}

impl Report {
    fn print(&self) -> Result<()> {
        let counts =
            |counts: &BTreeMap<Grant, u64>| ui::list(counts.iter().map(|(grant, count)| format!("{grant} ×{count}")));
        let mut imports: Vec<_> = self
            .imports
            .iter()
            .filter_map(|name| name.trim_start_matches("kibitz:policy/").split(['@', '/']).next())
            .collect();
        imports.retain(|name| *name != "types");
        imports.dedup();
        ui::line(format_args!(
            "{} ({}, {})",
            self.name,
            self.module,
            if self.enabled { "enabled" } else { "disabled" }
        ))?;
        let rows = [
            ("sha256", self.digest.to_string()),
            ("imports", ui::list(imports)),
            ("asked for", ui::list(&self.requested)),
            (
                "holds",
                if self.holds == self.requested && !self.holds.is_empty() {
                    "all that it asked for".into()
                } else {
                    ui::list(&self.holds)
                },
            ),
            ("has used", counts(&self.used)),
            ("never used", ui::list(&self.unused)),
            ("was denied", counts(&self.denied)),
        ];
        let failures = (self.failures > 0).then(|| ("failed calls", self.failures.to_string()));
        let flows = self.flows.iter().map(|flow| ("worth a look", flow.clone()));
        let rows = rows
            .into_iter()
            .chain(failures)
            .chain(flows)
            .chain(self.faults.iter().map(|fault| ("FAULT", fault.clone())));
        ui::table([""; 2], rows.map(|(name, value)| [format!("  {name}"), value]))?;
        Ok(ui::line("")?)
    }
}

pub fn cmd_audit(paths: &Paths, args: Args) -> Result<ExitCode> {
    if let Some(Log::Log { policy, denied, since, follow, json }) = args.log {
        log::print(&audit::journal(paths), follow, |record: Record| {
            let wanted = policy.as_ref().is_none_or(|policy| *policy == record.policy)
                && (!denied || matches!(record.outcome, Outcome::Denied | Outcome::Withheld))
                && since.is_none_or(|since| record.time >= since);
            wanted.then(|| if json { serde_json::to_string(&record).unwrap_or_default() } else { line(&record) })
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let (policies, mut totals) = (Policies::load(paths)?, audit::totals(paths)?);
    let reports: Vec<_> =
        policies.0.iter().map(|policy| report(policy, totals.remove(&policy.name).unwrap_or_default())).collect();
    if args.json {
        ui::json(&reports)?;
    } else {
        reports.iter().try_for_each(Report::print)?;
    }
    let faulty: Vec<_> = reports.iter().filter(|report| !report.faults.is_empty()).map(|report| &report.name).collect();
    anyhow::ensure!(!args.check || faulty.is_empty(), "the check failed for: {}", ui::list(faulty));
    Ok(ExitCode::SUCCESS)
}

fn line(record: &Record) -> String {
    let Record { time, policy, call, grant, bytes, outcome, micros } = record;
    let grant = grant.as_ref().map_or("-".into(), Grant::to_string);
    format!(
        "{} {policy:<10} {call:<19} {grant:<19} {bytes:>7} B  {:<11} {micros:>6} µs",
        ui::moment(*time),
        outcome.word()
    )
}
