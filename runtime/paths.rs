//! Where kibitz and the agents keep their files.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use crate::agents::Agent;
use crate::config::ProjectConfig;
use crate::ids::words;

/// The user's folders. XDG is followed on macOS too, as the agents do.
#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
    /// `config.toml`, and the modules of added policies.
    pub config: PathBuf,
    /// Compiled guests. Safe to delete.
    pub cache: PathBuf,
    /// Every format of state lives under this folder, whose name is their version.
    pub state: PathBuf,
}

words! {
    /// A folder of state whose entries are deleted once they have not been used for a while.
    Scratch {
        Bridge = "bridge",
        Done = "done",
        Indicator = "indicator",
        Locks = "locks",
        Probes = "probes",
        Reviewers = "reviewers",
        Reviews = "reviews",
        Sessions = "sessions",
        Usage = "usage",
        Whole = "whole",
    }
}

words! {
    /// The rest of the state.
    Kept {
        Audit = "audit",
        AuditTotals = "audit-totals.json",
        Bells = "bells",
        ClockSkew = "clock-skew",
        Guards = "guards",
        Log = "log",
        Outbox = "outbox",
        Panes = "panes",
        Stash = "stash",
        Swept = "swept",
        Timers = "timers",
    }
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        let xdg = Xdg::new().context("cannot find the home folder")?;
        Ok(Self {
            home: xdg.home_dir().to_owned(),
            config: xdg.config_dir().join("kibitz"),
            cache: xdg.cache_dir().join("kibitz"),
            state: xdg.state_dir().context("cannot find the state folder")?.join("kibitz/v1"),
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn scratch(&self, folder: Scratch) -> PathBuf {
        self.state.join(folder.word())
    }

    pub fn kept(&self, entry: Kept) -> PathBuf {
        self.state.join(entry.word())
    }

    /// The links from panes to their sessions.
    pub fn panes(&self) -> PathBuf {
        self.kept(Kept::Panes)
    }

    pub fn stashes(&self) -> PathBuf {
        self.kept(Kept::Stash)
    }

    /// Where `kibitz install` puts the programs.
    pub fn bin(&self) -> PathBuf {
        self.home.join(".local/bin")
    }

    /// The folder of an agent's settings and transcripts.
    pub fn agent_home(&self, agent: Agent) -> PathBuf {
        Self::moved_agent_home(agent).unwrap_or_else(|| self.usual_agent_home(agent))
    }

    pub fn usual_agent_home(&self, agent: Agent) -> PathBuf {
        self.home.join(format!(".{agent}"))
    }

    /// The folder that the agent's variable names, if it is set.
    pub fn moved_agent_home(agent: Agent) -> Option<PathBuf> {
        let variable = match agent {
            Agent::Claude => "CLAUDE_CONFIG_DIR",
            Agent::Codex => "CODEX_HOME",
        };
        env::var_os(variable).filter(|dir| !dir.is_empty()).map(PathBuf::from)
    }
}

/// One of kibitz's programs, beside the running one.
pub fn program(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe().context("cannot find the running program")?.with_file_name(name))
}

/// Whether `dir` is the root of a git worktree. Codex's sandbox puts an empty `.git` in each writable folder, `/tmp`
/// among them, and leaves it there if it is killed.
pub fn is_worktree(dir: &Path) -> bool {
    match dir.join(".git").metadata() {
        Ok(git) if git.is_dir() => dir.join(".git/HEAD").exists(),
        git => git.is_ok_and(|git| git.len() > 0),
    }
}

/// The root of the worktree that holds `dir`. Outside any, the nearest folder with a project's config, or `dir` itself.
pub fn project_root(dir: &Path) -> &Path {
    let configured = || dir.ancestors().find(|dir| ProjectConfig::path(dir).symlink_metadata().is_ok());
    dir.ancestors().find(|dir| is_worktree(dir)).or_else(configured).unwrap_or(dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_git_folder_or_file_makes_no_project() {
        let top = tempfile::tempdir().unwrap();
        let (middle, inner) = (top.path().join("middle"), top.path().join("middle/inner"));
        [&inner, &top.path().join(".git")].iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
        std::fs::write(middle.join(".git"), "").unwrap();
        assert_eq!(project_root(&inner), inner);
        std::fs::write(top.path().join(".git/HEAD"), "").unwrap();
        assert_eq!(project_root(&inner), top.path());
    }
}
