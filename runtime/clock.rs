//! The time that policies and their timers go by. Tests move it forward instead of sleeping.

use std::path::PathBuf;

use crate::log::Time;
use crate::paths::Paths;

/// A file that holds how many milliseconds this clock is ahead of the system's. Only tests write it.
pub fn skew_path(paths: &Paths) -> PathBuf {
    paths.state.join("clock-skew")
}

/// None unless a test has taken charge of the clock.
pub fn skew(paths: &Paths) -> Option<u64> {
    std::fs::read_to_string(skew_path(paths)).ok()?.trim().parse().ok()
}

pub fn now(paths: &Paths) -> Time {
    Time(Time::now().0.saturating_add(skew(paths).unwrap_or(0)))
}
