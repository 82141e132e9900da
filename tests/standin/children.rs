//! The hooks and commands that the agent runs, with the environment that the real one gives them.

use std::path::Path;
use std::process::{Command, id};
use std::{env, fs};

use serde_json::Value;

use crate::support::Kind;
use crate::support::protocol::Role;

pub fn command(argv: &[String], kind: Kind, session: &str, role: Role) -> Command {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    if kind == Kind::Claude {
        let nested = env::args().nth(1).is_some_and(|mode| mode == "-p");
        command.env("CLAUDECODE", "1").env("CLAUDE_CODE_SESSION_ID", session).env("CLAUDE_PID", id().to_string());
        command.env("CLAUDE_CODE_ENTRYPOINT", if nested { "sdk-cli" } else { "cli" });
        command.env("CLAUDE_CODE_SESSION_ATTENDED", if nested { "0" } else { "1" });
    }
    match (kind, role) {
        (Kind::Claude, Role::Hook) => command.env("CLAUDE_PROJECT_DIR", env::current_dir().unwrap()),
        (Kind::Codex, Role::Command) => command.env("CODEX_THREAD_ID", session),
        _ => &mut command,
    };
    command
}

pub fn shell(line: &str) -> Vec<String> {
    vec!["/bin/sh".into(), "-c".into(), line.into()]
}

/// The command lines of the hooks that the user's settings register for this payload.
pub fn hooks(kind: Kind, home: &Path, payload: &Value) -> Vec<Vec<String>> {
    let file = home.join(match kind {
        Kind::Claude => ".claude/settings.json",
        Kind::Codex => ".codex/hooks.json",
    });
    let settings: Value = serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default();
    let groups = list(&settings["hooks"][payload["hook_event_name"].as_str().unwrap()]);
    let applies = |group: &&Value| match (group["matcher"].as_str(), payload["tool_name"].as_str()) {
        (None | Some("" | "*"), _) | (_, None) => true,
        (Some(matcher), Some(tool)) => matcher.split('|').any(|name| name == tool),
    };
    let argv = |hook: &Value| {
        let command = hook["command"].as_str().unwrap();
        if hook["args"].is_null() {
            return shell(command);
        }
        [command].into_iter().chain(list(&hook["args"]).filter_map(Value::as_str)).map(String::from).collect()
    };
    groups.filter(applies).flat_map(|group| list(&group["hooks"])).map(argv).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
