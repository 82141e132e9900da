//! The time, and the clock that policies and their timers go by. Tests move that forward instead of sleeping.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::paths::{Kept, Paths};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_millis(Self::now().0.saturating_sub(self.0))
    }
}

/// A file that holds how many milliseconds this clock is ahead of the system's. Only tests write it.
pub fn skew_path(paths: &Paths) -> PathBuf {
    paths.kept(Kept::ClockSkew)
}

/// None unless a test has taken charge of the clock.
pub fn skew(paths: &Paths) -> Option<u64> {
    std::fs::read_to_string(skew_path(paths)).ok()?.trim().parse().ok()
}

pub fn now(paths: &Paths) -> Time {
    Time(Time::now().0.saturating_add(skew(paths).unwrap_or(0)))
}
