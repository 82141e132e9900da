//! `kibitz policy list` and `kibitz policy show`.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cli::ui;
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::policy::grant::{Grant, Role};
use crate::policy::manifest::{Manifest, Place};
use crate::policy::{Policies, Policy, flows};

fn as_json(policy: &Policy) -> Value {
    let manifest = policy.manifest().ok();
    json!({
        "name": policy.name,
        "enabled": policy.enabled,
        "module": policy.module.source.to_string(),
        "digest": policy.module.digest,
        "grants": policy.grants().unwrap_or_default(),
        "settings": policy.configured_settings,
        "description": manifest,
        "error": policy.manifest().err().map(|error| format!("{error:#}")),
    })
}

pub fn cmd_list(paths: &Paths, json: bool) -> Result<()> {
    let policies = Policies::load(paths)?;
    if json {
        return ui::json(&policies.0.iter().map(as_json).collect::<Vec<_>>());
    }
    let rows = policies.0.iter().map(|policy| {
        let (version, about) = match policy.manifest() {
            Ok(manifest) => (manifest.version.clone(), manifest.about.clone()),
            Err(error) => (String::new(), format!("BROKEN: {error:#}")),
        };
        let source = if policy.module.is_built_in() { "built in" } else { "added" };
        [
            policy.name.to_string(),
            if policy.enabled { "enabled" } else { "disabled" }.into(),
            source.into(),
            version,
            about,
        ]
    });
    Ok(ui::table(["NAME", "STATE", "SOURCE", "VERSION", "ABOUT"], rows)?)
}

/// What a policy may do, in plain words. `mark` has a word for a grant that needs one.
pub fn request(manifest: &Manifest, grants: &[Grant], mark: impl Fn(&Grant) -> &'static str) -> String {
    let mut text = String::new();
    let width = grants.iter().map(|grant| grant.to_string().len()).max().unwrap_or(0);
    for grant in grants {
        let places =
            manifest.events.iter().filter(|(kind, _)| *grant == Grant::Event(*kind)).map(|(_, place)| match place {
                Place::Anywhere => ", in any session",
                Place::Host => ", in a pair's host",
                Place::Reviewer => ", in a pair's reviewer",
                Place::Pair => ", in either side of a pair",
            });
        let _ = writeln!(
            text,
            "  {:width$}  {}{}{}",
            grant.to_string(),
            grant.meaning(),
            places.collect::<String>(),
            mark(grant)
        );
    }
    if grants.is_empty() {
        text += "  nothing\n";
    }
    let lists = [
        (
            "It adds the commands:",
            manifest
                .commands
                .iter()
                .map(|own| format!("{}: {}", format!("kibitz {} {}", own.name, own.usage).trim_end(), own.about))
                .collect(),
        ),
        ("It offers the tools:", manifest.tools.iter().map(|tool| format!("{}: {}", tool.name, tool.about)).collect()),
        (
            "It installs the skills:",
            manifest.skills.iter().map(|skill| format!("{}: {}", skill.installed_name(), skill.about)).collect(),
        ),
        ("Worth a look. It:", flows::of(grants)),
    ];
    for (title, items) in lists.into_iter().filter(|(_, items): &(_, Vec<String>)| !items.is_empty()) {
        let _ = writeln!(text, "{title}\n  {}", items.join("\n  "));
    }
    text
}

pub fn heading(name: &PolicyName, policy: &Policy, manifest: &Manifest) -> String {
    let alias = if manifest.name == *name { String::new() } else { format!(" (as {name})") };
    format!(
        "{} {}{alias}: {}\n{}, sha256 {}",
        manifest.name, manifest.version, manifest.about, policy.module.source, policy.module.digest
    )
}

pub fn cmd_show(paths: &Paths, name_or_file: &str, json: bool) -> Result<()> {
    let (policies, newcomer);
    let (policy, added) = match name_or_file.parse::<PolicyName>() {
        Ok(name) => {
            policies = Policies::load(paths)?;
            (policies.find(&name)?, true)
        }
        Err(_) => {
            newcomer = super::change::examine(paths, Path::new(name_or_file))?;
            (&newcomer, false)
        }
    };
    if json {
        return ui::json(&as_json(policy));
    }
    let (manifest, held) = (policy.manifest().with_context(|| policy.blame())?, policy.grants()?);
    let state = if !added {
        "has not been added"
    } else if policy.enabled {
        "is enabled"
    } else {
        "is disabled"
    };
    let request =
        request(
            manifest,
            &manifest.requested,
            |grant| if added && !held.contains(grant) { " [NOT GRANTED]" } else { "" },
        );
    ui::line(format_args!(
        "{}\nIt {state}, and asks to:\n{}",
        heading(&policy.name, policy, manifest),
        request.trim_end()
    ))?;
    if !manifest.settings.is_empty() {
        ui::line("Its settings:")?;
    }
    for setting in &manifest.settings {
        let value =
            policy.configured_settings.get(&setting.name).map(|value| format!(" = {value}")).unwrap_or_default();
        ui::line(format_args!("  {}{value} ({}): {}", setting.name, setting.kind.accepts(), setting.about))?;
    }
    for skill in &manifest.skills {
        ui::line(format_args!(
            "The text of {}:\n  | {}",
            skill.installed_name(),
            skill.body.trim().replace('\n', "\n  | ")
        ))?;
    }
    Ok(())
}

/// Reports a change that has been made.
pub fn changed(paths: &Paths, name: &PolicyName, what: &str, json: bool) -> Result<()> {
    let policies = Policies::load(paths)?;
    if json {
        return ui::json(&policies.find(name).ok().map(as_json));
    }
    ui::progress(what)?;
    if !policies.enabled().any(|policy| policy.holds(&Grant::Role(Role::Classifier)).unwrap_or(false)) {
        ui::progress("warning: with no classifier, every turn counts as muted")?;
    }
    Ok(())
}
