//! Timers. Each is a file, and a process that sleeps with the file locked.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::callback::Callback;
use crate::capabilities::timer::Request;
use crate::clock::Time;
use crate::ids::{Digest, PolicyName, SessionId, unique};
use crate::paths::{Kept, Paths};
use crate::policy::grant::Grant;
use crate::sandbox::wit::handler::Event;
use crate::scene::Scene;
use crate::{child, clock, files};

/// How often a sleeping timer checks that it is still wanted.
const CHECK: Duration = Duration::from_secs(2);
/// How long after each failed call the policy is called again.
const RETRIES_MS: [u64; 3] = [500, 2000, 8000];

#[derive(Serialize, Deserialize)]
struct Timer {
    due: Time,
    failures: usize,
    /// The timer ends with its agent.
    callback: Callback,
}

fn folder(paths: &Paths) -> PathBuf {
    paths.kept(Kept::Timers)
}

fn prefix(policy: &PolicyName, session: &SessionId) -> String {
    Digest::of_parts(&[policy.as_str(), session.as_str()]).short().to_owned()
}

pub fn pending(paths: &Paths, policy: &PolicyName, session: &SessionId) -> usize {
    let prefix = prefix(policy, session);
    files::entries(&folder(paths)).filter(|path| files::name(path).starts_with(&prefix)).count()
}

pub fn schedule(scene: &Scene, policy: &PolicyName, request: Request) -> Result<()> {
    let callback = Callback::new(scene, policy, request.note).context("cannot set its timer")?;
    let name = format!("{}-{}", prefix(policy, &callback.session), unique().short());
    let due = Time(clock::now(&scene.runtime.paths).0 + request.delay.as_millis() as u64);
    let timer = Timer { due, failures: 0, callback };
    files::write_private(&folder(&scene.runtime.paths).join(&name), &serde_json::to_vec(&timer)?)?;
    child::detach_later(&["timer", &name])
}

/// Drops a policy's timers. Their processes notice, and exit.
pub fn forget(paths: &Paths, policy: &PolicyName) -> std::io::Result<()> {
    let read = |path: &PathBuf| serde_json::from_slice::<Timer>(&fs::read(path).ok()?).ok();
    let mut own =
        files::entries(&folder(paths)).filter(|path| read(path).is_some_and(|timer| timer.callback.policy == *policy));
    own.try_for_each(|path| files::optional(fs::remove_file(path)).map(drop))
}

/// Starts a process for every timer whose own has died.
pub fn revive(paths: &Paths) -> Result<()> {
    let unattended = |path: &PathBuf| File::open(path).is_ok_and(|file| files::try_lock(&file).unwrap_or(false));
    let timers = files::entries(&folder(paths)).filter(|path| !files::name(path).starts_with('.'));
    timers.filter(unattended).try_for_each(|path| child::detach(&["timer", files::name(&path)]))
}

/// Sleeps until the timer called `name` is due, and calls its policy.
pub fn run(paths: &Paths, name: &str) -> Result<()> {
    let path = folder(paths).join(name);
    let Some(file) = files::optional(File::open(&path))? else { return Ok(()) };
    // `revive` holds the lock for a moment too.
    if files::wait_for_lock(&file, Duration::from_millis(200)).is_err() {
        return Ok(());
    }
    let timer = serde_json::from_str::<Timer>(&std::io::read_to_string(&file)?).ok();
    let check = if clock::skew(paths).is_some() { CHECK / 20 } else { CHECK };
    let timer = timer.filter(|timer| {
        while timer.callback.owner.alive().is_some() && path.exists() {
            match timer.due.0.saturating_sub(clock::now(paths).0) {
                0 => return true,
                left => std::thread::sleep(check.min(Duration::from_millis(left))),
            }
        }
        false
    });
    // Whoever deletes the file fires the timer, so it never fires twice.
    let Some(timer) = files::optional(fs::remove_file(&path))?.and(timer) else { return Ok(()) };
    let Some(wait) = RETRIES_MS.get(timer.failures) else {
        return timer.callback.call(paths, &Grant::Timer, Event::Timer).map(drop);
    };
    if timer.callback.try_call(paths, &Grant::Timer, Event::Timer)? {
        return Ok(());
    }
    let timer = Timer { due: Time(clock::now(paths).0 + wait), failures: timer.failures + 1, ..timer };
    files::write_private(&path, &serde_json::to_vec(&timer)?)?;
    run(paths, name)
}
