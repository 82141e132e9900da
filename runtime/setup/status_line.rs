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

/// Whether kibitz wrote `command`, and the user has not changed it.
fn is_ours(command: &str) -> bool {
    command.strip_prefix(START).is_some_and(|name| name.parse::<CommandName>().is_ok())
}

fn is_set(plan: &Plan, path: &Path) -> bool {
    plan.foresee(path).is_ok_and(|file: UserFile| memmem::find(file.bytes(), KEY.as_bytes()).is_some())
}

/// Plans for the policies' command `name` to draw the status line, unless the user has their own.
pub fn set(plan: &mut Plan, path: &Path, name: &CommandName) -> Result<()> {
    let (file, wanted) = (JsonFile::new(path, plan.foresee(path)?)?, format!("{START}{name}"));
    let present = settings::value(&file.root, KEY);
    let command = present["command"].as_str().unwrap_or_default();
    if present.is_null() {
        file.root.get(KEY).into_iter().for_each(|entry| entry.remove());
        file.root.append(KEY, settings::input(&json!({"type": "command", "command": wanted})));
    } else if is_ours(command) && command != wanted {
        let member = file.root.object_value(KEY).and_then(|entry| entry.get("command"));
        member.into_iter().for_each(|member| member.set_value(wanted.as_str().into()));
    } else if !claim::names(command, &[name.as_str()]) {
        let path = path.display();
        plan.warnings
            .push(format!("your own status line stays; to use kibitz's, make `kibitz {name}` its command in {path}"));
    }
    file.save(plan);
    Ok(())
}

/// Plans to remove the status line that kibitz wrote.
pub fn withdraw(plan: &mut Plan, path: &Path) -> Result<()> {
    remove_if(plan, path, is_ours).map(drop)
}

/// Plans to remove a status line that only runs kibitz, whoever wrote it. One that does more draws a warning.
pub fn uninstall(plan: &mut Plan, path: &Path) -> Result<()> {
    let kept = remove_if(plan, path, |command| is_ours(command) || claim::only_runs(command, &["kibitz"]))?;
    if kept.as_str().is_some_and(|command| claim::names(command, &["kibitz"])) {
        plan.warnings.push(format!("your status line in {} stays, but still calls kibitz: {kept}", path.display()));
    }
    Ok(())
}

/// Gives the command that stays, or null. Claude Code takes no entry without a command, so the whole entry goes.
fn remove_if(plan: &mut Plan, path: &Path, unwanted: fn(&str) -> bool) -> Result<Value> {
    if !is_set(plan, path) {
        return Ok(Value::Null);
    }
    let file = JsonFile::new(path, plan.foresee(path)?)?;
    let command = settings::value(&file.root, KEY)["command"].clone();
    if !command.as_str().is_some_and(unwanted) {
        return Ok(command);
    }
    file.root.get(KEY).into_iter().for_each(|entry| entry.remove());
    file.save(plan);
    Ok(Value::Null)
}
