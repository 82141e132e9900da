//! What policies add to the agents: skill files, and the entry for `kibitz mcp`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};
use toml_edit::{Array, Item, Table};

use super::codex;
use super::drift::Drift;
use super::hooks::HookFile;
use super::plan::{Content, Plan, UserFile};
use super::settings::{self, JsonFile, TomlFile};
use crate::agents::Agent;
use crate::files;
use crate::ids::CommandName;
use crate::paths::Paths;
use crate::policy::grant::Grant;
use crate::policy::manifest::Skill;
use crate::policy::{Policies, Policy};

/// How every skill file of ours begins. A file that begins otherwise is the user's.
const SKILL_START: &str = "---\n# Written by kibitz, which replaces or removes this file.\n";
const SKILL_PREFIX: &str = "kibitz-";
/// The skill that makes the agents accept a prompt that starts `/kibitz`. Every policy may add a part to it.
pub const SHARED_SKILL: &str = "kibitz";

const SERVER: &str = "kibitz";
/// Run by `sh`, since Codex does not expand `$HOME` in a command.
const SERVER_SCRIPT: &str = r#"exec "$HOME/.local/bin/kibitz" mcp"#;
/// Codex hides from a server every variable that it is not told to pass on.
const SERVER_VARIABLES: [&str; 7] =
    ["TMUX", "TMUX_PANE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"];

/// How the command of our status line begins. Like a hook's, it is silent where kibitz is not installed.
const STATUS_LINE: &str = r#"test ! -x "$HOME/.local/bin/kibitz" || exec "$HOME/.local/bin/kibitz" "#;

/// Makes the agents' skill files and MCP entry those of the enabled policies.
pub fn sync(paths: &Paths, policies: &Policies) -> Result<()> {
    let mut plan = Plan::default();
    Extras::of(policies)?.plan_all(&mut plan, paths)?;
    // Standard output may be carrying JSON.
    super::carry_out(&plan, super::aside)
}

/// What the agents should have. The default is nothing.
#[derive(Default)]
pub(super) struct Extras {
    /// The text of each skill file, by the name of its folder.
    skills: BTreeMap<String, String>,
    /// The line about the shared skill, and its body, so far.
    shared: Option<(String, String)>,
    server: bool,
    /// The command that draws the status line.
    status_line: Option<CommandName>,
}

impl Extras {
    /// What the enabled policies both ask for and hold.
    pub(super) fn of(policies: &Policies) -> Result<Self> {
        let mut extras = Self::default();
        policies.enabled().try_for_each(|policy| extras.add(policy).with_context(|| policy.blame()))?;
        Ok(extras)
    }

    fn add(&mut self, policy: &Policy) -> Result<()> {
        self.server |= policy.holds(&Grant::Tools)?;
        if self.status_line.is_none() && policy.holds(&Grant::StatusLine)? {
            self.status_line = policy.manifest()?.status_line().map(|command| command.name.clone());
        }
        let skills = if policy.holds(&Grant::Skills)? { &policy.manifest()?.skills[..] } else { &[] };
        for skill @ Skill { name, about, body } in skills {
            let (shared, folder) = (name.as_str() == SHARED_SKILL, skill.installed_name());
            let earlier = self.shared.take_if(|_| shared);
            let (about, body) = match earlier.filter(|_| self.skills.remove(&folder).is_some()) {
                Some((first, start)) => (format!("{first}; {about}"), format!("{}\n\n{body}", start.trim())),
                None => (about.clone(), body.clone()),
            };
            if shared {
                self.shared = Some((about.clone(), body.clone()));
            }
            // A JSON string is a YAML string too. Claude Code ends front matter at any `---`, even in one.
            let about = Value::from(about.as_str()).to_string().replace("---", r"\u002d\u002d\u002d");
            let text = format!("{SKILL_START}name: {folder}\ndescription: {about}\n---\n\n{}\n", body.trim());
            ensure!(self.skills.insert(folder, text).is_none(), "another enabled policy has a skill named {name}");
        }
        Ok(())
    }

    /// Plans for both agents to have these, and nothing else of ours.
    pub(super) fn plan_all(&self, plan: &mut Plan, paths: &Paths) -> Result<()> {
        Agent::ALL.into_iter().try_for_each(|agent| self.plan(plan, paths, agent))
    }

    pub(super) fn plan(&self, plan: &mut Plan, paths: &Paths, agent: Agent) -> Result<()> {
        self.plan_skills(plan, paths, agent)?;
        if agent == Agent::Claude {
            self.plan_status_line(plan, &HookFile::path(paths, agent))?;
        }
        let path = match agent {
            Agent::Claude => claude_servers_path(paths),
            Agent::Codex => codex::config_path(paths),
        };
        // A file that neither has nor needs the entry is none of our business, whatever state it is in.
        let mentions_server = |file: UserFile| memmem::find(file.bytes(), b"/.local/bin/kibitz").is_some();
        if !self.server && !UserFile::read(&path).is_ok_and(mentions_server) {
            return Ok(());
        }
        let name_is_free = match agent {
            Agent::Claude => self.plan_claude_server(plan, JsonFile::read(&path)?)?,
            Agent::Codex => {
                self.plan_codex_server(plan, TomlFile::read(&path)?).with_context(|| path.display().to_string())?
            }
        };
        if self.server && !name_is_free {
            plan.warnings.push(format!(
                "{} has another MCP server named `{SERVER}`, so {agent} gets no policy's tools",
                path.display()
            ));
        }
        Ok(())
    }

    fn plan_status_line(&self, plan: &mut Plan, path: &std::path::Path) -> Result<()> {
        let mentioned = |file: UserFile| memmem::find(file.bytes(), b"\"statusLine\"").is_some();
        if self.status_line.is_none() && !UserFile::read(path).is_ok_and(mentioned) {
            return Ok(());
        }
        let file = JsonFile::new(path, plan.foresee(path)?)?;
        let wanted = self.status_line.as_ref().map(|name| format!("{STATUS_LINE}{name}"));
        let present = settings::value(&file.root, "statusLine");
        let command = present["command"].as_str();
        if command == wanted.as_deref() {
            return Ok(());
        }
        if !present.is_null() && !command.is_some_and(|command| command.starts_with(STATUS_LINE)) {
            let unused = self.status_line.iter().filter(|name| !present.to_string().contains(name.as_str()));
            plan.warnings.extend(unused.map(|name| {
                format!(
                    "your own status line stays; to use kibitz's, make `kibitz {name}` its command in {}",
                    path.display()
                )
            }));
            return Ok(());
        }
        file.root.get("statusLine").into_iter().for_each(|entry| entry.remove());
        if let Some(command) = wanted {
            file.root.append("statusLine", settings::input(&json!({"type": "command", "command": command})));
        }
        file.save(plan);
        Ok(())
    }

    /// How each skill that `agent` has, or should have, compares with ours.
    pub(super) fn drift(&self, paths: &Paths, agent: Agent) -> Vec<(Drift, String)> {
        let present = skill_folders(paths, agent).map(|folder| files::name(&folder).to_owned());
        let names: std::collections::BTreeSet<_> = present.chain(self.skills.keys().cloned()).collect();
        let compare = |name: String| {
            let found = fs::read(skills_dir(paths, agent).join(&name).join("SKILL.md")).ok();
            let theirs = found.as_ref().is_some_and(|found| !found.starts_with(SKILL_START.as_bytes()));
            let shipped = self.skills.get(&name).filter(|_| !theirs);
            let drift = shipped.map_or(Drift::Local, |text| Drift::between(found.as_deref(), text.as_bytes()));
            (drift, format!("{agent} skill {name}"))
        };
        names.into_iter().map(compare).collect()
    }

    fn plan_skills(&self, plan: &mut Plan, paths: &Paths, agent: Agent) -> Result<()> {
        let root = skills_dir(paths, agent);
        let mut folders: BTreeMap<_, _> = skill_folders(paths, agent).map(|folder| (folder, None)).collect();
        folders.extend(self.skills.iter().map(|(folder, text)| (root.join(folder), Some(text))));
        for (folder, text) in folders {
            let path = folder.join("SKILL.md");
            let found = if text.is_some() { Content::at(&path)? } else { Content::at(&path).unwrap_or_default() };
            if found.as_ref().is_none_or(|found| found.bytes().starts_with(SKILL_START.as_bytes())) {
                plan.set(path, found, text.map(|text| Content::File { bytes: text.clone().into_bytes(), mode: 0o644 }));
            } else if text.is_some() {
                plan.warnings.push(format!("{} is not kibitz's, so that skill is not installed", path.display()));
            }
        }
        Ok(())
    }

    /// False if someone else's server has the name.
    fn plan_claude_server(&self, plan: &mut Plan, file: JsonFile) -> Result<bool> {
        let entry = file.object(&file.root, "mcpServers")?.and_then(|servers| servers.get(SERVER));
        match entry {
            Some(entry) if entry.to_serde_value().unwrap_or_default()["args"][1] != SERVER_SCRIPT => return Ok(false),
            Some(entry) if !self.server => {
                entry.remove();
                settings::remove_if_empty(&file.root, "mcpServers");
            }
            None if self.server => {
                let entry = json!({"type": "stdio", "command": "sh", "args": ["-c", SERVER_SCRIPT]});
                file.root.object_value_or_set("mcpServers").append(SERVER, settings::input(&entry));
            }
            _ => {}
        }
        file.save(plan);
        Ok(true)
    }

    /// False if someone else's server has the name.
    fn plan_codex_server(&self, plan: &mut Plan, mut file: TomlFile) -> Result<bool> {
        let script = |entry: &Item| Some(entry.get("args")?.get(1)?.as_str()? == SERVER_SCRIPT);
        match file.get(&["mcp_servers", SERVER]) {
            Some(entry) if script(entry) != Some(true) => return Ok(false),
            entry if entry.is_some() == self.server => return Ok(true),
            _ => {}
        }
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        let servers = file.document.entry("mcp_servers").or_insert(unwritten.into());
        let servers = servers.as_table_like_mut().context("`mcp_servers` must be a table")?;
        if self.server {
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
}

/// Fails if Claude Code would run part of a skill's body as a shell command when it loads the skill.
pub fn check_skill(body: &str) -> Result<()> {
    // It first fills in `$ARGUMENTS`, `$1` and the like, perhaps with nothing, which joins their neighbours.
    let mut pieces = body.split('$');
    let mut joined = pieces.next().unwrap_or_default().to_owned();
    joined.extend(
        pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_[]{}".contains(c))),
    );
    let runs = ["!`", "```!", "~~~!"].into_iter().find(|mark| joined.contains(mark));
    runs.map_or(Ok(()), |mark| Err(anyhow::anyhow!("it contains {mark}, which an agent would run as a command")))
}

fn skills_dir(paths: &Paths, agent: Agent) -> PathBuf {
    paths.agent_home(agent).join("skills")
}

fn skill_folders(paths: &Paths, agent: Agent) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(&skills_dir(paths, agent)).filter(|folder| {
        (files::name(folder).starts_with(SKILL_PREFIX) || files::name(folder) == SHARED_SKILL) && folder.is_dir()
    })
}

/// Removes the folders of the skills that `plan` has removed, unless they hold something else.
pub(super) fn remove_empty_folders(plan: &Plan) {
    let skills = plan.changes.iter().filter(|change| change.path.ends_with("SKILL.md"));
    skills.filter_map(|change| change.path.parent()).for_each(|folder| drop(fs::remove_dir(folder)));
}

/// Claude Code keeps its servers in the home folder, unless `CLAUDE_CONFIG_DIR` is set.
fn claude_servers_path(paths: &Paths) -> PathBuf {
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").is_some_and(|dir| !dir.is_empty());
    if moved { paths.agent_home(Agent::Claude) } else { paths.home.clone() }.join(".claude.json")
}
