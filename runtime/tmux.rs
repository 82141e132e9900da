//! The one module that runs tmux.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::child::Running;
use crate::ids::{Label, PaneId, PaneKey, ServerId, WindowId, unique};
use crate::limits;
use crate::process::Pid;
use crate::text::one_line;

/// The pane option that holds a pane's label.
pub const LABEL_OPTION: &str = "@name";
/// The pane option by which a reviewer names its host.
pub const HOST_OPTION: &str = "@kibitz_host_pane";

/// Free text comes last, so that it cannot shift the other fields.
const PANE_FORMAT: &str = "#{pid}-#{start_time}\t#{pane_id}\t#{window_id}\t#{pane_pid}\t#{pane_dead}\t\
    #{@kibitz_host_pane}\t#{@name}\t#{pane_title}";

/// A tmux server, reached by its socket. Without one, tmux's default server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tmux {
    pub socket: Option<PathBuf>,
}

/// A pane, as tmux listed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane {
    pub server: ServerId,
    pub id: PaneId,
    pub window: WindowId,
    /// The process that tmux started in it.
    pub pid: Pid,
    pub dead: bool,
    /// The pane that this one reviews.
    pub host: Option<PaneId>,
    pub label: Option<Label>,
    /// Never stored: agents put the subject of the conversation there.
    #[serde(skip)]
    pub title: String,
}

impl Pane {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(8, '\t');
        Some(Self {
            server: fields.next()?.parse().ok()?,
            id: fields.next()?.parse().ok()?,
            window: fields.next()?.parse().ok()?,
            pid: Pid(fields.next()?.parse().ok()?),
            dead: fields.next()? == "1",
            host: fields.next()?.parse().ok(),
            label: fields.next()?.parse().ok(),
            title: fields.next()?.to_owned(),
        })
    }

    pub fn key(&self) -> PaneKey {
        PaneKey::new(&self.server, &self.id)
    }
}

/// One run of the tmux client, with one or more commands.
pub struct Call(Command, usize);

impl Call {
    /// Adds a command. Its arguments arrive as they are, even one that ends in `;`.
    pub fn then<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        if self.1 > 0 {
            self.0.arg(";");
        }
        self.1 += 1;
        self.0.args(args.into_iter().map(|arg| match arg.as_ref().as_bytes().strip_suffix(b";") {
            Some(start) => OsString::from_vec([start, b"\\;"].concat()),
            None => arg.as_ref().to_owned(),
        }));
        self
    }

    /// Starts a call that only reads, so that other work can go on while it runs. Its answer ends in a line of its
    /// own, which comes well before the client has exited.
    pub fn ask(self) -> Result<Answer> {
        let end = format!("end-{}", unique().short());
        self.then(["display-message", "-p", &end]).start(Some(end + "\n"))
    }

    fn start(mut self, end: Option<String>) -> Result<Answer> {
        Ok(Answer(Running::start(&mut self.0).context("cannot run tmux")?, end))
    }

    /// Runs tmux and returns what it printed.
    pub fn run(self) -> Result<String> {
        self.start(None)?.text()
    }

    /// The client, for a command that needs the terminal.
    pub fn interactive(mut self) -> Command {
        self.0.stdin(Stdio::inherit());
        self.0
    }
}

/// The answer to a call that is under way.
pub struct Answer(Running, Option<String>);

impl Answer {
    pub fn text(self) -> Result<String> {
        let Self(running, end) = self;
        let complete = |output: &[u8]| end.as_ref().is_some_and(|end| output.ends_with(end.as_bytes()));
        let output = running.finish_at(limits::IO_TIME, complete).context("cannot reach tmux")?;
        if !output.status.success() {
            bail!(Refused(one_line(String::from_utf8_lossy(&output.stderr).trim(), 200)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches(end.as_deref().unwrap_or_default()).to_owned())
    }

    /// The answer to [`Tmux::list`], in the order of their ids.
    pub fn panes(self) -> Result<Vec<Pane>> {
        let mut panes: Vec<_> = self.text()?.lines().filter_map(Pane::parse).collect();
        // A window that is linked into several sessions is listed once for each.
        panes.sort_by(|a, b| a.id.cmp(&b.id));
        panes.dedup_by(|a, b| a.id == b.id);
        Ok(panes)
    }
}

/// tmux ran and said no, as it does for a pane or a server that is gone.
#[derive(Debug)]
pub struct Refused(pub String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "tmux: {}", self.0)
    }
}

impl std::error::Error for Refused {}

impl Tmux {
    /// The server named by a value of `$TMUX`, which is its socket, its pid and a session number.
    pub fn from_variable(value: &str) -> Option<Self> {
        let socket = value.rsplitn(3, ',').last().filter(|socket| !socket.is_empty())?;
        Some(Self { socket: Some(socket.into()) })
    }

    /// The server and pane that the environment names. An inherited environment can be wrong about both.
    pub fn from_env() -> Option<(Self, PaneId)> {
        Some((Self::from_variable(&env::var("TMUX").ok()?)?, env::var("TMUX_PANE").ok()?.parse().ok()?))
    }

    /// Begins a call with its first command.
    pub fn call<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Call {
        let mut command = Command::new("tmux");
        // Without -u, a client in the C locale prints `_` for tabs and for everything beyond ASCII.
        command.arg("-u").stdin(Stdio::null());
        if let Some(socket) = &self.socket {
            command.arg("-S").arg(socket);
        }
        Call(command, 0).then(args)
    }

    /// Loads `text` into a buffer, by way of a file in `folder`, and runs the commands that `using` adds, which are
    /// given its name and must delete it.
    pub fn with_buffer(&self, folder: &Path, text: &str, using: impl FnOnce(Call, &str) -> Call) -> Result<String> {
        // A file, unlike a pipe, is whole even if this process is killed.
        let file = tempfile::tempfile_in(folder)
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map(|()| file));
        let buffer = format!("kibitz-{}", unique().short());
        let mut call = self.call(["load-buffer", "-b", &buffer, "-"]);
        call.0.stdin(file.with_context(|| format!("cannot write to {}", folder.display()))?);
        using(call, &buffer).run().inspect_err(|_| drop(self.call(["delete-buffer", "-b", &buffer]).run()))
    }

    /// Starts listing the panes in the window of `pane`, or without one every pane on the server.
    pub fn list(&self, pane: Option<&PaneId>) -> Result<Answer> {
        let scope = pane.map_or(vec!["-a"], |pane| vec!["-t", pane.as_str()]);
        self.call([&["list-panes", "-F", PANE_FORMAT], &scope[..]].concat()).ask()
    }

    /// Expands `format` for `pane`. Fails if the pane is gone, which `display-message` alone would not.
    pub fn expand(&self, pane: &PaneId, format: &str) -> Result<String> {
        let text =
            self.call(["display-message", "-p", "-t", pane.as_str(), &format!("#{{pane_id}} {format}")]).run()?;
        let (id, rest) = text.split_once(' ').unwrap_or_default();
        ensure!(id == pane.as_str(), Refused(format!("pane {pane} is gone")));
        Ok(rest.trim_end_matches('\n').to_owned())
    }
}

/// `text` for an argument that tmux expands as a format, such as a start folder.
pub fn literal(text: &str) -> String {
    // Before a `[`, tmux takes any run of `#` for a style and leaves it as it is.
    text.replace('#', "##").replace("#[", "##{l:[}")
}
