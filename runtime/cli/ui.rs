//! How the commands print, and how they find the pane that they are about.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

use crate::clock::Time;
use crate::command::request;
use crate::ids::PaneId;
pub use crate::overview::span;
use crate::pair::Seat;
use crate::pair::owner::{Caller, Standing};
use crate::paths::Paths;
use crate::session::SessionFile;
use crate::text::visible;
use crate::tmux::Tmux;

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub fn progress(text: impl Display) -> io::Result<()> {
    line(format_args!("[kibitz] {text}"))
}

pub fn error(error: &anyhow::Error) {
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let word = if colour { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
    let _ = writeln!(io::stderr(), "[kibitz] {word} {}", visible(&format!("{error:#}")));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    Ok(line(serde_json::to_string_pretty(value)?)?)
}

/// Prints columns, wrapped to fit a terminal.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_rows(rows);
    if header.iter().any(|title| !title.is_empty()) {
        table.set_header(header);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    line(table.trim_fmt())
}

/// A moment in the user's time zone.
pub fn moment(time: Time) -> String {
    static ZONE: std::sync::LazyLock<jiff::tz::TimeZone> = std::sync::LazyLock::new(jiff::tz::TimeZone::system);
    let stamp = jiff::Timestamp::from_millisecond(time.0 as i64).unwrap_or_default();
    format!(
        "{:.0}",
        ZONE.to_datetime(stamp)
            .round(jiff::civil::DateTimeRound::new().smallest(jiff::Unit::Second).mode(jiff::RoundMode::Trunc))
            .unwrap_or_default()
    )
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// The server in `$TMUX`, which a status bar's command has without any pane. Otherwise the default one.
pub fn server() -> Tmux {
    std::env::var("TMUX").ok().and_then(|value| Tmux::from_variable(&value)).unwrap_or_default()
}

/// The pane that a command which speaks for nobody is about: `pane`, or else the caller's.
pub fn here(paths: &Paths, pane: Option<&PaneId>) -> Result<Option<Seat>> {
    if let Some(pane) = pane {
        return Seat::look_up(&server(), pane).map(Some);
    }
    if request::is_sandboxed(paths) {
        let (agent, session) = Caller::session_from_env().context("this session is not known")?;
        return Ok(SessionFile::peek(paths, agent, &session)?.seat);
    }
    let caller = Caller::detect(paths)?;
    match (&caller.standing, Tmux::from_env()) {
        (Standing::Nested, Some((tmux, pane))) => Seat::look_up(&tmux, &pane).map(Some),
        _ => Ok(caller.seat()?.cloned()),
    }
}
