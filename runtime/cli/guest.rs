//! The commands that policies add.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use clap::error::{ContextKind, ContextValue};

use super::{ui, watch};
use crate::command::{self, Run, launch, query, request};
use crate::limits;
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::manifest::Manner;
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::scene::Site;
use crate::text::one_line;

/// The flag that stands for standard input. As an argument, the text can be carried out of a sandbox too.
const STDIN: &str = "--stdin";

/// Asking a disabled policy for its commands would mean compiling it.
const BUILT_IN_COMMANDS: [(&str, &[&str]); 6] = [
    ("chat", &["chat"]),
    ("context", &["context", "statusline", "arm", "pass", "clear"]),
    ("forward", &["pause", "resume"]),
    ("modes", &["mode"]),
    ("relay", &["send", "relay"]),
    ("workstream", &["workstream", "read", "turn", "evidence", "watch", "await", "workstream-board"]),
];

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
    if wants_help(&command.usage, &args) {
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
        let folder = if command.manner == Manner::StatusLine { None } else { query::session_folder(paths)? };
        watch::follow(&runtime, policy, command, &args, Site { session: folder.as_deref(), cwd: &cwd })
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

/// Whether `args` ask for help. In a command that takes free text, the flag may be part of that.
fn wants_help(usage: &str, args: &[String]) -> bool {
    let is_verb = |arg: &String| usage.split([' ', '[', ']', '(', ')', '|']).any(|word| word == arg);
    let mut options = args.iter().take_while(|arg| *arg != "--");
    match args.split_last().filter(|_| usage.contains("...")) {
        Some((last, earlier)) => last == "--help" && earlier.iter().all(|arg| is_verb(arg) && arg != "--"),
        None => options.any(|arg| arg == "--help" || arg == "-h"),
    }
}

/// Fails, saying how to enable it, if `name` is a command of a disabled policy and of no other.
pub fn ensure_enabled(policies: &Policies, name: &str) -> Result<()> {
    let offers = |policy: &&Policy| match BUILT_IN_COMMANDS.iter().find(|(own, _)| *own == policy.name.as_str()) {
        Some((_, commands)) if policy.module.is_built_in() => commands.contains(&name),
        _ if policy.module.is_built_in() => false,
        _ => policy.manifest().is_ok_and(|manifest| manifest.commands.iter().any(|own| own.name.as_str() == name)),
    };
    let is_free = !super::is_reserved(name) && command::find(policies, name).is_none();
    match policies.0.iter().filter(|policy| is_free && !policy.enabled).find(offers) {
        Some(Policy { name: policy, .. }) => {
            bail!(
                "`{name}` is a command of the policy {policy}, which is disabled; run `kibitz policy enable {policy}`"
            )
        }
        None => Ok(()),
    }
}

fn unknown(policies: &Policies, name: &str) -> Result<ExitCode> {
    policies.enabled().try_for_each(|policy| policy.manifest().map(drop).with_context(|| policy.blame()))?;
    ensure_enabled(policies, name)?;
    let error = with_commands(Some(policies)).try_get_matches_from(["kibitz", name]).err();
    let hint = match error.as_ref().and_then(|error| error.get(ContextKind::SuggestedSubcommand)) {
        // The closest is last.
        Some(ContextValue::Strings(similar)) => similar.last().map(|best| format!("; did you mean `{best}`?")),
        _ => None,
    };
    ui::error(&anyhow!("unknown command `{}`{}", one_line(name, 40), hint.unwrap_or_default()));
    writeln!(io::stderr(), "Usage: kibitz COMMAND [ARG]... (`kibitz help` lists the commands)")?;
    Ok(2.into())
}
