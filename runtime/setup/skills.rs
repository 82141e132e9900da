//! The skill files that policies give the agents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::drift::Drift;
use super::homes::Home;
use super::plan::{Content, Plan};
use crate::files;
use crate::policy::manifest::Skill;

/// How every skill file of ours begins. A file that begins otherwise is the user's.
const SKILL_START: &str = "---\n# Written by kibitz, which replaces or removes this file.\n";
const SKILL_PREFIX: &str = "kibitz-";
/// The skill that makes the agents accept a prompt that starts `/kibitz`. Every policy may add a part to it.
pub const SHARED_SKILL: &str = "kibitz";

#[derive(Default)]
pub(super) struct Skills {
    /// The text of each skill file, by the name of its folder.
    pub files: BTreeMap<String, String>,
    /// The line about the shared skill, and its body, so far.
    shared: Option<(String, String)>,
}

impl Skills {
    pub fn add(&mut self, skill @ Skill { name, about, body }: &Skill) -> Result<()> {
        let (shared, folder) = (name.as_str() == SHARED_SKILL, skill.installed_name());
        let earlier = self.shared.take_if(|_| shared);
        let (about, body) = match earlier.filter(|_| self.files.remove(&folder).is_some()) {
            Some((first, start)) => (format!("{first}; {about}"), format!("{}\n\n{body}", start.trim())),
            None => (about.clone(), body.clone()),
        };
        if shared {
            self.shared = Some((about.clone(), body.clone()));
        }
        // A JSON string is a YAML string too. Claude Code ends front matter at any `---`, even in one.
        let about = Value::from(about.as_str()).to_string().replace("---", r"\u002d\u002d\u002d");
        let text = format!("{SKILL_START}name: {folder}\ndescription: {about}\n---\n\n{}\n", body.trim());
        ensure!(self.files.insert(folder, text).is_none(), "another enabled policy has a skill named {name}");
        Ok(())
    }

    /// How each skill that `home` has, or should have, compares with ours.
    pub fn drift(&self, home: &Home) -> Vec<(Drift, String)> {
        let present = skill_folders(home).map(|folder| files::name(&folder).to_owned());
        let names: BTreeSet<_> = present.chain(self.files.keys().cloned()).collect();
        let compare = |name: String| {
            let found = fs::read(skills_dir(home).join(&name).join("SKILL.md")).ok();
            let theirs = found.as_ref().is_some_and(|found| !found.starts_with(SKILL_START.as_bytes()));
            let shipped = self.files.get(&name).filter(|_| !theirs);
            let drift = shipped.map_or(Drift::Local, |text| Drift::between(found.as_deref(), text.as_bytes()));
            (drift, format!("{} skill {name}", home.agent))
        };
        names.into_iter().map(compare).collect()
    }

    /// Plans for `home` to have these, and no other of ours.
    pub fn plan(&self, plan: &mut Plan, home: &Home) -> Result<()> {
        let root = skills_dir(home);
        let mut folders: BTreeMap<_, _> = skill_folders(home).map(|folder| (folder, None)).collect();
        folders.extend(self.files.iter().map(|(folder, text)| (root.join(folder), Some(text))));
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
}

/// Fails if Claude Code would run part of a skill's body as a shell command when it loads the skill.
pub fn check(body: &str) -> Result<()> {
    // It first fills in `$ARGUMENTS`, `$1` and the like, perhaps with nothing, which joins their neighbours.
    let mut pieces = body.split('$');
    let mut joined = pieces.next().unwrap_or_default().to_owned();
    joined.extend(
        pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_[]{}".contains(c))),
    );
    let runs = ["!`", "```!", "~~~!"].into_iter().find(|mark| joined.contains(mark));
    runs.map_or(Ok(()), |mark| Err(anyhow::anyhow!("it contains {mark}, which an agent would run as a command")))
}

fn skills_dir(home: &Home) -> PathBuf {
    home.dir.join("skills")
}

fn skill_folders(home: &Home) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(&skills_dir(home)).filter(|folder| {
        (files::name(folder).starts_with(SKILL_PREFIX) || files::name(folder) == SHARED_SKILL) && folder.is_dir()
    })
}

/// Removes the folders of the skills that `plan` has removed, unless they hold something else.
pub(super) fn remove_empty_folders(plan: &Plan) {
    let skills = plan.changes.iter().filter(|change| change.path.ends_with("SKILL.md"));
    skills.filter_map(|change| change.path.parent()).for_each(|folder| drop(fs::remove_dir(folder)));
}
