//! `kibitz policy`.

mod change;
mod consent;
mod scaffold;
mod show;
mod trial;

use std::path::PathBuf;

use anyhow::Result;

use crate::agents::Agent;
use crate::hook::Entry;
use crate::ids::PolicyName;
use crate::paths::Paths;
use consent::Consent;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON. After a change, that is the policy as `show` gives it
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the policies
    List,
    /// Show what a policy, or a component that has not been added, asks for
    Show {
        #[arg(value_name = "NAME|FILE")]
        policy: String,
    },
    /// Check a component, show what it asks for, and enable it if you agree
    Add {
        file: PathBuf,
        /// Add it under this name, replacing the policy that has it
        #[arg(long = "as", value_name = "NAME")]
        name: Option<PolicyName>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove an added policy, with its stashes
    Remove { name: PolicyName },
    /// Show what a policy would hold, and enable it if you agree
    Enable {
        name: PolicyName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Stop running a policy
    Disable { name: PolicyName },
    /// Bring a built-in policy back as it came: its module, grants and settings
    Reset { name: PolicyName },
    /// Give a policy grants that it asks for
    Grant {
        name: PolicyName,
        /// `send:reviewer`, or `send` for all of that kind
        #[arg(required = true)]
        grants: Vec<String>,
    },
    /// Take grants away from a policy
    Revoke {
        name: PolicyName,
        /// `send:reviewer`, or `send` for all of that kind
        #[arg(required = true)]
        grants: Vec<String>,
    },
    /// Change a setting: `set forward when changed`. With no value it goes back to its default
    Set {
        name: PolicyName,
        /// The setting, or SETTING=VALUE
        setting: String,
        /// One value, or the items of a list
        values: Vec<String>,
    },
    /// Run the enabled policies on a hook's payload from stdin, as if in a pair, with no effect
    Try {
        hook: Entry,
        #[arg(long, default_value = "claude")]
        agent: Agent,
    },
    /// Replay a transcript through a policy and a candidate, and show how their messages differ
    Diff(trial::Diff),
    /// Start a policy in Rust, in a new folder
    New { name: PolicyName },
}

pub fn cmd_policy(paths: &Paths, Args { command, json }: Args) -> Result<()> {
    let (name, what) = match command {
        Command::List => return show::cmd_list(paths, json),
        Command::Show { policy } => return show::cmd_show(paths, &policy, json),
        Command::Try { hook, agent } => return trial::cmd_try(paths, hook, agent),
        Command::Diff(args) => return trial::cmd_diff(paths, &args, json),
        Command::New { name } => return scaffold::cmd_new(&name),
        Command::Add { file, name, consent } => change::add(paths, &file, name, &consent)?,
        Command::Remove { name } => change::remove(paths, name)?,
        Command::Enable { name, consent } => change::enable(paths, name, &consent)?,
        Command::Disable { name } => change::disable(paths, name)?,
        Command::Reset { name } => change::reset(paths, name)?,
        Command::Grant { name, grants } => change::regrant(paths, name, &grants, true)?,
        Command::Revoke { name, grants } => change::regrant(paths, name, &grants, false)?,
        Command::Set { name, setting, values } => change::set(paths, name, &setting, values)?,
    };
    show::changed(paths, &name, &what, json)
}
