//! Where things are, and where a path leads. Nothing here opens a file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::agents::Agent;
use crate::sandbox::wit::files::{Places, Resolved};
use crate::scene::Scene;

/// As many as Linux follows, and the longest path it takes.
const LINKS: u32 = 40;
const PATH_BYTES: usize = 4096;

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub(super) fn places(scene: &Scene) -> Places {
    let paths = &scene.runtime.paths;
    let mut temporary = vec!["/tmp".to_owned(), "/var/tmp".to_owned(), text(&std::env::temp_dir())];
    temporary.sort();
    temporary.dedup();
    let folders = [&paths.config, &paths.cache, paths.state.parent().unwrap_or(&paths.state)].map(text);
    let programs = ["kibitz", "kibitz-run"].map(|name| text(&paths.bin().join(name)));
    Places {
        project: text(&scene.project),
        cwd: text(&scene.cwd),
        home: text(&paths.home),
        temporary,
        kibitz: folders.into_iter().chain(programs).collect(),
        claude: text(&paths.agent_home(Agent::Claude)),
        codex: text(&paths.agent_home(Agent::Codex)),
    }
}

#[derive(Clone, PartialEq)]
enum Kind {
    Missing,
    File,
    Folder,
    Link(PathBuf),
}

/// Looks at each name once, however many paths go through it.
#[derive(Default)]
pub(super) struct Resolver(HashMap<OsString, Option<Kind>>);

impl Resolver {
    /// None if that cannot be told.
    fn kind(&mut self, path: &Path) -> Option<Kind> {
        if let Some(known) = self.0.get(path.as_os_str()) {
            return known.clone();
        }
        let orphan = path.parent().and_then(|parent| self.0.get(parent.as_os_str())) == Some(&Some(Kind::Missing));
        let kind = match (!orphan).then(|| path.symlink_metadata()) {
            None => Some(Kind::Missing),
            Some(Ok(found)) if found.is_symlink() => path.read_link().ok().map(Kind::Link),
            Some(Ok(found)) => Some(if found.is_dir() { Kind::Folder } else { Kind::File }),
            Some(Err(error)) => {
                matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory).then_some(Kind::Missing)
            }
        };
        self.0.insert(path.into(), kind.clone());
        kind
    }

    /// Goes from `at`, which has no link in it, along `path`.
    fn follow(&mut self, mut at: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(at.pop()),
                Component::RootDir | Component::Prefix(_) => at.push(part),
                Component::Normal(name) => {
                    at.push(name);
                    if let Kind::Link(to) = self.kind(&at)? {
                        *links = links.checked_sub(1)?;
                        at.pop();
                        at = self.follow(at, &to, links)?;
                    }
                }
            }
        }
        Some(at)
    }

    pub(super) fn resolve(&mut self, path: &Path) -> Option<Resolved> {
        let written = path.to_str().filter(|written| written.len() <= PATH_BYTES)?;
        let mut links = LINKS;
        // A final slash, or dot, goes through a link.
        let name = path.file_name().filter(|name| written.as_bytes().ends_with(name.as_encoded_bytes()));
        let (entry, target) = match name.zip(path.parent()) {
            Some((name, parent)) => {
                let parent = self.follow(PathBuf::new(), parent, &mut links)?;
                (parent.join(name), self.follow(parent, name.as_ref(), &mut links)?)
            }
            None => self.follow(PathBuf::new(), path, &mut links).map(|target| (target.clone(), target))?,
        };
        let folder = self.kind(&target)? == Kind::Folder;
        let mut folders = target.ancestors().skip(usize::from(!folder));
        // The first test is remembered, and most folders fail it.
        let worktree = folders.find(|dir| {
            self.kind(&dir.join(".git")).is_some_and(|kind| kind != Kind::Missing) && crate::paths::is_worktree(dir)
        });
        Some(Resolved { worktree: worktree.map(text), target: text(&target), entry: text(&entry), folder })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_dots_are_followed_as_the_system_would_follow_them() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        ["src", "secret/deep/.git", ".git/HEAD"]
            .iter()
            .for_each(|name| std::fs::create_dir_all(root.join(name)).unwrap());
        for (link, to) in [("src/out", "../secret/deep"), ("src/dangling", "../secret/new"), ("loop", "loop")] {
            symlink(to, root.join(link)).unwrap();
        }
        let resolve = |path: &str| Resolver::default().resolve(&root.join(path));
        for (path, target, entry) in [
            ("src/out", "secret/deep", "src/out"),
            ("src/out/", "secret/deep", "secret/deep"),
            ("src/out/../a", "secret/a", "secret/a"),
            ("src/dangling", "secret/new", "src/dangling"),
            ("src/no/such/../../out/a", "secret/deep/a", "secret/deep/a"),
        ] {
            let resolved = resolve(path).unwrap();
            assert_eq!((resolved.target, resolved.entry), (text(&root.join(target)), text(&root.join(entry))));
            assert_eq!(resolved.worktree, Some(text(&root)));
        }
        assert!(resolve("loop/a").is_none());
    }
}
