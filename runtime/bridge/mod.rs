//! `tmux-bridge`: reading and typing into any pane, for people and for agents.

mod target;

use std::env;
use std::ffi::OsString;
use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use self::target::{SOCKET_VARIABLE, Server};
use crate::files;
use crate::ids::Label;
use crate::paths::{Paths, Scratch};
use crate::process;
use crate::text::{one_line, visible};
use crate::tmux::{LABEL_OPTION, Pane};

const HISTORY_LINES: &str = "50";
/// Each command's usage, and what it does.
const COMMANDS: [(&str, &str); 11] = [
    ("list", "Show every pane"),
    ("read <target> [lines]", "Print a pane's screen and that many lines of history (50)"),
    ("type <target> <text>", "Paste text, without submitting it"),
    ("message [--header <h>] <target> <text>", "Paste text after a header that names the sender (also: msg)"),
    ("keys <target> <key>...", "Press keys, by their tmux names: Enter, Escape, C-c"),
    ("name <target> <label>", "Label a pane"),
    ("resolve <label>", "Print the id of the pane with that label"),
    ("id", "Print the id of this pane"),
    ("doctor", "Check the connection to tmux"),
    ("version", "Print the version"),
    ("help", "Print this help"),
];

/// Runs the command in `args`, which are the arguments after the program's name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    match run(&args.iter().map(AsRef::as_ref).collect::<Vec<_>>()) {
        Ok(output) => {
            let _ = io::stdout().write_all(output.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Arguments are matched by position, so that text is never taken for an option.
fn run(args: &[&str]) -> Result<String> {
    match *args {
        [] | ["help" | "-h" | "--help"] => Ok(help()),
        ["version" | "-V" | "--version"] => Ok(format!("tmux-bridge {} (kibitz)\n", env!("CARGO_PKG_VERSION"))),
        ["id"] => Ok(format!("{}\n", Server::find()?.caller()?)),
        ["list"] => list(&Server::find()?),
        ["doctor"] => doctor(&Server::find()?),
        ["resolve", label] => Ok(format!("{}\n", Server::find()?.labelled(label)?.id)),
        ["name", target, label] => Target::find(target)?.name(label),
        ["read", target] => Target::find(target)?.read(HISTORY_LINES),
        ["read", target, lines] => Target::find(target)?.read(lines),
        ["type", target, ref words @ ..] if !words.is_empty() => Target::find(target)?.paste(&words.join(" ")),
        ["keys", target, ref keys @ ..] if !keys.is_empty() => Target::find(target)?.press(keys),
        ["message" | "msg", "--header", header, target, ref words @ ..] if !words.is_empty() => {
            Target::find(target)?.paste(&format!("{header} {}", words.join(" ")))
        }
        ["message" | "msg", target, ref words @ ..] if !words.is_empty() && target != "--header" => {
            let target = Target::find(target)?;
            target.paste(&format!("{} {}", default_header(&target.server)?, words.join(" ")))
        }
        [command, ..] => {
            let name = if command == "msg" { "message" } else { command };
            match COMMANDS.iter().find(|(usage, _)| usage.split(' ').next() == Some(name)) {
                Some((usage, _)) => bail!("usage: tmux-bridge {usage}"),
                None => bail!("unknown command `{}`; see `tmux-bridge help`", one_line(command, 40)),
            }
        }
    }
}

fn help() -> String {
    let commands: String = COMMANDS.iter().map(|(usage, about)| format!("  {usage:<40}{about}\n")).collect();
    format!(
        "Read and type into tmux panes.\n\nUsage: tmux-bridge <command>\n\n{commands}\n\
         A target is a pane id (%3), a tmux target (work:1.0), a window number or a label.\n\
         Each type, message and keys needs a read of that pane first, and uses it up.\n\
         Set {SOCKET_VARIABLE} to choose the tmux server.\n"
    )
}

fn default_header(server: &Server) -> Result<String> {
    let id = server.caller()?;
    let sender = server.target(id.as_str())?.label.map_or(id.to_string(), |label| label.to_string());
    let place = server.tmux.expand(id, "#{session_name}:#{window_index}.#{pane_index}")?;
    Ok(format!("[tmux-bridge from:{sender} pane:{id} at:{place}]"))
}

fn list(server: &Server) -> Result<String> {
    let format = "#{pane_id}\t#{session_name}:#{window_index}\t#{pane_width}x#{pane_height}\t\
        #{pane_current_command}\t#{?#{@name},#{@name},-}\t#{pane_current_path}";
    let listing = server.tmux.call(["list-panes", "-a", "-F", format]).run()?;
    let panes = server.panes()?;
    let mut rows = vec![["TARGET", "SESSION:WIN", "SIZE", "PROCESS", "LABEL", "CWD"].map(str::to_owned)];
    for line in listing.lines() {
        let fields: Vec<_> = line.splitn(6, '\t').map(visible).collect();
        let Ok(mut row) = <[String; 6]>::try_from(fields) else { continue };
        // tmux calls an agent from npm `node`.
        let pane = panes.iter().find(|pane| pane.id.as_str() == row[0]);
        if let Some(running) = pane.and_then(|pane| process::foreground_agent(pane.pid)) {
            row[3] = running.agent.to_string();
        }
        rows.push(row);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let widths = [0, 1, 2, 3, 4].map(width);
    let mut table = String::new();
    for row in &rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(table, "{cell:<width$}"))?;
        writeln!(table, "{}", row[5])?;
    }
    Ok(table)
}

fn doctor(server: &Server) -> Result<String> {
    let variables = [SOCKET_VARIABLE, "TMUX", "TMUX_PANE"];
    let variables = variables.map(|name| format!("{name}: {}", env::var(name).unwrap_or_else(|_| "not set".into())));
    let socket = server.tmux.socket.as_ref().map_or("tmux's default".into(), |socket| socket.display().to_string());
    let report = format!("{}\nsocket: {socket}", variables.join("\n"));
    let panes = server.panes().with_context(|| format!("the server does not answer\n{report}\ncause"))?;
    if let Some(caller) = &server.caller {
        ensure!(panes.iter().any(|pane| pane.id == *caller), "pane {caller} is not on this server\n{report}");
    }
    let labelled = panes.iter().filter(|pane| pane.label.is_some()).count();
    Ok(format!("{report}\npanes: {} ({labelled} labelled)\nstatus: ok\n", panes.len()))
}

/// The pane that a command acts on.
struct Target {
    server: Server,
    pane: Pane,
}

impl Target {
    fn find(target: &str) -> Result<Self> {
        let server = Server::find()?;
        Ok(Self { pane: server.target(target)?, server })
    }

    fn id(&self) -> &str {
        self.pane.id.as_str()
    }

    fn name(&self, label: &str) -> Result<String> {
        let label: Label = label.parse()?;
        self.server.tmux.call(["set-option", "-p", "-t", self.id(), "--", LABEL_OPTION, label.as_str()]).run()
    }

    /// The file that says the caller has read this pane. Another pane's read does not count.
    fn read_mark(&self) -> Result<PathBuf> {
        let caller = self.server.caller.as_ref().map_or("", |pane| pane.as_str());
        Ok(Paths::from_env()?.scratch(Scratch::Bridge).join(format!("{}{caller}", self.pane.key())))
    }

    fn read(&self, lines: &str) -> Result<String> {
        let lines: u32 =
            lines.parse().ok().with_context(|| format!("`{}` is not a number of lines", one_line(lines, 40)))?;
        let start = format!("-{}", lines.min(i32::MAX as u32));
        let text = self.server.tmux.call(["capture-pane", "-p", "-J", "-t", self.id(), "-S", &start]).run()?;
        files::open_private(&self.read_mark()?)?;
        Ok(text)
    }

    /// Removing the mark is one step, so of two commands that race for a read only one gets it.
    fn use_read(&self) -> Result<()> {
        let removed = files::optional(fs::remove_file(self.read_mark()?)).context("cannot use up the read")?;
        removed.with_context(|| format!("must read the pane first: tmux-bridge read {}", self.id()))
    }

    fn check_takes_input(&self) -> Result<()> {
        // Pasting into a dead pane crashes some versions of tmux.
        ensure!(!self.pane.dead, "pane {} is dead", self.id());
        let is_off = self.server.tmux.expand(&self.pane.id, "#{pane_input_off}")? == "1";
        ensure!(!is_off, "input to pane {} is switched off", self.id());
        Ok(())
    }

    fn paste(&self, text: &str) -> Result<String> {
        self.check_takes_input()?;
        let text = visible(text);
        // In both of these cases tmux leaves out the brackets, and each line break would act as Enter.
        let state = self.server.tmux.expand(&self.pane.id, "#{pane_in_mode} #{bracket_paste_flag}")?;
        let Some(brackets) = state.strip_prefix("0 ") else {
            bail!("pane {} is in copy mode or another mode; leave that first", self.id());
        };
        // tmux says from 3.7. Before that, only the agents are known to ask for brackets.
        let is_safe = || brackets == "1" || brackets.is_empty() && process::foreground_agent(self.pane.pid).is_some();
        if text.contains('\n') && !is_safe() {
            bail!("the program in pane {} may run each pasted line; type one line at a time", self.id());
        }
        self.use_read()?;
        if text.is_empty() {
            return Ok(String::new());
        }
        self.server.tmux.with_buffer(&Paths::from_env()?.state, &text, |call, buffer| {
            call.then(["paste-buffer", "-p", "-d", "-b", buffer, "-t", self.id()])
        })
    }

    fn press(&self, keys: &[&str]) -> Result<String> {
        self.check_takes_input()?;
        self.use_read()?;
        let (tmux, id) = (&self.server.tmux, self.id());
        let send = [&["send-keys", "-t", id, "--"], keys].concat();
        if tmux.expand(&self.pane.id, "#{pane_synchronized}")? != "1" {
            return tmux.call(send).run();
        }
        // tmux would copy the keys to the window's other panes, so this one leaves the group for a moment.
        let option = "synchronize-panes";
        let own = tmux.call(["show-options", "-p", "-v", "-t", id, option]).run()?;
        let restore: &[&str] = if own.trim().is_empty() { &["-u", option] } else { &[option, "on"] };
        let leave = tmux.call(["set-option", "-p", "-t", id, option, "off"]);
        leave.then(send).then([&["set-option", "-p", "-t", id], restore].concat()).run()
    }
}
