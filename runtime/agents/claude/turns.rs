//! Follows a transcript's links back from its last entry, and groups what it meets into turns.

use std::collections::HashMap;
use std::io;
use std::mem::take;

use super::entry::{self, Entry, Kind, Line, Parent, Said};
use crate::agents::json::contains;
use crate::agents::lines::Backwards;
use crate::agents::turn::{Origin, Prompt, State, Turn};
use crate::ids::TaskId;

/// How far past an invalid line a missing entry is looked for.
const SEARCH_BYTES: u64 = 32 << 20;

pub struct Reader {
    lines: Backwards,
    /// The next entry of the live branch.
    wanted: Parent,
    /// Entries that were read but belong to an earlier turn, the next one last.
    unread: Vec<(Entry, Branch)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Live,
    /// Rewound, or one of several tool calls that ran side by side.
    Side,
}

impl Reader {
    pub fn new(lines: Backwards) -> Self {
        Self { lines, wanted: Parent::Previous, unread: Vec::new() }
    }

    fn previous(&mut self) -> io::Result<Option<(Entry, Branch)>> {
        if let Some(entry) = self.unread.pop() {
            return Ok(Some(entry));
        }
        // Set by invalid lines: whether any of them may have been a prompt.
        let mut lost = None;
        while self.wanted != Parent::Root {
            let Some(line) = self.lines.previous()? else { break };
            let mut entry = match entry::read(line) {
                Line::Entry(entry) => entry,
                Line::Aside => continue,
                Line::Invalid { harmless } => {
                    // The last line may be half written. What it holds is pending, not lost.
                    let pending = self.wanted == Parent::Previous && !contains(line, "\"queued_command\"");
                    lost = Some(lost == Some(true) || !harmless && !pending);
                    continue;
                }
            };
            let linked = matches!(&self.wanted, Parent::Uuid(uuid) if entry.uuid.as_ref() == Some(uuid));
            if !linked && lost.is_some() && self.wanted_lies_ahead()? {
                lost = None;
            }
            if !linked && lost.is_none() && self.wanted != Parent::Previous {
                return Ok(Some((entry, Branch::Side)));
            }
            self.wanted = take(&mut entry.parent);
            if !linked && lost == Some(true) {
                self.unread.push((entry, Branch::Live));
                entry = Entry { uuid: None, parent: Parent::Previous, turn: None, kind: Kind::Gap };
            }
            return Ok(Some((entry, Branch::Live)));
        }
        Ok(None)
    }

    /// Whether the next entry of the live branch is still to come, so that an invalid line was not it.
    fn wanted_lies_ahead(&self) -> io::Result<bool> {
        let Parent::Uuid(uuid) = &self.wanted else { return Ok(false) };
        let is_wanted =
            |line: &[u8]| matches!(entry::read(line), Line::Entry(entry) if entry.uuid.as_ref() == Some(uuid));
        self.lines.any_earlier(SEARCH_BYTES, |line| contains(line, uuid) && is_wanted(line))
    }

    fn turn(&mut self) -> io::Result<Option<Turn>> {
        self.lines.renew_deadline();
        let mut gathering = Gathering::default();
        // `!` commands just before a prompt. They are turns of their own, unless a prompt before them shares the reply.
        let mut commands = Vec::new();
        while let Some((entry, branch)) = self.previous()? {
            match &entry.kind {
                _ if branch == Branch::Side => gathering.add_side(entry),
                _ if gathering.begins_after(&entry) => {
                    self.unread.push((entry, branch));
                    break;
                }
                Kind::Input { prompts, .. } if gathering.opened && is_shell(prompts) => commands.push(entry),
                Kind::Input { .. } | Kind::Command { .. } => {
                    commands.drain(..).chain([entry]).for_each(|entry| gathering.add(entry));
                }
                _ => gathering.add(entry),
            }
        }
        self.unread.extend(commands.into_iter().rev().map(|entry| (entry, Branch::Live)));
        Ok(gathering.finish())
    }
}

impl Iterator for Reader {
    type Item = io::Result<Turn>;

    fn next(&mut self) -> Option<Self::Item> {
        self.turn().transpose()
    }
}

fn is_shell(prompts: &[Prompt]) -> bool {
    prompts.first().is_some_and(|prompt| prompt.origin == Origin::Shell)
}

fn is_goal(prompts: &[Prompt]) -> bool {
    prompts.first().is_some_and(|prompt| prompt.text.starts_with("/goal "))
}

/// One turn, met from its end.
#[derive(Default)]
struct Gathering {
    turn: Turn,
    /// Whether the earliest thing met so far is a prompt, and whether that one surely begins a turn.
    opened: bool,
    certain: bool,
    /// Whether the entry after this one was the output of a local command.
    local_output: bool,
    /// A local command, which began the turn if nothing else did: `/goal` sets the model to work.
    local_command: Vec<Prompt>,
    /// The message that the reply's text came from, while more of it may follow.
    reply_message: Option<String>,
    /// Whether each call met so far succeeded, and the task that its result is about.
    results: HashMap<TaskId, (bool, Option<TaskId>)>,
}

impl Gathering {
    fn started(&self) -> bool {
        self.turn.answered || !self.turn.prompts.is_empty()
    }

    /// Whether `entry` belongs to an earlier turn.
    fn begins_after(&self, entry: &Entry) -> bool {
        match &entry.kind {
            Kind::Ended | Kind::Interrupted => self.started(),
            Kind::Stopped => self.opened,
            Kind::Said(said) => self.opened || (said.last || said.error) && !self.local_command.is_empty(),
            Kind::Results { .. } => self.opened && self.certain,
            _ => false,
        }
    }

    fn add_side(&mut self, entry: Entry) {
        match entry.kind {
            Kind::Results { calls, tasks, about } if entry.turn.is_some_and(|id| self.turn.ids.contains(&id)) => {
                self.add_results(calls, tasks, about);
            }
            Kind::Said(mut said) => {
                said.calls.retain(|call| self.results.contains_key(&call.id));
                self.add_calls(said);
            }
            _ => {}
        }
    }

    fn add(&mut self, entry: Entry) {
        let (started, after_output) = (self.started(), take(&mut self.local_output));
        let mut id = entry.turn;
        match entry.kind {
            Kind::Command { prompts, local } if local || after_output => {
                if self.turn.answered && !self.opened && !is_goal(&self.local_command) {
                    self.local_command = prompts;
                }
            }
            Kind::Command { prompts, .. } => self.open(prompts, true),
            Kind::Input { prompts, certain } => {
                id = id.or(entry.uuid.and_then(|uuid| uuid.parse().ok()));
                self.open(prompts, certain);
            }
            Kind::LocalOutput => self.local_output = true,
            Kind::Absorbed(prompts) => self.turn.prompts.extend(prompts.into_iter().rev()),
            Kind::Said(said) => self.add_said(said),
            Kind::Results { calls, tasks, about } => {
                (self.turn.answered, self.opened) = (true, false);
                self.pass_local_command();
                self.add_results(calls, tasks, about);
            }
            Kind::Interrupted => self.turn.state = State::Interrupted,
            Kind::Ended | Kind::Stopped if !started => self.turn.state = State::Done,
            Kind::Gap => self.turn.damaged = true,
            Kind::Ended | Kind::Stopped | Kind::Other => {}
        }
        if self.started() {
            self.turn.add_id(id);
        }
    }

    /// The local command did not begin the turn. A goal still steered the rest of it, and may carry a mute.
    fn pass_local_command(&mut self) {
        self.turn.prompts.extend(Some(take(&mut self.local_command)).filter(|own| is_goal(own)).into_iter().flatten());
    }

    fn open(&mut self, prompts: Vec<Prompt>, certain: bool) {
        (self.opened, self.certain) = (true, certain);
        self.pass_local_command();
        self.turn.prompts.extend(prompts.into_iter().rev());
    }

    fn add_said(&mut self, said: Said) {
        match self.turn.state {
            _ if self.started() => {}
            _ if said.error => self.turn.state = State::Failed,
            State::Running if said.last => self.turn.state = State::Done,
            _ => {}
        }
        self.turn.answered = true;
        self.pass_local_command();
        let text = said.text.trim();
        match &mut self.turn.reply {
            _ if text.is_empty() => {}
            None => (self.turn.reply, self.reply_message) = (Some(text.to_owned()), said.message.clone()),
            Some(reply) if said.message.is_some() && said.message == self.reply_message => {
                *reply = format!("{text}\n{reply}")
            }
            Some(_) => self.reply_message = None,
        }
        self.add_calls(said);
    }

    fn add_results(&mut self, calls: Vec<(TaskId, bool)>, tasks: Vec<TaskId>, about: Option<TaskId>) {
        self.results.extend(calls.into_iter().map(|(call, succeeded)| (call, (succeeded, about.clone()))));
        self.turn.tasks.extend(tasks);
    }

    fn add_calls(&mut self, said: Said) {
        for call in said.calls.into_iter().rev() {
            let (succeeded, about) = self.results.remove(&call.id).unwrap_or_default();
            self.turn.stopped.extend(call.stops.filter(|task| succeeded && about.as_ref() == Some(task)));
            self.turn.files.extend(call.edits.filter(|_| succeeded));
            match call.steers {
                Some(task) => self.turn.steered.push(task),
                None => self.turn.calls.push(call.id),
            }
        }
    }

    fn finish(mut self) -> Option<Turn> {
        self.turn.prompts.append(&mut self.local_command);
        if !self.turn.answered && is_shell(&self.turn.prompts) {
            self.turn.state = State::Done;
        }
        self.started().then(|| self.turn.gathered())
    }
}
