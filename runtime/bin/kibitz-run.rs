//! The hook runner. Whatever happens it exits 0, so that it never disturbs the agent.

use std::io::Write;

use anyhow::{Result, bail};
use kibitz::agents::Agent;
use kibitz::delivery::courier;
use kibitz::delivery::outbox::Queue;
use kibitz::hook::{self, Entry};
use kibitz::paths::Paths;
use kibitz::{child, indicator, log, timers, upkeep};

const USAGE: &str = "usage: kibitz-run stop|prompt|event [--agent claude|codex] < PAYLOAD";

fn main() {
    std::panic::set_hook(Box::new(|panic| {
        // A panic's message can quote the text that was being handled.
        fail(&format!("kibitz-run crashed at {}", panic.location().map(ToString::to_string).unwrap_or_default()));
        std::process::exit(0);
    }));
    if let Err(error) = run() {
        fail(&format!("{error:#}"));
    }
}

fn fail(cause: &str) {
    if let Ok(paths) = Paths::from_env() {
        log::write(&paths, "error", cause);
    }
    let _ = writeln!(std::io::stderr(), "[kibitz] error: {cause}");
}

/// The arguments are matched by hand: they are few and fixed, and a parser would cost every hook its start-up.
fn run() -> Result<()> {
    let args: Vec<String> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let paths = Paths::from_env()?;
    let (entry, agent) = match args[..] {
        ["courier", queue] => {
            return background(|| {
                courier::run(&Queue::named(&paths, queue.parse()?)).and_then(|()| upkeep::sweep(&paths))
            });
        }
        ["timer", name] => return background(|| timers::run(&paths, name)),
        ["indicator", host] => return background(|| indicator::spool::drain(&paths, &host.parse()?)),
        ["sweep"] => return background(|| upkeep::sweep(&paths)),
        ["-V" | "--version"] => return Ok(writeln!(std::io::stdout(), "kibitz-run {}", env!("CARGO_PKG_VERSION"))?),
        ["-h" | "--help"] | [] => return Ok(writeln!(std::io::stdout(), "{USAGE}")?),
        [entry] => (entry, Agent::Claude),
        [entry, "--agent", agent] | ["--agent", agent, entry] => (entry, agent.parse()?),
        [entry, option] if option.starts_with("--agent=") => (entry, option["--agent=".len()..].parse()?),
        _ => bail!(USAGE),
    };
    let entry = match entry {
        "prompt" => Entry::Prompt,
        "stop" => Entry::Stop,
        "event" => Entry::Event,
        _ => bail!(USAGE),
    };
    child::answering_first(|| {
        if let Some(answer) = hook::run(&paths, entry, agent)? {
            writeln!(std::io::stdout(), "{answer}")?;
        }
        Ok(())
    })
}

/// Runs a helper in a session of its own, so that it outlives the hook's agent and pane.
fn background(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let _ = nix::unistd::setsid();
    work()
}
