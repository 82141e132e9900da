//! A file's lines from last to first, in memory that depends only on the longest one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use crate::{files, limits};

/// Each read is twice the last, from a size that suits a short turn up to one that stays in the CPU's cache.
const FIRST_READ: usize = 16 << 10;
const LARGEST_READ: usize = 128 << 10;

pub struct Backwards {
    file: File,
    /// `buffer[..unread]` holds the file from `offset`, up to the lines already returned.
    buffer: Vec<u8>,
    unread: usize,
    offset: u64,
    read_size: usize,
    /// Set for reading on a hook's time.
    deadline: Option<Instant>,
}

impl Backwards {
    /// Reads the file up to `end`, or all of it.
    pub fn open(path: &Path, end: Option<u64>) -> io::Result<Self> {
        Self::of(files::open_regular(path)?, end)
    }

    pub fn of(file: File, end: Option<u64>) -> io::Result<Self> {
        let offset = file.metadata()?.len().min(end.unwrap_or(u64::MAX));
        Ok(Self { file, buffer: Vec::new(), unread: 0, offset, read_size: FIRST_READ, deadline: None })
    }

    /// Where the lines yet to be returned end.
    pub fn position(&self) -> u64 {
        self.offset + self.unread as u64
    }

    /// Allows [`limits::IO_TIME`] from now, so that a search for something that is not there ends.
    pub fn renew_deadline(&mut self) {
        self.deadline = Some(Instant::now() + limits::IO_TIME);
    }

    /// Whether any of the lines yet to be returned, within `bytes` of here, passes `test`. They stay unread.
    pub fn any_earlier(&self, bytes: u64, test: impl Fn(&[u8]) -> bool) -> io::Result<bool> {
        let start = self.position();
        let mut ahead = Self { file: self.file.try_clone()?, buffer: Vec::new(), unread: 0, offset: start, ..*self };
        while start - ahead.offset < bytes {
            match ahead.previous()? {
                Some(line) if test(line) => return Ok(true),
                Some(_) => {}
                None => break,
            }
        }
        Ok(false)
    }

    /// The previous line that is not blank, trimmed, and without a byte-order mark.
    pub fn previous(&mut self) -> io::Result<Option<&[u8]>> {
        let mut unsearched = self.unread;
        loop {
            let line = match memchr::memrchr(b'\n', &self.buffer[..unsearched]) {
                Some(at) => at + 1..std::mem::replace(&mut self.unread, at),
                None if self.offset > 0 => {
                    unsearched = self.read_earlier()?;
                    continue;
                }
                None if self.unread == 0 => return Ok(None),
                None => 0..std::mem::take(&mut self.unread),
            };
            if !self.buffer[line.clone()].trim_ascii().is_empty() {
                let line = &self.buffer[line];
                return Ok(Some(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()));
            }
            unsearched = self.unread;
        }
    }

    /// Puts more of the file before what is unread, and returns how much.
    fn read_earlier(&mut self) -> io::Result<usize> {
        if self.unread > limits::INPUT_BYTES {
            return Err(io::Error::other(format!("a line is longer than the limit of {} bytes", limits::INPUT_BYTES)));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::Error::other(format!("no turn began within {:?} of reading", limits::IO_TIME)));
        }
        // Growing with a long line keeps the copying linear.
        let count = self.offset.min(self.read_size.max(self.unread / 2) as u64) as usize;
        if self.buffer.len() < count + self.unread {
            self.buffer.resize(count + self.unread, 0);
        }
        self.buffer.copy_within(..self.unread, count);
        self.offset -= count as u64;
        self.file.read_exact_at(&mut self.buffer[..count], self.offset)?;
        self.unread += count;
        self.read_size = LARGEST_READ.min(self.read_size * 2);
        Ok(count)
    }
}
