//! Breakpoints in every descendant of a command.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::libc::PTRACE_EVENT_EXEC;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const BREAKPOINT: u8 = 0xcc;
/// The commands that an agent waits for. The others are not worth the room.
const COMMANDS: [&str; 3] = ["context", "statusline", "read"];

struct Program {
    /// This tells its copies from other programs.
    size: u64,
    /// Names by address.
    functions: BTreeMap<u64, String>,
    /// As it was before any breakpoint, from the first function on.
    code: Vec<u8>,
}

impl Program {
    fn read(path: &Path) -> Result<Self> {
        let listing = Command::new("packaging/functions.sh").arg(path).output()?.stdout;
        let function = |line: &str| {
            let [address, _, name] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
            Some((u64::from_str_radix(address, 16).ok()?, name.to_owned()))
        };
        let functions: BTreeMap<_, _> = str::from_utf8(&listing)?.lines().filter_map(function).collect();
        ensure!(!functions.is_empty(), "{} has no symbols", path.display());
        Ok(Self { size: path.metadata()?.len(), functions, code: Vec::new() })
    }

    fn span(&self) -> (u64, usize) {
        let (first, last) = self.functions.keys().next().zip(self.functions.keys().last()).expect("it has functions");
        (*first, (last - first + 1) as usize)
    }

    fn plant(&mut self, pid: Pid, seen: &HashSet<String>) -> Result<()> {
        let ((first, length), memory) = (self.span(), memory(pid)?);
        self.code.resize(length, 0);
        memory.read_exact_at(&mut self.code, first)?;
        let mut code = self.code.clone();
        for (address, _) in self.functions.iter().filter(|(_, name)| !seen.contains(*name)) {
            code[(address - first) as usize] = BREAKPOINT;
        }
        Ok(memory.write_all_at(&code, first)?)
    }

    /// Removes the breakpoint that `pid` has stopped at, and names its function.
    fn lift(&self, pid: Pid) -> Result<&String> {
        let mut registers = ptrace::getregs(pid)?;
        registers.rip -= 1;
        let name = self.functions.get(&registers.rip).context("a trap that is not at a function")?;
        memory(pid)?.write_all_at(&[self.code[(registers.rip - self.span().0) as usize]], registers.rip)?;
        ptrace::setregs(pid, registers)?;
        Ok(name)
    }
}

fn memory(pid: Pid) -> std::io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

fn is_wanted(pid: Pid) -> Result<bool> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline"))?;
    let mut words = line.split('\0');
    Ok(words.next().is_some_and(|program| program.ends_with("kibitz-run"))
        || words.next().is_some_and(|command| COMMANDS.contains(&command)))
}

pub fn functions(binaries: &Path, command: &[String]) -> Result<Vec<String>> {
    let mut programs = [Program::read(&binaries.join("kibitz-run"))?, Program::read(&binaries.join("kibitz"))?];
    let shell = Command::new("sh").args(["-c", "kill -STOP $$; exec \"$@\"", "sh"]).args(command).spawn()?;
    let root = Pid::from_raw(shell.id().try_into()?);
    waitpid(root, Some(WaitPidFlag::WUNTRACED))?;
    let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::seize(root, children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
    nix::sys::signal::kill(root, Signal::SIGCONT)?;

    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let status = waitpid(None, Some(WaitPidFlag::__WALL))?;
        let pid = status.pid().context("no process has changed")?;
        let size = fs::metadata(format!("/proc/{pid}/exe")).map_or(0, |program| program.len());
        let mut signal = None;
        match (status, programs.iter_mut().find(|program| program.size == size)) {
            (WaitStatus::Exited(..) | WaitStatus::Signaled(..), _) if pid == root => {
                ensure!(status == WaitStatus::Exited(root, 0), "the command failed");
                return Ok(order);
            }
            (WaitStatus::PtraceEvent(_, _, PTRACE_EVENT_EXEC), Some(program)) if is_wanted(pid)? => {
                program.plant(pid, &seen)?;
            }
            (WaitStatus::Stopped(_, Signal::SIGTRAP), Some(program)) => {
                let name = program.lift(pid)?;
                order.extend(seen.insert(name.clone()).then(|| name.clone()));
            }
            (WaitStatus::Stopped(_, other), _) => signal = Some(other),
            _ => {}
        }
        // It may have exited.
        let _ = ptrace::cont(pid, signal);
    }
}
