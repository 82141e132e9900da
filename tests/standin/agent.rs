//! The agent's conduct: what keys and requests do to the composer, the turn, the hooks and the transcript.

use std::fs::{self, File};
use std::io::Write;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, process};

use serde_json::{Value, json};

use crate::composer::{Composer, unwrapped};
use crate::keys::Key;
use crate::support::protocol::{Identity, Role};
use crate::support::screens::{Capture, capture, permission_dialog};
use crate::support::session::{patch, task_notification};
use crate::support::{Entry, Event, Kind, Output, Outputs, Quirk, Request, Session};
use crate::{children, screen};

pub struct Agent {
    kind: Kind,
    home: PathBuf,
    session: Session,
    record: File,
    has_screen: bool,
    quirks: Vec<Quirk>,
    composer: Composer,
    conversation: Vec<String>,
    /// A captured screen that covers the composer.
    dialog: Option<Capture>,
    busy: bool,
    /// Prompts submitted while busy that the model has not seen yet.
    queue: Vec<String>,
    background_tasks: Vec<String>,
    /// The `source` of a SessionStart that has not fired yet.
    starting: Option<&'static str>,
    /// Whether a hook has blocked a Stop of this turn.
    continued: bool,
    quit: bool,
    /// What has run for the current request.
    outputs: Outputs,
}

impl Agent {
    pub fn new(kind: Kind, home: &Path, record: File, has_screen: bool) -> Self {
        let mut agent = Self {
            kind,
            home: home.into(),
            session: Session::new(kind, home, &env::current_dir().unwrap()),
            record,
            has_screen,
            quirks: vec![],
            composer: Composer::default(),
            conversation: vec![],
            dialog: None,
            busy: false,
            queue: vec![],
            background_tasks: vec![],
            starting: None,
            continued: false,
            quit: false,
            outputs: Outputs::default(),
        };
        agent.start("startup");
        agent
    }

    pub fn identity(&self) -> Identity {
        Identity {
            kind: self.kind,
            pid: process::id(),
            args: env::args().skip(1).collect(),
            cwd: self.session.cwd.clone(),
            session: self.session.id.clone(),
            turn: self.session.turn.clone(),
            transcript: self.session.path.clone(),
            busy: self.busy,
            draft: self.composer.text(),
        }
    }

    pub fn has_quit(&self) -> bool {
        self.quit
    }

    pub fn draw(&self) {
        match &self.dialog {
            _ if !self.has_screen => {}
            Some(capture) => screen::draw_capture(capture),
            None => screen::draw(self.kind, &self.conversation, &self.composer.shown(), self.busy),
        }
    }

    pub fn press(&mut self, key: Key, at: SystemTime) {
        if let Key::Char(key @ ('\r' | '\t')) = key {
            self.note(&Event::SubmitKey { key, at });
        }
        if self.dialog.is_some() {
            if let Key::Char('\r' | '1'..='9' | 'y') = key {
                self.note(&Event::DialogAnswered);
                self.dialog = None;
            }
            return;
        }
        match key {
            Key::Paste(_) if self.has(Quirk::DialogOnPaste) => {
                self.dialog = Some(capture(self.kind, permission_dialog(self.kind)));
            }
            Key::Paste(text) => self.composer.paste(self.kind, &text),
            Key::Char('\r' | '\t') if self.has(Quirk::IgnoreSubmit) => {}
            Key::Char('\r') if self.kind == Kind::Claude && self.composer.text().ends_with('\\') => {
                self.composer.push("\n");
            }
            Key::Char('\r') => self.submit_draft(false),
            Key::Char('\t') if self.kind == Kind::Codex => self.submit_draft(true),
            Key::Char('\x7f') => self.composer.backspace(),
            Key::Char('\x03' | '\x04') if self.composer.text().is_empty() => self.quit = true,
            Key::Char('\x03' | '\x15') => self.composer.clear(),
            Key::Char(letter) if !letter.is_control() => self.composer.push(&letter.to_string()),
            Key::Char(_) | Key::Other => {}
        }
    }

    pub fn handle(&mut self, request: Request) -> Outputs {
        self.outputs = Outputs::default();
        match request {
            Request::Submit(text) => self.submit(text, false),
            Request::Finish(reply) => self.finish(&reply),
            Request::Tool(command) => self.tool(&command),
            Request::Edit(path) => self.edit(&self.session.cwd.join(path)),
            Request::Shell(command) => self.shell(&command),
            Request::Launch(task) => {
                self.background_tasks.push(task.clone());
                self.session.write(Entry::Launch(task));
            }
            Request::Wake { task, finished } => {
                self.background_tasks.retain(|running| !finished || *running != task);
                self.begin();
                self.fire("UserPromptSubmit", json!({"prompt": task_notification(&task)}));
                self.session.write(Entry::Wake(task));
            }
            Request::Interrupt => self.abort(Entry::Interrupted, (Kind::Codex, "Interrupt"), json!({})),
            Request::Fail => {
                let fields = json!({"error": "unknown", "last_assistant_message": "API Error: 400"});
                self.abort(Entry::ApiError, (Kind::Claude, "StopFailure"), fields);
            }
            Request::Clear => {
                self.fire("SessionEnd", json!({"reason": "clear"}));
                self.session = Session::new(self.kind, &self.home, &self.session.cwd);
                self.start("clear");
            }
            Request::Write(entry) => {
                self.background_tasks.retain(|running| !matches!(&entry, Entry::StopTask(task, _) if task == running));
                self.session.write(entry);
            }
            Request::Fire { event, fields } => drop(self.fire(&event, fields)),
            Request::Show(name) => self.dialog = name.map(|name| capture(self.kind, &name)),
            Request::Set(quirk, true) => self.quirks.push(quirk),
            Request::Set(quirk, false) => self.quirks.retain(|&other| other != quirk),
            Request::Exit => drop(self.fire("SessionEnd", json!({"reason": "other"}))),
            Request::BecomeShell | Request::Identify | Request::Run { .. } => {}
        }
        take(&mut self.outputs)
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    fn note(&mut self, event: &Event) {
        self.record.write_all(format!("{}\n", json!(event)).as_bytes()).unwrap();
    }

    fn say(&mut self, mark: &str, text: &str) {
        self.conversation.push(String::new());
        for (index, line) in text.lines().enumerate() {
            self.conversation.push(format!("{} {line}", if index == 0 { mark } else { " " }));
        }
    }

    /// Runs the hooks of an event, and gives the JSON that they printed.
    fn fire(&mut self, event: &str, fields: Value) -> Vec<Value> {
        if self.has(Quirk::NoHooks) {
            return vec![];
        }
        self.draw();
        let payload = self.session.payload(event, fields);
        let mut verdicts = Vec::new();
        for argv in children::hooks(self.kind, &self.home, &payload) {
            let mut command = children::command(&argv, self.kind, &self.session.id, Role::Hook);
            let output = Output::of(&mut command, payload.to_string());
            let verdict: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
            if let Some(message) = verdict["systemMessage"].as_str() {
                self.say("⚠", message);
            }
            verdicts.push(verdict);
            self.note(&Event::Hook { event: event.into(), output: output.clone() });
            self.outputs.hooks.push(output);
        }
        verdicts
    }

    /// Claude announces a session at once, and Codex with its first prompt.
    fn start(&mut self, source: &'static str) {
        self.starting = Some(source);
        if self.kind == Kind::Claude {
            self.announce();
        }
    }

    fn announce(&mut self) {
        if let Some(source) = self.starting.take() {
            self.fire("SessionStart", json!({"source": source}));
        }
    }

    fn begin(&mut self) {
        (self.busy, self.continued) = (true, false);
        self.session.write(Entry::Begin);
    }

    fn submit_draft(&mut self, with_tab: bool) {
        let (text, was_busy) = (self.composer.text(), self.busy);
        self.composer.clear();
        match text.strip_prefix('!') {
            _ if text.trim().is_empty() => {}
            None if text.trim() == "/clear" && !was_busy => {
                self.note(&Event::Cleared);
                self.handle(Request::Clear);
            }
            Some(command) => self.shell(command.trim()),
            None => {
                let prompt =
                    if self.kind == Kind::Codex || was_busy { text.trim() } else { text.trim_end_matches(' ') };
                self.submit(prompt.into(), with_tab);
                if !was_busy {
                    self.answer();
                }
            }
        }
    }

    fn submit(&mut self, text: String, with_tab: bool) {
        match self.kind {
            _ if !self.busy => {
                self.begin();
                self.announce();
                let is_command = self.kind == Kind::Claude && text.split(' ').next() == Some("/init");
                self.take_in(text, if is_command { Entry::PromptCommand } else { Entry::Prompt });
            }
            Kind::Codex if with_tab => self.queue.push(text),
            Kind::Codex => self.take_in(text, Entry::Absorbed),
            // The hook runs at once, under the id of the running turn.
            Kind::Claude => {
                self.fire("UserPromptSubmit", json!({"prompt": text}));
                self.queue.push(text);
            }
        }
    }

    /// Gives a prompt to the model, unless a hook blocks it.
    fn take_in(&mut self, text: String, entry: fn(String) -> Entry) {
        if block_reason(&self.fire("UserPromptSubmit", json!({"prompt": text}))).is_some() {
            self.busy = false;
        } else {
            self.read(text, entry);
        }
    }

    fn read(&mut self, text: String, entry: fn(String) -> Entry) {
        let plain = unwrapped(&text);
        self.session.write(entry(text));
        self.say(">", &plain);
        self.note(&Event::Prompt(plain));
    }

    /// Ends the open turn with a stock reply, unless the test wants to end it.
    fn answer(&mut self) {
        if self.busy && !self.has(Quirk::StayBusy) {
            self.finish(&format!("The {} stand-in has read that.", self.kind.name()));
        }
    }

    fn finish(&mut self, reply: &str) {
        let late = self.has(Quirk::LateReply);
        if !late {
            self.session.write(Entry::Reply(reply.into()));
        }
        self.say("•", reply);
        let mut fields = json!({"last_assistant_message": reply, "stop_hook_active": self.continued});
        if self.kind == Kind::Claude {
            let describe = |id| json!({"id": id, "type": "shell", "status": "running"});
            fields["background_tasks"] = self.background_tasks.iter().map(describe).collect();
        }
        let blocked = block_reason(&self.fire("Stop", fields));
        if late {
            self.session.write(Entry::Reply(reply.into()));
        }
        if let Some(reason) = blocked {
            self.continued = true;
            return self.session.write(Entry::Injected(format!("Stop hook feedback:\n{reason}")));
        }
        self.session.write(Entry::End);
        self.next_turn();
    }

    /// Ends the turn without a Stop. Only one of the two agents has a hook for each way that can happen.
    fn abort(&mut self, entry: Entry, (reporter, event): (Kind, &str), fields: Value) {
        self.session.write(entry);
        if self.kind == reporter {
            self.fire(event, fields);
        }
        self.next_turn();
    }

    /// Codex gives each queued prompt a turn. Claude takes them all in one, under ids that no hook announced.
    fn next_turn(&mut self) {
        self.busy = false;
        if self.queue.is_empty() {
            return;
        }
        match self.kind {
            Kind::Codex => {
                let text = self.queue.remove(0);
                self.submit(text, true);
            }
            Kind::Claude => {
                for text in take(&mut self.queue) {
                    self.begin();
                    self.read(text, Entry::Prompt);
                }
            }
        }
        self.answer();
    }

    fn run(&mut self, line: &str) -> Output {
        self.draw();
        let output =
            Output::of(&mut children::command(&children::shell(line), self.kind, &self.session.id, Role::Command), "");
        self.say("$", &format!("{line}\n{}{}", output.stdout, output.stderr));
        self.outputs.command = Some(output.clone());
        output
    }

    fn shell(&mut self, command: &str) {
        self.note(&Event::Shell(command.into()));
        if self.busy {
            return self.say("⚠", "The stand-in runs ! commands only between turns.");
        }
        self.begin();
        let Output { stdout, stderr, .. } = self.run(command);
        self.session.write(Entry::Shell { command: command.into(), stdout, stderr });
        match self.kind {
            Kind::Claude if !self.has(Quirk::SilentShell) => return self.finish("Noted."),
            Kind::Claude => {}
            Kind::Codex => self.session.write(Entry::End),
        }
        self.next_turn();
    }

    fn tool(&mut self, command: &str) {
        self.session.write(Entry::Call(command.into()));
        self.use_tool("Bash", &json!({"command": command}), |agent| {
            let Output { stdout, stderr, .. } = agent.run(command);
            let output = format!("{stdout}{stderr}");
            agent.session.write(Entry::Ran { command: command.into(), output: output.clone() });
            match agent.kind {
                Kind::Claude => json!({"stdout": stdout, "stderr": stderr, "interrupted": false}),
                Kind::Codex => json!(output),
            }
        });
    }

    fn edit(&mut self, path: &Path) {
        let (tool, input) = match self.kind {
            Kind::Claude => ("Write", json!({"file_path": path, "content": "edited\n"})),
            Kind::Codex => ("apply_patch", json!({"command": patch(path)})),
        };
        self.session.begin_call();
        self.use_tool(tool, &input, |agent| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "edited\n").unwrap();
            agent.session.write_in_call(Entry::Edit(path.into()));
            json!("Success.")
        });
    }

    /// Runs `action` between the tool hooks. Claude then takes in whatever was queued.
    fn use_tool(&mut self, tool: &str, input: &Value, action: impl FnOnce(&mut Self) -> Value) {
        let verdicts = self.fire("PreToolUse", json!({"tool_name": tool, "tool_input": input}));
        if !verdicts.iter().any(|verdict| verdict["hookSpecificOutput"]["permissionDecision"] == "deny") {
            let response = action(self);
            self.fire("PostToolUse", json!({"tool_name": tool, "tool_input": input, "tool_response": response}));
        }
        if self.kind == Kind::Claude {
            self.fire("PostToolBatch", json!({"tool_calls": [{"tool_name": tool, "tool_input": input}]}));
            take(&mut self.queue).into_iter().for_each(|text| self.read(text, Entry::Absorbed));
        }
    }
}

fn block_reason(verdicts: &[Value]) -> Option<String> {
    let block = verdicts.iter().find(|verdict| verdict["decision"] == "block")?;
    Some(block["reason"].as_str().unwrap_or_default().into())
}
