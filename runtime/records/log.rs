//! A file of records that only grows, read in either direction at a cost that does not depend on its length.
//!
//! A last line with no line feed was cut short by a kill. It was never published, so readers stop before it and the
//! next writer removes it. A blank line follows each record, so that damage to one line feed joins no two.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::Record;
use crate::{files, limits};

const FIRST_READ: u64 = 4 << 10;

#[derive(Debug, Default)]
pub struct Page {
    /// With their offsets, oldest first.
    pub records: Vec<(u64, Record)>,
    pub damaged: u32,
    pub start: u64,
    pub end: u64,
    pub more: bool,
}

pub fn read(mut file: &File, start: u64, count: usize) -> io::Result<Page> {
    let length = file.metadata()?.len();
    let mut page = Page { start: start.min(length), end: start.min(length), ..Page::default() };
    if start >= length {
        return Ok(page);
    }
    file.seek(SeekFrom::Start(start))?;
    let (mut reader, mut line) = (BufReader::new(file.take(limits::PAGE_BYTES)), Vec::new());
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        let Some(body) = line.strip_suffix(b"\n") else {
            page.more = reader.get_ref().limit() == 0;
            return Ok(page);
        };
        if !body.is_empty() {
            if page.records.len() + page.damaged as usize == count {
                return Ok(Page { more: true, ..page });
            }
            match Record::decode(body) {
                Some(record) => page.records.push((page.end, record)),
                None => page.damaged += 1,
            }
        }
        page.end += line.len() as u64;
    }
}

pub fn read_back(file: &File, end: Option<u64>, count: usize) -> io::Result<Page> {
    let end = file.metadata()?.len().min(end.unwrap_or(u64::MAX));
    let mut size = FIRST_READ;
    let (from, bytes, ends) = loop {
        let from = end.saturating_sub(size);
        let mut bytes = vec![0; (end - from) as usize];
        file.read_exact_at(&mut bytes, from)?;
        // Where each line that is not blank ends. The first may have begun before what was read.
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &bytes).filter(|&at| at > 0 && bytes[at - 1] != b'\n').collect();
        if ends.len() > count || from == 0 || size >= limits::PAGE_BYTES {
            break (from, bytes, ends);
        }
        size = limits::PAGE_BYTES.min(size * 4);
    };
    let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |at| at + 1) as u64;
    let mut page = Page { start: from + whole, end: from + whole, ..Page::default() };
    let first = ends.len().saturating_sub(count).max(usize::from(from > 0));
    for &line_end in ends.iter().skip(first) {
        let begin = memchr::memrchr(b'\n', &bytes[..line_end]).map_or(0, |at| at + 1);
        page.start = page.start.min(from + begin as u64);
        match Record::decode(&bytes[begin..line_end]) {
            Some(record) => page.records.push((from + begin as u64, record)),
            None => page.damaged += 1,
        }
    }
    Ok(Page { more: first > 0, ..page })
}

/// Adds a record and syncs it. Returns whether it is the first.
pub fn append(file: &File, record: &Record) -> io::Result<bool> {
    files::wait_for_lock(file, limits::RECORD_LOCK_TIME)?;
    let end = read_back(file, None, 0)?.end;
    if end < file.metadata()?.len() {
        file.set_len(end)?;
    }
    file.write_all_at(&[&record.encode()?[..], b"\n"].concat(), end)?;
    file.sync_data()?;
    Ok(end == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: usize) -> Record {
        Record { data: format!("{number} {}", "é".repeat(number * 97 % 3000)), texts: Vec::new() }
    }

    fn log(count: usize) -> File {
        let file = tempfile::tempfile().unwrap();
        let lines = (0..count).flat_map(|number| [record(number).encode().unwrap(), b"\n".into()]);
        file.write_all_at(&lines.collect::<Vec<_>>().concat(), 0).unwrap();
        file
    }

    fn records(page: &Page) -> Vec<Record> {
        page.records.iter().map(|(_, record)| record.clone()).collect()
    }

    #[test]
    fn pages_in_either_direction_give_every_record_once() {
        let file = log(50);
        let whole = read(&file, 0, 1000).unwrap();
        assert_eq!(records(&whole), (0..50).map(record).collect::<Vec<_>>());
        let (mut forwards, mut page) = (Vec::new(), Page { more: true, ..Page::default() });
        while page.more {
            page = read(&file, page.end, 7).unwrap();
            forwards.extend(page.records.clone());
        }
        let (mut backwards, mut page) = (Vec::new(), Page { start: whole.end, more: true, ..Page::default() });
        while page.more {
            page = read_back(&file, Some(page.start), 7).unwrap();
            backwards.splice(..0, page.records.clone());
        }
        assert!(forwards == whole.records && backwards == whole.records);
    }

    #[test]
    fn a_write_cut_short_at_any_byte_leaves_the_log_whole() {
        let (before, after) = (log(1).metadata().unwrap().len(), log(2).metadata().unwrap().len());
        for length in (before..after - 1).step_by(13).chain([after - 2, after - 1]) {
            let file = log(2);
            file.set_len(length).unwrap();
            let kept = 1 + usize::from(length == after - 1);
            let end = read(&file, 0, 10).unwrap().end;
            assert_eq!(end, read_back(&file, None, 10).unwrap().end);
            append(&file, &record(9)).unwrap();
            let page = read(&file, 0, 10).unwrap();
            assert_eq!((page.damaged, page.records.len()), (0, kept + 1));
            assert_eq!(page.records[kept], (end, record(9)));
        }
    }

    #[test]
    fn damage_to_any_one_byte_costs_at_most_one_record() {
        for at in 0..log(2).metadata().unwrap().len() {
            let file = log(3);
            file.write_all_at(b"#", at).unwrap();
            for page in [read(&file, 0, 10).unwrap(), read_back(&file, None, 10).unwrap()] {
                assert!(page.records.len() >= 2 && page.damaged as usize == 3 - page.records.len(), "{at}");
                assert!(records(&page).iter().all(|kept| (0..3).map(record).any(|own| own == *kept)));
            }
        }
    }
}
