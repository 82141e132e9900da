//! What the commands and the dashboard both show and do.

pub mod messages;
pub mod pair;
pub mod policies;

use std::time::Duration;

/// A length of time in its largest unit: `12s`, `3m`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (size, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
