//! Process facts from `/proc`.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::time::ClockId;
use rustix::fs::inotify;

use super::{Pid, Process};
use crate::clock::Time;
use crate::files;

pub fn process(pid: Pid) -> Option<Process> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    let stat = String::from_utf8_lossy(&buffer[..length]);
    // The name is in parentheses, and may itself hold any character.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let pid_at = |index: usize| fields.get(index)?.parse().ok().map(Pid);
    if matches!(fields[0], "Z" | "X") {
        return None;
    }
    Some(Process {
        pid,
        parent: pid_at(1)?,
        group: pid_at(2)?,
        foreground: pid_at(5)?,
        started: fields.get(19)?.parse().ok()?,
        name: name.to_owned(),
    })
}

/// A start is counted in hundredths of a second since boot.
pub fn end_of_tick(started: u64) -> Option<Time> {
    let up = std::time::Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?).as_millis() as u64;
    Some(Time(Time::now().0.checked_sub(up)? + (started + 1) * 10))
}

fn strings(pid: Pid, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

pub fn args(pid: Pid) -> Vec<String> {
    strings(pid, "cmdline")
}

pub fn environment(pid: Pid) -> Vec<String> {
    strings(pid, "environ")
}

pub fn cwd(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn pids() -> Vec<Pid> {
    files::entries(Path::new("/proc")).filter_map(|path| files::name(&path).parse().ok().map(Pid)).collect()
}

/// Tells whether anything has been written to a process's terminal.
pub struct OutputWatch(OwnedFd);

impl OutputWatch {
    pub fn new(pid: Pid) -> Option<Self> {
        let events = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).ok()?;
        inotify::add_watch(&events, format!("/proc/{pid}/fd/1"), inotify::WatchFlags::MODIFY).ok()?;
        Some(Self(events))
    }

    /// Whether nothing has been since the last call.
    pub fn is_quiet(&self) -> bool {
        rustix::io::read(&self.0, &mut [0u8; 4096]) == Err(rustix::io::Errno::AGAIN)
    }
}
