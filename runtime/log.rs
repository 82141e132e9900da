//! The log: what happened and why, a JSON object a line, never with conversation text.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::paths::{Kept, Paths};
use crate::text::one_line;
use crate::{files, limits};

/// A file of JSON lines that never outgrows [`limits::LOG_BYTES`], and the one it last replaced.
pub struct Journal {
    pub path: PathBuf,
}

impl Journal {
    pub fn older(&self) -> PathBuf {
        self.path.with_extension("1")
    }

    /// Appends `records` in one write. If that fills the file, it becomes the older one and `retired` is called.
    pub fn append<T: Serialize>(&self, records: &[T], retired: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let mut lines = Vec::new();
        for record in records {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        let mut file = files::append_private(&self.path)?;
        file.write_all(&lines)?;
        let full = |metadata: fs::Metadata| metadata.len() >= limits::LOG_BYTES;
        // Looking again by name, with the lock held, stops two writers from both retiring a file.
        if full(file.metadata()?) && files::try_lock(&file)? && fs::metadata(&self.path).is_ok_and(full) {
            fs::rename(&self.path, self.older())?;
            retired(&self.older())?;
        }
        Ok(())
    }

    /// The records in some whole lines. A damaged line costs only itself.
    pub fn parse<T: DeserializeOwned>(lines: &[u8]) -> impl DoubleEndedIterator<Item = T> {
        lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub time: Time,
    /// The part of kibitz, or the policy, that is speaking.
    pub source: String,
    pub text: String,
}

pub fn journal(paths: &Paths) -> Journal {
    Journal { path: paths.kept(Kept::Log) }
}

/// Adds a line to the log. If the log cannot be written there is nowhere left to say so.
pub fn write(paths: &Paths, source: &str, text: &str) {
    let entry = Entry { time: Time::now(), source: source.to_owned(), text: one_line(text, 600) };
    let _ = journal(paths).append(&[entry], |_| Ok(()));
}
