//! The agents' folders that kibitz has put something into, wherever the environment had them at the time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::plan::{Content, Plan, UserFile};
use crate::agents::Agent;
use crate::paths::Paths;

pub struct Home {
    pub agent: Agent,
    pub dir: PathBuf,
    /// The folder of Claude Code's `.claude.json`: the user's home, unless a variable has moved `dir`.
    outer: PathBuf,
}

impl Home {
    pub fn current(paths: &Paths, agent: Agent) -> Self {
        Paths::moved_agent_home(agent).map_or_else(|| Self::usual(paths, agent), |dir| Self::moved(agent, dir))
    }

    fn usual(paths: &Paths, agent: Agent) -> Self {
        Self { agent, dir: paths.usual_agent_home(agent), outer: paths.home.clone() }
    }

    fn moved(agent: Agent, dir: PathBuf) -> Self {
        Self { agent, outer: dir.clone(), dir }
    }

    pub fn hooks(&self) -> PathBuf {
        self.dir.join(match self.agent {
            Agent::Claude => "settings.json",
            Agent::Codex => "hooks.json",
        })
    }

    /// The files that can list MCP servers. The agent reads only the first.
    pub fn servers(&self) -> Vec<PathBuf> {
        let (older, newer) = (self.dir.join(".config.json"), self.outer.join(".claude.json"));
        match self.agent {
            Agent::Claude if older.metadata().is_ok_and(|file| file.len() > 0) => vec![older, newer],
            Agent::Claude => vec![newer],
            Agent::Codex => vec![self.dir.join("config.toml")],
        }
    }
}

/// The agents' names, each with a folder that a variable chose for it.
type Moved = BTreeSet<(String, PathBuf)>;

fn receipt_path(paths: &Paths) -> PathBuf {
    super::data_dir(paths).join("agent-folders.json")
}

fn parse(paths: &Paths, receipt: &UserFile) -> Result<Moved> {
    match receipt.bytes() {
        [] => Ok(Moved::new()),
        bytes => serde_json::from_slice(bytes).with_context(|| format!("{} is damaged", receipt_path(paths).display())),
    }
}

/// Plans to add the folders that the variables now choose to the receipt.
pub fn record(plan: &mut Plan, paths: &Paths) -> Result<()> {
    for agent in Agent::ALL {
        let Some(dir) = Paths::moved_agent_home(agent) else { continue };
        let receipt = plan.foresee(&receipt_path(paths))?;
        let mut moved = parse(paths, &receipt)?;
        if moved.insert((agent.name().into(), std::path::absolute(dir)?)) {
            plan.rewrite(receipt, serde_json::to_vec(&moved)?);
        }
    }
    Ok(())
}

/// Every folder that may hold something of kibitz's. Plans to remove the receipt.
pub fn take_all(plan: &mut Plan, paths: &Paths) -> Vec<Home> {
    let path = receipt_path(paths);
    let moved = UserFile::read(&path).and_then(|receipt| parse(paths, &receipt));
    plan.warnings.extend(moved.as_ref().err().map(|error| format!("{error:#}")));
    plan.set(path.clone(), Content::at(&path).unwrap_or_default(), None);
    let moved = moved.into_iter().flatten().filter_map(|(agent, dir)| Some(Home::moved(agent.parse().ok()?, dir)));
    let known = Agent::ALL.into_iter().flat_map(|agent| [Home::current(paths, agent), Home::usual(paths, agent)]);
    // One file must not be planned under two names.
    let real = |dir: &Path| dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    known.chain(moved).map(|home| Home { dir: real(&home.dir), outer: real(&home.outer), ..home }).collect()
}
