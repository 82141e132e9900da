//! Putting kibitz into a user's home, and taking it out again.

pub mod checks;
mod claim;
mod codex;
pub mod drift;
pub mod extras;
mod homes;
mod hooks;
mod managed;
mod original;
mod plan;
mod programs;
pub mod selftest;
mod server;
mod settings;
mod shell;
pub mod skills;
mod status_line;
mod stored;
mod tools;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

pub use self::codex::REVIEW_ADVICE;
use self::extras::Extras;
use self::hooks::HookFile;
use self::plan::Plan;
use self::settings::TomlFile;
use self::skills::Skills;
pub use self::tools::require_tmux;
use crate::agents::Agent;
use crate::config::Config;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::sandbox::cache;
use crate::text::visible;
use crate::tmux::Tmux;
use crate::{delivery, files, process};

/// Installs the running version, or with `dry_run` shows what that would change. Nothing changes until
/// everything has been checked.
pub fn install(paths: &Paths, dry_run: bool) -> Result<()> {
    let plan = plan_install(paths, dry_run).context("nothing was installed")?;
    if dry_run {
        plan.changes.iter().for_each(|change| say(&change.preview()));
        warn(&plan);
        say(if plan.changes.is_empty() { "already up to date" } else { "this was a dry run; nothing was changed" });
        return Ok(());
    }
    carry_out(&plan, say).context("nothing was installed")?;
    let state = if plan.changes.is_empty() { "already up to date" } else { "installed" };
    say(&format!("kibitz {} is {state}; `kibitz up` starts a pair", env!("CARGO_PKG_VERSION")));
    say(&selftest::after_install(paths).unwrap_or_else(|error| format!("self-test: COULD NOT MEASURE ({error:#})")));
    if codex_review_outstanding(paths) {
        say(REVIEW_ADVICE);
    }
    Ok(())
}

fn plan_install(paths: &Paths, dry_run: bool) -> Result<Plan> {
    let (mut plan, config) = (Plan::default(), Config::load(paths)?);
    plan.warnings.extend(require_tmux().err().map(|error| format!("{error:#}")));
    let absent = Agent::ALL.into_iter().filter(|agent| !tools::is_installed(*agent));
    plan.warnings
        .extend(absent.map(|agent| format!("`{agent}` is not on PATH; its hooks will work once it is installed")));
    plan.warnings.extend(codex::obstacle(paths, &TomlFile::read(&codex::config_path(paths))?));
    plan.warnings.extend(Agent::ALL.into_iter().filter_map(managed::obstacle));

    // Programs come first, so that no entry ever names one that is not there yet.
    programs::install(&mut plan, paths)?;
    homes::record(&mut plan, paths)?;
    let mut original_in_use = false;
    for agent in Agent::ALL {
        let file = HookFile::read(paths, agent)?;
        original_in_use |= file.handlers().iter().any(|handler| handler.also_runs(&original::HOOKS));
        file.register(&mut plan);
    }
    if !original_in_use {
        original::retire_hooks(&mut plan, paths)?;
    }
    shell::extend_path(&mut plan, paths);
    plan.check()?;

    let extras = if dry_run {
        let cache = tempfile::tempdir().context("cannot make a temporary folder")?;
        // What is compiled already need not be again.
        let link =
            |entry: std::path::PathBuf| std::os::unix::fs::symlink(&entry, cache.path().join(files::name(&entry)));
        files::entries(&paths.cache).try_for_each(link)?;
        prepare_policies(&Paths { cache: cache.path().to_owned(), ..paths.clone() }, config)?
    } else {
        prepare_policies(paths, config)?
    };
    extras.plan(&mut plan, paths)?;
    plan.check()?;
    Ok(plan)
}

/// Checks and compiles every enabled policy with this version, and returns what they add to the agents.
fn prepare_policies(paths: &Paths, config: Config) -> Result<Extras> {
    // The original had the same cache folder, and left it open to other users.
    files::optional(fs::set_permissions(&paths.cache, Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot make {} private", paths.cache.display()))?;
    let policies = Policies::from_config(paths, config)?;
    policies.prepare().with_context(|| format!("cannot run the policies in {}", paths.config_file().display()))?;
    cache::prune(paths, policies.0.iter().map(|policy| &policy.module));
    Extras::of(&policies)
}

/// Removes kibitz and everything it has stored. The user's config and policies go only with `purge`.
pub fn uninstall(paths: &Paths, purge: bool) -> Result<()> {
    let mut plan = Plan::default();
    for home in homes::take_all(&mut plan, paths) {
        let outcomes = [
            HookFile::foresee(&plan, &home).map(|file| file.unregister(&mut plan)),
            if home.agent == Agent::Claude { status_line::uninstall(&mut plan, &home.hooks()) } else { Ok(()) },
            Skills::default().plan(&mut plan, &home),
            server::plan(&mut plan, &home, false),
        ];
        let errors = outcomes.into_iter().filter_map(Result::err);
        plan.warnings.extend(errors.map(|error| format!("{error:#}; that file is left as it is")));
    }
    plan.drop_unwritable();
    programs::uninstall(&mut plan, paths);
    carry_out(&plan, say).context("nothing was removed")?;

    // Only now, as until the runner had gone any hook could start a courier again.
    delivery::stop_couriers(paths);
    let removal = stored::remove(paths, purge);
    if paths.config_file().exists() && !purge {
        say(&format!("kept your config and policies in {} (`--purge` removes them)", paths.config.display()));
    }
    if original::backup_dir(paths).exists() {
        say(&format!("kept the original's programs in {}", original::backup_dir(paths).display()));
    }
    running_agents().for_each(|session| say(&format!("restart {session}: it was started with kibitz installed")));
    removal?;
    say(if plan.warnings.is_empty() { "kibitz is uninstalled" } else { "kibitz is uninstalled, but see the warnings" });
    Ok(())
}

/// Whether Codex has yet to be told to trust one of kibitz's hooks.
pub fn codex_review_outstanding(paths: &Paths) -> bool {
    codex::untrusted(paths).is_ok_and(|events| !events.is_empty())
}

fn carry_out(plan: &Plan, report: fn(&str)) -> Result<()> {
    plan.apply()?;
    skills::remove_empty_folders(plan);
    plan.changes.iter().for_each(|change| report(&change.summary()));
    warn(plan);
    Ok(())
}

/// The agents in the panes of this tmux server, or outside tmux of the default one.
fn running_agents() -> impl Iterator<Item = String> {
    let tmux = Tmux::from_env().map(|(tmux, _)| tmux).unwrap_or_default();
    let panes = tmux.list(None).and_then(|answer| answer.panes()).unwrap_or_default();
    panes.into_iter().filter_map(|pane| {
        let role = pane.host.map(|host| format!(" (the reviewer of {host})")).unwrap_or_default();
        Some(format!("{} in pane {}{role}", process::foreground_agent(pane.pid)?.agent, pane.id))
    })
}

/// The folder of the receipts and the backups.
fn data_dir(paths: &Paths) -> PathBuf {
    Xdg::new().map_or_else(|_| paths.home.join(".local/share"), |xdg| xdg.data_dir()).join("kibitz")
}

/// A closed pipe must not stop an install half-way.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "[kibitz] {line}");
}

fn aside(line: &str) {
    let _ = writeln!(io::stderr(), "[kibitz] {line}");
}

fn warn(plan: &Plan) {
    let mut told = BTreeSet::new();
    for warning in plan.warnings.iter().filter(|warning| told.insert(*warning)) {
        aside(&format!("warning: {}", visible(warning)));
    }
}
