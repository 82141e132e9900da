//! What is kept about one session. None of it grows with the session's length, and none is text of a muted turn.

use std::collections::BTreeMap;

use kibitz_sdk::{Context, Error, Refusal, Result, Scope, log, stash};
use serde::{Deserialize, Serialize};

use crate::intercept::Hints;
use crate::rules::Rules;

/// Read before every tool call, so it is kept apart from the history.
const MODE: &str = "mode";
const HISTORY: &str = "history";

pub struct Session {
    /// None until the default has been looked up. From then on a change of default, or of folder, leaves it alone.
    pub mode: Option<String>,
    /// Says where the session began, and which of its rules are kept. Empty until then.
    pub origin: String,
    stored: String,
}

impl Session {
    /// No mode can be called this, so it is read-only.
    pub const DAMAGED: &str = "(damaged)";

    pub fn load(context: &Context) -> Result<Self> {
        let stored = match context.session.as_ref().map(|_| stash::get(Scope::Session, MODE)).transpose() {
            Ok(stored) => stored.flatten(),
            Err(Refusal::Unavailable(why)) => return Err(format!("this session's mode cannot be read: {why}").into()),
            Err(refusal) => return Err(refusal.into()),
        };
        let parts = stored.as_deref().map(|text| text.split_once('\n').unwrap_or((text, "")));
        let (mode, origin) = parts.map(|(mode, origin)| (decode(mode), origin.to_owned())).unzip();
        Ok(Self { mode, origin: origin.unwrap_or_default(), stored: stored.unwrap_or_default() })
    }

    /// A session in `mode`, whatever was stored.
    pub fn in_mode(context: &Context, mode: &str) -> Self {
        let origin = Self::load(context).map(|session| session.origin).unwrap_or_default();
        Self { mode: Some(mode.into()), origin, stored: String::new() }
    }

    pub fn save(&mut self, rules: &Rules) -> Result<()> {
        self.mode = Some(rules.name.clone());
        let text = [encode(&rules.name).as_str(), &self.origin].join("\n");
        if text != self.stored {
            stash::put(Scope::Session, MODE, &text)?;
            self.stored = text;
        }
        Ok(())
    }

    /// Leaves the mode for the conversation that follows a `/clear`. Outside tmux there is none to leave it for.
    pub fn leave_in_pane(&self) {
        let _ = self.mode.as_ref().map(|mode| stash::put(Scope::Pane, MODE, &encode(mode)));
    }

    pub fn mode_of_pane() -> Option<String> {
        Some(decode(&stash::get(Scope::Pane, MODE).ok()??))
    }
}

/// In quotes, so that a file that was cut short names no mode.
fn encode(mode: &str) -> String {
    serde_json::Value::from(mode).to_string()
}

fn decode(text: &str) -> String {
    serde_json::from_str(text).unwrap_or_else(|_| Session::DAMAGED.into())
}

/// Counted afresh in each mode.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stint {
    pub calls: u32,
    pub failures: u32,
    pub straight_failures: u32,
    pub reads: u32,
    pub shell_calls: u32,
    pub straight_reads: u32,
    pub straight_shell_calls: u32,
    pub calls_since_edit: u32,
    /// Whether the mode was entered by a switch, and whether that was automatic.
    pub switched: bool,
    pub automatic: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub calls: u32,
    pub switches: u32,
    pub stint: Stint,
    /// The mode before this one, and the calls made in it.
    pub previous: Option<(String, u32)>,
    pub edits_since_test_run: u32,
    /// By a hash of the file's path.
    pub failed_edits: BTreeMap<u32, u32>,
    pub test_edits: BTreeMap<u32, u32>,
    pub source_before_tests: bool,
    pub tips_given: Vec<String>,
    pub last_denial: Option<String>,
    pub hints: Hints,
}

impl History {
    /// A damaged one starts afresh, which allows nothing more.
    pub fn load(context: &Context) -> Self {
        let stored = context.session.as_ref().and_then(|_| stash::get(Scope::Session, HISTORY).ok()?);
        stored.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn save(&self) -> Result<()> {
        let text = serde_json::to_string(self).map_err(|error| Error::Other(error.to_string()))?;
        Ok(stash::put(Scope::Session, HISTORY, &text)?)
    }

    /// Puts the session in the mode `to`, and gives its rules.
    pub fn switch(&mut self, context: &Context, from: &str, to: &str, reason: &str, automatic: bool) -> Result<Rules> {
        let mut session = Session::in_mode(context, to);
        let rules = Rules::of(context, &session)?;
        session.save(&rules)?;
        session.leave_in_pane();
        log::note(&format!("mode {from} -> {to}{}{reason}", if reason.is_empty() { "" } else { ": " }));
        // Choosing a mode before any work is not the dithering that the limits on switches are for.
        let switched = self.calls > 0;
        self.switches += u32::from(switched && from != to);
        self.previous = switched.then(|| (from.into(), self.stint.calls));
        self.stint = Stint { switched, automatic, ..Stint::default() };
        Ok(rules)
    }
}
