//! The `kibitz` command line.

mod audit;
mod doctor;
mod guest;
mod halt;
mod inspect;
mod log;
mod manual;
mod outbox;
mod pair;
mod policy;
mod status;
mod ui;
mod watch;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::paths::Paths;
use crate::policy::Policies;
use crate::{bridge, files, setup, upkeep};

/// Seats a second coding agent beside yours as a reviewer. Sandboxed policies decide what it sees.
///
/// End a prompt with /mute to keep that turn from the reviewer, or with /tee to put the prompt to both agents.
#[derive(Parser)]
#[command(name = "kibitz", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Start a host and its reviewer, opening tmux if need be
    Up(pair::Up),
    /// Seat a reviewer beside this pane
    Start(pair::Start),
    /// Close this window's reviewer
    Stop,
    /// Replace this window's reviewer
    Restart(pair::Start),
    /// Show the pair, its queue, and what became of the last turns
    Status(status::Args),
    /// List and manage messages that are waiting, held, unconfirmed or failed
    Outbox(outbox::Args),
    /// Open the dashboard: pairs and their messages, workstreams, and policies
    Tui(crate::tui::Args),
    /// Show what kibitz did and why
    Log(log::Args),
    /// Add, swap, try and configure policies
    Policy(policy::Args),
    /// Show what each policy may do and has done
    Audit(audit::Args),
    /// Show how kibitz reads a screen or a transcript
    #[command(subcommand)]
    Inspect(inspect::Command),
    /// Check each hop from prompt to review, and name the first broken one
    Doctor,
    /// Send a probe down the path that wakes this session, and name the first broken hop
    Selftest(doctor::Selftest),
    /// Stop every policy from typing into its own pane: no catch-up, nudge or clear
    Halt {
        /// Allow it again
        #[arg(long)]
        off: bool,
    },
    /// Install the programs and register the hooks with both agents
    Install {
        /// Show the changes without making them
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the programs, the hooks and all stored conversation text
    Uninstall {
        /// Remove your config and policies too
        #[arg(long)]
        purge: bool,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Serve the policies' tools to the agent that starts this, over MCP on stdio
    Mcp,
    #[command(hide = true)]
    Launch(pair::Launch),
}

/// The host's own commands.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Whether `name` is one of the host's commands, which no policy can take.
pub fn is_reserved(name: &str) -> bool {
    name == "help" || Command::has_subcommand(name)
}

pub fn main() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let result = match args.first().map_or("", |program| files::name(Path::new(program))) {
        "tmux-bridge" => return bridge::main(args.split_off(1)),
        "kibitz_reviewer_launch" => pair::cmd_reviewer_launch(&args[1..]),
        _ => run(args),
    };
    result.unwrap_or_else(|error| {
        // Whoever was reading the output has seen enough.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        ui::error(&error);
        ExitCode::FAILURE
    })
}

fn run(args: Vec<OsString>) -> Result<ExitCode> {
    let paths = &Paths::from_env()?;
    let name = args.get(1).and_then(|name| name.to_str()).unwrap_or("help");
    if !matches!(name, "install" | "uninstall" | "completions" | "man" | "inspect" | "policy" | "launch" | "tui") {
        // This fails in an agent's sandbox, where a command that only reads should still work.
        let _ = upkeep::revive(paths);
    }
    if !is_reserved(name) && !name.starts_with('-') {
        return guest::cmd_guest(paths, name, &args[2..]);
    }
    let mut cli = match name {
        "help" | "-h" | "--help" => {
            let policies = Policies::load(paths).ok();
            if let Some((policies, topic)) = policies.as_ref().zip(args.get(2)) {
                guest::ensure_enabled(policies, &topic.to_string_lossy())?;
            }
            guest::with_commands(policies.as_ref())
        }
        _ => command(),
    };
    let Some(command) = Cli::from_arg_matches(&cli.clone().get_matches_from(args))?.command else {
        cli.print_long_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    match command {
        Command::Up(args) => pair::cmd_up(paths, &args)?,
        Command::Start(args) => pair::cmd_start(paths, &args, false)?,
        Command::Stop => pair::cmd_stop(paths)?,
        Command::Restart(args) => pair::cmd_start(paths, &args, true)?,
        Command::Status(args) => return status::cmd_status(paths, &args),
        Command::Outbox(args) => outbox::cmd_outbox(paths, args)?,
        Command::Tui(args) => crate::tui::cmd_tui(paths, ui::server(), args)?,
        Command::Log(args) => log::cmd_log(paths, &args)?,
        Command::Policy(args) => policy::cmd_policy(paths, args)?,
        Command::Audit(args) => return audit::cmd_audit(paths, args),
        Command::Inspect(command) => inspect::cmd_inspect(command)?,
        Command::Doctor => return doctor::cmd_doctor(paths),
        Command::Selftest(args) => return doctor::cmd_selftest(paths, &args),
        Command::Halt { off } => halt::cmd_halt(paths, off)?,
        Command::Completions { shell } => manual::cmd_completions(paths, shell)?,
        Command::Man => manual::cmd_man(paths)?,
        Command::Install { dry_run } => setup::install(paths, dry_run)?,
        Command::Uninstall { purge } => setup::uninstall(paths, purge)?,
        Command::Mcp => crate::mcp::serve(paths)?,
        Command::Launch(args) => pair::cmd_launch(paths, &args)?,
    }
    Ok(ExitCode::SUCCESS)
}
