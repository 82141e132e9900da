//! The commands that change the policies. Each returns the policy's name and what it did.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml_edit::{Array, InlineTable, Value};

use super::consent::Consent;
use super::show;
use crate::capabilities::stash;
use crate::cli::{self, ui};
use crate::config::PolicyConfig;
use crate::config::edit::Edit;
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::policy::grant::{Grant, StashScope};
use crate::policy::manifest::{Manifest, SettingKind};
use crate::policy::module::{BUILT_IN, Module};
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::setup::skills::SHARED_SKILL;
use crate::text::one_line;
use crate::{audit, files, setup, timers};

type Change = Result<(PolicyName, String)>;

/// Validates and compiles a component, as a policy that holds nothing.
pub fn examine(paths: &Paths, file: &Path) -> Result<Policy> {
    let examine = || {
        let mut policy = Policy::new(paths, "candidate".parse()?, Module::pin(file)?, Default::default());
        policy.load()?;
        let manifest = policy.manifest()?;
        for skill in &manifest.skills {
            setup::skills::check(&skill.body).with_context(|| format!("its skill {} is refused", skill.name))?;
        }
        if let Some(command) = manifest.commands.iter().find(|command| cli::is_reserved(command.name.as_str())) {
            bail!("its command `{}` would shadow one of kibitz's own", command.name);
        }
        (policy.name, policy.enabled) = (manifest.name.clone(), false);
        Ok(policy)
    };
    examine().with_context(|| format!("{} cannot be a policy", file.display()))
}

/// Checks that no other enabled policy has taken a name that `manifest` wants.
fn check_names(policies: &Policies, name: &PolicyName, manifest: &Manifest) -> Result<()> {
    let names = |manifest: &Manifest| {
        let commands = manifest.commands.iter().map(|command| format!("the command `{}`", command.name));
        let tools = manifest.tools.iter().map(|tool| format!("the tool `{}`", tool.name));
        let skills = manifest.skills.iter().filter(|skill| skill.name.as_str() != SHARED_SKILL);
        commands.chain(tools).chain(skills.map(|skill| format!("the skill `{}`", skill.name))).collect::<Vec<_>>()
    };
    let wanted = names(manifest);
    for other in policies.enabled().filter(|other| other.name != *name) {
        if let Some(taken) =
            other.manifest().map(names).unwrap_or_default().into_iter().find(|taken| wanted.contains(taken))
        {
            bail!(
                "policy {name}: {taken} belongs to the policy {0}; disable that, or replace it with `--as {0}`",
                other.name
            );
        }
    }
    Ok(())
}

fn is_built_in(name: &PolicyName) -> bool {
    BUILT_IN.iter().any(|built_in| built_in.name == name.as_str())
}

fn grant_list(grants: &[Grant]) -> Option<Value> {
    Some(grants.iter().map(Grant::to_string).collect::<Array>().into())
}

/// Saves the config, and brings all that follows from it into line. `vacated` is a name that changes hands.
fn apply(paths: &Paths, edit: Edit, vacated: Option<&PolicyName>) -> Result<()> {
    let policies = edit.save()?;
    vacated.into_iter().try_for_each(|name| forget(paths, name))?;
    for policy in policies.0.iter().filter(|policy| !policy.enabled) {
        forget_panes(paths, &policy.name)?;
    }
    for stored in files::entries(&paths.config.join("policies")) {
        let ours = files::name(&stored)
            .strip_suffix(".wasm")
            .and_then(|name| name.rsplit_once('-'))
            .is_some_and(|(_, digest)| digest.parse::<crate::ids::MessageId>().is_ok());
        if ours && !policies.0.iter().any(|policy| policy.module.source.is_file(&stored)) {
            let _ = std::fs::remove_file(stored);
        }
    }
    crate::setup::extras::sync(paths, &policies)
        .context("the change was made, but the agents' skills and MCP entry are not up to date")
}

pub fn add(paths: &Paths, file: &Path, alias: Option<PolicyName>, consent: &Consent) -> Change {
    let newcomer = examine(paths, file)?;
    let (manifest, name) = (newcomer.manifest()?, alias.clone().unwrap_or(newcomer.name.clone()));
    let (mut edit, policies) = Edit::begin(paths)?;
    check_names(&policies, &name, manifest)?;
    let present = policies.find(&name).ok();
    ensure!(
        alias.is_some() || present.is_none_or(|present| !present.module.is_built_in()),
        "it calls itself {name}, like a built-in policy; to replace that one, add it with `--as {name}`"
    );

    // A new version of the same policy keeps the answers that the user gave, and is asked only about more.
    let earlier = present
        .filter(|present| !present.module.is_built_in())
        .and_then(|present| Some((present, present.manifest().ok()?)));
    let earlier = earlier.filter(|(_, old)| old.name == manifest.name);
    let held = earlier.map(|(present, _)| present.grants()).transpose()?.unwrap_or_default();
    let is_new = |grant: &Grant| earlier.is_some_and(|(_, old)| !old.requested.contains(grant));
    let grants: Vec<_> = manifest
        .requested
        .iter()
        .filter(|grant| earlier.is_none() || held.contains(grant) || is_new(grant))
        .cloned()
        .collect();
    let wants_more = earlier.is_none_or(|(present, old)| {
        !present.enabled
            || grants.iter().any(is_new)
            || manifest.events.iter().any(|event| !old.events.contains(event))
            || manifest.commands.iter().any(|command| old.commands.iter().all(|known| known.name != command.name))
            || manifest.tools.iter().any(|tool| !old.tools.contains(tool))
            || manifest.skills.iter().any(|skill| !old.skills.contains(skill))
    });
    if wants_more {
        let replaces = present
            .map(|present| format!("It replaces the policy {name} ({}).\n", present.module.source))
            .unwrap_or_default();
        let request = show::request(manifest, &grants, |grant| if is_new(grant) { " [NEW]" } else { "" });
        consent.ask(&format!("{}\n{replaces}It asks to:\n{request}", show::heading(&name, &newcomer, manifest)))?;
    }

    let stored = format!("policies/{name}-{}.wasm", newcomer.module.digest.short());
    files::write_durable(&paths.config.join(&stored), &newcomer.module.bytes()?)?;
    let pin = InlineTable::from_iter([("path", stored), ("sha256", newcomer.module.digest.to_string())]);
    edit.set(&name, &["module"], Some(pin.into()));
    edit.set(&name, &["grants"], grant_list(&grants));
    edit.set(&name, &["enabled"], None);
    let settings = present.iter().flat_map(|present| &present.configured_settings);
    let stale: Vec<_> = settings
        .filter(|(key, value)| newcomer.check_setting(key, value).is_err())
        .map(|(key, _)| key.as_str())
        .collect();
    for key in &stale {
        edit.comment_out(&name, key);
    }
    apply(paths, edit, earlier.is_none().then_some(&name))?;
    let stale = if stale.is_empty() {
        String::new()
    } else {
        format!("; settings that it does not take are commented out: {}", ui::list(stale))
    };
    let what = format!(
        "{} {name} {}, from the next event{stale}",
        if earlier.is_some() { "updated" } else { "added" },
        manifest.version
    );
    Ok((name, what))
}

/// Deletes what a policy has left under its name, which is private to it and not to the next one of that name.
fn forget(paths: &Paths, name: &PolicyName) -> Result<()> {
    files::optional(std::fs::remove_dir_all(stash::root(paths, name))).context("cannot delete the policy's stashes")?;
    timers::forget(paths, name).context("cannot delete the policy's timers")?;
    audit::forget(paths, name)
}

/// A disabled policy cannot follow what becomes of a pane, so what it knew, such as that one is armed, must not come back.
fn forget_panes(paths: &Paths, name: &PolicyName) -> Result<()> {
    let removal = std::fs::remove_dir_all(stash::root(paths, name).join(StashScope::Pane.word()));
    files::optional(removal).map(drop).context("cannot delete what the policy kept about panes")
}

pub fn remove(paths: &Paths, name: PolicyName) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    ensure!(
        !policies.find(&name)?.module.is_built_in(),
        "{name} is built in; `kibitz policy disable {name}` turns it off"
    );
    edit.clear(&name);
    // The user asked for less, so the built-in that it replaced does not come back unasked.
    let replaced = is_built_in(&name);
    if replaced {
        edit.set(&name, &["enabled"], Some(false.into()));
    }
    apply(paths, edit, Some(&name))?;
    let what = format!(
        "removed {name}{}",
        if replaced { "; the built-in one stays off until `kibitz policy reset`" } else { "" }
    );
    Ok((name, what))
}

pub fn enable(paths: &Paths, name: PolicyName, consent: &Consent) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    let policy = policies.find(&name)?;
    let manifest = policy.load().and_then(|_| policy.manifest()).with_context(|| policy.blame())?;
    check_names(&policies, &name, manifest)?;
    if !policy.enabled {
        let request = show::request(manifest, &policy.grants()?, |_| "");
        consent.ask(&format!("{}\nIt asks to:\n{request}", show::heading(&name, policy, manifest)))?;
        // It may have been disabled by an edit to the config.
        forget_panes(paths, &name)?;
        edit.set(&name, &["enabled"], (!policy.module.enabled_by_default()).then_some(true.into()));
    }
    apply(paths, edit, None)?;
    Ok((name.clone(), format!("{name} is enabled")))
}

pub fn disable(paths: &Paths, name: PolicyName) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    edit.set(&name, &["enabled"], policies.find(&name)?.module.enabled_by_default().then_some(false.into()));
    apply(paths, edit, None)?;
    Ok((name.clone(), format!("{name} is disabled")))
}

pub fn reset(paths: &Paths, name: PolicyName) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    let replaced = !policies.find(&name)?.module.is_built_in();
    ensure!(is_built_in(&name), "{name} is not built in; `kibitz policy remove {name}` removes it");
    let original = Policies::from_config(paths, Default::default())?;
    let original = original.find(&name)?;
    if original.enabled {
        check_names(&policies, &name, original.manifest()?)?;
    }
    edit.clear(&name);
    apply(paths, edit, replaced.then_some(&name))?;
    Ok((name.clone(), format!("{name} is the built-in policy again, with its defaults")))
}

/// Gives or takes the grants that `words` name. A word with no scope means all of that kind.
pub fn regrant(paths: &Paths, name: PolicyName, words: &[String], give: bool) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    let policy = policies.find(&name)?;
    let requested = &policy.manifest().with_context(|| policy.blame())?.requested;
    let mut grants = policy.configured_grants.clone().unwrap_or_else(|| requested.clone());
    let mut changed = Vec::new();
    for word in words {
        let is_named = |grant: &&Grant| {
            Some(grant.to_string()).is_some_and(|own| own == *word || own.split(':').next() == Some(word))
        };
        let named: Vec<_> = requested.iter().chain(grants.iter().filter(|_| !give)).filter(is_named).cloned().collect();
        ensure!(
            !named.is_empty(),
            "policy {name} does not ask for `{}`; it asks for: {}",
            one_line(word, 40),
            ui::list(requested)
        );
        changed.extend(named);
    }
    changed.sort();
    changed.dedup();
    grants.retain(|grant| !changed.contains(grant));
    grants.extend(changed.iter().filter(|_| give).cloned());
    grants.sort();
    edit.set(&name, &["grants"], grant_list(&grants).filter(|_| !policy.module.is_built_in() || grants != *requested));
    apply(paths, edit, None)?;
    let meanings: String = changed.iter().map(|grant| format!("\n  {grant}: {}", grant.meaning())).collect();
    Ok((name.clone(), format!("{name} may {}:{meanings}", if give { "now" } else { "no longer" })))
}

/// Refuses a value with which a running filter fails on any text, since that would stop every message.
fn try_filter(paths: &Paths, policy: &Policy, key: &str, value: &toml::Value) -> Result<()> {
    let mut settings = policy.configured_settings.clone();
    settings.retain(|key, value| policy.check_setting(key, value).is_ok());
    settings.insert(key.to_owned(), value.clone());
    let config = PolicyConfig {
        enabled: Some(policy.enabled),
        module: None,
        grants: policy.configured_grants.clone(),
        settings,
    };
    let trial = Policies(vec![Policy::new(paths, policy.name.clone(), policy.module.clone(), config)]);
    let filtered = Runtime::new(paths.clone(), trial).filter(&mut [&mut "text".to_owned()]);
    filtered.map_err(|error| anyhow!("with that value it would stop every message: {}", error.root_cause()))
}

pub fn set(paths: &Paths, name: PolicyName, setting: &str, mut values: Vec<String>) -> Change {
    let (mut edit, policies) = Edit::begin(paths)?;
    let policy = policies.find(&name)?;
    let key = setting.split_once('=').map_or(setting, |(key, value)| {
        values.insert(0, value.to_owned());
        key
    });
    let value = || {
        if values.is_empty() && policy.configured_settings.contains_key(key) {
            return Ok(None);
        }
        let value: toml::Value = match (policy.setting_kind(key)?, &values[..]) {
            (_, []) => return Ok(None),
            (SettingKind::Texts, [list]) if list.starts_with("[\"") || list.starts_with("['") || list == "[]" => {
                list.parse().unwrap_or(values.clone().into())
            }
            (SettingKind::Texts, _) => values.clone().into(),
            (SettingKind::Text | SettingKind::Choice(_) | SettingKind::File(_), [text]) => text.as_str().into(),
            (_, [text]) => text.parse().unwrap_or(text.as_str().into()),
            _ => bail!("its setting `{key}` takes one value"),
        };
        policy.check_setting(key, &value)?;
        try_filter(paths, policy, key, &value)?;
        Ok(Some(value.to_string().parse::<Value>()?))
    };
    let value = value().with_context(|| policy.blame())?;
    let what = value
        .as_ref()
        .map_or(format!("{name}: {key} is back to its default"), |value| format!("{name}: {key} = {value}"));
    edit.set(&name, &["settings", key], value);
    apply(paths, edit, None)?;
    Ok((name, what))
}
