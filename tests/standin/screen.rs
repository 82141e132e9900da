//! Drawing. The composer has the rules, marks, colours and cursor of the captures, at any size of pane.

use std::fs;
use std::io::{Write, stdout};

use rustix::termios::tcgetwinsize;

use crate::support::Kind;
use crate::support::screens::Capture;

/// Turns on the alternate screen and bracketed paste, and turns off wrapping.
pub const ENTER: &str = "\x1b[?1049h\x1b[?2004h\x1b[?7l";
pub const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?2004l\x1b[?1049l\x1b[?25h";

pub fn draw_capture(capture: &Capture) {
    let rows: Vec<_> = fs::read_to_string(&capture.path).unwrap().lines().map(String::from).collect();
    paint(&rows, capture.cursor, capture.cursor_visible, &capture.title);
}

/// Draws the end of the conversation above a composer that holds `draft`.
pub fn draw(kind: Kind, conversation: &[String], draft: &str, busy: bool) {
    let Ok(size) = tcgetwinsize(stdout()) else { return };
    let (width, height) = (usize::from(size.ws_col).max(4), usize::from(size.ws_row).max(8));
    let shell_mode = draft.strip_prefix('!');
    let mut composer = last_rows(shell_mode.unwrap_or(draft).split('\n'), width - 3, height - 6);
    let column = 2 + composer.last().unwrap().chars().count();
    let mark = match (kind, shell_mode) {
        (Kind::Claude, None) => "❯\u{a0}",
        (Kind::Claude, Some(_)) => "!\u{a0}",
        (Kind::Codex, None) => "\x1b[1m›\x1b[0m ",
        (Kind::Codex, Some(_)) => "\x1b[1m\x1b[38;5;9m!\x1b[0m ",
    };
    for (index, row) in composer.iter_mut().enumerate() {
        row.insert_str(0, if index == 0 { mark } else { "  " });
    }
    composer.last_mut().unwrap().push_str(match kind {
        Kind::Claude => "\x1b[7m \x1b[0m",
        Kind::Codex if draft.is_empty() => "\x1b[2mAsk Codex to do anything\x1b[0m",
        Kind::Codex => "",
    });

    let (footer, title): (&[&str], _) = match (kind, busy) {
        (Kind::Claude, false) => (&["  \x1b[38;5;248m⏸ manual mode on · ? for shortcuts"], "✳ Claude Code"),
        (Kind::Claude, true) => (&["  \x1b[38;5;248m⏸ manual mode on · esc to interrupt"], "✳ Claude Code"),
        (Kind::Codex, busy) => (
            &["  \x1b[38;5;223mGPT-5.5 default\x1b[39m · \x1b[38;5;151m~/project\x1b[39m", "  ? for shortcuts"],
            if busy { "⠸ project" } else { "project" },
        ),
    };

    let room = height - composer.len() - footer.len() - 2;
    let mut rows = vec![format!("\x1b[1m{} stand-in\x1b[0m (no model)", kind.name())];
    rows.extend(last_rows(conversation.iter().map(String::as_str), width, room - 1));
    rows.resize(room, String::new());
    let rule = format!("\x1b[38;5;244m{}\x1b[39m", "─".repeat(width));
    let cursor = (column, room + composer.len());
    rows.push(rule.clone());
    rows.extend(composer);
    rows.push(rule);
    rows.extend(footer.iter().map(ToString::to_string));
    paint(&rows, cursor, kind == Kind::Codex, title);
}

/// The last `count` rows that `lines` take up when they are wrapped at `width`.
fn last_rows<'a>(lines: impl DoubleEndedIterator<Item = &'a str>, width: usize, count: usize) -> Vec<String> {
    let wrap = |line: &str| -> Vec<String> {
        let chars: Vec<_> = line.chars().filter(|c| !c.is_control()).take(width * count).collect();
        if chars.is_empty() { vec![String::new()] } else { chars.chunks(width).map(String::from_iter).collect() }
    };
    let mut rows: Vec<_> = lines.rev().flat_map(|line| wrap(line).into_iter().rev()).take(count).collect();
    rows.reverse();
    rows
}

/// One write, which never clears the whole screen, so that tmux cannot be caught with half a frame.
fn paint(rows: &[String], (x, y): (usize, usize), cursor_visible: bool, title: &str) {
    let mut frame = format!("\x1b]2;{title}\x07\x1b[0m");
    for (index, row) in rows.iter().enumerate() {
        frame += &format!("\x1b[{};1H\x1b[2K{row}", index + 1);
    }
    frame += &format!("\x1b[0m\x1b[{};{}H\x1b[?25{}", y + 1, x + 1, if cursor_visible { 'h' } else { 'l' });
    let mut terminal = stdout().lock();
    let _ = terminal.write_all(frame.as_bytes()).and_then(|()| terminal.flush());
}
