//! The commands that policies add.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::ui;
use crate::command::{self, Run, request};
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::runtime::Runtime;
use crate::text::one_line;

/// The host's commands and then the policies', for help and completion.
pub fn with_commands(policies: Option<&Policies>) -> clap::Command {
    policies.into_iter().flat_map(command::all).fold(super::command(), |cli, (policy, command)| {
        let about = format!("{} (policy {})", command.about, policy.name);
        let own = clap::Command::new(command.name.to_string())
            .about(about)
            .override_usage(format!("kibitz {} {}", command.name, command.usage));
        let taken = cli.find_subcommand(command.name.as_str()).is_some() || super::is_reserved(command.name.as_str());
        if taken { cli } else { cli.subcommand(own) }
    })
}

pub fn cmd_guest(paths: &Paths, name: &str, args: &[OsString]) -> Result<ExitCode> {
    let runtime = Arc::new(Runtime::new(paths.clone(), Policies::load(paths)?));
    let Some((policy, command)) = command::find(&runtime.policies, name) else {
        return unknown(&runtime.policies, name);
    };
    let args: Vec<String> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    if args == ["--help"] {
        ui::line(format_args!("{}\n\nUsage: kibitz {name} {}", command.about, command.usage))?;
        return Ok(ExitCode::SUCCESS);
    }
    if request::is_sandboxed(paths) {
        write!(io::stdout(), "{}", request::encode(&[vec![name.to_owned()], args].concat())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let cwd = std::env::current_dir().context("cannot find the current folder")?;
    let output =
        command::run(&runtime, policy, Run { name, args, caller: Caller::detect(paths)?, cwd: &cwd, hook: None });
    for problem in &runtime.report().problems {
        writeln!(io::stderr(), "[kibitz] {problem}")?;
    }
    let output = output?;
    write!(io::stdout(), "{}", output.stdout)?;
    write!(io::stderr(), "{}", output.stderr)?;
    Ok(output.code.into())
}

fn unknown(policies: &Policies, name: &str) -> Result<ExitCode> {
    for policy in &policies.0 {
        let manifest = if policy.enabled {
            Some(policy.manifest().with_context(|| policy.blame())?)
        } else {
            policy.manifest().ok()
        };
        if manifest.is_some_and(|manifest| manifest.commands.iter().any(|command| command.name.as_str() == name)) {
            anyhow::bail!(
                "`{name}` is a command of the policy {0}, which is disabled; run `kibitz policy enable {0}`",
                policy.name
            );
        }
    }
    ui::error(&anyhow::anyhow!("unknown command `{}`", one_line(name, 40)));
    write!(io::stderr(), "\n{}", with_commands(Some(policies)).render_help())?;
    Ok(2.into())
}
