//! Sending a probe down the path that wakes an agent, and finding the first hop that it does not pass.

use std::fs;
use std::io::{Seek, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::checks::{self, Finding, broken};
use super::hooks;
use crate::agents::Agent;
use crate::child::Running;
use crate::ids::{MessageId, SessionId, unique};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::{Fact, Grant};
use crate::session::SessionFile;
use crate::{command, limits, probe};

const WATCH: &str = "have the agent run `kibitz watch` in the background";

pub struct Test {
    pub agent: Agent,
    pub session: SessionId,
    /// None to send no probe.
    pub patience: Option<Duration>,
    pub require_consumer: bool,
}

/// The word for some findings: a note is a hop that was not shown to work.
pub fn verdict(findings: &[(String, Finding)]) -> &'static str {
    if findings.iter().any(|(_, finding)| matches!(finding, Finding::Broken { .. })) {
        "NOT WORKING"
    } else if findings.iter().any(|(_, finding)| matches!(finding, Finding::Note(_))) {
        "PARTIAL"
    } else {
        "WORKING"
    }
}

impl Test {
    /// Each hop's name and what was found.
    pub fn run(&self, paths: &Paths) -> Vec<(String, Finding)> {
        let followed =
            SessionFile::peek(paths, self.agent, &self.session).is_ok_and(|stored| stored.transcript.is_some());
        let producer = checks::hooks_run(paths, self.agent).unwrap_or_else(|| match followed {
            true => Finding::Sound(format!("{}'s hooks are registered, and have reported this session", self.agent)),
            false => broken(
                format!("no hook has reported session {}", self.session),
                "seat a reviewer or enable a policy that runs in any session, start the agent again if it is older than the install, and send it a prompt",
            ),
        });
        self.follow_probe(paths, producer)
    }

    fn follow_probe(&self, paths: &Paths, producer: Finding) -> Vec<(String, Finding)> {
        let nonce = MessageId::from(unique());
        let places = probe::places(paths, &self.session, &nonce);
        let deadline = self.patience.map(|patience| Instant::now() + patience);
        let sent = self.patience.map(|patience| self.send(paths, &nonce, patience));
        let arrived = places.iter().any(|place| place.exists());
        let stream = match sent {
            None => Finding::Note("not tried, as no probe was sent".into()),
            Some(_) if arrived => Finding::Sound(format!("probe {nonce} reached this session's stream")),
            Some(sent) => {
                let why = sent.unwrap_or_else(|error| format!("{error:#}"));
                broken(format!("probe {nonce} did not arrive. {why}").trim_end(), "run `kibitz doctor`")
            }
        };
        let attached = || probe::is_attached(paths, &self.session);
        while arrived && !places[1].exists() && attached() && deadline.is_some_and(|end| Instant::now() < end) {
            std::thread::sleep(Duration::from_millis(10));
        }
        let absent = "no `kibitz watch` is running for this session, so nothing wakes it when it is idle";
        let policies = Policies::load(paths).unwrap_or(Policies(Vec::new()));
        let is_offered = command::find(&policies, "watch").is_some();
        let is_wanted = policies.enabled().any(|policy| policy.holds(&Grant::Fact(Fact::Watcher)).unwrap_or(false));
        let fix = if is_offered { WATCH.into() } else { format!("run `kibitz policy enable workstream`, and {WATCH}") };
        let consumer = match (places[1].exists(), attached()) {
            (true, _) => Finding::Sound("`kibitz watch` took the probe".into()),
            (_, true) if arrived => broken("`kibitz watch` is running, but did not take the probe", WATCH),
            (_, true) => Finding::Note("`kibitz watch` is running, but no probe came to try it".into()),
            _ if self.require_consumer => broken(absent, &fix),
            _ if is_offered || is_wanted => Finding::Note(format!("{absent}; {fix}")),
            _ => Finding::Sound("not needed, as no enabled policy uses `kibitz watch`".into()),
        };
        places.iter().for_each(|place| drop(fs::remove_file(place)));
        [("producer", producer), ("stream", stream), ("consumer", consumer)]
            .map(|(hop, found)| (hop.into(), found))
            .into()
    }

    /// Runs the agent's hook entry on the probe, as the agent would, and returns its complaints.
    fn send(&self, paths: &Paths, nonce: &MessageId, patience: Duration) -> Result<String> {
        let mut payload = tempfile::tempfile()?;
        write!(payload, "{}", json!({"hook_event_name": probe::EVENT, "session_id": self.session, "source": nonce}))?;
        payload.rewind()?;
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").args(hooks::entry(self.agent, probe::EVENT)["command"].as_str()).stdin(payload);
        shell.envs(paths.state.ancestors().nth(2).map(|home| ("XDG_STATE_HOME", home)));
        let output = Running::start(&mut shell)?.finish(patience).context("the hook did not finish")?;
        Ok(String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

/// A line on how a session that is made up, with state that is thrown away, fares.
pub(super) fn after_install(paths: &Paths) -> Result<String> {
    let state = tempfile::tempdir().context("cannot make a temporary folder")?;
    let paths = Paths { state: state.path().join("kibitz/v1"), ..paths.clone() };
    let (agent, session) = (Agent::Claude, "selftest".parse()?);
    let test = Test { agent, session, patience: Some(limits::IO_TIME), require_consumer: false };
    let findings = test.follow_probe(&paths, checks::hooks_run(&paths, agent).unwrap_or(Finding::Sound(String::new())));
    let detail = findings.iter().find_map(|(hop, finding)| match finding {
        Finding::Broken { problem, .. } => Some(format!("{hop}: {problem}")),
        Finding::Note(_) => Some("as expected: the hooks work, and only a real session can have a watcher".into()),
        Finding::Sound(_) => None,
    });
    let detail = detail.unwrap_or("a probe passed through the hooks".into());
    Ok(format!("self-test: {} ({detail})", verdict(&findings)))
}
