//! Changes to the user's files: worked out first, then shown, or made all together or not at all.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use similar::TextDiff;
use tempfile::{Builder, TempPath};

use crate::files;
use crate::text::visible;

/// As many links as Linux follows in one path.
const LINK_DEPTH: usize = 40;

/// What is at a path.
#[derive(Clone, PartialEq, Eq)]
pub enum Content {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

impl Content {
    /// What is at `path` itself, without following a link there.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let read = || {
            let Some(metadata) = files::optional(path.symlink_metadata())? else { return Ok(None) };
            if metadata.is_symlink() {
                return Ok(Some(Self::Link(fs::read_link(path)?)));
            }
            ensure!(metadata.is_file(), "it is not a regular file");
            Ok(Some(Self::File { bytes: fs::read(path)?, mode: metadata.permissions().mode() & 0o7777 }))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// A file's bytes. A link has none.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Link(_) => &[],
        }
    }

    /// Writes it under a temporary name beside `path`.
    fn stage(&self, path: &Path) -> Result<TempPath> {
        let dir = path.parent().unwrap_or(path);
        let mut builder = Builder::new();
        builder.prefix(".kibitz-");
        match self {
            Self::Link(target) => Ok(builder.make_in(dir, |name| symlink(target, name))?.into_temp_path()),
            Self::File { bytes, mode } => {
                let mut file = builder.tempfile_in(dir)?;
                file.write_all(bytes)?;
                file.as_file().set_permissions(Permissions::from_mode(*mode))?;
                // Settings must survive a power cut. A program can be installed again.
                if !self.is_program() {
                    file.as_file().sync_all()?;
                }
                Ok(file.into_temp_path())
            }
        }
    }

    fn is_program(&self) -> bool {
        matches!(self, Self::File { bytes, .. } if bytes.contains(&0))
    }
}

/// A file of the user's, read through any links, so that changing it leaves the links in place.
pub struct UserFile {
    target: PathBuf,
    content: Option<Content>,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut target = path.to_owned();
        for _ in 0..LINK_DEPTH {
            match Content::at(&target)? {
                Some(Content::Link(next)) => target = target.parent().unwrap_or(&target).join(next),
                content => return Ok(Self { target, content }),
            }
        }
        bail!("cannot read {}: its links form a loop", path.display())
    }

    /// Empty if there is no such file.
    pub fn bytes(&self) -> &[u8] {
        self.content.as_ref().map_or(&[], Content::bytes)
    }
}

pub struct Change {
    pub path: PathBuf,
    pub before: Option<Content>,
    after: Option<Content>,
}

impl Change {
    fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "create",
            (_, None) => "remove",
            _ => "update",
        }
    }

    /// What is wrong for as long as it has not been made.
    pub fn fault(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "is missing",
            (_, None) => "is left over",
            _ => "differs from this version's",
        }
    }

    /// What was done, once it has been.
    pub fn summary(&self) -> String {
        format!("{}d {}", self.verb(), self.path.display())
    }

    /// What would be done, with a unified diff for text.
    pub fn preview(&self) -> String {
        let name = self.path.display().to_string();
        let action = format!("would {} {name}", self.verb());
        match &self.after {
            Some(Content::Link(target)) => format!("{action} -> {}", target.display()),
            Some(after) if !after.is_program() => {
                let old = String::from_utf8_lossy(self.before.as_ref().map_or(&[], Content::bytes));
                let new = String::from_utf8_lossy(after.bytes());
                let diff = TextDiff::from_lines(&*old, &*new).unified_diff().header(&name, &name).to_string();
                format!("{action}\n{}", visible(diff.trim_end()))
            }
            _ => action,
        }
    }

    /// Fails if it is sure to, or would rewrite a file that the user has made read-only.
    fn check(&self) -> Result<()> {
        if let (Some(Content::File { mode, .. }), Some(Content::File { mode: kept, .. })) = (&self.before, &self.after)
        {
            ensure!(mode & 0o200 != 0 || mode != kept, "it is read-only");
        }
        check_writable(&self.path)
    }

    fn commit(&self, staged: Option<TempPath>) -> Result<()> {
        // The agents write their own settings while they run.
        let now = Content::at(&self.path)?;
        if now == self.after {
            return Ok(());
        }
        ensure!(now == self.before, "another program has just changed it; run this again");
        put(&self.path, staged)
    }

    fn undo(&self) -> Result<()> {
        put(&self.path, self.before.as_ref().map(|before| before.stage(&self.path)).transpose()?)
    }

    fn failure(&self) -> String {
        format!("cannot {} {}", self.verb(), self.path.display())
    }
}

fn put(path: &Path, staged: Option<TempPath>) -> Result<()> {
    match staged {
        Some(staged) => Ok(staged.persist(path).map_err(|error| error.error)?),
        None => Ok(fs::remove_file(path)?),
    }
}

/// Fails unless a file can be put at `path`, or removed from there.
fn check_writable(path: &Path) -> Result<()> {
    let dir = path.ancestors().skip(1).find(|dir| dir.symlink_metadata().is_ok()).unwrap_or(Path::new("."));
    ensure!(dir.is_dir(), "{} is not a folder", dir.display());
    access(dir, AccessFlags::W_OK).with_context(|| format!("{} is not writable", dir.display()))
}

#[derive(Default)]
pub struct Plan {
    /// In the order they are made.
    pub changes: Vec<Change>,
    /// What the user should know, whether or not anything changes.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Plans for `path`, which holds `before`, to hold `after`.
    pub fn set(&mut self, path: PathBuf, before: Option<Content>, after: Option<Content>) {
        // A change to what is already planned for the file replaces that plan.
        let earlier = self.changes.iter().position(|change| change.path == path && change.after == before);
        let before = earlier.map_or(before, |at| self.changes.remove(at).before);
        let is_planned = self.changes.iter().any(|change| change.path == path && change.after == after);
        if before != after && !is_planned {
            self.changes.push(Change { path, before, after });
        }
    }

    /// A user's file as it will be once the changes so far are made.
    pub fn foresee(&self, path: &Path) -> Result<UserFile> {
        let file = UserFile::read(path)?;
        let planned = self.changes.iter().find(|change| change.path == file.target);
        Ok(UserFile { content: planned.map_or(file.content, |change| change.after.clone()), ..file })
    }

    /// Plans new content for a user's file, which keeps its mode. A new file is private.
    pub fn rewrite(&mut self, file: UserFile, bytes: Vec<u8>) {
        let mode = match file.content {
            Some(Content::File { mode, .. }) => mode,
            _ => 0o600,
        };
        self.set(file.target, file.content, Some(Content::File { bytes, mode }));
    }

    /// Fails if a change is sure to.
    pub fn check(&self) -> Result<()> {
        self.changes.iter().try_for_each(|change| change.check().with_context(|| change.failure()))
    }

    /// Turns the changes that are sure to fail into warnings.
    pub fn drop_unwritable(&mut self) {
        self.changes.retain(|change| {
            let problem = change.check().err();
            self.warnings.extend(problem.as_ref().map(|error| format!("{}: {error:#}", change.failure())));
            problem.is_none()
        });
    }

    /// Makes every change, each by one rename. If one fails, those before it are undone.
    pub fn apply(&self) -> Result<()> {
        self.check()?;
        let mut new_dirs = Vec::new();
        let result = self.stage(&mut new_dirs).and_then(|staged| self.commit(staged));
        if result.is_err() {
            new_dirs.iter().rev().for_each(|dir| drop(fs::remove_dir(dir)));
        }
        result
    }

    fn stage(&self, new_dirs: &mut Vec<PathBuf>) -> Result<Vec<Option<TempPath>>> {
        let mut stage = |path: &Path, after: &Content| {
            let missing: Vec<_> = path.ancestors().skip(1).take_while(|dir| !dir.exists()).collect();
            new_dirs.extend(missing.into_iter().rev().map(Path::to_owned));
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            after.stage(path)
        };
        let staged = self.changes.iter().map(|change| {
            change.after.as_ref().map(|after| stage(&change.path, after)).transpose().with_context(|| change.failure())
        });
        staged.collect()
    }

    fn commit(&self, staged: Vec<Option<TempPath>>) -> Result<()> {
        for (index, (change, staged)) in self.changes.iter().zip(staged).enumerate() {
            let Err(error) = change.commit(staged) else { continue };
            let mut error = error.context(change.failure());
            for done in self.changes[..index].iter().rev() {
                if let Err(cause) = done.undo() {
                    error = error.context(format!("{} could not be put back ({cause})", done.path.display()));
                }
            }
            return Err(error);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_changed_meanwhile_is_kept_and_earlier_changes_are_undone() {
        let dir = tempfile::tempdir().unwrap();
        let [old, new, contested] = ["old", "sub/dir/new", "contested"].map(|name| dir.path().join(name));
        fs::write(&old, "before").unwrap();
        let mut plan = Plan::default();
        for path in [&old, &new, &contested] {
            plan.rewrite(UserFile::read(path).unwrap(), b"ours".to_vec());
        }
        fs::write(&contested, "theirs").unwrap();

        let error = format!("{:#}", plan.apply().unwrap_err());

        assert!(error.contains("another program has just changed it"), "{error}");
        assert_eq!(fs::read_to_string(&old).unwrap(), "before");
        assert_eq!(fs::read_to_string(&contested).unwrap(), "theirs");
        assert_eq!(files::entries(dir.path()).count(), 2);
    }

    #[test]
    fn links_that_form_a_loop_are_an_error() {
        let dir = tempfile::tempdir().unwrap();
        symlink("loop", dir.path().join("loop")).unwrap();
        assert!(UserFile::read(&dir.path().join("loop")).is_err_and(|error| error.to_string().contains("form a loop")));
    }
}
