//! The calls that one host has yet to make to the indicator: a file each, made one at a time, oldest first.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{Action, Review, carry_on};
use crate::ids::PaneKey;
use crate::paths::{Paths, Scratch};
use crate::tmux::Pane;
use crate::{child, files};

const CALL_TIME: Duration = Duration::from_secs(10);
/// How many stops try a `cancel` that fails. No later call makes up for one that is lost.
const CANCEL_TRIES: u8 = 5;
const DUE: &str = "due";
const FAILED: &str = "failed";

#[derive(Serialize, Deserialize)]
struct Call {
    review: Review,
    action: Action,
    failures: u8,
}

fn folder(paths: &Paths, host: &PaneKey) -> PathBuf {
    paths.scratch(Scratch::Indicator).join(host.as_str())
}

fn calls(dir: &Path, kind: &str) -> impl Iterator<Item = PathBuf> {
    files::entries(dir).filter(move |path| path.extension().is_some_and(|own| own == kind))
}

pub fn push(paths: &Paths, review: &Review, action: Action) -> Result<()> {
    let name = format!("{:020}-{}.{DUE}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos(), std::process::id());
    let call = Call { review: review.clone(), action, failures: 0 };
    files::write_private(&folder(paths, &review.host.key()).join(name), &serde_json::to_vec(&call)?)
}

/// Starts a process that runs [`drain`].
pub fn start(host: &Pane) -> Result<()> {
    child::detach(&["indicator", host.key().as_str()])
}

/// Has the cancellations that failed made again.
pub fn retry(paths: &Paths, review: &Review) {
    for path in calls(&folder(paths, &review.host.key()), FAILED) {
        let renamed = fs::rename(&path, path.with_extension(DUE)).context("cannot try a call again");
        carry_on(paths, renamed.and_then(|()| start(&review.host)));
    }
}

/// Makes every call that is due, after waiting for any other process that is doing so.
pub fn drain(paths: &Paths, host: &PaneKey) -> Result<()> {
    let dir = folder(paths, host);
    let Some(turn) = files::optional(fs::File::open(&dir))? else { return Ok(()) };
    turn.lock().with_context(|| format!("cannot lock {}", dir.display()))?;
    while let Some(path) = calls(&dir, DUE).min() {
        let call = serde_json::from_slice::<Call>(&fs::read(&path)?);
        let result = call.context("a stored call is damaged").and_then(|mut call| {
            let Err(error) = call.make() else { return Ok(()) };
            call.failures += 1;
            if matches!(call.action, Action::Cancel { .. }) && call.failures < CANCEL_TRIES {
                files::write_private(&path.with_extension(FAILED), &serde_json::to_vec(&call)?)?;
            }
            Err(error.context(format!("{} failed for prompt {}", call.review.script.display(), call.review.prompt)))
        });
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        carry_on(paths, result);
    }
    Ok(())
}

impl Call {
    fn make(&self) -> Result<()> {
        let Review { script, tmux, host, reviewer, session, prompt } = &self.review;
        let mut input = serde_json::to_value(&self.action)?;
        input["host"] = host.id.as_str().into();
        input["host_pid"] = host.pid.to_string().into();
        input["session_id"] = session.as_str().into();
        input["prompt_id"] = prompt.as_str().into();
        input["reviewer"] = reviewer.id.as_str().into();

        let mut command = Command::new("bash");
        // It gets no output pipe, which the sound that it starts would hold open.
        command.arg(script).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        // A courier can have been started from any pane, of any server.
        let server_pid = host.server.as_str().split('-').next().unwrap_or_default();
        command.envs(tmux.socket.iter().map(|socket| ("TMUX", format!("{},{server_pid},0", socket.display()))));
        let mut bash = command.env("TMUX_PANE", host.id.as_str()).spawn().context("cannot run bash")?;
        // It need not read this, and its status is what counts.
        let _ = bash.stdin.take().map(|mut stdin| stdin.write_all(format!("{input}\n").as_bytes()));

        let start = Instant::now();
        while start.elapsed() < CALL_TIME {
            if let Some(status) = bash.try_wait()? {
                ensure!(status.success(), "{status}");
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(2).max(start.elapsed() / 16));
        }
        killpg(Pid::from_raw(bash.id().try_into()?), Signal::SIGKILL)?;
        bash.wait()?;
        bail!("no answer within {CALL_TIME:?}")
    }
}
