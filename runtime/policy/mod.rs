//! The policies in force: the built-in ones, as the user's config changes them.

pub mod flows;
pub mod glob;
pub mod grant;
pub mod manifest;
pub mod module;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};

use crate::config::{Config, PolicyConfig, ProjectConfig};
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::sandbox::wit::settings::Value;
use crate::sandbox::{Loaded, cache};
use crate::text::one_line;
use grant::{EventKind, Grant};
use manifest::{Manifest, Place, SettingKind};
use module::{BUILT_IN, Module, Source};

pub type Settings = BTreeMap<String, Value>;

pub struct Policy {
    pub name: PolicyName,
    pub enabled: bool,
    pub module: Module,
    /// As the config lists them. A built-in with no list holds what it asks for.
    pub configured_grants: Option<Vec<Grant>>,
    pub configured_settings: toml::Table,
    paths: Paths,
    manifest: OnceLock<Result<Manifest, String>>,
    loaded: OnceLock<Result<Loaded, String>>,
}

/// The value of `cell`, or its error, worked out once.
fn once<T>(cell: &OnceLock<Result<T, String>>, init: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(|| init().map_err(|error| format!("{error:#}"))).as_ref().map_err(|error| anyhow!("{error}"))
}

impl Policy {
    pub fn new(paths: &Paths, name: PolicyName, module: Module, config: PolicyConfig) -> Self {
        let grants = config.grants.or((!module.is_built_in()).then(Vec::new));
        Self {
            name,
            enabled: config.enabled.unwrap_or(module.enabled_by_default()),
            module,
            configured_grants: grants,
            configured_settings: config.settings,
            paths: paths.clone(),
            manifest: OnceLock::new(),
            loaded: OnceLock::new(),
        }
    }

    /// Its description. That comes from the cache, and loads no WebAssembly unless the cache was deleted.
    pub fn manifest(&self) -> Result<&Manifest> {
        once(&self.manifest, || cache::manifest(&self.paths, &self.name, &self.module, || self.load()))
    }

    /// Its compiled code, mapped and linked.
    pub fn load(&self) -> Result<&Loaded> {
        once(&self.loaded, || Loaded::new(cache::component(&self.paths, &self.name, &self.module)?))
    }

    /// What it holds: the grants that it asks for and that the user gave it.
    pub fn grants(&self) -> Result<Vec<Grant>> {
        Ok(self.manifest()?.requested.iter().filter(|grant| self.is_given(grant)).cloned().collect())
    }

    fn is_given(&self, grant: &Grant) -> bool {
        self.configured_grants.as_ref().is_none_or(|grants| grants.contains(grant))
    }

    /// An error only if it was given the grant and cannot be read, so a broken policy affects nothing else.
    pub fn holds(&self, grant: &Grant) -> Result<bool> {
        Ok(self.is_given(grant) && self.manifest()?.requested.contains(grant))
    }

    /// Where it handles an event.
    pub fn places(&self, kind: EventKind) -> Result<Vec<Place>> {
        let events = if self.is_given(&Grant::Event(kind)) { &self.manifest()?.events[..] } else { &[] };
        Ok(events.iter().filter(|(own, _)| *own == kind).map(|(_, place)| *place).collect())
    }

    /// Whether it is a classifier or a filter, which a project may never configure.
    pub fn is_pure(&self) -> Result<bool> {
        Ok(self.manifest()?.requested.iter().any(|grant| matches!(grant, Grant::Role(_))))
    }

    /// The user's settings with a project's laid over them, checked against what the policy declares.
    pub fn settings(&self, project: Option<&toml::Table>) -> Result<Settings> {
        let given = self.configured_settings.iter().chain(project.into_iter().flatten());
        given.map(|(name, value)| Ok((name.clone(), self.check_setting(name, value)?))).collect()
    }

    pub fn setting_kind(&self, name: &str) -> Result<&SettingKind> {
        let declared = &self.manifest()?.settings;
        let Some(setting) = declared.iter().find(|setting| setting.name == name) else {
            let names: Vec<_> = declared.iter().map(|setting| setting.name.as_str()).collect();
            bail!(
                "it has no setting `{}` (it has: {})",
                one_line(name, 40),
                if names.is_empty() { "none".into() } else { names.join(", ") }
            );
        };
        Ok(&setting.kind)
    }

    pub fn check_setting(&self, name: &str, value: &toml::Value) -> Result<Value> {
        let kind = self.setting_kind(name)?;
        let text = |value: &toml::Value| value.as_str().map(str::to_owned);
        let checked = match kind {
            SettingKind::Text => text(value).map(Value::Text),
            SettingKind::Choice(choices) => text(value).filter(|text| choices.contains(text)).map(Value::Text),
            SettingKind::File(globs) => {
                let covers = |path: &str, own: &String| own.parse::<glob::Glob>().is_ok_and(|own| own.covers(path));
                text(value)
                    .filter(|path| glob::is_plain(path) && globs.iter().any(|own| covers(path, own)))
                    .map(Value::Text)
            }
            SettingKind::Count => value.as_integer().and_then(|count| count.try_into().ok()).map(Value::Count),
            SettingKind::Switch => value.as_bool().map(Value::Switch),
            SettingKind::Texts => value.as_array().and_then(|list| list.iter().map(text).collect()).map(Value::Texts),
        };
        checked.with_context(|| format!("its setting `{name}` must be {}", kind.accepts()))
    }

    /// Says whose error it is.
    pub fn blame(&self) -> String {
        self.name.blame()
    }
}

/// Every policy, in order of name.
pub struct Policies(pub Vec<Policy>);

impl Policies {
    pub fn load(paths: &Paths) -> Result<Self> {
        Self::from_config(paths, Config::load(paths)?)
    }

    pub fn from_config(paths: &Paths, config: Config) -> Result<Self> {
        let mut configs = config.policy;
        for built_in in &BUILT_IN {
            configs.entry(built_in.name.parse()?).or_default();
        }
        let policies = configs.into_iter().map(|(name, mut config)| {
            let module = match (config.module.take(), BUILT_IN.iter().find(|built_in| built_in.name == name.as_str())) {
                (Some(pin), _) => Module { digest: pin.sha256, source: Source::File(paths.config.join(pin.path)) },
                (None, Some(built_in)) => Module::built_in(built_in)?,
                (None, None) => {
                    bail!("{}: [policy.{name}] is not built in and has no `module`", paths.config_file().display())
                }
            };
            Ok(Policy::new(paths, name, module, config))
        });
        policies.collect::<Result<_>>().map(Self)
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Policy> {
        self.0.iter().filter(|policy| policy.enabled)
    }

    pub fn find(&self, name: &PolicyName) -> Result<&Policy> {
        let policy = self.0.iter().find(|policy| policy.name == *name);
        policy.with_context(|| format!("there is no policy {name}; `kibitz policy list` shows them"))
    }

    /// Checks and compiles every enabled policy, so that no hook has to.
    pub fn prepare(&self) -> Result<()> {
        self.enabled().try_for_each(|policy| {
            let described = policy.load().and_then(|_| policy.manifest());
            described.and_then(|_| policy.settings(None)).map(drop).with_context(|| policy.blame())
        })
    }

    /// The settings that a project gives each handler, and a refusal for all else that it tries to do.
    pub fn project_settings(&self, root: &Path) -> Result<(BTreeMap<PolicyName, toml::Table>, Vec<String>)> {
        let (mut settings, mut refusals) = (BTreeMap::new(), Vec::new());
        let config = ProjectConfig::load(root)?;
        let reads = |grant: &Grant| matches!(grant, Grant::Files(glob) if glob.covers(ProjectConfig::FILE));
        let is_read = || self.enabled().any(|policy| policy.grants().is_ok_and(|grants| grants.iter().any(reads)));
        if let Some(key) = config.others.keys().next().filter(|_| !is_read()) {
            let (key, path) = (one_line(key, 40), ProjectConfig::path(root));
            refusals.push(format!("ignored `{key}` in {}: no enabled policy reads it", path.display()));
        }
        for (name, mut table) in config.policy {
            let own = table.remove("settings");
            let why = match (self.find(&name), own) {
                (Err(_), _) => "a project cannot add a policy",
                _ if !table.is_empty() => "a project may give only `settings`",
                (Ok(policy), _) if policy.is_pure().unwrap_or(true) => {
                    "a project cannot configure a classifier or a filter"
                }
                (_, Some(toml::Value::Table(own))) => {
                    settings.insert(name, own);
                    continue;
                }
                (_, Some(_)) => "`settings` must be a table",
                (_, None) => continue,
            };
            refusals
                .push(format!("policy {name}: ignored its entry in {}: {why}", ProjectConfig::path(root).display()));
        }
        Ok((settings, refusals))
    }
}
