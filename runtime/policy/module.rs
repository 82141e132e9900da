//! Where a policy's component comes from.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::ids::Digest;
use crate::{files, limits};

/// A guest that the binaries embed.
#[derive(Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    pub enabled: bool,
    pub bytes: &'static [u8],
    /// Recorded when it was built, and held in place, so that a hook touches no page of the component.
    digest: [u8; 64],
}

macro_rules! built_in {
    ($name:literal, enabled: $enabled:literal) => {
        BuiltIn {
            name: $name,
            enabled: $enabled,
            bytes: include_bytes!(concat!("../builtin/", $name, ".wasm")),
            digest: *include_bytes!(concat!("../builtin/", $name, ".sha256")),
        }
    };
}

pub static BUILT_IN: [BuiltIn; 8] = [
    built_in!("chat", enabled: false),
    built_in!("context", enabled: false),
    built_in!("directive", enabled: true),
    built_in!("forward", enabled: true),
    built_in!("modes", enabled: false),
    built_in!("redact", enabled: true),
    built_in!("relay", enabled: true),
    built_in!("workstream", enabled: false),
];

/// A component, pinned by its digest.
#[derive(Clone, Debug)]
pub struct Module {
    pub digest: Digest,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    BuiltIn(&'static BuiltIn),
    File(PathBuf),
}

impl Source {
    pub fn is_file(&self, path: &Path) -> bool {
        matches!(self, Self::File(own) if own == path || own.canonicalize().is_ok_and(|own| path.canonicalize().is_ok_and(|path| own == path)))
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BuiltIn(_) => f.write_str("built in"),
            Self::File(path) => f.write_str(&crate::text::one_line(&path.to_string_lossy(), 4096)),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    files::read_limited(path, limits::MODULE_BYTES)?.with_context(|| format!("{} does not exist", path.display()))
}

impl Module {
    pub fn built_in(built_in: &'static BuiltIn) -> Result<Self> {
        Ok(Self { digest: str::from_utf8(&built_in.digest)?.parse()?, source: Source::BuiltIn(built_in) })
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.source, Source::BuiltIn(_))
    }

    pub fn enabled_by_default(&self) -> bool {
        !matches!(self.source, Source::BuiltIn(BuiltIn { enabled: false, .. }))
    }

    /// Pins a file as it is now.
    pub fn pin(path: &Path) -> Result<Self> {
        Ok(Self { digest: Digest::of(&read(path)?), source: Source::File(path.to_owned()) })
    }

    /// The component, if it is still the one that was pinned.
    pub fn bytes(&self) -> Result<Cow<'static, [u8]>> {
        match &self.source {
            Source::BuiltIn(built_in) => Ok(built_in.bytes.into()),
            Source::File(path) => {
                let bytes = read(path)?;
                ensure!(
                    Digest::of(&bytes) == self.digest,
                    "its module {} has changed since it was pinned; to accept the new one, run `kibitz policy add` on it",
                    path.display()
                );
                Ok(bytes.into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recorded_digests_are_those_of_the_embedded_guests() {
        for guest in &BUILT_IN {
            assert_eq!(Digest::of(guest.bytes).as_str().as_bytes(), guest.digest, "{}", guest.name);
        }
    }

    #[test]
    fn the_embedded_guests_were_built_from_the_present_sources() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let output = std::process::Command::new(root.join("guests/build.sh"))
            .args(["guests", "runtime/builtin", "sources"])
            .output()
            .unwrap();
        let expected = format!("sources {}", String::from_utf8(output.stdout).unwrap());
        assert!(include_str!("../builtin/BUILT").starts_with(&expected), "the guests are stale: run `make guests`");
    }
}
