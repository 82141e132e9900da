//! A scratch machine: its own home, environment, project and tmux server.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getuid};
use tempfile::TempDir;

use super::{Agent, Kind, Output, Pane, Tmux, build_dir};

/// A default command keeps the shell from being a login shell, which would reset `PATH`.
const TMUX_CONF: &str = "\
set -g default-size 201x30
set -g default-shell /bin/sh
set -g default-command /bin/sh
set -g status off
";

/// Dropping it ends its tmux server and couriers, and deletes its files.
pub struct World {
    pub home: PathBuf,
    /// Where commands and panes start.
    pub project: PathBuf,
    /// First on `PATH`: links to the tmux under test and to the stand-in as `claude` and `codex`.
    pub bin: PathBuf,
    /// The folder of the `kibitz` and `kibitz-run` under test.
    pub binaries: PathBuf,
    pub tmux: Tmux,
    _root: TempDir,
    /// Keeps the install that this world was copied from for the next to copy.
    _model: Option<Arc<World>>,
}

impl World {
    /// A machine with both stand-in agents, on which kibitz is not installed.
    pub fn new() -> Self {
        // Under /tmp because a socket's path must be short.
        let root_dir = tempfile::Builder::new().prefix("kibitz-").tempdir_in("/tmp").unwrap();
        let root = root_dir.path().canonicalize().unwrap();
        let (home, bin) = (root.join("home"), root.join("bin"));
        let project = home.join("project");
        // This is the default socket under TMUX_TMPDIR, so a plain `tmux` reaches the private server too.
        let sockets = root.join(format!("tmux-{}", getuid()));
        for folder in [&project, &bin, &sockets] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).unwrap();
        }
        fs::write(home.join(".tmux.conf"), TMUX_CONF).unwrap();

        let program = which::which("tmux").expect("tmux is on PATH");
        symlink(&program, bin.join("tmux")).unwrap();
        for kind in Kind::ALL {
            symlink(build_dir().join("examples/standin"), bin.join(kind.name())).unwrap();
        }

        let env = BTreeMap::from([
            ("HOME".into(), home.display().to_string()),
            ("PATH".into(), format!("{}:{}/.local/bin:/usr/bin:/bin", bin.display(), home.display())),
            ("TMUX_TMPDIR".into(), root.display().to_string()),
            // Shared between worlds, so that the guests are compiled once.
            ("XDG_CACHE_HOME".into(), build_dir().join("test-cache").display().to_string()),
            ("LANG".into(), "C.UTF-8".into()),
            ("SHELL".into(), "/bin/sh".into()),
            ("TERM".into(), "xterm-256color".into()),
        ]);
        let tmux = Tmux { program, socket: sockets.join("default"), env };
        Self { home, project, bin, binaries: build_dir(), tmux, _root: root_dir, _model: None }
    }

    /// A machine on which `kibitz install` has run.
    pub fn installed() -> Self {
        let world = Self::new();
        world.install();
        world
    }

    /// As [`Self::installed`], without the cost of copying debug binaries. The two programs are hard links that other
    /// worlds share, so nothing may write into them.
    pub fn preinstalled() -> Self {
        static MODEL: Mutex<Weak<World>> = Mutex::new(Weak::new());
        let mut shared = MODEL.lock().unwrap_or_else(PoisonError::into_inner);
        let model = shared.upgrade().unwrap_or_else(|| Arc::new(Self::installed()));
        *shared = Arc::downgrade(&model);
        drop(shared);

        let mut world = Self::new();
        for source in files_under(&model.home) {
            let copy = world.home.join(source.strip_prefix(&model.home).unwrap());
            if source.is_dir() {
                fs::create_dir_all(&copy).and_then(|()| fs::set_permissions(&copy, source.metadata()?.permissions()))
            } else if source.starts_with(model.home.join(".local/bin")) {
                fs::read_link(&source).map_or_else(|_| fs::hard_link(&source, &copy), |target| symlink(target, &copy))
            } else {
                fs::copy(&source, &copy).map(drop)
            }
            .unwrap();
        }
        world._model = Some(model);
        world
    }

    pub fn install(&self) {
        Output::of(self.command(self.binaries.join("kibitz")).arg("install"), "").ok();
    }

    /// Sets a variable for later commands, and for panes if the server has not started yet.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.tmux.env.insert(name.into(), value.as_ref().to_str().unwrap().into());
    }

    /// Stops sharing compiled guests with other worlds. Anything that deletes or damages the cache needs this.
    pub fn use_private_cache(&mut self) {
        self.tmux.env.remove("XDG_CACHE_HOME");
    }

    /// A command with this world's environment and nothing else, outside tmux.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.tmux.env).current_dir(&self.project);
        command
    }

    /// The installed copy of one of the binaries, or the built one when there is none.
    pub fn program(&self, name: &str) -> PathBuf {
        let installed = self.home.join(".local/bin").join(name);
        if installed.exists() { installed } else { self.binaries.join(name) }
    }

    /// Runs `kibitz` outside tmux. [`Agent::kibitz`] runs it for a pane.
    pub fn kibitz(&self, args: &[&str]) -> Output {
        self.kibitz_with_input(args, "")
    }

    pub fn kibitz_with_input(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Output {
        Output::of(self.command(self.program("kibitz")).args(args), stdin)
    }

    /// Runs `kibitz-run` outside tmux.
    pub fn kibitz_run(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Output {
        Output::of(self.command(self.program("kibitz-run")).args(args), stdin)
    }

    /// Writes a file, and the folders above it. A relative path starts at the home.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Puts a shell script first on `PATH`, in place of any link of that name.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.bin.join(name);
        let _ = fs::remove_file(&path);
        // Written by a child: while this process held the file open, a fork on another thread would make it "busy".
        Output::of(self.command("/bin/sh").args(["-c", "/bin/cat >\"$0\""]).arg(&path), format!("#!/bin/sh\n{body}\n"))
            .ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Replaces kibitz's `config.toml`.
    pub fn configure(&self, toml: &str) {
        self.write(".config/kibitz/config.toml", toml);
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.join(".local/state/kibitz")
    }

    /// Moves the clock of the policies and their timers forward. Timers set after the first call notice sooner.
    pub fn advance_clock(&self, seconds: u64) {
        let path = self.state_dir().join("v1/clock-skew");
        let skew: u64 = fs::read_to_string(&path).map_or(0, |text| text.parse().unwrap());
        fs::rename(self.write(path.with_extension("new"), (skew + seconds * 1000).to_string()), path).unwrap();
    }

    /// Opens a window, which becomes the current one, where a shell runs `command` in the project.
    pub fn window(&self, command: &str) -> Pane {
        let project = self.project.to_str().unwrap();
        let pane = if self.tmux.panes().is_empty() {
            self.tmux.create(&["new-session", "-d", "-s", "main", "-c", project], command)
        } else {
            self.tmux.create(&["new-window", "-c", project], command)
        };
        // Two panes of the size that the screens were captured at. tmux 3.2a does not keep to `default-size`.
        pane.run("resize-window", &["-x", "201", "-y", "30"]);
        pane
    }

    /// A stand-in agent, alone in a new window.
    pub fn agent(&self, kind: Kind) -> Agent {
        self.agent_in(self.window(&format!("exec {}", kind.name())))
    }

    /// Waits for the stand-in that is starting in `pane`.
    pub fn agent_in(&self, pane: Pane) -> Agent {
        Agent::attach(&self.home, pane)
    }

    /// A host and its reviewer in a new window, linked by the two pane options and nothing else.
    pub fn pair(&self, host: Kind, reviewer: Kind) -> (Agent, Agent) {
        let host = self.agent(host);
        let pane = host.pane.split(&format!("exec {}", reviewer.name()));
        pane.set_option("@name", reviewer.label());
        pane.set_option("@kibitz_host_pane", &host.pane.id);
        (host, self.agent_in(pane))
    }

    /// The running processes of this world's installed kibitz: hooks, commands and couriers. Needs `/proc`.
    pub fn processes(&self) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter(|entry| fs::read_link(entry.path().join("exe")).is_ok_and(|exe| exe.starts_with(&self.home)))
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
            .collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.tmux.try_run(&["kill-server"]);
        for pid in self.processes() {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}

/// Every file and folder below `folder`, sorted. Links are not followed.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_under(&entry.path()));
        }
        found.push(entry.path());
    }
    found.sort();
    found
}
