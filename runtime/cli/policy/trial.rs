//! `kibitz policy try` and `kibitz policy diff`, which change nothing.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use crate::agents::Agent;
use crate::cli::ui;
use crate::config::PolicyConfig;
use crate::conversation::ledger::Ledger;
use crate::dispatch::Sent;
use crate::hook::Entry;
use crate::hook::rehearsal::{Rehearsal, Replayed};
use crate::ids::{PolicyName, TurnId};
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::module::Module;
use crate::policy::{Policies, Policy};
use crate::session::{self, SessionFile};
use crate::text::visible;

#[derive(PartialEq, Serialize)]
struct Shown {
    to: String,
    text: String,
}

fn shown(sent: &[Sent]) -> Vec<Shown> {
    sent.iter().map(|sent| Shown { to: sent.target.to_string(), text: sent.text.clone().unwrap_or_default() }).collect()
}

pub fn cmd_try(paths: &Paths, entry: Entry, agent: Agent) -> Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input).context("cannot read the payload")?;
    let rehearsal = Rehearsal::new(paths, agent, Policies::load)?;
    let (done, verdict) = rehearsal.hook(entry, &input)?;
    let report = rehearsal.runtime.report();
    write!(io::stderr(), "{}", visible(&report.stderr))?;
    ui::json(&json!({"sends": shown(&done.sent), "verdict": verdict, "notes": done.notes, "problems": report.problems}))
}

#[derive(clap::Args)]
pub struct Diff {
    /// The policy to compare with
    name: PolicyName,
    /// The component that would replace it. It runs with all that it asks for, and with no effect
    candidate: PathBuf,
    /// The transcript to replay [default: this pane's]
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// The agent that wrote it [default: whichever can read it]
    #[arg(long)]
    agent: Option<Agent>,
}

#[derive(Serialize)]
struct Change {
    /// From 1, oldest first.
    turn: usize,
    id: Option<TurnId>,
    current: Vec<Shown>,
    candidate: Vec<Shown>,
    failures: Vec<String>,
}

/// The transcript to replay, its agent, and the mutes that its session recorded.
fn source(paths: &Paths, args: &Diff) -> Result<(Agent, PathBuf, Ledger)> {
    if let Some(file) = &args.transcript {
        Agent::Claude.read_transcript(file).map(drop)?;
        let has_turns = |agent: &Agent| {
            agent.read_transcript(file).is_ok_and(|mut turns| turns.next().is_some_and(|turn| turn.is_ok()))
        };
        let agent = args
            .agent
            .or(Agent::ALL.into_iter().find(has_turns))
            .with_context(|| format!("{} holds no turn of either agent's", file.display()))?;
        return Ok((agent, file.clone(), Ledger::default()));
    }
    let in_window = || {
        let seat = ui::here(paths, None).ok()??;
        session::of_pane(paths, seat.own()).or_else(|| session::of_pane(paths, seat.pair()?.host))
    };
    let unknown = "no conversation is known here; name one with --transcript FILE";
    let (agent, session) = in_window().or_else(Caller::session_from_env).context(unknown)?;
    let stored = SessionFile::peek(paths, agent, &session)?;
    Ok((agent, agent.find_transcript(paths, &session).or(stored.transcript).context(unknown)?, stored.ledger))
}

/// The policies in force, with `name` enabled and, given a `candidate`, replaced by that.
fn cast(paths: &Paths, name: &PolicyName, candidate: Option<&Path>) -> Result<Policies> {
    let mut policies = Policies::load(paths)?;
    let present = policies.find(name)?;
    let mut config = PolicyConfig {
        enabled: Some(true),
        module: None,
        grants: present.configured_grants.clone(),
        settings: present.configured_settings.clone(),
    };
    let mut module = present.module.clone();
    if let Some(file) = candidate {
        let newcomer = super::change::examine(paths, file)?;
        config.grants = Some(newcomer.manifest()?.requested.clone());
        config.settings.retain(|key, value| newcomer.check_setting(key, value).is_ok());
        module = Module::clone(&newcomer.module);
    }
    policies
        .0
        .iter_mut()
        .filter(|policy| policy.name == *name)
        .for_each(|policy| *policy = Policy::new(paths, name.clone(), module.clone(), config.clone()));
    Ok(policies)
}

pub fn cmd_diff(paths: &Paths, args: &Diff, json: bool) -> Result<()> {
    let (agent, transcript, ledger) = source(paths, args)?;
    let cwd = std::env::current_dir().context("cannot find the current folder")?;
    let replay = |candidate| {
        let rehearsal = Rehearsal::new(paths, agent, |paths| cast(paths, &args.name, candidate))?;
        let replayed = rehearsal.replay(&transcript, &ledger, &cwd)?;
        rehearsal
            .runtime
            .report()
            .problems
            .iter()
            .try_for_each(|problem| writeln!(io::stderr(), "[kibitz] {problem}"))?;
        anyhow::Ok(replayed)
    };
    let (candidate, current): (Vec<Replayed>, _) = (replay(Some(&args.candidate))?, replay(None)?);
    let turns = current.len();
    // Otherwise a policy that fails would pass for one that sends nothing.
    let failures: BTreeSet<_> = current.iter().flat_map(|turn| &turn.failures).collect();
    failures.iter().try_for_each(|failure| writeln!(io::stderr(), "[kibitz] as things stand: {failure}"))?;
    let changes = current.into_iter().zip(candidate).zip(1..).map(|((current, candidate), turn)| Change {
        turn,
        id: current.id,
        current: shown(&current.sent),
        candidate: shown(&candidate.sent),
        failures: candidate.failures.into_iter().filter(|failure| !current.failures.contains(failure)).collect(),
    });
    let changes: Vec<_> =
        changes.filter(|change| change.current != change.candidate || !change.failures.is_empty()).collect();
    if json {
        return ui::json(&json!({"turns": turns, "changes": changes}));
    }
    for change in &changes {
        let text = |sends: &[Shown]| match sends {
            [] => "(nothing is sent)\n".to_owned(),
            _ => sends.iter().map(|sent| format!("to {}:\n{}\n", sent.to, sent.text)).collect(),
        };
        let (before, after) = (text(&change.current), text(&change.candidate));
        let names = (
            format!("turn {}, {}", change.turn, args.name),
            format!("turn {}, {}", change.turn, args.candidate.display()),
        );
        write!(
            io::stdout(),
            "{}",
            similar::TextDiff::from_lines(&before, &after).unified_diff().header(&names.0, &names.1)
        )?;
        change
            .failures
            .iter()
            .try_for_each(|failure| ui::line(format_args!("turn {}: the candidate failed: {failure}", change.turn)))?;
    }
    Ok(ui::progress(format_args!("{} of {turns} turns would differ", changes.len()))?)
}
