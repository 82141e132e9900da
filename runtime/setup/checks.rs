//! Checking each hop between a prompt and its review, in the order that a message depends on them.

use anyhow::{Context, Result, ensure};

use super::extras::Extras;
use super::homes::Home;
use super::hooks::HookFile;
use super::plan::Plan;
use super::settings::TomlFile;
use super::tools::{self, Version};
use super::{codex, managed, programs, shell};
use crate::agents::Agent;
use crate::agents::screen::{Composer, Hold};
use crate::delivery::{self, keyboard};
use crate::pair::Seat;
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::{EventKind, Grant, Role, Target};
use crate::process;
use crate::sandbox::cache;
use crate::tmux::Pane;

const INSTALL: &str = "run `kibitz install`";
const REINSTALL: &str = "run `kibitz install` from a fresh copy: `make install`, install.sh or ~/.cargo/bin/kibitz";
const EDIT: &str = "correct that file";

pub enum Finding {
    Sound(String),
    /// Worth knowing, but no reason for anything to fail.
    Note(String),
    Broken {
        problem: String,
        fix: String,
    },
}

use Finding::{Note, Sound};

pub(super) fn broken(problem: impl std::fmt::Display, fix: &str) -> Finding {
    Finding::Broken { problem: format!("{problem:#}"), fix: fix.to_owned() }
}

/// Each hop's name and what was found. Nothing changes, except that a missing cache is filled again.
pub fn run(paths: &Paths) -> Vec<(String, Finding)> {
    let mut findings = Vec::new();
    let mut check = |hop: &str, fix: &str, finding: Result<Finding>| {
        findings.push((hop.to_owned(), finding.unwrap_or_else(|error| broken(error, fix))));
    };
    check("tmux", "install tmux 3.2 or later", tools::tmux_version().map(Sound));
    for agent in Agent::ALL {
        check(agent.name(), &format!("install `{agent}`, or repair it"), version(agent));
    }
    check("programs", REINSTALL, installed_programs(paths));
    for agent in Agent::ALL {
        check(&format!("{agent} hooks"), EDIT, entries(paths, agent));
    }
    check("codex trust", EDIT, trust(paths));
    check("codex keys", EDIT, keys(paths));
    match Policies::load(paths) {
        Ok(policies) => {
            check("config", EDIT, Ok(config(paths)));
            let repair = "repair that policy, or turn it off with `kibitz policy disable`";
            check("policies", repair, guests(&policies));
            check("cache", "make that folder writable, then run `kibitz install`", compiled(paths, &policies));
            check("skills, tools", EDIT, extras(paths, &policies));
        }
        Err(error) => check("config", EDIT, Err(error)),
    }
    check("state", "make that folder writable, or free some space", state(paths));
    match Caller::detect(paths).and_then(|caller| Ok(caller.seat()?.cloned())) {
        Ok(Some(seat)) => {
            check("pair", "run `kibitz restart` in the host", pair(&seat));
            for pane in seat.pair().into_iter().flat_map(|pair| [pair.host, pair.reviewer]) {
                check(&format!("composer {}", pane.id), "check that tmux answers", composer(&seat, pane));
            }
            delivery::troubles(paths, &seat).into_iter().for_each(|trouble| check("outbox", "", Ok(Note(trouble))));
        }
        Ok(None) => {
            check("pair", "", Ok(Note("not inside tmux; run this in a pair's window to check the pair".into())))
        }
        Err(error) => check("pair", "run this in a pane of the pair's window", Err(error)),
    }
    findings
}

/// The first thing that keeps `agent` from running kibitz's hooks, if there is one.
pub(super) fn hooks_run(paths: &Paths, agent: Agent) -> Option<Finding> {
    let runner = paths.bin().join("kibitz-run");
    let absent = (!runner.exists()).then(|| Ok(broken(format!("{} is missing", runner.display()), REINSTALL)));
    let findings =
        absent.into_iter().chain([entries(paths, agent)]).chain((agent == Agent::Codex).then(|| trust(paths)));
    findings
        .map(|finding| finding.unwrap_or_else(|error| broken(error, EDIT)))
        .find(|finding| matches!(finding, Finding::Broken { .. }))
}

fn version(agent: Agent) -> Result<Finding> {
    if !tools::is_installed(agent) {
        ensure!(tools::is_installed(agent.other()), "neither `claude` nor `codex` is on PATH");
        return Ok(Note(format!("not on PATH, so {} plays both parts", agent.other())));
    }
    Ok(match (Version::installed(agent), Version::tested(agent)) {
        (Ok(found), tested) if found == tested => Sound(format!("{found}, the version tested")),
        (Ok(found), tested) => Note(format!("{found}; kibitz was tested with {tested}")),
        (Err(error), tested) => Note(format!("{error:#}; kibitz was tested with {tested}")),
    })
}

/// What an install would have to put right. Its warnings are only notes.
fn outstanding(plan: &Plan, sound: &str) -> Finding {
    let faults = plan.changes.iter().map(|change| format!("{} {}", change.path.display(), change.fault()));
    match (faults.collect::<Vec<_>>().join("; "), &plan.warnings[..]) {
        (faults, _) if !faults.is_empty() => broken(faults, INSTALL),
        (_, []) => Sound(sound.to_owned()),
        (_, warnings) => Note(warnings.join("; ")),
    }
}

fn installed_programs(paths: &Paths) -> Result<Finding> {
    let mut plan = Plan::default();
    programs::install(&mut plan, paths)?;
    let bin = paths.bin().display().to_string();
    if plan.changes.is_empty() && !shell::bin_is_on_path(paths) {
        return Ok(broken(format!("{bin} is not on PATH"), "add it, or open a new shell, and start the agents again"));
    }
    Ok(outstanding(&plan, &format!("version {} in {bin}", env!("CARGO_PKG_VERSION"))))
}

fn entries(paths: &Paths, agent: Agent) -> Result<Finding> {
    let (file, path) = (HookFile::read(paths, agent)?, Home::current(paths, agent).hooks());
    let obstacle = match agent {
        Agent::Claude => file.obstacle(),
        Agent::Codex => file.obstacle().or(codex::obstacle(paths, &TomlFile::read(&codex::config_path(paths))?)),
    };
    if let Some(obstacle) = obstacle {
        return Ok(broken(obstacle, "remove that setting"));
    }
    if let Some(obstacle) = managed::obstacle(agent) {
        return Ok(broken(obstacle, "ask your administrator to lift that setting"));
    }
    let (faulty, mut plan) = (file.faulty_events(), Plan::default());
    file.register(&mut plan);
    if !faulty.is_empty() {
        let problem = format!(
            "{} has a missing, doubled, outdated or matcher-restricted entry for {}",
            path.display(),
            faulty.join(", ")
        );
        return Ok(broken(problem, INSTALL));
    }
    Ok(outstanding(&plan, &path.display().to_string()))
}

fn trust(paths: &Paths) -> Result<Finding> {
    let untrusted = codex::untrusted(paths)?;
    let registered = HookFile::read(paths, Agent::Codex)?.handlers().iter().any(|handler| handler.ours);
    Ok(match untrusted[..] {
        _ if !tools::is_installed(Agent::Codex) => Sound("not needed without Codex".into()),
        _ if !registered => Note("there are no hooks to trust yet".into()),
        [] => Sound("Codex trusts kibitz's hooks".into()),
        _ => broken(format!("not trusted, or switched off: {}", untrusted.join(", ")), codex::REVIEW_ADVICE),
    })
}

fn keys(paths: &Paths) -> Result<Finding> {
    let rebound = codex::rebound_tab(paths)?;
    Ok(rebound.map_or(Sound("Tab submits a message".into()), |problem| broken(problem, "add \"tab\" to that setting")))
}

fn config(paths: &Paths) -> Finding {
    let file = paths.config_file();
    Sound(if file.exists() { file.display().to_string() } else { "the defaults".into() })
}

fn guests(policies: &Policies) -> Result<Finding> {
    policies.prepare()?;
    let any_holds = |grants: &[Grant]| {
        policies.enabled().any(|policy| grants.iter().all(|grant| policy.holds(grant).unwrap_or(false)))
    };
    if !any_holds(&[Grant::Role(Role::Classifier)]) {
        return Ok(broken("no classifier is enabled, so every turn is muted", "run `kibitz policy reset directive`"));
    }
    let names = policies.enabled().map(|policy| policy.name.as_str()).collect::<Vec<_>>().join(", ");
    Ok(if any_holds(&[Grant::Event(EventKind::Stop), Grant::Send(Target::Reviewer)]) {
        Sound(names)
    } else {
        Note(format!("none of {names} may forward an exchange; `kibitz policy reset forward` brings that back"))
    })
}

fn compiled(paths: &Paths, policies: &Policies) -> Result<Finding> {
    for policy in policies.enabled().filter(|policy| policy.load().is_ok()) {
        let stored = cache::component_path(paths, &policy.module).is_file();
        ensure!(stored, "{} cannot be written, so every hook compiles {} again", paths.cache.display(), policy.blame());
    }
    Ok(Sound(paths.cache.display().to_string()))
}

fn extras(paths: &Paths, policies: &Policies) -> Result<Finding> {
    let mut plan = Plan::default();
    Extras::of(policies)?.plan(&mut plan, paths)?;
    Ok(outstanding(&plan, "as the enabled policies have them"))
}

fn state(paths: &Paths) -> Result<Finding> {
    let nearest = paths.state.ancestors().find(|dir| dir.exists());
    let probe = tempfile::tempfile_in(nearest.unwrap_or(&paths.state))
        .and_then(|mut file| std::io::Write::write_all(&mut file, b"probe"));
    probe.with_context(|| format!("cannot write in {}", paths.state.display()))?;
    Ok(Sound(paths.state.display().to_string()))
}

fn pair(seat: &Seat) -> Result<Finding> {
    let Some(reviewer) = seat.reviewer() else {
        return Ok(Note("this window has no reviewer; `kibitz start` seats one".into()));
    };
    let pair = seat.pair().with_context(|| format!("the host of reviewer {} is not in this window", reviewer.id))?;
    let agent = |pane: &Pane| process::foreground_agent(pane.pid).filter(|_| !pane.dead).map(|process| process.agent);
    let reviewing = agent(reviewer).with_context(|| format!("no agent is running in reviewer pane {}", reviewer.id))?;
    Ok(match agent(pair.host) {
        Some(host) => Sound(format!("{host} in {} is reviewed by {reviewing} in {}", pair.host.id, reviewer.id)),
        None => Note(format!("no agent is in the foreground of host pane {}", pair.host.id)),
    })
}

fn composer(seat: &Seat, pane: &Pane) -> Result<Finding> {
    let Some(running) = process::foreground_agent(pane.pid).filter(|_| !pane.dead) else {
        return Ok(Note("no agent is in the foreground".into()));
    };
    let agent = running.agent;
    Ok(match agent.composer(&keyboard::look(&seat.tmux, &pane.id)?.screen) {
        Composer::Unusable(Hold::Unrecognised) => broken(
            format!("the screen of {agent} is not recognised, so its messages are held"),
            &format!(
                "go back to its prompt; if it is there, this version draws differently from {}",
                Version::tested(agent)
            ),
        ),
        composer => match composer.hold() {
            Some(hold) => Note(format!("{agent}'s messages are held for now: {hold}")),
            None => Sound(format!("{agent} is ready for a message")),
        },
    })
}
