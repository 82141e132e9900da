//! An administrator's settings, which can keep an agent from running the user's hooks.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::settings::TomlFile;
use crate::agents::Agent;
use crate::files;

const CLAUDE: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
const CODEX: &str = "/etc/codex";

/// The managed setting that does so, if one does.
pub fn obstacle(agent: Agent) -> Option<String> {
    match agent {
        Agent::Claude => claude(Path::new(CLAUDE)),
        Agent::Codex => codex(Path::new(CODEX)),
    }
}

fn claude(dir: &Path) -> Option<String> {
    let mut paths: Vec<_> =
        files::entries(&dir.join("managed-settings.d")).filter(|path| files::name(path).ends_with(".json")).collect();
    paths.sort();
    paths.insert(0, dir.join("managed-settings.json"));
    ["allowManagedHooksOnly", "disableAllHooks"].into_iter().find_map(|key| {
        let value = |path| serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok()?[key].as_bool();
        // The last file to set it wins.
        let (path, on) = paths.iter().rev().find_map(|path| Some((path, value(path)?)))?;
        on.then(|| format!("`{key}` is true in {}, so Claude Code runs none of your hooks", path.display()))
    })
}

fn codex(dir: &Path) -> Option<String> {
    let (key, path) = ("allow_managed_hooks_only", dir.join("requirements.toml"));
    let on = TomlFile::read(&path).ok()?.get(&[key])?.as_bool()?;
    on.then(|| format!("`{key}` is true in {}, so Codex runs none of your hooks", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managed_setting_that_bars_the_users_hooks_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        assert_eq!((claude(dir), codex(dir)), (None, None));

        fs::write(dir.join("managed-settings.json"), r#"{"allowManagedHooksOnly": true}"#).unwrap();
        fs::write(dir.join("requirements.toml"), "allow_managed_hooks_only = true").unwrap();
        assert!(claude(dir).unwrap().starts_with("`allowManagedHooksOnly` is true"));
        assert!(codex(dir).unwrap().starts_with("`allow_managed_hooks_only` is true"));

        fs::create_dir(dir.join("managed-settings.d")).unwrap();
        fs::write(dir.join("managed-settings.d/later.json"), r#"{"allowManagedHooksOnly": false}"#).unwrap();
        fs::write(dir.join("requirements.toml"), "allow_managed_hooks_only = false").unwrap();
        assert_eq!((claude(dir), codex(dir)), (None, None));
    }
}
