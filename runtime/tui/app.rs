//! What the dashboard is showing, and what each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::board::{Action, Deed, Item};
use super::source::{Snapshot, View};

pub enum Mode {
    List,
    /// Reading the selected item.
    Detail,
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
    filter: usize,
    pub mode: Mode,
    /// Lines of the detail that are above the screen.
    pub scroll: usize,
    /// The result of the last action.
    pub notice: Option<Result<String, String>>,
}

const PAGE: isize = 10;

impl App {
    pub fn new(shown: Snapshot) -> Self {
        let Snapshot { view, selected, board, .. } = &shown;
        let wanted = board.items.iter().find(|item| Some(&item.name) == selected.as_ref());
        let filter = wanted.and_then(|item| board.filters.iter().position(|own| Some(own) == item.filter.as_ref()));
        let (view, selected, filter) = (view.clone(), selected.clone(), filter.unwrap_or(0));
        let mut app = Self { shown, view, selected, filter, mode: Mode::List, scroll: 0, notice: None };
        app.settle(0);
        app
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
        self.shown.view != self.view || matches!(self.view, View::Policy(_)) && self.shown.selected != self.selected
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
        if self.position().is_none() {
            self.select(index);
            if matches!(self.mode, Mode::Detail) {
                self.mode = Mode::List;
            }
        }
    }

    fn select(&mut self, index: usize) {
        let items = self.items();
        (self.selected, self.scroll) = (items.get(index).or(items.last()).map(|item| item.name.clone()), 0);
    }

    fn step(&mut self, by: isize) {
        match self.mode {
            Mode::Detail => self.scroll = self.scroll.saturating_add_signed(by),
            _ => self.select(self.position().unwrap_or(0).saturating_add_signed(by)),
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
        self.notice = None;
        match (std::mem::replace(&mut self.mode, Mode::List), key.code) {
            (Mode::Confirm(action, _), KeyCode::Char('y')) => return Wish::Perform(action.run),
            (Mode::Ask(Action { run: Deed::Command(mut words), .. }, answer), KeyCode::Enter) => {
                words.push(answer.trim().to_owned());
                return Wish::Perform(Deed::Command(words));
            }
            (Mode::Help, KeyCode::Char('q')) => return Wish::Quit,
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
            KeyCode::Enter if self.item().is_some() => self.mode = Mode::Detail,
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
