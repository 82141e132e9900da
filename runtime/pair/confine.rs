//! Keeping a reviewer from writing. Each agent has a read-only mode, and in each the rules that the user saved
//! with "don't ask again" would lift it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::agents::Agent;
use crate::ids::Digest;
use crate::paths::{Paths, Scratch, project_root};
use crate::policy::Policies;
use crate::policy::grant::Grant;
use crate::setup::extras;
use crate::{files, limits};

/// Set for a read-only Codex, whose hooks inherit it.
pub const VARIABLE: &str = "KIBITZ_READ_ONLY";

/// The built-in tools of a read-only Claude Code. Some others write to the project without needing permission:
/// worktrees, which a subagent can ask for too, and scheduled tasks.
const CLAUDE_TOOLS: &str = "Bash,Read,Grep,Glob,Skill,ToolSearch,WebFetch,WebSearch";

pub fn codex(command: &mut Command) {
    command.args(["-s", "read-only", "-a", "never"]).env(VARIABLE, "1");
}

/// For a shell call of a read-only Codex that one of the user's rules might let out of the sandbox: the same
/// command in a form that Codex matches against no rule. Codex has no flag that turns its rules off.
pub fn sandboxed_line(paths: &Paths, folder: &Path, line: &str) -> Option<String> {
    let folders = folder.ancestors().map(|dir| dir.join(".codex")).chain([paths.agent_home(Agent::Codex)]);
    let rules: String = folders
        .flat_map(|dir| files::entries(&dir.join("rules")))
        .filter_map(|path| std::fs::read_to_string(path).ok())
        .collect();
    // A rule allows unless it says otherwise. Taking any of its words for a match errs on the safe side.
    let allowing = rules.split("prefix_rule").skip(1).filter(|rule| {
        let decision = rule.split_once("decision").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
        !matches!(decision, Some("forbidden" | "prompt"))
    });
    let plain = line.replace(['"', '\'', '\\'], "");
    let mut words = allowing.flat_map(|rule| rule.split(['"', '\'']).skip(1).step_by(2));
    words.any(|word| plain.contains(files::name(Path::new(word)))).then(|| format!("true \"${VARIABLE}\"\n{line}"))
}

fn settings(path: &Path) -> Result<Map<String, Value>> {
    let bytes = files::read_limited(path, limits::CONFIG_BYTES)?.unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Map::new()),
        text => serde_json::from_str(text).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn rules(settings: &Map<String, Value>, kind: &str) -> Vec<Value> {
    settings.get("permissions").and_then(|permissions| permissions[kind].as_array()).cloned().unwrap_or_default()
}

/// Adds the flags and settings of a Claude Code reviewer.
///
/// A read-only one does not load a settings file that has allow rules, nor the local one, where the host adds
/// them at any time. It gets the rest of the user's own file, and every file's deny rules, by `--settings`.
pub fn claude(paths: &Paths, policies: &Policies, command: &mut Command, writable: bool) -> Result<()> {
    let mut own = Map::new();
    let mut permissions = json!({"allow": allowed_tools(policies)});
    if !writable {
        let cwd = std::env::current_dir()?;
        let user = settings(&paths.agent_home(Agent::Claude).join("settings.json"))?;
        let in_project = |name| {
            [&cwd, project_root(&cwd)]
                .map(|dir| settings(&dir.join(".claude").join(name)))
                .into_iter()
                .collect::<Result<Vec<_>>>()
        };
        let (project, local) = (in_project("settings.json")?, in_project("settings.local.json")?);
        let allows = |settings: &Map<_, _>| !rules(settings, "allow").is_empty();
        let sources = [("user", allows(&user)), ("project", project.iter().any(allows))];
        let sources: Vec<_> = sources.into_iter().filter(|(_, allows)| !allows).map(|(source, _)| source).collect();
        permissions["deny"] =
            project.iter().chain(&local).chain([&user]).flat_map(|settings| rules(settings, "deny")).collect();
        if allows(&user) {
            own = user;
            extras::lend_to_claude(paths, policies, command)?;
        }
        let sandbox = own.entry("sandbox").or_insert_with(|| json!({}));
        sandbox
            .as_object_mut()
            .context("`sandbox` in Claude Code's settings is not an object")?
            .insert("autoAllowBashIfSandboxed".into(), false.into());
        command.args(["--disallowedTools", "Edit", "Write", "NotebookEdit", "--permission-mode", "dontAsk"]);
        command.args(["--tools", CLAUDE_TOOLS]);
        command.args(["--setting-sources", &sources.join(",")]);
    }
    own.insert("permissions".into(), permissions);
    // The Left arrow would move the conversation out of the pane, and out of these settings.
    own.insert("disableAgentView".into(), true.into());

    // A file, since the user's settings can hold keys and a command line is public.
    let bytes = serde_json::to_vec_pretty(&own)?;
    let path = paths.scratch(Scratch::Reviewers).join(format!("{}.json", Digest::of(&bytes).short()));
    files::write_private(&path, &bytes)?;
    command.arg("--settings").arg(path);
    Ok(())
}

/// Claude Code's permission rules for what Codex can do from its sandbox: the policies' commands and tools, and
/// the commands that only read.
fn allowed_tools(policies: &Policies) -> Vec<String> {
    let manifests = || policies.enabled().filter_map(|policy| Some((policy, policy.manifest().ok()?)));
    let commands = manifests().flat_map(|(_, manifest)| &manifest.commands).map(|command| command.name.as_str());
    let commands = commands.chain(["status", "log", "audit", "inspect"]);
    let tools = manifests()
        .filter(|(policy, _)| policy.holds(&Grant::Tools).unwrap_or(false))
        .flat_map(|(_, manifest)| &manifest.tools);
    let rules = commands.flat_map(|name| [format!("Bash(kibitz {name})"), format!("Bash(kibitz {name} *)")]);
    rules.chain(tools.map(|tool| format!("mcp__kibitz__{}", tool.name))).collect()
}
