//! Running a program to its end.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a finished program left behind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub started: SystemTime,
    /// From the spawn until it had exited and its output pipes were closed, which is how long an agent waits.
    pub elapsed: Duration,
}

impl Output {
    /// Runs `command` with `stdin` as its whole input.
    #[track_caller]
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (started, clock) = (SystemTime::now(), Instant::now());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        // A program may exit without reading its input.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
        let output = child.wait_with_output().unwrap();
        let elapsed = clock.elapsed();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            started,
            elapsed,
        }
    }

    /// Its stdout, having checked that it succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout.clone()
    }

    /// Its stderr, having checked that it exited with `code`.
    #[track_caller]
    pub fn fails(&self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr.clone()
    }

    /// Its stdout as JSON, having checked that it succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Everything that a stand-in agent ran for one request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    pub hooks: Vec<Output>,
    /// The `!` command or the model's command, unless a hook denied it.
    pub command: Option<Output>,
}

impl Outputs {
    /// The JSON objects that the hooks printed.
    pub fn verdicts(&self) -> Vec<Value> {
        self.hooks.iter().filter_map(|hook| serde_json::from_str(&hook.stdout).ok()).collect()
    }

    /// What the hooks told the user, a line each.
    pub fn system_messages(&self) -> String {
        self.verdicts().iter().filter_map(|verdict| verdict["systemMessage"].as_str()).collect::<Vec<_>>().join("\n")
    }
}
