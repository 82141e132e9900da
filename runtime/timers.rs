//! Timers. Each is a file, and a process that sleeps with the file locked.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::capabilities::timer::Request;
use crate::conversation::{Conversation, Focus};
use crate::dispatch::{Occasion, dispatch};
use crate::ids::{Digest, PolicyName, SessionId, unique};
use crate::log::Time;
use crate::pair::{Seat, owner};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::Grant;
use crate::process::{self, AgentProcess};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::Event;
use crate::scene::Scene;
use crate::session::SessionFile;
use crate::{child, files};

/// How often a sleeping timer checks that it is still wanted.
const CHECK: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Timer {
    due: Time,
    policy: PolicyName,
    agent: Agent,
    session: SessionId,
    /// The timer ends with this process.
    owner: AgentProcess,
    seat: Option<Seat>,
    transcript: Option<PathBuf>,
    project: PathBuf,
    note: String,
}

fn folder(paths: &Paths) -> PathBuf {
    paths.state.join("timers")
}

fn prefix(policy: &PolicyName, session: &SessionId) -> String {
    Digest::of_parts(&[policy.as_str(), session.as_str()]).short().to_owned()
}

pub fn pending(paths: &Paths, policy: &PolicyName, session: &SessionId) -> usize {
    let prefix = prefix(policy, session);
    files::entries(&folder(paths)).filter(|path| files::name(path).starts_with(&prefix)).count()
}

pub fn schedule(scene: &Scene, policy: &PolicyName, request: Request) -> Result<()> {
    let (agent, session) = scene.agent.zip(scene.session.clone()).context("a timer needs an agent's session")?;
    let in_pane = || process::foreground_agent(scene.seat.as_ref()?.own().pid);
    let owner = scene
        .owner
        .or_else(in_pane)
        .or_else(|| Some(owner::nearest_agent()?.1))
        .context("a timer needs a running agent")?;
    let name = format!("{}-{}", prefix(policy, &session), unique().short());
    let timer = Timer {
        due: Time(Time::now().0 + request.delay.as_millis() as u64),
        policy: policy.clone(),
        agent,
        session,
        owner,
        seat: scene.seat.clone(),
        transcript: scene.conversation().path.clone(),
        project: scene.project.clone(),
        note: request.note,
    };
    files::write_private(&folder(&scene.runtime.paths).join(&name), &serde_json::to_vec(&timer)?)?;
    child::detach(&["timer", &name])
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
    let timer = timer.filter(|timer| {
        while timer.owner.alive().is_some() && path.exists() {
            match timer.due.0.saturating_sub(Time::now().0) {
                0 => return true,
                left => std::thread::sleep(CHECK.min(Duration::from_millis(left))),
            }
        }
        false
    });
    // Whoever deletes the file fires the timer, so it never fires twice.
    let Some(timer) = files::optional(fs::remove_file(&path))?.and(timer) else { return Ok(()) };

    let runtime = Arc::new(Runtime::new(paths.clone(), Policies::load(paths)?));
    let mut session = SessionFile::new(paths, timer.agent, &timer.session);
    if let Err(error) = fire(&runtime, timer) {
        runtime.problem(error);
    }
    runtime.write_audit();
    let problems = std::mem::take(&mut runtime.report().problems);
    if !problems.is_empty() {
        session.create()?;
        problems.into_iter().for_each(|problem| session.data.note_problem(problem));
    }
    session.save()
}

fn fire(runtime: &Arc<Runtime>, timer: Timer) -> Result<()> {
    let policy = runtime.policies.enabled().find(|policy| policy.name == timer.policy);
    let Some(policy) = policy.filter(|policy| policy.holds(&Grant::Timer).unwrap_or(true)) else { return Ok(()) };
    let seat = timer.seat.as_ref().map(Seat::refreshed).transpose()?;
    let ledger = SessionFile::peek(&runtime.paths, timer.agent, &timer.session)?.ledger;
    let muted = ledger.open.as_ref().is_some_and(|open| ledger.is_muted(&open.id));
    let conversation = Conversation::new(runtime, Some(timer.agent), timer.transcript, ledger, Focus::Back(0));
    let mut scene = Scene::new(conversation, Some(timer.session), seat, &timer.project)?;
    scene.owner = Some(timer.owner);
    let occasion = Occasion { bytes: timer.note.len(), event: Event::Timer(timer.note), kind: None, muted };
    dispatch(&Arc::new(scene), &occasion, &[policy]).failures.pop().map_or(Ok(()), Err)
}
