//! The programs that kibitz works with, and their versions.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::agents::Agent;
use crate::child::Running;
use crate::pair::launch;
use crate::tmux::Tmux;

const OLDEST_TMUX: Version = Version([3, 2, 0]);
/// An agent installed from npm starts Node.js first.
const VERSION_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    /// The first dotted number in `text`.
    fn find(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').filter(|word| word.contains('.'));
        numbers.find_map(|number| {
            let mut parts = number.split('.').map(str::parse);
            Some(Self([parts.next()?.ok()?, parts.next()?.ok()?, parts.next().and_then(Result::ok).unwrap_or(0)]))
        })
    }

    /// The version that `make test-agents` runs.
    pub fn tested(agent: Agent) -> Self {
        match agent {
            Agent::Claude => Self([2, 1, 358]),
            Agent::Codex => Self([0, 177, 4]),
        }
    }

    /// The version of the agent on `PATH`.
    pub fn installed(agent: Agent) -> Result<Self> {
        let running = Running::start(Command::new(agent.name()).arg("--version").stdin(Stdio::null()));
        let output = running.and_then(|running| running.finish(VERSION_TIME));
        let output = output.with_context(|| format!("cannot run `{agent} --version`"))?;
        Self::find(&String::from_utf8_lossy(&output.stdout))
            .with_context(|| format!("`{agent} --version` gave no version"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

pub fn is_installed(agent: Agent) -> bool {
    launch::program(agent).is_ok()
}

/// What tmux calls itself. Fails if it is missing or too old; a build from git has no number, and passes.
pub fn tmux_version() -> Result<String> {
    which::which("tmux").ok().context("tmux is not on PATH")?;
    let name = Tmux::default().call(["-V"]).run()?.trim().to_owned();
    ensure!(Version::find(&name).is_none_or(|version| version >= OLDEST_TMUX), "{name} is older than 3.2");
    Ok(name)
}

/// Fails, saying what to install, unless there is a tmux that a pair can use.
pub fn require_tmux() -> Result<()> {
    tmux_version().map(drop).map_err(|error| anyhow!("{error:#}; a pair needs it, so install tmux 3.2 or later"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_what_each_program_prints() {
        assert_eq!(Version::find("2.1.358 (Claude Code)"), Some(Version([2, 1, 358])));
        assert_eq!(Version::find("codex-cli 0.177.4-alpha.1"), Some(Version([0, 177, 4])));
        assert_eq!(Version::find("tmux 3.3a"), Some(Version([3, 3, 0])));
        assert_eq!(Version::find("tmux next-3.10"), Some(Version([3, 10, 0])));
        assert_eq!(Version::find("tmux master"), None);
    }
}
