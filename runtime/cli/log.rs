//! `kibitz log`, and the reading of a journal that `kibitz audit log` shares.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::ui;
use crate::files;
use crate::log::{self, Entry, Journal};
use crate::paths::Paths;

const FOLLOW: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing lines as they are added
    #[arg(short, long)]
    follow: bool,
    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn cmd_log(paths: &Paths, args: &Args) -> Result<()> {
    print(&log::journal(paths), args.follow, |entry: Entry| match args.json {
        true => serde_json::to_string(&entry).ok(),
        false => Some(format!("{} {}: {}", ui::moment(entry.time), entry.source, entry.text)),
    })
}

/// Prints what `show` makes of each record, oldest first.
pub fn print<T: DeserializeOwned>(journal: &Journal, follow: bool, show: impl Fn(T) -> Option<String>) -> Result<()> {
    let open = |path: &std::path::Path| {
        files::optional(File::open(path)).with_context(|| format!("cannot read {}", path.display()))
    };
    let (mut out, mut unshown) = (BufWriter::new(io::stdout().lock()), Vec::new());
    let mut drain = |file: &mut File| {
        file.read_to_end(&mut unshown)?;
        let whole = memchr::memrchr(b'\n', &unshown).map_or(0, |at| at + 1);
        Journal::parse(&unshown[..whole]).filter_map(&show).try_for_each(|line| writeln!(out, "{line}"))?;
        unshown.drain(..whole);
        out.flush()
    };
    open(&journal.older())?.as_mut().map(&mut drain).transpose()?;
    let mut file = open(&journal.path)?;
    loop {
        // Asked before reading, so that a file which is replaced is read to its very end.
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        let replaced = file.as_ref().and_then(|file| inode(file.metadata())) != inode(fs::metadata(&journal.path));
        file.as_mut().map(&mut drain).transpose()?;
        if replaced {
            file = open(&journal.path)?;
        } else if follow {
            std::thread::sleep(FOLLOW);
        } else {
            return Ok(());
        }
    }
}
