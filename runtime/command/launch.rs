//! Running the program that the user named after `--`, once a policy's command has made ready for it.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::pair::owner::Caller;
use crate::process;

/// The program to run, if `args` name one.
pub fn program(caller: &Caller, args: &[OsString]) -> Result<Option<Command>> {
    let mut words = args.iter().skip_while(|arg| *arg != "--").skip(1);
    let Some(program) = words.next() else { return Ok(None) };
    // A read-only reviewer may run every policy's commands, and this must not be its way to run any other.
    let free = caller.seat_in_tmux().is_ok_and(|seat| process::foreground_agent(seat.own().pid).is_none());
    ensure!(
        free && std::io::stdin().is_terminal(),
        "this starts a program in a tmux pane, so type it at that pane's shell prompt"
    );
    which::which(program).with_context(|| format!("cannot run {}, so nothing was done", program.display()))?;
    let mut command = Command::new(program);
    command.args(words);
    Ok(Some(command))
}

/// Replaces this process with `program`, and so returns only why it could not.
pub fn become_program(mut program: Command) -> anyhow::Error {
    anyhow::Error::from(program.exec()).context(format!("cannot run {}", program.get_program().display()))
}
