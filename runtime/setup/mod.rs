//! Putting kibitz into a user's home, and taking it out again.

pub mod checks;
mod codex;
pub mod drift;
pub mod extras;
mod hooks;
mod original;
mod plan;
mod programs;
pub mod selftest;
mod settings;
mod shell;
mod tools;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

pub use self::codex::REVIEW_ADVICE;
use self::extras::Extras;
use self::hooks::HookFile;
use self::plan::Plan;
use self::settings::TomlFile;
use crate::agents::Agent;
use crate::config::Config;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::sandbox::cache;
use crate::tmux::Tmux;
use crate::{delivery, files, limits, process};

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
    plan.warnings.extend(tools::tmux_version().err().map(|error| format!("{error:#}; a pair needs tmux 3.2 or later")));
    let absent = Agent::ALL.into_iter().filter(|agent| !tools::is_installed(*agent));
    plan.warnings
        .extend(absent.map(|agent| format!("`{agent}` is not on PATH; its hooks will work once it is installed")));
    plan.warnings.extend(codex::obstacle(paths, &TomlFile::read(&codex::config_path(paths))?));

    // Programs come first, so that no entry ever names one that is not there yet.
    programs::install(&mut plan, paths)?;
    for agent in Agent::ALL {
        HookFile::read(paths, agent)?.register(&mut plan);
    }
    original::retire_hooks(&mut plan, paths)?;
    shell::extend_path(&mut plan, paths);
    plan.check()?;

    let extras = if dry_run {
        let cache = tempfile::tempdir().context("cannot make a temporary folder")?;
        prepare_policies(&Paths { cache: cache.path().to_owned(), ..paths.clone() }, config)?
    } else {
        prepare_policies(paths, config)?
    };
    extras.plan_all(&mut plan, paths)?;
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
    for agent in Agent::ALL {
        // An entry left in a file that cannot be changed does nothing once the runner has gone.
        let hooks = HookFile::read(paths, agent).map(|file| file.unregister(&mut plan));
        let extras = Extras::default().plan(&mut plan, paths, agent);
        let errors = [hooks, extras].into_iter().filter_map(Result::err);
        plan.warnings.extend(errors.map(|error| format!("{error:#}; that file is left as it is")));
    }
    plan.drop_unwritable();
    programs::uninstall(&mut plan, paths);
    carry_out(&plan, say).context("nothing was removed")?;

    // Only now, as until the runner had gone any hook could start a courier again.
    delivery::stop_couriers(paths);
    let every_version = paths.state.parent().unwrap_or(&paths.state);
    let mut stored = vec![every_version.to_owned(), paths.cache.clone()];
    stored.extend(original::logs(paths));
    stored.extend(purge.then(|| paths.config.clone()));
    let removals: Vec<_> = stored.iter().map(|path| remove_all(path)).collect();

    // This stays if it holds backups.
    let _ = fs::remove_dir(data_home(paths).join("kibitz"));
    if paths.config.exists() && !purge {
        say(&format!("kept your config and policies in {} (`--purge` removes them)", paths.config.display()));
    }
    if original::backup_dir(paths).exists() {
        say(&format!("kept the original's programs in {}", original::backup_dir(paths).display()));
    }
    running_agents().for_each(|session| say(&format!("restart {session}: it was started with kibitz installed")));
    removals.into_iter().collect::<Result<()>>()?;
    say("kibitz is uninstalled");
    Ok(())
}

/// Whether Codex has yet to be told to trust one of kibitz's hooks.
pub fn codex_review_outstanding(paths: &Paths) -> bool {
    codex::untrusted(paths).is_ok_and(|events| !events.is_empty())
}

fn carry_out(plan: &Plan, report: fn(&str)) -> Result<()> {
    plan.apply()?;
    extras::remove_empty_folders(plan);
    plan.changes.iter().for_each(|change| report(&change.summary()));
    warn(plan);
    Ok(())
}

fn remove_all(path: &Path) -> Result<()> {
    let remove = || if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    let (start, mut removal) = (Instant::now(), remove());
    // A hook or a courier on its way out may be writing its last file.
    while removal.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
        && start.elapsed() < limits::IO_TIME
    {
        removal = remove();
    }
    if files::optional(removal).with_context(|| format!("cannot remove {}", path.display()))?.is_some() {
        say(&format!("removed {}", path.display()));
    }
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

fn data_home(paths: &Paths) -> PathBuf {
    Xdg::new().map_or_else(|_| paths.home.join(".local/share"), |xdg| xdg.data_dir())
}

/// A closed pipe must not stop an install half-way.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "[kibitz] {line}");
}

fn aside(line: &str) {
    let _ = writeln!(io::stderr(), "[kibitz] {line}");
}

fn warn(plan: &Plan) {
    plan.warnings.iter().for_each(|warning| aside(&format!("warning: {warning}")));
}
