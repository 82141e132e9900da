//! The printed figures, each beside its target.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use crate::Options;
use crate::measure::Medians;
use crate::rig::{TMUX, TRUE};
use crate::support::Output;

static MET: AtomicUsize = AtomicUsize::new(0);
static MISSED: AtomicUsize = AtomicUsize::new(0);

pub fn preamble(options: &Options) {
    let tmux = Output::of(Command::new("tmux").arg("-V"), "").ok();
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let processor =
        cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or(std::env::consts::ARCH);
    let cores = thread::available_parallelism().unwrap();
    println!("{}: medians of {} interleaved runs", options.binaries.display(), options.runs);
    println!("{cores} cores ({processor}), {}", tmux.trim());
}

/// Prints every case with its ratios to the two baselines. `targets` gives a case's verdicts.
pub fn table(medians: &Medians, targets: impl Fn(&str, f64) -> Vec<String>) {
    println!("  {:<52}{:>9}{:>9}{:>9}", "", "ms", "× true", "× tmux");
    for (name, time) in &medians.0 {
        let (to_true, to_tmux) = (time / medians.of(TRUE), time / medians.of(TMUX));
        let line = format!("  {name:<52}{time:>9.2}{to_true:>9.2}{to_tmux:>9.2}   {}", targets(name, *time).join("; "));
        println!("{}", line.trim_end());
    }
}

/// Prints a figure that is not a median time.
pub fn line(name: &str, verdict: &str) {
    println!("  {name:<82}{verdict}");
}

pub fn at_most(value: f64, limit: f64, unit: &str) -> String {
    verdict(value <= limit, &format!("{value:.2} {unit}, target ≤ {limit}"))
}

pub fn at_least(value: f64, limit: f64, unit: &str) -> String {
    verdict(value >= limit, &format!("{value:.2} {unit}, target ≥ {limit}"))
}

pub fn verdict(met: bool, figure: &str) -> String {
    if met { &MET } else { &MISSED }.fetch_add(1, Relaxed);
    format!("{} ({figure})", if met { "met" } else { "MISSED" })
}

pub fn summary() {
    println!("\n{} targets met, {} missed", MET.load(Relaxed), MISSED.load(Relaxed));
}
