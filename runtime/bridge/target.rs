//! Finding the server and the pane that a command is meant for.

use std::env;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::files;
use crate::ids::PaneId;
use crate::text::one_line;
use crate::tmux::{Pane, Tmux};

pub const SOCKET_VARIABLE: &str = "TMUX_BRIDGE_SOCKET";

/// A server, and the caller's pane if it names one.
pub struct Server {
    pub tmux: Tmux,
    pub caller: Option<PaneId>,
}

fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}

impl Server {
    pub fn find() -> Result<Self> {
        let caller: Option<PaneId> = env::var("TMUX_PANE").ok().and_then(|pane| pane.parse().ok());
        let inherited = env::var("TMUX").ok().and_then(|value| Tmux::from_variable(&value));
        if let Some(socket) = env::var_os(SOCKET_VARIABLE).filter(|socket| !socket.is_empty()).map(PathBuf::from) {
            ensure!(is_socket(&socket), "{SOCKET_VARIABLE} is {}, which is not a socket", socket.display());
            return Ok(Self { tmux: Tmux { socket: Some(socket) }, caller });
        }
        let tmux = inherited.filter(|tmux| tmux.socket.as_deref().is_some_and(is_socket));
        let tmux = match (tmux, &caller) {
            (Some(tmux), _) => tmux,
            (None, Some(pane)) => holder_of(pane)?.unwrap_or_default(),
            (None, None) => Tmux::default(),
        };
        Ok(Self { tmux, caller })
    }

    pub fn panes(&self) -> Result<Vec<Pane>> {
        self.tmux.list(None)?.panes()
    }

    pub fn caller(&self) -> Result<&PaneId> {
        self.caller.as_ref().context("not inside a tmux pane (TMUX_PANE is not set)")
    }

    /// The pane named by `%N`, by anything with `:` or `.`, by a window's number, or else by a label.
    pub fn target(&self, target: &str) -> Result<Pane> {
        let is_number = !target.is_empty() && target.bytes().all(|byte| byte.is_ascii_digit());
        if !(is_number || target.starts_with('%') || target.contains([':', '.'])) {
            return self.labelled(target);
        }
        let full = if is_number {
            // A bare number would name a pane, in whichever session tmux last saw used.
            let session = self.caller.as_ref().and_then(|pane| self.tmux.expand(pane, "#{session_id}").ok());
            format!("{}:{target}", session.unwrap_or_default())
        } else {
            target.to_owned()
        };
        let panes = self.panes()?;
        // display-message alone would fall back on the current pane; has-session fails for a missing one.
        let id = self
            .tmux
            .call(["has-session", "-t", &full])
            .then(["display-message", "-p", "-t", &full, "#{pane_id}"])
            .run();
        let pane = id.ok().and_then(|id| panes.into_iter().find(|pane| pane.id.as_str() == id.trim()));
        pane.with_context(|| format!("no pane matches `{}`", one_line(target, 60)))
    }

    /// The pane with that label in the caller's window, or else the only one on the server.
    pub fn labelled(&self, label: &str) -> Result<Pane> {
        let panes = self.panes()?;
        let window = panes.iter().find(|pane| Some(&pane.id) == self.caller.as_ref()).map(|pane| pane.window.clone());
        let matches = panes.into_iter().filter(|pane| pane.label.as_ref().is_some_and(|own| own.as_str() == label));
        let (near, far): (Vec<_>, Vec<_>) = matches.partition(|pane| Some(&pane.window) == window.as_ref());
        let mut found = if near.is_empty() { far } else { near };
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().map(|pane| pane.id.as_str()).collect();
            bail!("the label `{label}` is ambiguous: use one of {}", ids.join(", "));
        }
        found.pop().with_context(|| format!("no pane is labelled `{}`", one_line(label, 60)))
    }
}

/// The server, among those in the user's socket folder, that has `pane`.
fn holder_of(pane: &PaneId) -> Result<Option<Tmux>> {
    let root = env::var_os("TMUX_TMPDIR").filter(|dir| !dir.is_empty()).unwrap_or_else(|| "/tmp".into());
    let sockets = files::entries(&Path::new(&root).join(format!("tmux-{}", nix::unistd::getuid())));
    let servers = sockets.filter(|path| is_socket(path)).map(|socket| Tmux { socket: Some(socket) });
    let mut holders: Vec<_> = servers.filter(|tmux| tmux.expand(pane, "").is_ok()).collect();
    ensure!(
        holders.len() < 2,
        "{} tmux servers have a pane {pane}; set {SOCKET_VARIABLE} to the right one",
        holders.len()
    );
    Ok(holders.pop())
}
