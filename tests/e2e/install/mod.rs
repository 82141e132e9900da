//! `kibitz install` and `kibitz uninstall`.

mod extras;
mod packages;
mod programs;
mod settings;
mod uninstall;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{World, files_under, fixture};

pub const CLAUDE: &str = ".claude/settings.json";
pub const CODEX: &str = ".codex/hooks.json";

/// Everything in the home, in a form that any write or replacement changes.
fn snapshot(world: &World) -> Vec<(PathBuf, Option<[i64; 4]>)> {
    let identity = |path: &Path| {
        let file = Some(path.symlink_metadata().unwrap()).filter(|file| !file.is_dir())?;
        Some([file.ino() as i64, file.mode().into(), file.mtime(), file.mtime_nsec()])
    };
    files_under(&world.home).into_iter().map(|path| (path.clone(), identity(&path))).collect()
}

pub fn read(world: &World, path: &str) -> String {
    fs::read_to_string(world.home.join(path)).unwrap()
}

fn sample(name: &str) -> String {
    fs::read_to_string(fixture("settings").join(name)).unwrap()
}

pub fn json(world: &World, path: &str) -> Value {
    serde_json::from_str(read(world, path).trim_start_matches('\u{feff}')).unwrap()
}

/// An event's commands, group by group, with kibitz's shortened to their arguments.
fn commands(world: &World, path: &str, event: &str) -> Vec<Vec<String>> {
    let guard = r#"test ! -x "$HOME/.local/bin/kibitz-run" || exec "$HOME/.local/bin/kibitz-run" "#;
    let command = |hook: &Value| hook["command"].as_str().unwrap().replace(guard, "kibitz: ");
    let group = |group: &Value| group["hooks"].as_array().unwrap().iter().map(command).collect();
    json(world, path)["hooks"][event].as_array().into_iter().flatten().map(group).collect()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Does what the user's "trust" in Codex does.
pub fn trust_codex_hooks(world: &World) {
    world.write(".codex/config.toml", sample("codex/trusted.toml").replace("/home/user", world.home.to_str().unwrap()));
}

/// Runs an install that must fail without touching the home, and gives its error.
#[track_caller]
fn refused(world: &World) -> String {
    let before = snapshot(world);
    let error = world.kibitz(&["install"]).fails(1);
    assert_eq!(snapshot(world), before, "{error}");
    error
}
