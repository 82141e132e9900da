//! The user's `config.toml`, and a project's.

pub mod edit;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::agents::Agent;
use crate::ids::{Digest, PolicyName};
use crate::paths::Paths;
use crate::policy::grant::Grant;
use crate::text::one_line;
use crate::{files, limits};

/// The format of both files. One that does not say is taken to be in the first.
pub const VERSION: u32 = 1;

/// Only the user's changes to the defaults. A misspelt key is an error, since the default may allow more.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "version")]
    _version: Version,
    pub policy: BTreeMap<PolicyName, PolicyConfig>,
    reviewer: Reviewers,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyConfig {
    pub enabled: Option<bool>,
    pub module: Option<Pin>,
    pub grants: Option<Vec<Grant>>,
    pub settings: toml::Table,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// Absolute, or relative to the config's folder.
    pub path: PathBuf,
    pub sha256: Digest,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reviewers {
    claude: ReviewerConfig,
    codex: ReviewerConfig,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewerConfig {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub role_append: Option<String>,
}

/// `.kibitz/config.toml`. It comes with a checkout, so it is trusted with handlers' settings and nothing else.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProjectConfig {
    #[serde(rename = "version")]
    _version: Version,
    pub policy: BTreeMap<PolicyName, toml::Table>,
    /// Left to a policy that may read this file to make sense of, and to check.
    #[serde(flatten)]
    pub others: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = anyhow::Error;

    fn try_from(version: u32) -> Result<Self> {
        ensure!(version == VERSION, "this kibitz reads version {VERSION} of the format, not version {version}");
        Ok(Self)
    }
}

/// Reads `bytes`, the content of `path`. An error gives the file, the line and the cause.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    toml::from_slice(bytes).map_err(|error| {
        let line = error.span().map(|span| 1 + bytes.iter().take(span.start).filter(|&&byte| byte == b'\n').count());
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        anyhow!("{}{line}: {}", path.display(), one_line(error.message(), 200))
    })
}

fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match files::read_limited(path, limits::CONFIG_BYTES)? {
        Some(bytes) => parse(path, &bytes),
        None if path.is_symlink() => Err(anyhow!("{} is a link to a file that does not exist", path.display())),
        None => Ok(T::default()),
    }
}

impl Config {
    pub fn load(paths: &Paths) -> Result<Self> {
        load(&paths.config_file())
    }

    pub fn reviewer(&self, agent: Agent) -> &ReviewerConfig {
        match agent {
            Agent::Claude => &self.reviewer.claude,
            Agent::Codex => &self.reviewer.codex,
        }
    }
}

impl ProjectConfig {
    pub const FILE: &str = ".kibitz/config.toml";

    pub fn path(root: &Path) -> PathBuf {
        root.join(Self::FILE)
    }

    pub fn load(root: &Path) -> Result<Self> {
        load(&Self::path(root))
    }
}
