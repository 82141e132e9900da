//! `kibitz doctor` and `kibitz selftest`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::ui;
use crate::command::request;
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::setup::checks::{self, Finding};
use crate::setup::drift::{self, Drift};
use crate::setup::selftest::{self, Test};
use crate::text::visible;

#[derive(clap::Args)]
pub struct Selftest {
    /// Count a missing `kibitz watch` as broken
    #[arg(long)]
    require_consumer: bool,
    /// How long to wait for the probe
    #[arg(long, value_name = "SECONDS", default_value_t = 90, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Check what can be checked without a probe
    #[arg(long)]
    no_send: bool,
}

fn print_hops(findings: &[(String, Finding)]) -> Result<()> {
    let rows = findings.iter().map(|(hop, finding)| {
        let (word, text) = match finding {
            Finding::Sound(text) => ("ok", text),
            Finding::Note(text) => ("note", text),
            Finding::Broken { problem, .. } => ("BROKEN", problem),
        };
        [word.to_owned(), hop.clone(), visible(text)]
    });
    Ok(ui::table(["", "", ""], rows)?)
}

fn first_broken(findings: &[(String, Finding)]) -> Option<String> {
    findings.iter().find_map(|(hop, finding)| match finding {
        Finding::Broken { fix, .. } => Some(format!("First broken hop: {hop}\nFix: {fix}")),
        _ => None,
    })
}

/// Whatever keeps this from being told, or has drifted, is also a broken hop.
fn print_drift(paths: &Paths) -> Result<()> {
    let Ok(Some(items)) = drift::survey(paths) else { return Ok(()) };
    let (same, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|(drift, _)| *drift == Drift::Same);
    let summary =
        (Drift::Same, format!("{} guests, skills and hook entries are as this version ships them", same.len()));
    ui::line("")?;
    Ok(ui::table(
        ["", ""],
        others.into_iter().chain([summary]).map(|(drift, item)| [drift.word().into(), visible(&item)]),
    )?)
}

pub fn cmd_doctor(paths: &Paths) -> Result<ExitCode> {
    let findings = checks::run(paths);
    print_hops(&findings)?;
    print_drift(paths)?;
    let broken = first_broken(&findings);
    ui::line(format_args!("\n{}", broken.as_deref().unwrap_or("Nothing is broken.")))?;
    Ok(u8::from(broken.is_some()).into())
}

pub fn cmd_selftest(paths: &Paths, args: &Selftest) -> Result<ExitCode> {
    let caller = Caller::session_without_tmux()
        .ok_or("no session is named in the environment; have the agent run this, or type it there after `!`");
    let sandboxed =
        request::is_sandboxed(paths).then_some("the agent's sandbox lets no probe out; type this after `!`");
    let (agent, session) = match sandboxed.map_or(caller, Err) {
        Ok(caller) => caller,
        Err(why) => return Ok(ui::line(format_args!("COULD NOT MEASURE: {why}")).map(|()| 2.into())?),
    };
    let patience = (!args.no_send).then(|| Duration::from_secs(args.timeout.into()));
    let findings = Test { agent, session, patience, require_consumer: args.require_consumer }.run(paths);
    print_hops(&findings)?;
    let verdict = selftest::verdict(&findings);
    ui::line(format_args!("\n{verdict}"))?;
    first_broken(&findings).map(ui::line).transpose()?;
    Ok(u8::from(verdict != "WORKING").into())
}
