//! A call's targets as the host resolves them, and the files that every guard leaves writable.

use kibitz_sdk::{Places, Resolved, Result, ToolCall, files};
use wildmatch::WildMatch;

use crate::word::with_home;
use crate::{Change, Effects, Site, Target};

/// The handoff is a Markdown file in this folder of the project.
const HANDOFFS: &str = ".kibitz";
/// How the name of a patch that is offered in a chat begins, in a temporary folder.
const PATCH: &str = "kibitz-patch";
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd", "/proc/self/fd"];
/// A temporary folder besides those that the host names.
const SHARED_MEMORY: &str = "/dev/shm";

/// `path` relative to `folder`, if whole names put it there. The folder itself is the empty path.
pub fn relative<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// A target with its links followed.
#[derive(Debug)]
pub struct Located {
    pub path: String,
    pub certain: bool,
    pub glob: bool,
    pub change: Change,
    pub worktree: Option<String>,
}

impl Located {
    /// Whether not even the folder that it starts from is known.
    pub fn is_anywhere(&self) -> bool {
        !self.certain && self.path.starts_with("/**")
    }

    /// Whether it may be `place` or lie in it, or is a tree that holds it. Case is ignored, as macOS ignores it.
    pub fn may_touch(&self, place: &str) -> bool {
        let mut own = self.path.split('/').filter(|name| !name.is_empty());
        let same = |own: &str, name: &str| {
            let hidden = name.starts_with('.') && own.starts_with(['*', '?']);
            own.eq_ignore_ascii_case(name) || self.glob && !hidden && WildMatch::new(own).matches(name)
        };
        let mut names = place.split('/').filter(|name| !name.is_empty());
        names.all(|name| own.next().map_or(self.change.is_deep(), |own| same(own, name)))
    }
}

pub struct Survey {
    /// With `project`, `home` and `temporary` resolved, if there is any target.
    pub places: Places,
    pub effects: Effects,
    /// Without those that change nothing: devices, and folders to make that are there.
    pub targets: Vec<Located>,
    /// The further places that were asked for, resolved.
    pub further: Vec<String>,
}

fn is_folder(path: &str) -> bool {
    files::resolve(&[path.into()]).is_ok_and(|found| matches!(found[..], [Some(Resolved { folder: true, .. })]))
}

impl Survey {
    /// `further` gives more places for the host to resolve, and is not called for a call that writes nothing.
    pub fn of(call: &ToolCall, further: impl FnOnce(&Places) -> Vec<String>) -> Result<Self> {
        let places = files::locate()?;
        let effects = crate::of(call, &Site { is_folder, ..Site::new(&places.cwd, &places.home) });
        Self::resolve(places, effects, further)
    }

    /// The same for files that are named relative to the project.
    pub fn of_files(paths: Vec<String>, further: impl FnOnce(&Places) -> Vec<String>) -> Result<Self> {
        let targets = paths.into_iter().map(|path| Target { path, certain: true, glob: false, change: Change::Entry });
        Self::resolve(files::locate()?, Effects { targets: targets.collect(), ..Effects::default() }, further)
    }

    fn resolve(mut places: Places, mut effects: Effects, further: impl FnOnce(&Places) -> Vec<String>) -> Result<Self> {
        let is_device = |path: &str| !path.contains("..") && DEVICES.iter().any(|own| relative(path, own).is_some());
        effects.targets.retain(|target| !(target.certain && is_device(&target.path)));
        if effects.targets.is_empty() {
            return Ok(Self { places, effects, targets: Vec::new(), further: Vec::new() });
        }
        let mut further = further(&places);
        further.iter_mut().for_each(|place| *place = with_home(place, &places.home));
        let own = [&mut places.project, &mut places.home].into_iter().chain(&mut places.temporary);
        let mut named: Vec<_> = own.chain(&mut further).chain(&mut effects.worktrees).collect();
        let paths = named.iter().map(|place| &**place).chain(effects.targets.iter().map(|target| &target.path));
        let mut resolved = files::resolve(&paths.cloned().collect::<Vec<_>>())?.into_iter();
        for (place, found) in named.iter_mut().zip(&mut resolved) {
            found.into_iter().for_each(|found| **place = found.target);
        }
        let locate = |(target, found): (&Target, Option<Resolved>)| {
            let Target { certain, glob, change, .. } = *target;
            let Some(Resolved { target: through, entry, folder, worktree }) = found else {
                return Some(Located { path: target.path.clone(), certain: false, glob, change, worktree: None });
            };
            let path = if change == Change::Entry || change.is_deep() { entry } else { through };
            let made = effects.worktrees.iter().find(|root| relative(&path, root).is_some());
            let worktree = worktree.or_else(|| made.cloned());
            (!(change == Change::Folder && folder && certain)).then_some(Located {
                path,
                certain,
                glob,
                change,
                worktree,
            })
        };
        let targets = effects.targets.iter().zip(resolved).filter_map(locate).collect();
        Ok(Self { places, effects, targets, further })
    }

    pub fn in_project<'a>(&self, target: &'a Located) -> Option<&'a str> {
        relative(&target.path, &self.places.project)
    }

    /// Whether it is in a temporary folder, and not in a home or project that happens to lie there too.
    pub fn is_scratch(&self, target: &Located) -> bool {
        let depth = |folder: &str| relative(&target.path, folder).map(|_| folder.len());
        let own = [self.places.project.as_str(), &self.places.home].into_iter().filter_map(depth).max();
        self.places.temporary.iter().map(String::as_str).chain([SHARED_MEMORY]).filter_map(depth).max() > own
    }

    /// Whether it is the handoff or a patch on offer, which an agent may write however restricted it is.
    pub fn is_always_writable(&self, target: &Located) -> bool {
        let wanted = match self.in_project(target) {
            Some(HANDOFFS) => target.change == Change::Folder,
            Some(path) => {
                matches!(target.change, Change::Content | Change::Entry)
                    && relative(path, HANDOFFS).is_some_and(|name| name.ends_with(".md") && !name.contains('/'))
            }
            None => {
                self.is_scratch(target) && target.path.rsplit('/').next().is_some_and(|name| name.starts_with(PATCH))
            }
        };
        wanted && target.certain && !target.glob
    }

    /// The target's name for a person: short, and relative if it is in the project.
    pub fn show(&self, target: &Located) -> String {
        let path = match self.in_project(target) {
            Some("") => ".",
            inside => inside.unwrap_or(&target.path),
        };
        let shown = &path[..path.floor_char_boundary(300)];
        if target.certain { shown.into() } else { format!("a path that is not known until the command runs ({shown})") }
    }
}
