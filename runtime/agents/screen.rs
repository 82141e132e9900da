//! A pane's screen, and what it says about typing there.

use std::fmt;

use vte::ansi::{Attr, Handler, Processor, StdSyncHandler};

use crate::ids::words;

/// What `capture-pane -e` printed, and the state of the pane that goes with it.
#[derive(Debug, Default)]
pub struct Screen {
    rows: Vec<Vec<Cell>>,
    pub cursor_x: usize,
    pub cursor_y: usize,
    pub cursor_visible: bool,
    pub title: String,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub c: char,
    pub dim: bool,
}

impl Screen {
    pub fn new(capture: &str, (cursor_x, cursor_y): (usize, usize), cursor_visible: bool, title: &str) -> Self {
        let mut painter = Painter { rows: vec![Vec::new()], dim: false };
        Processor::<StdSyncHandler>::new().advance(&mut painter, capture.as_bytes());
        let cursor_y = cursor_y.min(painter.rows.len());
        Self { rows: painter.rows, cursor_x, cursor_y, cursor_visible, title: title.to_owned() }
    }

    pub(super) fn height(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn cells(&self, y: usize) -> &[Cell] {
        self.rows.get(y).map_or(&[], Vec::as_slice)
    }

    pub(super) fn row(&self, y: usize) -> String {
        self.cells(y).iter().map(|cell| cell.c).collect()
    }

    /// The last `count` rows that are not blank, the lowest first.
    pub fn last_rows(&self, count: usize) -> Vec<String> {
        (0..self.height()).rev().map(|y| self.row(y)).filter(|row| !row.trim().is_empty()).take(count).collect()
    }

    /// As [`Self::last_rows`], without the footer below the cursor, where a status line may tick.
    pub fn rows_to_cursor(&self, count: usize) -> Vec<String> {
        (0..=self.cursor_y).rev().map(|y| self.row(y)).filter(|row| !row.trim().is_empty()).take(count).collect()
    }

    pub(super) fn is_rule(&self, y: usize) -> bool {
        matches!(self.cells(y), [Cell { c: '─', .. }, Cell { c: '─', .. }, ..])
    }

    /// The text of a composer on these rows, without its prompt.
    pub(super) fn composer_text(&self, rows: std::ops::Range<usize>) -> String {
        rows.flat_map(|y| self.cells(y).iter().skip(2).map(|cell| cell.c)).collect()
    }

    /// What to call a screen that has no composer. Both agents end a dialog with its keys.
    pub(super) fn dialog_or_unknown(&self) -> Hold {
        let names_a_key =
            |row: String| row.split(|c: char| !c.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("esc"));
        if self.last_rows(3).into_iter().any(names_a_key) { Hold::Dialog } else { Hold::Unrecognised }
    }
}

struct Painter {
    rows: Vec<Vec<Cell>>,
    dim: bool,
}

impl Handler for Painter {
    fn input(&mut self, c: char) {
        if let Some(row) = self.rows.last_mut() {
            row.push(Cell { c, dim: self.dim });
        }
    }

    fn linefeed(&mut self) {
        self.rows.push(Vec::new());
    }

    fn terminal_attribute(&mut self, attribute: Attr) {
        match attribute {
            Attr::Dim => self.dim = true,
            Attr::Reset | Attr::CancelBoldDim => self.dim = false,
            _ => {}
        }
    }
}

/// The state of an agent's input box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Composer {
    /// Empty and focused.
    Empty {
        busy: bool,
    },
    /// Focused, and holding this text, of which line breaks are lost.
    Draft {
        text: String,
        busy: bool,
    },
    Unusable(Hold),
}

impl Composer {
    /// Why nothing may be typed now.
    pub fn hold(&self) -> Option<Hold> {
        match self {
            Self::Empty { .. } => None,
            Self::Draft { .. } => Some(Hold::Draft),
            Self::Unusable(hold) => Some(*hold),
        }
    }
}

words! {
    /// Why a message has to wait.
    Hold {
        Draft = "draft",
        Dialog = "dialog",
        ShellMode = "shell-mode",
        Starting = "starting",
        OtherView = "other-view",
        Suspended = "suspended",
        InputOff = "input-off",
        TmuxSilent = "tmux-silent",
        Unrecognised = "unrecognised",
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Draft => "there is a draft in the composer",
            Self::Dialog => "a dialog is open",
            Self::ShellMode => "the composer is in shell mode",
            Self::Starting => "the agent is still starting",
            Self::OtherView => "the agent is showing another view",
            Self::Suspended => "the agent is not in the foreground of its pane",
            Self::InputOff => "input to the pane is switched off",
            Self::TmuxSilent => "tmux is not answering",
            Self::Unrecognised => {
                "the screen is not recognised; the way out when a new agent version's screen is not recognised is \
                 `kibitz outbox paste`, which pastes with no submit key"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::Agent;

    #[test]
    fn a_cursor_far_below_the_screen_holds_a_message() {
        let screen = Screen::new("› \x1b[2mAsk\n", (2, usize::MAX), true, "");
        assert!(Agent::ALL.iter().all(|agent| agent.composer(&screen).hold().is_some()));
    }
}
