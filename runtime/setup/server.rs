//! The agents' entry for `kibitz mcp`.

use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;
use serde_json::json;
use toml_edit::{Array, Item, Table};

use super::homes::Home;
use super::plan::{Plan, UserFile};
use super::settings::{self, JsonFile, TomlFile};
use crate::agents::Agent;

const SERVER: &str = "kibitz";
/// Run by `sh`, since Codex does not expand `$HOME` in a command.
const SERVER_SCRIPT: &str = r#"exec "$HOME/.local/bin/kibitz" mcp"#;
/// Codex hides from a server every variable that it is not told to pass on.
const SERVER_VARIABLES: [&str; 7] =
    ["TMUX", "TMUX_PANE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"];

/// Plans for `home` to have the entry if it is `wanted`, and otherwise not to.
pub fn plan(plan: &mut Plan, home: &Home, wanted: bool) -> Result<()> {
    home.servers().iter().enumerate().try_for_each(|(at, path)| plan_file(plan, home.agent, path, wanted && at == 0))
}

fn plan_file(plan: &mut Plan, agent: Agent, path: &Path, wanted: bool) -> Result<()> {
    // A file that neither has nor needs the entry is none of our business, whatever state it is in.
    let mentions_server = |file: UserFile| memmem::find(file.bytes(), b"/.local/bin/kibitz").is_some();
    if !wanted && !plan.foresee(path).is_ok_and(mentions_server) {
        return Ok(());
    }
    let name_is_free = match agent {
        Agent::Claude => plan_claude_server(plan, JsonFile::read(path)?, wanted)?,
        Agent::Codex => {
            plan_codex_server(plan, TomlFile::read(path)?, wanted).with_context(|| path.display().to_string())?
        }
    };
    if wanted && !name_is_free {
        let path = path.display();
        plan.warnings
            .push(format!("{path} has another MCP server named `{SERVER}`, so {agent} gets no policy's tools"));
    }
    Ok(())
}

fn claude_entry() -> serde_json::Value {
    json!({"type": "stdio", "command": "sh", "args": ["-c", SERVER_SCRIPT]})
}

/// What Claude Code's `--mcp-config` takes.
pub fn claude_config() -> String {
    json!({"mcpServers": {SERVER: claude_entry()}}).to_string()
}

/// False if someone else's server has the name.
fn plan_claude_server(plan: &mut Plan, file: JsonFile, wanted: bool) -> Result<bool> {
    let entry = file.object(&file.root, "mcpServers")?.and_then(|servers| servers.get(SERVER));
    match entry {
        Some(entry) if entry.to_serde_value().unwrap_or_default()["args"][1] != SERVER_SCRIPT => return Ok(false),
        Some(entry) if !wanted => {
            entry.remove();
            settings::remove_if_empty(&file.root, "mcpServers");
        }
        None if wanted => {
            file.root.object_value_or_set("mcpServers").append(SERVER, settings::input(&claude_entry()));
        }
        _ => {}
    }
    file.save(plan);
    Ok(true)
}

/// False if someone else's server has the name.
fn plan_codex_server(plan: &mut Plan, mut file: TomlFile, wanted: bool) -> Result<bool> {
    let script = |entry: &Item| Some(entry.get("args")?.get(1)?.as_str()? == SERVER_SCRIPT);
    match file.get(&["mcp_servers", SERVER]) {
        Some(entry) if script(entry) != Some(true) => return Ok(false),
        entry if entry.is_some() == wanted => return Ok(true),
        _ => {}
    }
    let mut unwritten = Table::new();
    unwritten.set_implicit(true);
    let servers = file.document.entry("mcp_servers").or_insert(unwritten.into());
    let servers = servers.as_table_like_mut().context("`mcp_servers` must be a table")?;
    if wanted {
        let mut entry = Table::new();
        entry["command"] = "sh".into();
        entry["args"] = Array::from_iter(["-c", SERVER_SCRIPT]).into();
        entry["env_vars"] = Array::from_iter(SERVER_VARIABLES).into();
        servers.insert(SERVER, entry.into());
    } else {
        servers.remove(SERVER);
    }
    file.save(plan);
    Ok(true)
}
