//! kibitz's entries in the agents' hook files.
//!
//! Codex ties its trust to an entry's fields and position. Changing any of them here makes every
//! user review the hooks again.

use anyhow::Result;
use jsonc_parser::cst::{CstArray, CstObject};
use serde_json::{Value, json};

use super::homes::Home;
use super::plan::Plan;
use super::settings::{self, JsonFile};
use super::{claim, original};
use crate::agents::Agent;
use crate::paths::Paths;

const RUNNER: &str = r#""$HOME/.local/bin/kibitz-run""#;

/// The events that kibitz registers for.
pub fn events(agent: Agent) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match agent {
        Agent::Claude => &["StopFailure", "PostToolUseFailure", "PostToolBatch"],
        Agent::Codex => &["Interrupt"],
    };
    let shared = &[
        "UserPromptSubmit",
        "Stop",
        "SessionStart",
        "SessionEnd",
        "PreToolUse",
        "PostToolUse",
        "PermissionRequest",
        "SubagentStart",
        "SubagentStop",
        "PostCompact",
    ];
    shared.iter().chain(own).copied()
}

/// The start of every command. It reads the same in sh, bash, zsh and fish, exits 0 where kibitz is not
/// installed, and leaves no shell between the agent and the runner.
fn guard() -> String {
    format!("test ! -x {RUNNER} || exec ")
}

/// kibitz's entry for one event.
pub fn entry(agent: Agent, event: &str) -> Value {
    let verb = match event {
        "UserPromptSubmit" => "prompt",
        "Stop" => "stop",
        _ => "event",
    };
    let flag = if agent == Agent::Codex { " --agent codex" } else { "" };
    // Codex allows these two no longer. The runner keeps a shorter deadline of its own for the rest.
    let timeout = if matches!(event, "Interrupt" | "SessionEnd") { 3 } else { 30 };
    let mut entry =
        json!({"type": "command", "command": format!("{}{RUNNER} {verb}{flag}", guard()), "timeout": timeout});
    // Codex would cut a policy's context at about 10 KB. It complains of this key where an event can carry none.
    if agent == Agent::Codex && matches!(event, "UserPromptSubmit" | "SessionStart" | "PreToolUse" | "PostToolUse") {
        entry["additionalContextLimit"] = 0.into();
    }
    entry
}

/// Whether both agents run an event's hooks whatever their group's matcher says.
pub fn ignores_matcher(event: &str) -> bool {
    matches!(event, "UserPromptSubmit" | "Stop" | "Interrupt")
}

/// `kibitz-run` and the original's hooks.
fn programs() -> Vec<&'static str> {
    [&["kibitz-run"][..], &original::HOOKS].concat()
}

/// A handler's command, and then any `args`, with which Claude Code uses no shell.
fn words(handler: &CstObject) -> Vec<String> {
    let args = settings::value(handler, "args").as_array().cloned().unwrap_or_default();
    let words = [settings::value(handler, "command")].into_iter().chain(args);
    words.map(|word| word.as_str().unwrap_or_default().to_owned()).collect()
}

/// Whether a handler runs one of [`programs`], and nothing else.
fn is_ours(handler: &CstObject) -> bool {
    let words = words(handler);
    match handler.get("args") {
        Some(_) => claim::starts(&words, &programs()),
        None => claim::only_runs(words[0].strip_prefix(&guard()).unwrap_or(&words[0]), &programs()),
    }
}

/// One registered hook, kibitz's or not.
pub struct Handler {
    pub event: String,
    /// The index of its group in the event, and its own in the group.
    pub position: (usize, usize),
    pub ours: bool,
    pub matcher: Value,
    node: CstObject,
    group: CstObject,
}

impl Handler {
    pub fn value(&self) -> Value {
        self.node.to_serde_value().unwrap_or_default()
    }

    /// Whether it is the user's own, and names one of `programs` all the same.
    pub fn also_runs(&self, programs: &[&str]) -> bool {
        !self.ours && claim::names(&words(&self.node).join(" "), programs)
    }

    /// Whether its group's matcher keeps some of the event's occasions from it.
    fn is_restricted(&self) -> bool {
        !ignores_matcher(&self.event) && !matches!(self.matcher.as_str(), None | Some("" | "*" | ".*"))
    }
}

/// `settings.json` or `hooks.json`.
pub struct HookFile {
    agent: Agent,
    file: JsonFile,
}

impl HookFile {
    pub fn read(paths: &Paths, agent: Agent) -> Result<Self> {
        Self::foresee(&Plan::default(), &Home::current(paths, agent))
    }

    /// The file as it will be once the changes so far are made.
    pub fn foresee(plan: &Plan, home: &Home) -> Result<Self> {
        let (agent, path) = (home.agent, home.hooks());
        let file = JsonFile::new(&path, plan.foresee(&path)?)?;
        if let Some(hooks) = file.object(&file.root, "hooks")? {
            events(agent).try_for_each(|event| file.list(&hooks, event).map(drop))?;
        }
        Ok(Self { agent, file })
    }

    /// Every handler, in the file's order. What is not shaped like one is passed over.
    pub fn handlers(&self) -> Vec<Handler> {
        let objects = |list: Option<CstArray>| {
            let elements = list.map(|list| list.elements()).unwrap_or_default();
            elements.into_iter().enumerate().filter_map(|(index, node)| Some((index, node.as_object()?)))
        };
        let mut handlers = Vec::new();
        for event in self.file.root.object_value("hooks").map(|hooks| hooks.properties()).unwrap_or_default() {
            for (outer, group) in objects(event.array_value()) {
                handlers.extend(objects(group.array_value("hooks")).map(|(inner, node)| Handler {
                    event: event.decoded_name().unwrap_or_default(),
                    position: (outer, inner),
                    ours: is_ours(&node),
                    matcher: settings::value(&group, "matcher"),
                    group: group.clone(),
                    node,
                }));
            }
        }
        handlers
    }

    /// The events that do not have exactly this version's entry.
    pub fn faulty_events(&self) -> Vec<&'static str> {
        let handlers = self.handlers();
        let ours = |event| handlers.iter().filter(move |handler| handler.ours && handler.event == event);
        let is_sound = |event| {
            ours(event).map(Handler::value).eq([entry(self.agent, event)]) && !ours(event).any(Handler::is_restricted)
        };
        events(self.agent).filter(|&event| !is_sound(event)).collect()
    }

    /// A setting in this file that keeps the agent from running any of its hooks.
    pub fn obstacle(&self) -> Option<String> {
        let path = self.file.path().display();
        match self.agent {
            Agent::Claude => (settings::value(&self.file.root, "disableAllHooks") == true)
                .then(|| format!("`disableAllHooks` is true in {path}, so Claude Code runs no hooks")),
            Agent::Codex => {
                let mut keys = self.file.root.properties().into_iter().filter_map(|member| member.decoded_name());
                let key = keys.find(|key| !matches!(key.as_str(), "hooks" | "description"))?;
                Some(format!("Codex ignores all of {path} because of its top-level key {key:?}"))
            }
        }
    }

    /// Plans for each event to have exactly one entry of ours: where ours or the original's is, or else last.
    pub fn register(mut self, plan: &mut Plan) {
        plan.warnings.extend(self.obstacle());
        let before = self.handlers();
        let mut missing: Vec<_> = events(self.agent).collect();
        let mut surplus = Vec::new();
        for handler in before.iter().filter(|handler| handler.ours) {
            if handler.is_restricted() {
                let Handler { event, matcher, .. } = handler;
                plan.warnings.push(format!(
                    "kibitz's {event} hook leaves the group with the matcher {matcher}, as it must see every such event"
                ));
            }
            let Some(index) = missing.iter().position(|event| *event == handler.event && !handler.is_restricted())
            else {
                surplus.push(handler);
                continue;
            };
            let wanted = entry(self.agent, missing.remove(index));
            if handler.value() != wanted {
                handler.node.clone().replace_with(settings::input(&wanted));
            }
        }
        for event in missing {
            let group = json!({"hooks": [entry(self.agent, event)]});
            self.file.root.object_value_or_set("hooks").array_value_or_set(event).append(settings::input(&group));
        }
        surplus.into_iter().for_each(|handler| self.remove(handler));
        if self.agent == Agent::Codex {
            // Codex cannot read a file that begins with one.
            self.file.drop_bom();
        }
        let advice = "kibitz has an entry of its own, so take that part out, or exchanges may be sent twice";
        self.warn_of_shared(plan, advice);
        self.save(plan, &before);
    }

    /// Plans to remove our entries and the original's, and whatever that leaves empty.
    pub fn unregister(self, plan: &mut Plan) {
        let before = self.handlers();
        before.iter().filter(|handler| handler.ours).for_each(|handler| self.remove(handler));
        self.warn_of_shared(plan, "take that part out");
        self.save(plan, &before);
    }

    fn warn_of_shared(&self, plan: &mut Plan, advice: &str) {
        for Handler { event, node, .. } in self.handlers().iter().filter(|handler| handler.also_runs(&programs())) {
            let (path, text) = (self.file.path().display(), words(node).join(" "));
            plan.warnings
                .push(format!("your {event} hook in {path} stays, but names a program of kibitz's; {advice}: {text}"));
        }
    }

    fn remove(&self, handler: &Handler) {
        handler.node.clone().remove();
        if handler.group.array_value("hooks").is_some_and(|list| list.elements().is_empty()) {
            handler.group.clone().remove();
            settings::remove_if_empty(&self.file.root.object_value_or_set("hooks"), &handler.event);
            settings::remove_if_empty(&self.file.root, "hooks");
        }
    }

    fn save(self, plan: &mut Plan, before: &[Handler]) {
        if self.agent == Agent::Codex {
            let after = self.handlers();
            let theirs = |handler: &&Handler| !handler.ours;
            let pairs = before.iter().filter(theirs).zip(after.iter().filter(theirs));
            plan.warnings.extend(pairs.filter(|(old, new)| old.position != new.position).map(|(_, moved)| {
                let command = &moved.value()["command"];
                format!("Codex will ask you to trust this {} hook again, as it moves up: {command}", moved.event)
            }));
        }
        self.file.save(plan);
    }
}
