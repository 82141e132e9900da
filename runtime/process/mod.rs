//! Telling which processes are agents, and which agent a pane or a hook belongs to.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::clock::Time;
use crate::files;

pub use system::OutputWatch;

const ANCESTORS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pid(pub i32);

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A live process.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    parent: Pid,
    group: Pid,
    /// The group in the foreground of its terminal.
    foreground: Pid,
    /// With the pid, this tells it from any later process.
    started: u64,
    name: String,
}

/// One run of an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentProcess {
    pub agent: Agent,
    pub pid: Pid,
    started: u64,
}

impl AgentProcess {
    /// The process, unless it has exited or has replaced itself with another program.
    pub fn alive(&self) -> Option<Process> {
        system::process(self.pid).filter(|process| process.agent() == Some(*self))
    }

    /// The live agent whose process has this [`Process::key`].
    pub fn with_key(key: &str) -> Option<Self> {
        let pid = Pid(key.split_once('-')?.0.parse().ok()?);
        system::process(pid).filter(|process| process.key() == key)?.agent()
    }

    /// The arguments after the agent's name.
    pub fn args(&self) -> Vec<String> {
        system::args(self.pid).into_iter().skip_while(|arg| is_interpreter(arg)).skip(1).collect()
    }

    /// A variable of the environment it was started with.
    pub fn variable(&self, name: &str) -> Option<String> {
        system::environment(self.pid)
            .iter()
            .find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }
}

impl Process {
    pub fn find(pid: Pid) -> Option<Self> {
        system::process(pid)
    }

    pub fn cwd(pid: Pid) -> Option<PathBuf> {
        system::cwd(pid)
    }

    /// Whether it is the job that input to the terminal of `other` goes to.
    pub fn in_foreground_of(&self, other: &Self) -> bool {
        self.group == other.foreground
    }

    /// Whether it is what its terminal's input goes to.
    pub fn in_foreground(&self) -> bool {
        self.group == self.foreground
    }

    /// The agent that this process is, or that it is npm's launcher for.
    pub fn agent(&self) -> Option<AgentProcess> {
        let named = |path: &str| {
            let name = files::name(Path::new(path));
            name.strip_suffix(".exe").or(name.strip_suffix(".js")).unwrap_or(name).parse().ok()
        };
        let agent = named(&self.name).or_else(|| match system::args(self.pid).as_slice() {
            [program, script, ..] if is_interpreter(program) => named(script),
            [program, ..] => named(program),
            [] => None,
        })?;
        Some(AgentProcess { agent, pid: self.pid, started: self.started })
    }

    /// A name that no other process shares, and that stays when it replaces itself with another program.
    pub fn key(&self) -> String {
        format!("{}-{}", self.pid, self.started)
    }

    /// This process, its parent, and so on.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |process| system::process(process.parent)).take(ANCESTORS)
    }
}

fn is_interpreter(program: &str) -> bool {
    matches!(files::name(Path::new(program)), "node" | "bun")
}

/// The start of a process, by the system's own count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Start(u64);

impl Start {
    /// The latest time that it can have been, since the count is coarse.
    pub fn time(self) -> Option<Time> {
        system::end_of_tick(self.0)
    }
}

fn own() -> Option<Process> {
    system::process(Pid(nix::unistd::getpid().as_raw()))
}

pub fn own_start() -> Option<Start> {
    own().map(|process| Start(process.started))
}

/// When an agent started the command line that the running process is part of, if one did.
pub fn job_start() -> Option<Start> {
    let lineage: Vec<_> = own()?.lineage().collect();
    lineage.windows(2).find(|pair| pair[1].agent().is_some()).map(|pair| Start(pair[0].started))
}

/// The ancestors of the running process, nearest first.
pub fn ancestors() -> impl Iterator<Item = Process> {
    system::process(Pid(nix::unistd::getppid().as_raw())).into_iter().flat_map(Process::lineage)
}

/// The agent in the foreground of the terminal that `pane_process` runs on.
pub fn foreground_agent(pane_process: Pid) -> Option<AgentProcess> {
    let job = system::process(pane_process)?.foreground;
    system::process(job).and_then(|leader| leader.agent()).or_else(|| {
        // A wrapper leads the job, so the agent is the oldest one among its members.
        let members = system::pids().into_iter().filter_map(system::process).filter(|process| process.group == job);
        members.filter_map(|member| member.agent()).min_by_key(|agent| (agent.started, agent.pid.0))
    })
}
