//! Process facts on macOS. They come from `ps` where `sysinfo` has no equivalent: it knows nothing of terminals.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{Pid, Process};
use crate::child::Running;
use crate::clock::Time;
use crate::limits;

/// The words that `ps ARGS` prints, with times in a fixed form.
fn ps(args: &[&str]) -> Vec<String> {
    let mut command = Command::new("/bin/ps");
    command.args(args).env("LC_ALL", "C").env("TZ", "UTC").stdin(Stdio::null());
    let output = Running::start(&mut command).and_then(|running| running.finish(limits::IO_TIME));
    let bytes = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_whitespace().map(str::to_owned).collect()
}

pub fn process(pid: Pid) -> Option<Process> {
    let columns = ["state=", "ppid=", "pgid=", "tpgid=", "lstart=", "ucomm="].map(|column| ["-o", column]);
    let words = ps(&[columns.as_flattened(), &["-p", &pid.to_string()]].concat());
    let [state, parent, group, foreground, _weekday, month, day, time, year, name @ ..] = &words[..] else {
        return None;
    };
    if state.starts_with('Z') {
        return None;
    }
    let started = DateTime::strptime("%b %d %H:%M:%S %Y", format!("{month} {day} {time} {year}")).ok()?;
    Some(Process {
        pid,
        parent: Pid(parent.parse().ok()?),
        group: Pid(group.parse().ok()?),
        foreground: Pid(foreground.parse().ok()?),
        started: Offset::UTC.to_timestamp(started).ok()?.as_second().try_into().ok()?,
        name: name.join(" "),
    })
}

/// A start is counted in seconds since the epoch.
pub fn end_of_tick(started: u64) -> Option<Time> {
    Some(Time((started + 1) * 1000))
}

fn detail<T>(pid: Pid, wanted: ProcessRefreshKind, read: fn(&sysinfo::Process) -> T) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid.0.try_into().ok()?);
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}

fn strings(items: &[OsString]) -> Vec<String> {
    items.iter().map(|item| item.to_string_lossy().into_owned()).collect()
}

pub fn args(pid: Pid) -> Vec<String> {
    let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    detail(pid, wanted, |process| strings(process.cmd())).unwrap_or_default()
}

pub fn environment(pid: Pid) -> Vec<String> {
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    detail(pid, wanted, |process| strings(process.environ())).unwrap_or_default()
}

pub fn cwd(pid: Pid) -> Option<PathBuf> {
    let wanted = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    detail(pid, wanted, |process| process.cwd().map(Path::to_owned))?
}

/// Only the processes that have a terminal, since no other can be in the foreground of one.
pub fn pids() -> Vec<Pid> {
    ps(&["-a", "-o", "pid="]).iter().filter_map(|pid| pid.parse().ok().map(Pid)).collect()
}

/// Writes to a terminal cannot be watched here.
pub enum OutputWatch {}

impl OutputWatch {
    pub fn new(_: Pid) -> Option<Self> {
        None
    }

    pub fn is_quiet(&self) -> bool {
        match *self {}
    }
}
