//! A private tmux server and its panes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use super::{Output, wait_for};

/// A client of one private server, which starts with the first window.
#[derive(Clone, Debug)]
pub struct Tmux {
    pub program: PathBuf,
    pub socket: PathBuf,
    pub(super) env: BTreeMap<String, String>,
}

impl Tmux {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.env).arg("-S").arg(&self.socket);
        command
    }

    pub fn try_run(&self, args: &[&str]) -> Output {
        Output::of(self.command().args(args), "")
    }

    /// Runs a tmux command that must succeed, and gives its output without the last line feed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        self.try_run(args).ok().trim_end_matches('\n').to_owned()
    }

    /// Every pane of the server, oldest window first; none when it is not running.
    pub fn panes(&self) -> Vec<Pane> {
        self.try_run(&["list-panes", "-a", "-F", "#{pane_id}"]).stdout.lines().map(|id| self.pane(id)).collect()
    }

    pub fn pane(&self, id: &str) -> Pane {
        Pane { tmux: self.clone(), id: id.to_owned() }
    }

    /// Runs a tmux command that makes a pane, in which a shell runs `command`.
    #[track_caller]
    pub(super) fn create(&self, args: &[&str], command: &str) -> Pane {
        self.pane(&self.run(&[args, &["-P", "-F", "#{pane_id}", command]].concat()))
    }
}

/// One pane. It displays as its id, such as `%3`.
#[derive(Clone, Debug)]
pub struct Pane {
    pub tmux: Tmux,
    pub id: String,
}

impl Pane {
    /// Runs the tmux command `name` with this pane as its target.
    #[track_caller]
    pub fn run(&self, name: &str, args: &[&str]) -> String {
        self.tmux.run(&[&[name, "-t", &self.id], args].concat())
    }

    /// Expands a tmux format, such as `#{@name}`.
    #[track_caller]
    pub fn format(&self, format: &str) -> String {
        self.run("display-message", &["-p", format])
    }

    pub fn set_option(&self, name: &str, value: &str) {
        self.run("set-option", &["-p", name, value]);
    }

    /// Opens a pane beside this one, in the same folder, in which a shell runs `command`.
    pub fn split(&self, command: &str) -> Pane {
        let folder = self.format("#{pane_current_path}");
        self.tmux.create(&["split-window", "-d", "-h", "-t", &self.id, "-c", &folder], command)
    }

    /// Presses keys, by their tmux names.
    pub fn keys(&self, keys: &[&str]) {
        self.run("send-keys", keys);
    }

    /// Types text without submitting it.
    pub fn type_text(&self, text: &str) {
        self.run("send-keys", &["-l", "--", text]);
    }

    /// Types a line and presses Enter.
    pub fn enter(&self, line: &str) {
        self.type_text(line);
        self.keys(&["Enter"]);
    }

    /// The visible text, with wrapped lines joined.
    pub fn screen(&self) -> String {
        self.run("capture-pane", &["-p", "-J"])
    }

    /// Waits until `text` is visible, and gives the screen.
    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in pane {self}"), || {
            let screen = self.screen();
            if screen.contains(text) { Ok(screen) } else { Err(screen) }
        })
    }

    pub fn exists(&self) -> bool {
        self.tmux.panes().iter().any(|pane| pane.id == self.id)
    }

    pub fn kill(&self) {
        self.run("kill-pane", &[]);
    }
}

impl fmt::Display for Pane {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.id)
    }
}
