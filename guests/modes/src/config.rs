//! This policy's part of the project's `.kibitz/config.toml`.

use std::collections::BTreeMap;

use kibitz_sdk::{Result, files};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::intercept::Action;

pub const FILE: &str = ".kibitz/config.toml";

/// A misspelt key is an error, since the default may allow more.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    policy: Policies,
    pub default_mode: Option<String>,
    pub unknown_commands: Option<Unknown>,
    pub modes: BTreeMap<String, Mode>,
    pub floor: Floor,
    pub docs: Docs,
    pub interceptors: BTreeMap<String, Interceptor>,
}

/// The host lays `[policy.modes.settings]` over the user's own, after which the two cannot be told apart.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Policies {
    modes: Own,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Own {
    settings: BTreeMap<String, IgnoredAny>,
}

/// The strictest is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    Allow,
    Ask,
    Deny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mode {
    pub writable: Option<Vec<Pattern>>,
    pub strategy: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Floor {
    pub allow: Vec<Pattern>,
    pub deny: Vec<Pattern>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Docs {
    pub root: Option<String>,
    /// `file#section`, by tool.
    pub refs: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interceptor {
    pub mode: Option<Action>,
    pub patterns: Vec<String>,
    pub advice: Option<String>,
}

/// A path, or a glob for some, and all that lies under them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub String);

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("a path cannot be empty"),
            path if path.split('/').any(|name| name == "..") => {
                Err("a path cannot have `..`; write it out from `~` or `/`")
            }
            path => Ok(Self(path.into())),
        }
    }
}

impl Config {
    pub fn read() -> Result<Self> {
        let text = crate::in_file(FILE, files::read(FILE))?.unwrap_or_default();
        let config: Self = toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            format!("{FILE}, line {}: {}", 1 + before.filter(|&byte| byte == b'\n').count(), error.message())
        })?;
        match config.policy.modes.settings.keys().find(|key| *key != "coaching") {
            Some(key) => Err(format!("{FILE}: only your own config may set `policy.modes.settings.{key}`").into()),
            None => Ok(config),
        }
    }
}
