//! The programs and links in `~/.local/bin`.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use memchr::memmem;

use super::original;
use super::plan::{Content, Plan, UserFile};
use crate::ids::Digest;
use crate::paths::Paths;

const PROGRAMS: [&str; 2] = ["kibitz-run", "kibitz"];
/// Other names of `kibitz`.
const LINKS: [&str; 2] = ["tmux-bridge", "kibitz_reviewer_launch"];

/// Whether a file is some version of either program, each of which names the WIT package that it hosts.
/// An empty file, which a power cut can leave, holds nothing of anyone else's.
fn is_kibitz(bytes: &[u8]) -> bool {
    bytes.is_empty()
        || !bytes.starts_with(b"#!") && bytes.contains(&0) && memmem::find(bytes, b"kibitz:policy").is_some()
}

fn running() -> Result<PathBuf> {
    env::current_exe().and_then(fs::canonicalize).context("cannot find the running program")
}

/// The content of `name` in the version that is running.
fn source(name: &str) -> Result<Vec<u8>> {
    let running = running()?;
    let path = if name == "kibitz" { running } else { running.with_file_name(name) };
    fs::read(&path)
        .with_context(|| format!("cannot read {}; kibitz and kibitz-run must be side by side", path.display()))
}

/// Whether what is at `path` is kibitz's to replace or remove.
fn is_ours(name: &str, path: &Path, found: &Content) -> bool {
    match found {
        Content::Link(target) if LINKS.contains(&name) => {
            target == Path::new("kibitz") || *target == path.with_file_name("kibitz")
        }
        Content::File { .. } if LINKS.contains(&name) => false,
        Content::Link(_) => UserFile::read(path).is_ok_and(|file| is_kibitz(file.bytes())),
        Content::File { bytes, .. } => is_kibitz(bytes),
    }
}

/// The programs' digests, in the form that `sha256sum` checks. Without them, the installed copy would have
/// nothing but itself to compare with.
fn receipt_path(paths: &Paths) -> PathBuf {
    super::data_dir(paths).join("installed.sha256")
}

fn plan_receipt(plan: &mut Plan, paths: &Paths, programs: &[(&str, Content)]) -> Result<()> {
    let line = |(name, content): &(&str, Content)| format!("{}  {name}\n", Digest::of(content.bytes()));
    let lines: Vec<_> = programs.iter().map(line).collect();
    let receipt = UserFile::read(&receipt_path(paths))?;
    let recorded = String::from_utf8_lossy(receipt.bytes());
    let changed: Vec<_> = PROGRAMS.iter().zip(&lines).filter(|(_, line)| !recorded.contains(*line)).collect();
    // When both have changed, another version was put there on purpose.
    if let ([(name, _)], true) = (&changed[..], running()?.parent() == paths.bin().canonicalize().ok().as_deref()) {
        bail!("{} differs from the one that was installed", paths.bin().join(name).display());
    }
    plan.rewrite(receipt, lines.concat().into_bytes());
    Ok(())
}

/// Plans to install the running version.
pub fn install(plan: &mut Plan, paths: &Paths) -> Result<()> {
    let read = |name| Ok((name, Content::File { bytes: source(name)?, mode: 0o755 }));
    let programs = PROGRAMS.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    plan_receipt(plan, paths, &programs)?;
    for (name, wanted) in programs.into_iter().chain(LINKS.map(|name| (name, Content::Link("kibitz".into())))) {
        let path = paths.bin().join(name);
        let found = Content::at(&path)?;
        if found.as_ref().is_some_and(|found| *found != wanted && !is_ours(name, &path, found)) {
            if original::wrote(paths, name, UserFile::read(&path)?.bytes()) {
                original::back_up(plan, paths, &path)?;
            } else if LINKS.contains(&name) {
                plan.warnings.push(format!(
                    "{} is not kibitz's, so it stays; to use kibitz's, move it and install again",
                    path.display()
                ));
                continue;
            } else {
                bail!("{} is not kibitz's, so it will not be replaced; move it and install again", path.display());
            }
        }
        plan.set(path, found, Some(wanted));
    }
    Ok(())
}

/// Plans to remove those that are ours.
pub fn uninstall(plan: &mut Plan, paths: &Paths) {
    plan.set(receipt_path(paths), Content::at(&receipt_path(paths)).unwrap_or_default(), None);
    for name in LINKS.into_iter().chain(PROGRAMS) {
        let path = paths.bin().join(name);
        match Content::at(&path) {
            Ok(None) => {}
            Ok(Some(found)) if is_ours(name, &path, &found) => plan.set(path, Some(found), None),
            Ok(Some(_)) => plan.warnings.push(format!("{} is not kibitz's, so it stays", path.display())),
            Err(error) => plan.warnings.push(format!("{error:#}")),
        }
    }
}
