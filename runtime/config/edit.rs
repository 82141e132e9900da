//! Changing `config.toml` in one step, keeping the user's comments and layout.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use similar::{ChangeTag, TextDiff};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Config, VERSION, parse};
use crate::ids::PolicyName;
use crate::paths::Paths;
use crate::policy::Policies;
use crate::{files, limits};

pub struct Edit {
    paths: Paths,
    /// The file itself, where the config is a link to it.
    path: PathBuf,
    original: String,
    document: DocumentMut,
    _lock: File,
}

impl Edit {
    /// Locks the config against other edits, and returns it with the policies that it gives now.
    pub fn begin(paths: &Paths) -> Result<(Self, Policies)> {
        let lock = files::create_private_dir(&paths.config).and_then(|()| File::open(&paths.config));
        let lock = lock.and_then(|dir| files::wait_for_lock(&dir, 10 * limits::IO_TIME).map(|()| dir));
        let _lock = lock.with_context(|| format!("cannot change {}", paths.config.display()))?;
        let policies = Policies::load(paths)?;
        let path = paths.config_file().canonicalize().unwrap_or_else(|_| paths.config_file());
        let original = files::optional(fs::read_to_string(&path))?.unwrap_or_else(|| format!("version = {VERSION}\n"));
        let document = original.parse().with_context(|| format!("cannot read {}", path.display()))?;
        Ok((Self { paths: paths.clone(), path, original, document, _lock }, policies))
    }

    /// Sets or removes the value at `keys` under `[policy.NAME]`.
    pub fn set(&mut self, name: &PolicyName, keys: &[&str], value: Option<Value>) {
        set(self.document.as_table_mut(), &[&["policy", name.as_str()], keys].concat(), value);
    }

    /// Removes all that the config says about a policy.
    pub fn clear(&mut self, name: &PolicyName) {
        self.set(name, &[], None);
    }

    /// Removes a setting, and keeps what it was in a comment at the end of the file.
    pub fn comment_out(&mut self, name: &PolicyName, key: &str) {
        let value = self.document["policy"][name.as_str()]["settings"][key].to_string();
        let line = format!("policy.{name}.settings.{key} = {}", value.trim()).replace('\n', "\n# ");
        let trailing = format!("{}# {line}\n", self.document.trailing().as_str().unwrap_or_default());
        self.document.set_trailing(trailing);
        self.set(name, &["settings", key], None);
    }

    /// Writes the file if it has changed, and returns the policies that it gives. The lock is kept until the drop.
    pub fn save(&self) -> Result<Policies> {
        let edited = self.document.to_string();
        let text = in_style_of(&self.original, &edited);
        // What looked like a comment may have been a line of a string.
        let text = if text.parse::<toml::Table>() == edited.parse() { text } else { edited };
        let policies = Policies::from_config(&self.paths, parse::<Config>(&self.path, text.as_bytes())?)?;
        if text != self.original {
            let permissions = fs::metadata(&self.path).map(|metadata| metadata.permissions());
            files::write_durable(&self.path, text.as_bytes())?;
            permissions.iter().try_for_each(|permissions| fs::set_permissions(&self.path, permissions.clone()))?;
        }
        Ok(policies)
    }
}

/// `edited` with what toml_edit drops from `original`: its byte order mark, its line endings, and the lines of
/// comment above whatever was removed.
fn in_style_of(original: &str, edited: &str) -> String {
    const MARK: char = '\u{feff}';
    let [old, new] = [original, edited].map(|text| text.trim_start_matches(MARK).lines().collect::<Vec<_>>());
    let is_lost_comment = |line: &str| line.trim_start().starts_with('#') && !new.contains(&line);
    let diff = TextDiff::from_slices(&old, &new);
    let kept = diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Delete || is_lost_comment(line.value()));
    let ending = if original.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = String::from_iter(original.starts_with(MARK).then_some(MARK));
    text.extend(kept.flat_map(|line| [line.value(), ending]));
    text
}

/// Makes the tables on the way as needed, and removes those that are left empty.
fn set(table: &mut dyn TableLike, keys: &[&str], value: Option<Value>) {
    match (keys, value) {
        ([], _) => {}
        ([key], None) => drop(table.remove(key)),
        ([key], Some(mut value)) => match table.get_mut(key) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            _ => drop(table.insert(key, value.into())),
        },
        ([key, rest @ ..], value) => {
            if !table.contains_key(key) {
                let mut new = Table::new();
                new.set_implicit(true);
                table.insert(key, new.into());
            }
            let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut) else { return };
            set(inner, rest, value);
            if inner.is_empty() && !has_comment(table.get(key)) {
                table.remove(key);
            }
        }
    }
}

fn has_comment(item: Option<&Item>) -> bool {
    let decor = item.and_then(Item::as_table).map(Table::decor);
    decor.is_some_and(|decor| {
        [decor.prefix(), decor.suffix()]
            .into_iter()
            .flatten()
            .any(|text| text.as_str().is_some_and(|text| text.contains('#')))
    })
}
