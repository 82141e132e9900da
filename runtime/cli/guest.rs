//! The commands that policies add.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{ui, watch};
use crate::command::{self, Run, launch, query, request};
use crate::limits;
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::manifest::Manner;
use crate::runtime::Runtime;
use crate::text::one_line;

/// The flag that stands for standard input. As an argument, the text can be carried out of a sandbox too.
const STDIN: &str = "--stdin";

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

pub fn cmd_guest(paths: &Paths, name: &str, words: &[OsString]) -> Result<ExitCode> {
    let runtime = Arc::new(Runtime::new(paths.clone(), Policies::load(paths)?));
    let Some((policy, command)) = command::find(&runtime.policies, name) else {
        return unknown(&runtime.policies, name);
    };
    let mut args: Vec<String> = words.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    if args == ["--help"] {
        ui::line(format_args!("{}\n\nUsage: kibitz {name} {}", command.about, command.usage))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut options = args.iter_mut().take_while(|arg| *arg != "--").filter(|_| command.usage.contains(STDIN));
    if let Some(flag) = options.find(|arg| *arg == STDIN) {
        let mut bytes = Vec::new();
        io::stdin().take(limits::MESSAGE_BYTES as u64).read_to_end(&mut bytes).context("cannot read standard input")?;
        *flag = format!("{STDIN}={}", String::from_utf8_lossy(&bytes));
    }
    if !command.manner.only_reads() && request::is_sandboxed(paths) {
        write!(io::stdout(), "{}", request::encode(&[vec![name.to_owned()], args].concat())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let cwd = std::env::current_dir().context("cannot find the current folder")?;
    let mut program = None;
    let output = if command.manner.only_reads() {
        watch::follow(&runtime, policy, command, &args, &query::session_folder(paths)?.unwrap_or(cwd))
    } else {
        let caller =
            if command.manner == Manner::Plain { Caller::detect(paths)? } else { Caller::detect_tolerantly(paths) };
        if command.manner == Manner::Launcher {
            program = launch::program(&caller, words)?;
        }
        command::run(&runtime, policy, Run { name, args, caller, cwd: &cwd, hook: None, tool: false })
    };
    for problem in &runtime.report().problems {
        writeln!(io::stderr(), "[kibitz] {problem}")?;
    }
    let output = output?;
    write!(io::stdout(), "{}", output.stdout)?;
    write!(io::stderr(), "{}", output.stderr)?;
    match program.filter(|_| output.code == 0) {
        Some(program) => Err(launch::become_program(program)),
        None => Ok(output.code.into()),
    }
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
