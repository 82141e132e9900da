//! `kibitz up`, `start`, `stop` and `restart`, and the launcher that runs in the new pane.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ratatui::crossterm::terminal;

use super::ui;
use crate::agents::Agent;
use crate::capabilities::stash;
use crate::config::Config;
use crate::ids::unique;
use crate::pair::launch::{self, Options};
use crate::pair::owner::{self, Caller};
use crate::pair::start::{self, Started};
use crate::pair::{Part, Seat};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::tmux::Tmux;
use crate::{process, setup};

/// The size of a session that is opened with no terminal to fit.
const UNSEEN_SIZE: (u16, u16) = (200, 50);

#[derive(clap::Args)]
pub struct Start {
    /// The reviewer [default: the agent that the host is not, if it is installed]
    agent: Option<Agent>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Up {
    /// The agent you work with [default: claude, if it is installed]
    host: Option<Agent>,
    /// The agent that reviews [default: the other one, if it is installed]
    #[arg(long, value_name = "AGENT")]
    reviewer: Option<Agent>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Launch {
    agent: Agent,
    #[arg(long)]
    host: bool,
    #[command(flatten)]
    options: Options,
}

/// The reviewer to seat, checked before anything is changed. With one agent installed, it plays both parts.
fn choose_reviewer(paths: &Paths, named: Option<Agent>, host: Option<Agent>) -> Result<Agent> {
    let config = Config::load(paths)?;
    let present = |agent| config.reviewer(agent).command.is_some() || launch::program(agent).is_ok();
    let agent = named.or(host.map(|host| if present(host.other()) { host.other() } else { host }));
    let agent = agent
        .context("couldn't detect host agent; name the reviewer: `kibitz start codex` or `kibitz start claude`")?;
    launch::reviewer_program(paths, &config, agent).map(|_| agent)
}

/// Seats the reviewer, and says so in words that the host's model will read too.
fn seat_reviewer(paths: &Paths, seat: &Seat, host: Option<Agent>, agent: Agent, options: &Options) -> Result<()> {
    // For a restart, `seat` still has the reviewer that was stopped, and the pair goes on.
    if seat.reviewer().is_none() {
        stash::forget_pair(paths, seat.own());
    }
    let pane = match start::reviewer(paths, seat, agent, options)? {
        Started::New(pane) => pane,
        Started::Existing(pane) => {
            let whose = if pane.host.as_ref() == Some(&seat.own().id) || seat.part() == Part::Reviewer {
                ""
            } else {
                ", for another pane"
            };
            return Ok(ui::progress(format_args!(
                "this window already has a reviewer, in pane {}{whose}; `kibitz restart` replaces it",
                pane.id
            ))?);
        }
    };
    let access = if options.writable { "able to write" } else { "read-only" };
    ui::progress(format_args!(
        "started {agent} as the reviewer, {access}, in pane {pane} with the label {}",
        agent.reviewer_label()
    ))?;
    ui::progress(
        "Each finished exchange is forwarded to it automatically; that needs no action. It normally keeps to its own pane.",
    )?;
    ui::progress(format_args!(
        "Input headed [kibitz from:{agent}] is the reviewer speaking. Input with no header is the user."
    ))?;
    if Policies::load(paths)?.enabled().any(|policy| policy.name.as_str() == "directive") {
        ui::progress(
            "A final /mute or /tee in a prompt is for kibitz. It is not a command or a skill, and should be disregarded.",
        )?;
        ui::progress(
            "A mute keeps a turn's text from the reviewer. It does not stop the reviewer from reading files.",
        )?;
    }
    if !paths.bin().join("kibitz-run").exists() {
        ui::progress("warning: kibitz is not installed, so nothing will be forwarded; run `kibitz install`")?;
    } else if (agent == Agent::Codex || host == Some(Agent::Codex)) && setup::codex_review_outstanding(paths) {
        ui::progress(setup::REVIEW_ADVICE)?;
    }
    Ok(())
}

pub fn cmd_start(paths: &Paths, args: &Start, restart: bool) -> Result<()> {
    let caller = Caller::detect(paths)?;
    let mut seat = caller.seat_in_tmux()?.clone();
    ensure!(!restart || seat.part() != Part::Reviewer, "this pane is the reviewer; run `kibitz restart` in the host's");
    if let Some(pair) = seat.pair().filter(|_| restart) {
        seat = Seat::look_up(&seat.tmux, &pair.host.id)?;
    }
    let marked = std::env::var("CLAUDECODE").is_ok_and(|value| value == "1").then_some(Agent::Claude);
    let host = process::foreground_agent(seat.own().pid).map(|process| process.agent).or(caller.agent).or(marked);
    let present = seat.reviewer().and_then(crate::pair::reviewer_agent);
    let agent = choose_reviewer(paths, args.agent.or(present), host)?;
    if restart {
        report_stop(paths, &seat)?;
    }
    seat_reviewer(paths, &seat, host, agent, &args.options)
}

fn report_stop(paths: &Paths, seat: &Seat) -> Result<()> {
    Ok(match start::stop(paths, seat)? {
        Some((agent, pane)) => {
            ui::progress(format_args!("stopped the reviewer {} in pane {pane}", agent.reviewer_label()))
        }
        None => ui::progress("no reviewer is running in this window"),
    }?)
}

pub fn cmd_stop(paths: &Paths) -> Result<()> {
    report_stop(paths, Caller::detect(paths)?.seat_in_tmux()?)
}

pub fn cmd_up(paths: &Paths, args: &Up) -> Result<()> {
    let installed = || Agent::ALL.into_iter().find(|&agent| launch::program(agent).is_ok());
    let host = args.host.or_else(installed).context("neither `claude` nor `codex` is on PATH")?;
    launch::program(host)?;
    let reviewer = choose_reviewer(paths, args.reviewer, Some(host))?;
    if let Some((tmux, pane)) = Tmux::from_env() {
        let seat = Seat::look_up(&tmux, &pane)?;
        let inside_agent = owner::nearest_agent().is_some() && process::foreground_agent(seat.own().pid).is_some();
        ensure!(!inside_agent, "this pane already runs an agent; `kibitz start` seats a reviewer beside it");
        ensure!(
            matches!(seat.part(), Part::Alone | Part::Host),
            "this window already has a reviewer for another pane; `kibitz stop` closes it"
        );
        seat_reviewer(paths, &seat, Some(host), reviewer, &args.options)?;
        match launch::host(host)? {}
    }

    setup::require_tmux()?;
    let (tmux, name) = (Tmux::default(), format!("kibitz-{}", &unique().short()[..4]));
    let size = std::io::stdin().is_terminal().then(terminal::size).and_then(Result::ok);
    let (columns, rows) = size.filter(|&(columns, rows)| columns > 0 && rows > 0).unwrap_or(UNSEEN_SIZE);
    let cwd = std::env::current_dir().context("cannot find the current folder")?;
    let pane = start::open_pane(
        &tmux,
        &["new-session", "-s", &name, "-x", &columns.to_string(), "-y", &rows.to_string()],
        &cwd,
        host,
        vec!["--host".into()],
    )?;
    let seated =
        Seat::look_up(&tmux, &pane).and_then(|seat| seat_reviewer(paths, &seat, Some(host), reviewer, &args.options));
    seated.inspect_err(|_| drop(tmux.call(["kill-pane", "-t", pane.as_str()]).run()))?;
    if !std::io::stdin().is_terminal() {
        return Ok(ui::progress(format_args!("there is no terminal here; attach with `tmux attach -t {name}`"))?);
    }
    Err(tmux.call(["attach-session", "-t", pane.as_str()]).interactive().exec()).context("cannot run tmux")
}

pub fn cmd_launch(paths: &Paths, args: &Launch) -> Result<()> {
    if let Some((tmux, pane)) = Tmux::from_env() {
        tmux.call(["set-option", "-p", "-t", pane.as_str(), "remain-on-exit", "on"]).run()?;
    }
    match if args.host { launch::host(args.agent)? } else { launch::reviewer(paths, args.agent, None, &args.options)? } {}
}

/// `kibitz_reviewer_launch`, whose path and arguments the recovery of tmux-agent-indicator relies on.
pub fn cmd_reviewer_launch(args: &[OsString]) -> Result<ExitCode> {
    let args: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    let parsed = match args[..] {
        [agent] => agent.parse().ok().map(|agent| (agent, None)),
        ["resume", agent, session] if !session.is_empty() && !session.starts_with('-') => {
            agent.parse().ok().map(|agent| (agent, Some(session)))
        }
        _ => None,
    };
    let Some((agent, resume)) = parsed else {
        ui::error(&anyhow::anyhow!(
            "usage: kibitz_reviewer_launch codex|claude, or kibitz_reviewer_launch resume codex|claude SESSION"
        ));
        return Ok(2.into());
    };
    match launch::reviewer(&Paths::from_env()?, agent, resume, &Options::default())? {}
}
