//! `make bench`: times whole processes, as an agent waits for them, and compares each with its target.
//!
//! Hooks in a pair are started and timed by the pane's stand-in agent. After each run, and outside the timing, the
//! benchmark checks that the hook did its work and waits for whatever it set going to end.

mod commands;
mod courier;
mod guard;
mod hooks;
mod measure;
mod meter;
mod report;
mod rig;
mod sizes;
#[path = "../support/mod.rs"]
mod support;
mod transcripts;
mod workstream;

use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use nix::sys::resource::{UsageWho, getrusage};

use support::Kind;

#[derive(Parser)]
pub struct Options {
    /// The folder that holds the `kibitz` and `kibitz-run` to time
    binaries: PathBuf,
    /// Measure only these rows
    #[arg(long, value_delimiter = ',', value_parser = ROWS.map(|(name, _)| name))]
    only: Vec<String>,
    /// Measure only with this agent as the host
    #[arg(long, value_parser = Kind::ALL.map(Kind::name))]
    agent: Option<String>,
    /// Runs of each case; the slow cases take a third as many
    #[arg(long, default_value_t = 61, value_parser = clap::value_parser!(u16).range(3..))]
    runs: u16,
    /// The `hcom` program, to time its idle tool hook alongside
    #[arg(long)]
    hcom: Option<PathBuf>,
    /// A checkout of the original kibitz, to time its hooks alongside
    #[arg(long)]
    original: Option<PathBuf>,
}

type Row = fn(&Options, Kind);

const ROWS: [(&str, Row); 15] = [
    ("idle", hooks::idle),
    ("guest", hooks::guest),
    ("guard", guard::everyday),
    ("long-command", guard::long_commands),
    ("everything", guard::with_everything),
    ("prompt", hooks::prompt),
    ("stop", hooks::stop),
    ("history", transcripts::long_history),
    ("turn", transcripts::long_turn),
    ("commands", commands::with_full_state),
    ("first", hooks::first),
    ("courier", courier::holding),
    ("meter", meter::any_size),
    ("workstream", workstream::any_history),
    ("sizes", sizes::every_command),
];

/// `bench --peak-of PROGRAM ARGS` runs a program and prints its peak resident size in bytes. The kernel gives only the
/// largest among all of a process's children, so each measurement needs a parent of its own.
const PEAK_OF: &str = "--peak-of";

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, program, args @ ..] = args.as_slice()
        && flag == PEAK_OF
    {
        assert!(Command::new(program).args(args).status().unwrap().success());
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        return println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() * unit);
    }

    let mut options = Options::parse();
    for path in [Some(&mut options.binaries), options.hcom.as_mut(), options.original.as_mut()].into_iter().flatten() {
        *path = path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    report::preamble(&options);
    for (name, row) in
        ROWS.iter().filter(|(name, _)| options.only.is_empty() || options.only.iter().any(|only| only == name))
    {
        for host in Kind::ALL.into_iter().filter(|kind| options.agent.as_ref().is_none_or(|name| name == kind.name())) {
            println!("\n{name}, with {} as the host", host.name());
            row(&options, host);
        }
    }
    report::summary();
}
