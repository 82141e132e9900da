//! A real agent in a pane: the user's hands and eyes on one side, and its model's ears on the other.

use std::cell::Cell;

use super::model::{Model, Request};
use super::script::{Gate, Step, say};
use crate::support::{Kind, Output, Pane, wait_for, wait_until};

pub struct Agent {
    pub kind: Kind,
    pub pane: Pane,
    model: Model,
    /// How many of its messages the test has accounted for.
    expected: Cell<usize>,
}

impl Agent {
    /// Waits for the agent that is starting in `pane`, and accepts Codex's review of the hooks if that comes up.
    #[track_caller]
    pub(super) fn attach(kind: Kind, pane: Pane, model: Model) -> Self {
        let agent = Self { kind, pane, model, expected: Cell::new(0) };
        let is_reviewing = || agent.shows("3. Continue without trusting");
        // Codex draws a composer before that review, but only names the project once it has really started.
        let has_started = || kind == Kind::Claude || agent.title().contains("project");
        wait_until("the agent to start", || is_reviewing() || has_started());
        if is_reviewing() {
            agent.press_until("2", || !is_reviewing() || agent.shows("› 2. Trust all"));
            agent.press_until("Enter", || !is_reviewing());
        }
        wait_until("the agent to get past its dialogs", has_started);
        agent.await_idle();
        agent
    }

    /// Presses a key until it has an effect, as a dialog ignores keys for a moment after it opens.
    #[track_caller]
    pub fn press_until(&self, key: &str, done: impl Fn() -> bool) {
        let mut polls = 0;
        wait_until(&format!("{key} to have its effect in pane {}", self.pane), || {
            let done = done();
            if !done && polls % 20 == 0 {
                self.pane.keys(&[key]);
            }
            polls += 1;
            done
        });
    }

    pub fn shows(&self, text: &str) -> bool {
        self.pane.screen().contains(text)
    }

    #[track_caller]
    pub fn await_gone(&self, text: &str) {
        wait_until(&format!("{text:?} to leave pane {}", self.pane), || !self.shows(text));
    }

    fn title(&self) -> String {
        self.pane.format("#{pane_title}")
    }

    fn is_busy(&self) -> bool {
        match self.kind {
            Kind::Claude => self.shows("esc to inter"),
            Kind::Codex => self.title().starts_with(|first| ('\u{2800}'..='\u{28ff}').contains(&first)),
        }
    }

    fn cursor_row(&self) -> String {
        let row = self.pane.format("#{cursor_y}");
        self.pane.run("capture-pane", &["-p", "-S", &row, "-E", &row])
    }

    /// Whether the cursor is at the start of the composer, as it is when nothing has been typed.
    pub fn awaits_input(&self) -> bool {
        let prompt = if self.kind == Kind::Claude { "❯\u{a0}" } else { "› " };
        self.cursor_row().starts_with(prompt) && self.pane.format("#{cursor_x}") == "2"
    }

    #[track_caller]
    pub fn await_idle(&self) {
        wait_until(&format!("pane {} to be idle", self.pane), || self.awaits_input() && !self.is_busy());
    }

    /// Waits until the turn that shows `text` has ended, hooks and all.
    #[track_caller]
    pub fn await_end(&self, text: &str) {
        self.pane.await_text(text);
        self.await_idle();
    }

    pub fn paste(&self, text: &str) {
        let load = ["load-buffer", "-b", "user", "-", ";", "paste-buffer", "-pd", "-b", "user", "-t", &self.pane.id];
        Output::of(self.pane.tmux.command().args(load), text).ok();
    }

    /// Leaves `text` in the composer.
    #[track_caller]
    pub fn draft(&self, text: &str) {
        wait_until(&format!("an empty composer in pane {}", self.pane), || self.awaits_input());
        self.paste(text);
        wait_until(&format!("a draft in pane {}", self.pane), || !self.awaits_input());
    }

    #[track_caller]
    pub fn clear_draft(&self) {
        self.press_until("C-u", || self.awaits_input());
    }

    /// Submits a prompt to a busy agent without steering it.
    #[track_caller]
    pub fn queue(&self, text: &str) {
        self.draft(&format!("{text} "));
        self.pane.keys(&[if self.kind == Kind::Claude { "Enter" } else { "Tab" }]);
        wait_until("the prompt to be queued", || self.awaits_input() && self.shows(text));
    }

    /// Takes back the last turn, which began with `prompt`.
    #[track_caller]
    pub fn rewind(&self, prompt: &str) {
        self.await_idle();
        match self.kind {
            Kind::Claude => {
                self.submit("/rewind");
                self.pane.await_text("(current)");
                self.press_until("Up", || !self.shows("❯ (current)"));
                self.press_until("Enter", || self.shows("Restore conversation"));
            }
            Kind::Codex => self.press_until("Escape", || self.pane.format("#{cursor_flag}") == "0"),
        }
        self.press_until("Enter", || {
            self.cursor_row().ends_with(prompt) && !self.shows(&format!("Answer to {prompt}"))
        });
        self.clear_draft();
    }

    /// Submits a prompt, a slash command or a `!` command.
    #[track_caller]
    pub fn submit(&self, text: &str) {
        self.draft(text);
        self.pane.keys(&["Enter"]);
    }

    /// Submits `prompt`, which the model answers with `steps`.
    #[track_caller]
    pub fn begin(&self, prompt: &str, steps: impl Into<Vec<Step>>) {
        self.model.on(prompt, steps);
        self.submit(prompt);
    }

    /// A whole turn. No earlier turn may have had the same last line of `reply`.
    #[track_caller]
    pub fn turn(&self, prompt: &str, reply: &str) {
        self.work(prompt, [], reply);
    }

    /// A whole turn in which the model first calls tools. Gives what they returned.
    #[track_caller]
    pub fn work(&self, prompt: &str, tools: impl Into<Vec<Step>>, reply: &str) -> Vec<String> {
        let before = self.requests().len();
        self.begin(prompt, [tools.into(), vec![say(reply)]].concat());
        self.await_end(reply.lines().last().unwrap());
        self.requests().drain(before..).filter_map(|request| Some(request.news.result?.output)).collect()
    }

    /// Begins a turn that goes on, with `steps`, only when the gate is opened.
    #[track_caller]
    pub fn stall(&self, prompt: &str, steps: impl Into<Vec<Step>>) -> Gate {
        let (gate, mut steps) = (Gate::default(), steps.into());
        steps[0] = steps[0].clone().behind(&gate);
        self.begin(prompt, steps);
        gate.await_model();
        wait_until(&format!("pane {} to be busy", self.pane), || self.is_busy());
        gate
    }

    /// Runs a `!` command, and waits for the end of the turn in which Claude Code's model answers it.
    #[track_caller]
    pub fn shell(&self, command: &str) {
        let mark = format!("Ran after {} requests.", self.requests().len());
        match self.kind {
            Kind::Claude => {
                self.model.on("<bash-stdout>", [say(&mark)]);
                self.submit(&format!("!{command}"));
                self.await_end(&mark);
            }
            Kind::Codex => {
                self.submit(&format!("!{command}"));
                self.await_end(&format!("You ran {command}"));
            }
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.model.requests(&self.pane.id)
    }

    /// Whether `text`, which must need no escaping in JSON, was anywhere in anything that its model was given.
    pub fn knows(&self, text: &str) -> bool {
        self.requests().iter().any(|request| request.body.to_string().contains(text))
    }

    /// Waits for the next message from kibitz to reach its model.
    #[track_caller]
    pub fn next_message(&self) -> String {
        let index = self.expected.replace(self.expected.get() + 1);
        wait_for(&format!("message {} in pane {}", index + 1, self.pane), || {
            let messages = self.model.messages(&self.pane.id);
            messages.get(index).cloned().ok_or_else(|| format!("it has {messages:#?}"))
        })
    }

    /// Checks the next message. They arrive in order, so this also shows that no other was sent before it.
    #[track_caller]
    pub fn receives(&self, message: &str) {
        assert_eq!(self.next_message(), message);
    }

    /// Checks that no message has arrived beyond those accounted for.
    #[track_caller]
    pub fn has_nothing_new(&self) {
        assert_eq!(self.model.messages(&self.pane.id)[self.expected.get()..], [""; 0]);
    }
}
