//! One pair on a scratch machine, with the binaries to time installed on it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::Cases;
use crate::support::protocol::Role;
use crate::support::{Agent, Entry, Event, Kind, Output, Session, World, exchange, wait_until};
use crate::{Options, PEAK_OF};

pub const TRUE: &str = "/bin/true";
pub const TMUX: &str = "tmux list-panes";

/// The benchmark keeps still for this long after a hook, so that it does not compete with the courier.
const STAND_BACK: Duration = Duration::from_millis(20);

pub struct Rig {
    pub kind: Kind,
    pub host: Agent,
    pub reviewer: Agent,
    pub world: World,
}

/// A finished exchange whose Stop hook has not run yet.
pub struct Turn {
    pub payload: Value,
    /// What the reviewer must be given.
    pub frame: String,
}

impl Rig {
    pub fn new(options: &Options, kind: Kind) -> Self {
        let mut world = World::new();
        world.binaries = options.binaries.clone();
        world.use_private_cache();
        world.install();
        if let Some(original) = &options.original {
            symlink(original.join("scripts/tmux-bridge"), world.bin.join("tmux-bridge")).unwrap();
        }
        let (host, reviewer) = world.pair(kind, kind.other());
        Self { kind, host, reviewer, world }
    }

    /// The two baselines, started in the same way as the hooks.
    pub fn cases(&self) -> Cases<'_> {
        let mut cases = Cases::default();
        cases.add(TRUE, || self.time(&true_program(), &[], "").elapsed);
        cases.add(TMUX, || self.time(&self.world.tmux.program, &["list-panes"], "").elapsed);
        cases
    }

    /// Runs a program that must succeed, as a child of the host.
    pub fn time(&self, program: &Path, args: &[&str], stdin: &str) -> Output {
        let output = self.host.run(&[&[program.to_str().unwrap()], args].concat(), stdin, Role::Hook);
        output.ok();
        output
    }

    /// Runs `kibitz-run ENTRY` in the host.
    pub fn hook(&self, entry: &str, payload: &Value) -> Output {
        self.time(&self.world.program("kibitz-run"), &[entry, "--agent", self.kind.name()], &payload.to_string())
    }

    pub fn session(&self) -> Session {
        Session::new(self.kind, &self.world.home, &self.world.project)
    }

    /// Begins a turn and runs its prompt hook. The prompt is not in the transcript yet.
    pub fn begin(&self, session: &mut Session, prompt: &str) -> Output {
        session.write(Entry::Begin);
        silent(self.hook("prompt", &session.payload("UserPromptSubmit", json!({"prompt": prompt}))))
    }

    /// A turn of `session` whose reply is still only in the payload.
    pub fn turn(&self, session: &Session, prompt: &str, reply: &str) -> Turn {
        Turn {
            payload: session.payload("Stop", json!({"last_assistant_message": reply})),
            frame: exchange(self.kind, prompt, reply),
        }
    }

    /// Runs the Stop hook. Gives its time, and the time from its start until the submit key reached the reviewer.
    pub fn stop(&self, turn: &Turn) -> (Duration, Duration) {
        self.reviewer.forget();
        let hook = silent(self.hook("stop", &turn.payload));
        self.await_delivery(&turn.frame);
        let key = self.reviewer.events().into_iter().find_map(|event| match event {
            Event::SubmitKey { at, .. } => at.duration_since(hook.started).ok(),
            _ => None,
        });
        (hook.elapsed, key.expect("a submit key arrived"))
    }

    /// Runs the Stop hook, and gives its peak resident size in MB.
    pub fn peak_of_stop(&self, turn: &Turn) -> f64 {
        self.reviewer.forget();
        let runner = self.world.program("kibitz-run");
        let args = [PEAK_OF, runner.to_str().unwrap(), "stop", "--agent", self.kind.name()];
        let peak = self.time(&std::env::current_exe().unwrap(), &args, &turn.payload.to_string()).stdout;
        self.await_delivery(&turn.frame);
        peak.trim().parse::<f64>().unwrap() / 1e6
    }

    /// Checks that the reviewer is given `frame` and nothing else.
    pub fn await_delivery(&self, frame: &str) {
        sleep(STAND_BACK);
        assert_eq!(self.reviewer.await_prompts(1), [frame]);
        self.await_quiet();
    }

    pub fn await_quiet(&self) {
        self.reviewer.identity();
        wait_until("the courier to exit", || self.world.processes().is_empty());
    }

    /// Changes whenever a guest has been called.
    pub fn audit_size(&self) -> u64 {
        self.world.state_dir().join("v1/audit").metadata().map_or(0, |metadata| metadata.len())
    }
}

pub fn true_program() -> std::path::PathBuf {
    which::which_in("true", Some("/bin:/usr/bin"), "/").unwrap()
}

/// Checks that a hook succeeded and had nothing to report.
#[track_caller]
pub fn silent(hook: Output) -> Output {
    assert_eq!((hook.ok().as_str(), hook.stderr.as_str()), ("", ""));
    hook
}

/// About `bytes` of text with the line breaks, quotes and accents of a reply about code. No two are the same.
pub fn prose(bytes: usize) -> String {
    let line = "The café's `parse(\"a\\b\")` returns early, so the second field is never read.\n";
    format!("{}That is point {}.", line.repeat(bytes / line.len()), fastrand::u64(..))
}
