//! The fake host's files, panes and guard marks.

use std::collections::BTreeMap;

use crate::fake::{Answer, granted, with_host};
use crate::*;

/// A machine whose project is `/home/u/project`. Paths are absolute, or relative to that.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The text of each file. A path that ends in `/` is a folder, as is every folder above a file.
    pub files: BTreeMap<String, String>,
    /// The absolute path that each link leads to.
    pub links: BTreeMap<String, String>,
    /// The rows of each table, by its name, whatever the file and the columns.
    pub tables: BTreeMap<String, Vec<Vec<Option<String>>>>,
    /// The session's folder.
    pub cwd: String,
    /// The session's own first.
    pub panes: Vec<Pane>,
    pub tool_error: Option<String>,
    pub fails_closed: bool,
    pub installed: Vec<String>,
    pub staged: Vec<String>,
}

pub const PROJECT: &str = "/home/u/project";

fn absolute(path: &str) -> String {
    if path.starts_with('/') { path.into() } else { format!("{PROJECT}/{path}") }
}

impl Machine {
    fn is_folder(&self, path: &str) -> bool {
        path == PROJECT || self.files.keys().any(|file| absolute(file).starts_with(&format!("{path}/")))
    }

    fn resolve(&self, path: &str) -> Resolved {
        let (mut target, mut entry) = (String::new(), String::new());
        for part in absolute(path).split('/').skip(1) {
            match part {
                "" | "." => {}
                ".." => target.truncate(target.rfind('/').unwrap_or(0)),
                name => target += &format!("/{name}"),
            }
            entry.clone_from(&target);
            target = self.links.iter().find(|(link, _)| absolute(link) == target).map_or(target, |(_, to)| to.clone());
        }
        let folders = std::path::Path::new(&target).ancestors().filter_map(|folder| folder.to_str());
        let worktree = folders.map(str::to_owned).find(|dir| dir == PROJECT || self.is_folder(&format!("{dir}/.git")));
        let rooted = |path: String| if path.is_empty() { "/".into() } else { path };
        Resolved { folder: self.is_folder(&target), worktree, target: rooted(target), entry: rooted(entry) }
    }
}

pub mod files {
    use std::hash::{DefaultHasher, Hash, Hasher};

    use super::*;

    /// Only the text before the first wildcard and after the last is compared.
    fn matches(glob: &str, path: &str) -> bool {
        let ends = glob.split_once('*').zip(glob.rsplit_once('*'));
        ends.map_or(glob == path, |((start, _), (_, end))| path.starts_with(start) && path.ends_with(end))
    }

    fn covered<T>(path: &str, call: impl FnOnce(&Machine) -> T) -> Answer<T> {
        let covers = |grant: &&String| grant.strip_prefix("files:").is_some_and(|glob| matches(glob, path));
        let grant = with_host(|host| host.grants.iter().find(covers).cloned());
        granted(grant.as_deref().unwrap_or("files:**"), |host| call(&host.machine))
    }

    pub fn read(path: &str) -> Answer<Option<String>> {
        covered(path, |machine| machine.files.get(path).cloned())
    }

    pub fn stamp(path: &str) -> Answer<Option<String>> {
        covered(path, |machine| {
            let mut hasher = DefaultHasher::new();
            (machine.files.get(path)?, &machine.tables).hash(&mut hasher);
            Some(hasher.finish().to_string())
        })
    }

    pub fn list(glob: &str) -> Answer<Vec<String>> {
        covered(glob, |machine| machine.files.keys().filter(|path| matches(glob, path)).cloned().collect())
    }

    pub fn rows(path: &str, table: &str, _columns: &[String]) -> Answer<Vec<Vec<Option<String>>>> {
        let rows = covered(path, |machine| machine.tables.get(table).cloned())?;
        rows.ok_or(Refusal::Unavailable(format!("it has no table {table}")))
    }

    pub fn locate() -> Answer<Places> {
        granted("facts:resolve", |host| Places {
            project: PROJECT.into(),
            cwd: host.machine.resolve(&host.machine.cwd).target,
            home: "/home/u".into(),
            temporary: vec!["/tmp".into()],
            kibitz: vec!["/home/u/.config/kibitz".into(), "/home/u/.local/state/kibitz".into()],
            claude: "/home/u/.claude".into(),
            codex: "/home/u/.codex".into(),
        })
    }

    pub fn resolve(paths: &[String]) -> Answer<Vec<Option<Resolved>>> {
        granted("facts:resolve", |host| paths.iter().map(|path| Some(host.machine.resolve(path))).collect())
    }
}

pub mod guard {
    use super::*;

    pub fn fail_closed(_reach: Reach, closed: bool) -> Answer<()> {
        granted("verdicts:deny", |host| host.machine.fails_closed = closed)
    }

    pub fn tool_error() -> Answer<Option<String>> {
        granted("facts:tool-errors", |host| host.machine.tool_error.clone())
    }
}

pub mod panes {
    use super::*;

    pub fn list() -> Answer<Vec<Pane>> {
        granted("facts:window", |host| host.machine.panes.clone())
    }

    pub fn alive(id: &str) -> Answer<bool> {
        Ok(list()?.iter().filter_map(|pane| pane.occupant.as_ref()).any(|occupant| occupant.id == id))
    }
}
