//! Becoming an agent: the command line of a reviewer, or of a host that `kibitz up` starts.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::confine;
use crate::agents::Agent;
use crate::config::Config;
use crate::paths::Paths;
use crate::policy::Policies;

const ROLE: &str = include_str!("role.md");

/// How to start a reviewer.
#[derive(Debug, Default, clap::Args)]
pub struct Options {
    /// Let the reviewer write to the project
    #[arg(long)]
    pub writable: bool,
    /// Further arguments for the reviewer, such as its model
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<OsString>,
}

/// The program that runs `agent` as a reviewer.
pub fn reviewer_program(paths: &Paths, config: &Config, agent: Agent) -> Result<PathBuf> {
    let Some(command) = config.reviewer(agent).command.as_deref() else { return program(agent) };
    let command = command.strip_prefix("~/").map_or_else(|| command.into(), |rest| paths.home.join(rest));
    which::which(&command).ok().with_context(|| {
        format!(
            "cannot find `{}`, the command of [reviewer.{agent}]; it is one program, and its arguments go in `args`",
            command.display()
        )
    })
}

pub fn program(agent: Agent) -> Result<PathBuf> {
    which::which(agent.name()).ok().with_context(|| format!("`{agent}` is not on PATH"))
}

fn command(program: PathBuf, agent: Agent) -> Command {
    let mut command = Command::new(program);
    // A tmux server that an agent started passes these on, and the new agent would take itself for a child.
    for variable in ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", confine::VARIABLE]
        .into_iter()
        .chain(Agent::ALL.map(Agent::session_variable))
    {
        command.env_remove(variable);
    }
    if agent == Agent::Claude {
        // Without colour its placeholder looks just like a draft, which would hold every message.
        command.env_remove("NO_COLOR");
    }
    command
}

fn replace_process(command: &mut Command) -> Result<Infallible> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

pub fn host(agent: Agent) -> Result<Infallible> {
    // Under its daemon, Codex's hooks cannot tell which pane they are for.
    replace_process(command(program(agent)?, agent).args((agent == Agent::Codex).then_some("--no-daemon")))
}

/// Starts a reviewer's conversation, or reopens `resume`. The role is passed here, never through tmux.
pub fn reviewer(paths: &Paths, agent: Agent, resume: Option<&str>, options: &Options) -> Result<Infallible> {
    let config = Config::load(paths)?;
    let own = config.reviewer(agent);
    let role = [Some(ROLE), own.role_append.as_deref()].into_iter().flatten().collect::<Vec<_>>().join("\n");
    let mut command = command(reviewer_program(paths, &config, agent)?, agent);
    match agent {
        Agent::Codex => {
            command.args(resume.map(|_| "resume")).arg("--no-daemon");
            if !options.writable {
                confine::codex(&mut command);
            }
            command.arg("-c").arg(format!("developer_instructions={}", toml::Value::from(role)));
        }
        Agent::Claude => {
            confine::claude(paths, &Policies::load(paths)?, &mut command, options.writable)?;
            command.args(["--name", agent.reviewer_label(), "--append-system-prompt", &role]);
            command.args(resume.iter().flat_map(|session| ["--resume", session]));
        }
    }
    replace_process(command.args(&own.args).args(&options.args).args(resume.filter(|_| agent == Agent::Codex)))
}
