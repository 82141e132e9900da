//! Claude Code's status line.

use std::path::Path;

use anyhow::Result;
use memchr::memmem;
use serde_json::{Value, json};

use super::claim;
use super::plan::{Plan, UserFile};
use super::settings::{self, JsonFile};
use crate::ids::CommandName;

const KEY: &str = "statusLine";
/// Our command, but for its last word. Like a hook's, it is silent where kibitz is not installed.
const START: &str = r#"test ! -x "$HOME/.local/bin/kibitz" || exec "$HOME/.local/bin/kibitz" "#;
/// Draws nothing. It holds the place of our command in an entry that has settings of the user's.
const IDLE: &str = "true # kibitz draws no status line now";

/// Whether kibitz wrote `command`, and the user has not changed it.
fn is_ours(command: &str) -> bool {
    command == IDLE || command.strip_prefix(START).is_some_and(|name| name.parse::<CommandName>().is_ok())
}

/// The file and its entry, if it may have one.
fn entry(plan: &Plan, path: &Path) -> Result<Option<(JsonFile, Value)>> {
    let mentions = |file: &UserFile| memmem::find(file.bytes(), KEY.as_bytes()).is_some();
    let file = plan.foresee(path).ok().filter(mentions).map(|file| JsonFile::new(path, file)).transpose()?;
    Ok(file.map(|file| {
        let entry = settings::value(&file.root, KEY);
        (file, entry)
    }))
}

/// Claude Code takes no entry without a command, so the whole entry goes.
fn remove(file: &JsonFile) {
    file.root.get(KEY).into_iter().for_each(|entry| entry.remove());
}

/// Plans for the policies' command `name` to draw the status line, unless the user has their own.
pub fn set(plan: &mut Plan, path: &Path, name: &CommandName) -> Result<()> {
    let (file, wanted) = (JsonFile::new(path, plan.foresee(path)?)?, format!("{START}{name}"));
    let present = settings::value(&file.root, KEY);
    let command = present["command"].as_str().unwrap_or_default();
    if present.is_null() {
        remove(&file);
        file.root.append(KEY, settings::input(&json!({"type": "command", "command": wanted})));
    } else if is_ours(command) && command != wanted {
        set_command(&file, &wanted);
    } else if !claim::names(command, &[name.as_str()]) {
        let path = path.display();
        plan.warnings
            .push(format!("your own status line stays; to use kibitz's, make `kibitz {name}` its command in {path}"));
    }
    file.save(plan);
    Ok(())
}

fn set_command(file: &JsonFile, command: &str) {
    let member = file.root.object_value(KEY).and_then(|entry| entry.get("command"));
    member.into_iter().for_each(|member| member.set_value(command.into()));
}

/// Plans to remove the status line that kibitz wrote, or only to silence it if the user has added to its entry.
pub fn withdraw(plan: &mut Plan, path: &Path) -> Result<()> {
    let Some((file, entry)) = entry(plan, path)? else { return Ok(()) };
    let is_users = |key: &String| !matches!(key.as_str(), "type" | "command");
    match entry["command"].as_str().filter(|command| is_ours(command)) {
        Some(_) if entry.as_object().is_some_and(|entry| entry.keys().any(is_users)) => set_command(&file, IDLE),
        Some(_) => remove(&file),
        None => return Ok(()),
    }
    file.save(plan);
    Ok(())
}

/// Plans to remove a status line that only runs kibitz, whoever wrote it. One that does more draws a warning.
pub fn uninstall(plan: &mut Plan, path: &Path) -> Result<()> {
    let Some((file, entry)) = entry(plan, path)? else { return Ok(()) };
    let command = entry["command"].as_str().unwrap_or_default();
    if is_ours(command) || claim::only_runs(command, &["kibitz"]) {
        remove(&file);
        file.save(plan);
    } else if claim::names(command, &["kibitz"]) {
        let (path, kept) = (path.display(), &entry["command"]);
        plan.warnings.push(format!("your status line in {path} stays, but still calls kibitz: {kept}"));
    }
    Ok(())
}
