//! Running other programs, and reading pipes, without ever waiting for good.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdout, fork, setpgid};

use crate::{limits, paths};

/// Waits until one of `fds` can be read or has closed, and returns its index. `None` after `patience`.
pub fn wait_readable(fds: &[BorrowedFd<'_>], patience: Duration) -> io::Result<Option<usize>> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    while let Err(errno) = poll(&mut polled, PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX)) {
        if errno != Errno::EINTR {
            return Err(errno.into());
        }
    }
    Ok(polled.iter().position(|fd| fd.any().unwrap_or(true)))
}

/// Reads each of `fds` to its end, within `patience` and [`limits::INPUT_BYTES`].
pub fn read_all<const N: usize>(fds: [BorrowedFd<'_>; N], patience: Duration) -> io::Result<[Vec<u8>; N]> {
    read_until(fds, patience, |_| false)
}

/// As [`read_all`], but only until what the first has given is `complete`.
fn read_until<const N: usize>(
    fds: [BorrowedFd<'_>; N],
    patience: Duration,
    complete: impl Fn(&[u8]) -> bool,
) -> io::Result<[Vec<u8>; N]> {
    let deadline = Instant::now() + patience;
    let mut contents = [const { Vec::new() }; N];
    let mut open: Vec<usize> = (0..N).collect();
    while !open.is_empty() && !complete(&contents[0]) {
        let waiting: Vec<_> = open.iter().map(|&index| fds[index]).collect();
        let left = deadline.saturating_duration_since(Instant::now());
        let Some(ready) = wait_readable(&waiting, left)? else {
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer within {patience:?}")));
        };
        let content = &mut contents[open[ready]];
        let filled = content.len();
        if filled > limits::INPUT_BYTES {
            return Err(io::Error::other(format!("more than the limit of {} bytes", limits::INPUT_BYTES)));
        }
        content.resize(filled + filled.clamp(2048, 65536), 0);
        let count = nix::unistd::read(waiting[ready], &mut content[filled..])?;
        content.truncate(filled + count);
        if count == 0 {
            open.remove(ready);
        }
    }
    Ok(contents)
}

/// A program that has been started, with its output captured. Dropping it ends the program.
pub struct Running(Option<Child>);

/// Programs that were left to exit by themselves, and have not been waited for.
static LEAVING: Mutex<Vec<Child>> = Mutex::new(Vec::new());

fn leave(child: Child) {
    let mut leaving = LEAVING.lock().unwrap_or_else(PoisonError::into_inner);
    leaving.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    leaving.push(child);
}

impl Running {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map(Some).map(Self)
    }

    /// Waits up to `patience` for the program to finish.
    pub fn finish(self, patience: Duration) -> io::Result<Output> {
        self.finish_at(patience, |_| false)
    }

    /// As [`Self::finish`], but output that is `complete` counts as success, without the wait for the exit.
    pub fn finish_at(mut self, patience: Duration, complete: impl Fn(&[u8]) -> bool) -> io::Result<Output> {
        let streams = self.0.as_mut().and_then(|child| child.stdout.take().zip(child.stderr.take()));
        let (out, err) = streams.expect("both streams are piped at the start");
        let [stdout, stderr] = read_until([out.as_fd(), err.as_fd()], patience, &complete)?;
        let status = match self.0.take() {
            Some(mut child) if !complete(&stdout) => child.wait()?,
            child => {
                child.into_iter().for_each(leave);
                ExitStatus::default()
            }
        };
        Ok(Output { status, stdout, stderr })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            leave(child);
        }
    }
}

/// Starts `kibitz-run ARGS` in the background. It holds none of the caller's streams, since Codex waits for
/// anything that does, and it leaves the caller's session as soon as it starts.
pub fn detach(args: &[&str]) -> Result<()> {
    let runner = paths::program("kibitz-run")?;
    let mut command = Command::new(&runner);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(leave).with_context(|| format!("cannot start {}", runner.display()))
}

/// The helpers that a hook starts only once it has answered. None in any other process.
static POSTPONED: Mutex<Option<Vec<Vec<String>>>> = Mutex::new(None);

/// As [`detach`], for a helper that is in no hurry.
pub fn detach_later(args: &[&str]) -> Result<()> {
    match POSTPONED.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        Some(postponed) => postponed.push(args.iter().map(ToString::to_string).collect()),
        None => detach(args)?,
    }
    Ok(())
}

/// Runs `hook`, and leaves what it [postpones](detach_later) to a copy of this process, which also returns from here.
/// Starting a program means waiting until it is loaded, and the agent would be waiting too.
pub fn answering_first(hook: impl FnOnce() -> Result<()>) -> Result<()> {
    *POSTPONED.lock().unwrap_or_else(PoisonError::into_inner) = Some(Vec::new());
    let answered = hook();
    let postponed = POSTPONED.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default();
    if answered.is_ok() && !postponed.is_empty() {
        let null = File::options().write(true).open("/dev/null")?;
        dup2_stdout(&null).and_then(|()| dup2_stderr(&null))?;
        #[allow(unsafe_code)]
        // SAFETY: the copy only allocates, starts programs and exits. Any other thread is idle by now, so it holds no
        // lock that the copy needs.
        if let Ok(ForkResult::Parent { child }) = unsafe { fork() } {
            // An agent may end its hook's whole group once the hook has exited.
            let _ = setpgid(child, child);
            return Ok(());
        }
    }
    let start = |args: &Vec<String>| detach(&args.iter().map(String::as_str).collect::<Vec<_>>());
    answered.and(postponed.iter().try_for_each(start))
}
