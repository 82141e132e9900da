//! What Codex records of a tool call in the rollout and does not tell a hook: its exit status.

use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memmem;
use serde_json::Value;

use crate::agents::lines::Backwards;

/// A call's records are among the newest, or will be in a moment.
const LINES: usize = 64;
const PATIENCE: Duration = Duration::from_millis(60);

/// The newest thing that `read` finds in the payload of a record that mentions `call`.
fn recorded<T>(rollout: &Path, call: &str, read: impl Fn(&Value) -> Option<T>) -> std::io::Result<Option<T>> {
    let mut lines = Backwards::open(rollout, None)?;
    for _ in 0..LINES {
        let Some(line) = lines.previous()? else { break };
        if memmem::find(line, call.as_bytes()).is_some()
            && let Ok(record) = serde_json::from_slice::<Value>(line)
            && let Some(found) = read(&record["payload"])
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Whether the shell call with this id ended with a status other than zero.
pub fn command_failed(rollout: &Path, call: &str) -> bool {
    let status = |payload: &Value| payload["item"]["exit_code"].as_i64().filter(|_| payload["item"]["id"] == call);
    let start = Instant::now();
    loop {
        match recorded(rollout, call, status) {
            Ok(None) if start.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(2)),
            found => return matches!(found, Ok(Some(status)) if status != 0),
        }
    }
}

/// The same for `apply_patch`, whose output begins with its status.
pub fn patch_failed(output: &str) -> bool {
    output.strip_prefix("Exit code: ").is_some_and(|status| !status.starts_with('0'))
}
