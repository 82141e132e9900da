//! Pointing a shell command at a better tool.

use std::collections::BTreeMap;

use kibitz_sdk::{Context, Outcome, Result, facts, log};
use serde::{Deserialize, Serialize};
use writes::{CommandGlob, TEST_RUNNERS};

use crate::rules::Rules;
use crate::session::History;

/// A hint counts as ignored after this many calls, and this many in a row silence its interceptor.
const CALLS_TO_HEED: u32 = 10;
const IGNORED_TO_SILENCE: u32 = 3;
const LOGGED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Off,
    Observe,
    Suggest,
    Redirect,
}

/// The better tool, what it is better for, and the commands that do that.
const PRESETS: [(&str, &str, &[&str]); 9] = [
    ("blq", "running tests", TEST_RUNNERS),
    ("blq", "building", &["make *", "cargo build *", "go build *", "npm run build*", "cmake --build *"]),
    ("jetsam", COMMITTING, &["git commit *"]),
    ("jetsam", "pushing", &["git push *"]),
    ("jetsam", "setting work aside", &["git stash *"]),
    ("jetsam", "viewing changes", &["git diff *"]),
    ("jetsam", "viewing history", &["git log *"]),
    ("squackit", "searching code", &["grep -r*", "grep -R*", "grep -?r*", "grep * -r*", "grep --recursive *", "rg *"]),
    ("squackit", "finding files", &["find *-name *", "find *-iname *"]),
];
/// Only together with `git add`.
const COMMITTING: &str = "staging and committing";

#[derive(Serialize, Deserialize)]
pub struct Intercept {
    pub tool: String,
    pub pattern: String,
    pub action: Action,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    /// The latest, oldest first.
    pub log: Vec<Intercept>,
    given: Vec<String>,
    /// The tool of each hint that has not been heeded yet, and the call at which it was given.
    open: Vec<(String, u32)>,
    ignored: BTreeMap<String, u32>,
}

impl Hints {
    /// Takes account of the session's `count`th call.
    pub fn observe(&mut self, count: u32, tool_name: &str, commands: &[String]) {
        self.open.retain(|(tool, given)| {
            let runs = |command: &String| command.split(' ').next() == Some(tool);
            let heeded = tool_name.starts_with("mcp__") && tool_name.contains(tool) || commands.iter().any(runs);
            let expired = count > given + CALLS_TO_HEED;
            let ignored = self.ignored.entry(tool.clone()).or_default();
            *ignored = if heeded { 0 } else { *ignored + u32::from(expired) };
            !heeded && !expired
        });
    }
}

pub fn call(context: &Context, rules: &Rules, commands: &[String]) -> Result<Outcome> {
    let matched = |glob: &&str| {
        let glob = CommandGlob::new(glob);
        commands.iter().any(|command| glob.matches(command))
    };
    let action = |tool: &str| rules.interceptors.get(tool).and_then(|own| own.mode).unwrap_or(Action::Suggest);
    let own = rules.interceptors.iter().filter_map(|(tool, own)| {
        let pattern = own.patterns.iter().map(String::as_str).find(matched)?;
        Some((
            tool.as_str(),
            pattern,
            own.advice.clone().unwrap_or_else(|| format!("Use {tool} in place of `{pattern}`.")),
        ))
    });
    let presets = PRESETS.iter().filter_map(|&(tool, purpose, patterns)| {
        let pattern =
            patterns.iter().copied().find(matched).filter(|_| purpose != COMMITTING || matched(&"git add *"))?;
        let active = action(tool) != Action::Off && facts::installed(tool).unwrap_or(false);
        active.then(|| (tool, pattern, format!("{tool} is installed, and is the better tool for {purpose}.")))
    });
    let strictest = own.chain(presets).min_by_key(|(tool, ..)| std::cmp::Reverse(action(tool)));
    let Some((tool, pattern, advice)) = strictest.filter(|(tool, ..)| action(tool) != Action::Off) else {
        return Ok(Outcome::Nothing);
    };

    let mut history = History::load(context);
    let (hints, action) = (&mut history.hints, action(tool));
    log::note(&format!("intercepted `{pattern}` for {tool}"));
    hints.log.push(Intercept { tool: tool.into(), pattern: pattern.into(), action });
    hints.log.drain(..hints.log.len().saturating_sub(LOGGED));
    let silenced = hints.ignored.get(tool).is_some_and(|&ignored| ignored >= IGNORED_TO_SILENCE);
    let outcome = match action {
        Action::Redirect => Outcome::Deny(format!("[kibitz] This project denies commands like `{pattern}`. {advice}")),
        Action::Suggest if !silenced && !hints.given.contains(&advice) => {
            hints.open.push((tool.into(), history.calls));
            hints.given.push(advice.clone());
            Outcome::Context(format!("[kibitz] {advice}"))
        }
        _ => Outcome::Nothing,
    };
    history.save().map(|()| outcome)
}
