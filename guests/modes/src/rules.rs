//! The rules of a session's mode, from the built-ins, the project's config and its `policy.db`. Later ones win.

use std::collections::BTreeMap;

use kibitz_sdk::{Context, Result, Scope, files, stash};
use serde::{Deserialize, Serialize};

use crate::config::{self, Config, Docs, Floor, Interceptor, Pattern, Unknown};
use crate::session::Session;
use crate::umwelt::{self, Cascade};
use crate::{in_file, text_setting};

pub const MEMORY: &str = "~/.claude/projects/*/memory/";
const CACHE: &str = "rules";

const BUILT_IN: [(&str, &[&str]); 6] = [
    ("free", &["*"]),
    ("implement", &["src/", "lib/", "tests/", "test/", MEMORY]),
    ("test", &["tests/", "test/", "spec/", MEMORY]),
    ("docs", &["docs/", "README.md", "CHANGELOG.md", MEMORY]),
    ("explore", &[]),
    ("review", &[]),
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mode {
    pub writable: Vec<Pattern>,
    pub strategy: Option<String>,
    pub coaching_frequency: Option<u32>,
    pub max_failures: Option<u32>,
    pub max_turns: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct ToolRule {
    pub allow: bool,
    pub allow_patterns: Vec<String>,
    pub deny_patterns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub name: String,
    pub mode: Mode,
    /// The modes that are defined.
    pub modes: Vec<String>,
    /// Only the tools that are limited.
    pub tools: BTreeMap<String, ToolRule>,
    pub floor: Floor,
    pub docs: Docs,
    pub interceptors: BTreeMap<String, Interceptor>,
    unknown_commands: Option<Unknown>,
    /// Changes whenever the files that these came from do.
    #[serde(skip)]
    pub stamp: String,
}

fn is_for_looking(mode: &str) -> bool {
    BUILT_IN.iter().any(|(name, writable)| *name == mode && writable.is_empty())
}

impl Rules {
    /// Reads the project's files only when one has changed, or the mode has.
    pub fn of(context: &Context, session: &Session) -> Result<Self> {
        let stamp = |file| in_file(file, files::stamp(file));
        let (config, database) = (stamp(config::FILE)?, stamp(umwelt::FILE)?);
        let stamp = [config.as_deref().unwrap_or("-"), database.as_deref().unwrap_or("-")].join(" ");
        let derive = |mode: Option<&str>| Self::derive(mode, config.is_some(), database.is_some());
        let rules = match session.mode.as_deref() {
            None => Self::at_start(derive)?,
            Some(mode) if context.session.is_none() || config.is_none() && database.is_none() => derive(Some(mode))?,
            Some(mode) => Self::cached([mode, &stamp].join(" "), || derive(Some(mode)))?,
        };
        Ok(Self { stamp, ..rules })
    }

    /// The project's default mode, unless that may write something that the user's may not.
    fn at_start(derive: impl Fn(Option<&str>) -> Result<Self>) -> Result<Self> {
        let projects = derive(None)?;
        let Some(name) = text_setting("default_mode").filter(|name| *name != projects.name) else {
            return Ok(projects);
        };
        let users = derive(Some(&name))?;
        let within = projects.mode.writable.iter().all(|path| users.mode.writable.contains(path));
        Ok(if within || !users.is_restricted() { projects } else { users })
    }

    fn cached(key: String, derive: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let cached = stash::get(Scope::Session, CACHE).ok().flatten();
        if let Some(rules) = cached.and_then(|text| serde_json::from_str(text.strip_prefix(&key)?).ok()) {
            return Ok(rules);
        }
        let rules = derive()?;
        stash::put(Scope::Session, CACHE, &(key + &serde_json::to_string(&rules).map_err(|error| error.to_string())?))?;
        Ok(rules)
    }

    fn derive(mode: Option<&str>, has_config: bool, has_database: bool) -> Result<Self> {
        let mut config = if has_config { Config::read()? } else { Config::default() };
        let default = || config.default_mode.take().or_else(|| text_setting("default_mode"));
        let name = mode.map(str::to_owned).or_else(default).unwrap_or_else(|| "free".into());

        let mut modes: Vec<String> = BUILT_IN.iter().map(|(name, _)| (*name).into()).collect();
        modes.extend(config.modes.keys().cloned());
        let built_in = BUILT_IN.iter().filter(|(own, _)| *own == name).flat_map(|(_, writable)| *writable);
        let own = config.modes.remove(&name).unwrap_or_default();
        let writable = own.writable.unwrap_or_else(|| built_in.map(|&path| Pattern(path.into())).collect());
        let (mut mode, mut tools) = (Mode { writable, strategy: own.strategy, ..Mode::default() }, BTreeMap::new());
        if has_database {
            let cascade = Cascade::read(&name)?;
            modes.extend(cascade.modes());
            (mode, tools) = (cascade.mode(&name)?.unwrap_or(mode), cascade.tools()?);
        }
        // Nor may a project loosen a read-only default by giving the name another meaning.
        if is_for_looking(&name) && !mode.writable.is_empty() && text_setting("default_mode").as_ref() == Some(&name) {
            mode.writable.clear();
        }
        modes.sort();
        modes.dedup();
        let Config { floor, docs, interceptors, unknown_commands, .. } = config;
        Ok(Self { name, mode, modes, tools, floor, docs, interceptors, unknown_commands, stamp: String::new() })
    }

    pub fn is_restricted(&self) -> bool {
        self.mode.writable.iter().all(|pattern| pattern.0 != "*")
    }

    pub fn is_read_only(&self) -> bool {
        self.mode.writable.is_empty()
    }

    /// A project may define a read-only mode for releases.
    pub fn may_tag(&self) -> bool {
        self.modes.contains(&self.name) && !is_for_looking(&self.name)
    }

    /// The stricter of the user's choice and the project's.
    pub fn unknown_commands(&self) -> Unknown {
        self.unknown_commands.unwrap_or(Unknown::Allow).max(match text_setting("unknown_commands").as_deref() {
            Some("ask") => Unknown::Ask,
            Some("deny") => Unknown::Deny,
            _ => Unknown::Allow,
        })
    }

    /// The mode, what it may write, and its strategy, as sentences.
    pub fn summary(&self) -> String {
        let (name, paths) = (&self.name, self.mode.writable.iter().map(|pattern| pattern.0.as_str()));
        let mut text = match () {
            _ if name == Session::DAMAGED => {
                "This session's state was damaged, so nothing is writable until a mode is chosen.".into()
            }
            _ if !self.modes.contains(name) => {
                format!(
                    "The mode is {name}, which is not defined, so nothing is writable. The modes are: {}.",
                    self.modes.join(", ")
                )
            }
            _ if self.is_read_only() => format!("The mode is {name}. Writable: nothing."),
            _ if self.is_restricted() => {
                format!("The mode is {name}. Writable: {}", paths.collect::<Vec<_>>().join(" "))
            }
            _ => format!("The mode is {name}. Writable: everything above the floor."),
        };
        text.extend(self.mode.strategy.iter().map(|strategy| format!("\nStrategy: {strategy}")));
        text
    }
}
