//! What the dashboard is showing, and what each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::board::{Action, Deed, Item};
use super::source::{Snapshot, View};

pub enum Mode {
    List,
    /// Reading the selected item.
    Detail,
    /// Reading the row of it that is under the cursor.
    Page,
    Help,
    Confirm(Action, String),
    Ask(Action, String),
}

/// What a key asks of the loop.
pub enum Wish {
    Nothing,
    Reload,
    Perform(Deed),
    Quit,
}

pub struct App {
    pub shown: Snapshot,
    /// The view that is wanted, which is being loaded if it is not the one shown.
    pub view: View,
    pub selected: Option<String>,
    /// The id of a row of the selected item.
    pub cursor: Option<String>,
    /// What the user last answered, which is selected if an item of that name appears.
    awaited: Option<String>,
    filter: usize,
    pub mode: Mode,
    /// Lines of the detail that are above the screen.
    pub scroll: usize,
    /// Whether the cursor is to be kept on the screen.
    pub follows: bool,
    /// The result of the last action.
    pub notice: Option<Result<String, String>>,
}

const PAGE: isize = 10;

impl App {
    pub fn new(shown: Snapshot) -> Self {
        let mut app = Self {
            view: shown.view.clone(),
            selected: None,
            cursor: None,
            awaited: shown.selected.clone(),
            filter: 0,
            mode: Mode::List,
            scroll: 0,
            follows: true,
            notice: None,
            shown,
        };
        app.settle(0);
        app
    }

    pub fn opened(&self) -> Option<String> {
        self.cursor.clone().filter(|_| matches!(self.mode, Mode::Page))
    }

    /// The rows that can be opened.
    pub fn row_ids(&self) -> Vec<&String> {
        let item = self.item().filter(|_| self.shown.opened.is_none());
        item.into_iter().flat_map(|item| &item.rows).filter_map(|row| row.id.as_ref()).collect()
    }

    pub fn filter(&self) -> Option<&String> {
        self.shown.board.filters.get(self.filter)
    }

    pub fn items(&self) -> Vec<&Item> {
        let loaded = self.shown.board.items.iter().filter(|_| self.shown.view == self.view);
        loaded.filter(|item| item.filter.is_none() || item.filter.as_ref() == self.filter()).collect()
    }

    pub fn position(&self) -> Option<usize> {
        self.items().iter().position(|item| Some(&item.name) == self.selected.as_ref())
    }

    pub fn item(&self) -> Option<&Item> {
        self.position().map(|index| self.items()[index])
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        let general = self.shown.board.actions.iter().filter(|_| self.shown.view == self.view);
        general.chain(self.item().into_iter().flat_map(|item| &item.actions))
    }

    fn action(&self, key: char) -> Option<Action> {
        self.actions().find(|action| action.key == key).cloned()
    }

    /// Whether the snapshot is not of what is wanted. Only a policy's view depends on the selection.
    pub fn is_behind(&self) -> bool {
        let elsewhere = self.shown.selected != self.selected || self.shown.opened != self.opened();
        self.shown.view != self.view || matches!(self.view, View::Policy(_)) && elsewhere
    }

    pub fn show(&mut self, snapshot: Snapshot) {
        let before = self.position().unwrap_or(0);
        if snapshot.view == self.view {
            self.shown = snapshot;
            self.settle(before);
        }
    }

    /// If the selected item has gone, selects the one that is now nearest to `index`.
    fn settle(&mut self, index: usize) {
        let board = &self.shown.board;
        let wanted =
            self.awaited.as_ref().or(board.first.as_ref().filter(|_| self.selected.is_none() && self.filter == 0));
        if let Some(item) = board.items.iter().find(|item| Some(&item.name) == wanted) {
            self.filter = board.filters.iter().position(|own| Some(own) == item.filter.as_ref()).unwrap_or(self.filter);
            (self.selected, self.awaited, self.cursor) = (Some(item.name.clone()), None, None);
        }
        if self.position().is_none() {
            self.select(index);
            if matches!(self.mode, Mode::Detail | Mode::Page) {
                self.mode = Mode::List;
            }
        }
    }

    fn select(&mut self, index: usize) {
        let items = self.items();
        (self.selected, self.scroll) = (items.get(index).or(items.last()).map(|item| item.name.clone()), 0);
    }

    fn step(&mut self, by: isize) {
        let ids = self.row_ids();
        match self.mode {
            Mode::Detail if !ids.is_empty() => {
                let at = ids.iter().position(|&id| Some(id) == self.cursor.as_ref());
                let to = at.map_or(0, |at| at.saturating_add_signed(by).min(ids.len() - 1));
                // Past either end, it is the rows around them that are wanted.
                let scroll = if at == Some(to) { self.scroll.saturating_add_signed(by) } else { self.scroll };
                (self.cursor, self.scroll, self.follows) = (Some(ids[to].clone()), scroll, at != Some(to));
            }
            Mode::Detail | Mode::Page => self.scroll = self.scroll.saturating_add_signed(by),
            _ => self.select(self.position().unwrap_or(0).saturating_add_signed(by)),
        }
    }

    fn enter(&mut self) {
        let ids = self.row_ids();
        let on_row = self.cursor.as_ref().is_some_and(|id| ids.contains(&id));
        match self.mode {
            Mode::List if self.item().is_some() => {
                (self.cursor, self.mode, self.follows) = (ids.first().map(|&id| id.clone()), Mode::Detail, true);
            }
            Mode::Detail if on_row => (self.mode, self.scroll) = (Mode::Page, 0),
            Mode::Detail => self.step(0),
            _ => {}
        }
    }

    fn switch(&mut self, index: usize) {
        if let Some(view) = self.shown.views.get(index).filter(|view| **view != self.view) {
            (self.view, self.selected, self.filter, self.mode) = (view.clone(), None, 0, Mode::List);
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Wish {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return if key.code == KeyCode::Char('c') { Wish::Quit } else { Wish::Nothing };
        }
        (self.notice, self.awaited) = (None, None);
        match (std::mem::replace(&mut self.mode, Mode::List), key.code) {
            (Mode::Confirm(action, _), KeyCode::Char('y')) => return Wish::Perform(action.run),
            (Mode::Ask(Action { run: Deed::Command(mut words), .. }, answer), KeyCode::Enter) => {
                self.awaited = Some(words.push_mut(answer.trim().to_owned()).clone());
                return Wish::Perform(Deed::Command(words));
            }
            (Mode::Help, KeyCode::Char('q')) => return Wish::Quit,
            (Mode::Page, KeyCode::Esc) => (self.mode, self.scroll, self.follows) = (Mode::Detail, 0, true),
            (Mode::Help | Mode::Confirm(..), _) | (_, KeyCode::Esc) => {}
            (Mode::Ask(action, mut answer), code) => {
                match code {
                    KeyCode::Backspace => drop(answer.pop()),
                    code => answer.extend(code.as_char()),
                }
                self.mode = Mode::Ask(action, answer);
            }
            (mode, code) => {
                self.mode = mode;
                return self.browse(code);
            }
        }
        Wish::Nothing
    }

    fn browse(&mut self, code: KeyCode) -> Wish {
        let views = &self.shown.views;
        let (count, current) = (views.len(), views.iter().position(|view| *view == self.view).unwrap_or(0));
        match code {
            KeyCode::Char('q') => return Wish::Quit,
            KeyCode::Char('r') => return Wish::Reload,
            KeyCode::Char('?') => self.mode = Mode::Help,
            KeyCode::Char('j') | KeyCode::Down => self.step(1),
            KeyCode::Char('k') | KeyCode::Up => self.step(-1),
            KeyCode::Char(' ') | KeyCode::PageDown => self.step(PAGE),
            KeyCode::PageUp => self.step(-PAGE),
            KeyCode::Tab | KeyCode::Right => self.switch((current + 1) % count),
            KeyCode::BackTab | KeyCode::Left => self.switch((current + count - 1) % count),
            KeyCode::Char(digit @ '1'..='9') => self.switch(digit as usize - '1' as usize),
            KeyCode::Enter => self.enter(),
            KeyCode::Char('/') => {
                self.filter = (self.filter + 1) % self.shown.board.filters.len().max(1);
                self.settle(0);
            }
            KeyCode::Char(key) => match self.action(key) {
                Some(action) if action.ask.is_some() => self.mode = Mode::Ask(action, String::new()),
                Some(action) if action.confirm => {
                    self.mode = Mode::Confirm(action, self.selected.clone().unwrap_or_default())
                }
                Some(action) => return Wish::Perform(action.run),
                None => {}
            },
            _ => {}
        }
        Wish::Nothing
    }
}
