//! What Codex's `config.toml` says about running kibitz's hooks. Trust is only ever read: giving it is up to the user.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::hooks::{self, Handler, HookFile};
use super::settings::TomlFile;
use crate::agents::Agent;
use crate::ids::Digest;
use crate::paths::Paths;

/// What the user must do while a review is outstanding.
pub const REVIEW_ADVICE: &str = "Codex runs new hooks only after you trust them: when it next starts and shows \
    \"Hooks need review\", accept kibitz's (or use /hooks in Codex)";

pub fn config_path(paths: &Paths) -> PathBuf {
    paths.agent_home(Agent::Codex).join("config.toml")
}

/// The feature switch that keeps Codex from running any hook, if one does.
pub fn obstacle(paths: &Paths, config: &TomlFile) -> Option<String> {
    let off = |name: &&str| config.get(&["features", name]).and_then(|item| item.as_bool()) == Some(false);
    let name = ["hooks", "codex_hooks"].into_iter().find(off)?;
    Some(format!("`features.{name}` is false in {}, so Codex runs no hooks", config_path(paths).display()))
}

/// Why Tab, with which every message is submitted, would leave it in the composer.
pub fn rebound_tab(paths: &Paths) -> Result<Option<String>> {
    let (config, name) = (TomlFile::read(&config_path(paths))?, "tui.keymap.composer.queue");
    let Some(bound) = config.get(&name.split('.').collect::<Vec<_>>()) else { return Ok(None) };
    let keys = bound.as_array().into_iter().flatten().chain(bound.as_value()).filter_map(|key| key.as_str());
    let has_tab = keys.into_iter().any(|key| key.trim().eq_ignore_ascii_case("tab"));
    let path = config_path(paths);
    Ok((!has_tab).then(|| format!("`{name}` is not Tab in {}, so messages to Codex stay as drafts", path.display())))
}

/// The events whose kibitz hook Codex will not run: not yet trusted, changed or moved since, or switched off.
pub fn untrusted(paths: &Paths) -> Result<Vec<String>> {
    let config = TomlFile::read(&config_path(paths))?;
    let home = paths.agent_home(Agent::Codex);
    let homes = [home.canonicalize().unwrap_or_else(|_| home.clone()), home];
    let trusted = |handler: &Handler| {
        let event = snake_case(&handler.event);
        let (group, index) = handler.position;
        homes.iter().any(|home| {
            let key = format!("{}:{event}:{group}:{index}", home.join("hooks.json").display());
            let field = |name| config.get(&["hooks", "state", &key, name]);
            field("trusted_hash").and_then(|item| item.as_str()) == Some(&trust_hash(&event, handler))
                && field("enabled").and_then(|item| item.as_bool()) != Some(false)
        })
    };
    let handlers = HookFile::read(paths, Agent::Codex)?.handlers();
    Ok(handlers.into_iter().filter(|handler| handler.ours && !trusted(handler)).map(|handler| handler.event).collect())
}

/// Codex hashes an entry as compact JSON, with sorted keys and its defaults filled in.
fn trust_hash(event: &str, handler: &Handler) -> String {
    let entry = handler.value();
    let mut hook = json!({"async": false, "command": entry["command"], "timeout": entry["timeout"], "type": "command"});
    if let Some(limit) = entry.get("additionalContextLimit") {
        hook["additionalContextLimit"] = limit.clone();
    }
    hook.sort_all_objects();
    let mut identity = json!({"event_name": event, "hooks": [hook]});
    if !handler.matcher.is_null() && !hooks::ignores_matcher(&handler.event) {
        identity["matcher"] = handler.matcher.clone();
    }
    format!("sha256:{}", Digest::of(identity.to_string().as_bytes()))
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for c in event.chars() {
        if c.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(c.to_ascii_lowercase());
    }
    name
}
