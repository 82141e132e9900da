//! What a hook may answer on stdout.

use serde_json::{Value, json};

use super::Agent;
use crate::limits;
use crate::policy::grant::EventKind;

/// What the policies want of the agent, merged.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub context: Vec<String>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub block_stop: Vec<String>,
    /// The host's replacement for a shell call's command line.
    pub input: Option<String>,
    /// For the user's eyes only.
    pub notices: Vec<String>,
}

impl Answer {
    /// Of a long context, Claude Code gives the model only the start and the name of a file. So short texts go first.
    fn joined_context(&self) -> String {
        let mut texts: Vec<_> = self.context.iter().map(String::as_str).collect();
        if texts.iter().map(|text| text.len() + 2).sum::<usize>() > limits::CONTEXT_BYTES {
            texts.sort_by_key(|text| text.len());
        }
        texts.join("\n\n")
    }

    /// The JSON for the agent, if there is anything to say.
    pub fn render(&self, agent: Agent, kind: EventKind, hook_event_name: &str) -> Option<Value> {
        let (mut top, mut specific) = (serde_json::Map::new(), serde_json::Map::new());
        let decision = match (&self.deny[..], &self.ask[..], agent) {
            ([], [], _) => None,
            ([], ask, Agent::Claude) => Some(("ask", ask.join("\n"))),
            // Codex would report the hook as failed and run the tool.
            ([], ask, Agent::Codex) => Some((
                "deny",
                format!("{}\nThis needs the user's approval, which a hook cannot ask for in Codex.", ask.join("\n")),
            )),
            (deny, ..) => Some(("deny", deny.join("\n"))),
        };
        match decision {
            Some((_, reason)) if kind == EventKind::PermissionRequest => {
                specific.insert("decision".into(), json!({"behavior": "deny", "message": reason}));
            }
            Some((decision, reason)) => {
                specific.insert("permissionDecision".into(), decision.into());
                specific.insert("permissionDecisionReason".into(), reason.into());
            }
            // Codex takes a new input only with `allow`. Its sandbox still applies, and is the point of the change.
            None if self.input.is_some() => {
                specific.insert("permissionDecision".into(), "allow".into());
                specific.insert("updatedInput".into(), json!({"command": self.input}));
            }
            None => {}
        }
        if !self.context.is_empty() {
            specific.insert("additionalContext".into(), self.joined_context().into());
        }
        if !specific.is_empty() {
            let name = if kind == EventKind::Prompt { "UserPromptSubmit" } else { hook_event_name };
            specific.insert("hookEventName".into(), name.into());
            top.insert("hookSpecificOutput".into(), specific.into());
        }
        if !self.block_stop.is_empty() {
            top.insert("decision".into(), "block".into());
            top.insert("reason".into(), self.block_stop.join("\n\n").into());
        }
        if !self.notices.is_empty() {
            let lines: Vec<_> = self.notices.iter().map(|notice| format!("[kibitz] {notice}")).collect();
            top.insert("systemMessage".into(), lines.join("\n").into());
        }
        (!top.is_empty()).then(|| top.into())
    }
}
