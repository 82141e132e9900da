//! The test's handle on a stand-in agent.

use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protocol::{Identity, Role, standin_file};
use super::{Entry, Event, Output, Outputs, Pane, Quirk, Request, build_dir, screens, wait_for, wait_until};

/// Every method returns once the agent, and the hooks that it fired, have finished with the request.
#[derive(Clone, Debug)]
pub struct Agent {
    pub pane: Pane,
    home: PathBuf,
}

impl Agent {
    pub(super) fn attach(home: &Path, pane: Pane) -> Self {
        let built = build_dir().join("examples/standin").exists();
        assert!(built, "the stand-in agent is missing: run `cargo build --examples`");
        let agent = Self { pane, home: home.to_owned() };
        wait_until(&format!("a stand-in in pane {}", agent.pane), || UnixStream::connect(agent.file("socket")).is_ok());
        agent.identity();
        agent.pane.await_text("stand-in");
        agent
    }

    fn file(&self, extension: &str) -> PathBuf {
        standin_file(&self.home, &self.pane.id, extension)
    }

    #[track_caller]
    fn call<T: DeserializeOwned>(&self, request: &Request) -> T {
        let mut stream = UnixStream::connect(self.file("socket")).expect("the stand-in is running");
        stream.write_all(&serde_json::to_vec(request).unwrap()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        serde_json::from_str(&std::io::read_to_string(stream).unwrap()).expect("the stand-in answers")
    }

    #[track_caller]
    pub fn request(&self, request: Request) -> Outputs {
        self.call(&request)
    }

    pub fn identity(&self) -> Identity {
        self.call(&Request::Identify)
    }

    /// Begins a turn, or adds a prompt to the running one.
    pub fn submit(&self, prompt: &str) -> Outputs {
        self.request(Request::Submit(prompt.into()))
    }

    pub fn finish(&self, reply: &str) -> Outputs {
        self.request(Request::Finish(reply.into()))
    }

    /// A whole exchange.
    pub fn turn(&self, prompt: &str, reply: &str) -> Outputs {
        let mut outputs = self.submit(prompt);
        outputs.hooks.extend(self.finish(reply).hooks);
        outputs
    }

    /// The model runs `command` in the open turn.
    pub fn tool(&self, command: &str) -> Outputs {
        self.request(Request::Tool(command.into()))
    }

    /// The user types `! command`.
    pub fn shell(&self, command: &str) -> Output {
        self.request(Request::Shell(command.into())).command.expect("the agent was idle")
    }

    pub fn write(&self, entry: Entry) {
        self.request(Request::Write(entry));
    }

    /// Runs the hooks registered for `event`, with `fields` on top of the usual payload.
    pub fn fire(&self, event: &str, fields: Value) -> Outputs {
        self.request(Request::Fire { event: event.into(), fields })
    }

    /// Runs a program as the agent's child, leaving no trace in the transcript.
    pub fn run(&self, argv: &[&str], stdin: &str, role: Role) -> Output {
        let argv = argv.iter().map(ToString::to_string).collect();
        self.request(Request::Run { argv, stdin: stdin.into(), role }).command.unwrap()
    }

    /// Runs `kibitz` for this pane.
    pub fn kibitz(&self, args: &[&str]) -> Output {
        self.run(&[&["kibitz"], args].concat(), "", Role::Command)
    }

    /// Runs `kibitz-run` for this pane, on any payload.
    pub fn kibitz_run(&self, args: &[&str], stdin: &str) -> Output {
        self.run(&[&["kibitz-run"], args].concat(), stdin, Role::Hook)
    }

    pub fn set(&self, quirk: Quirk, on: bool) {
        self.request(Request::Set(quirk, on));
    }

    /// Shows one of the captured screens, such as `dialog-permission`, until [`Self::dismiss`].
    pub fn show(&self, name: &str) {
        let capture = screens::capture(self.identity().kind, name);
        self.request(Request::Show(Some(name.into())));
        wait_until("the capture to be drawn", || {
            self.pane.format("#{cursor_y} #{pane_title}") == format!("{} {}", capture.cursor.1, capture.title)
                && !self.pane.screen().contains("stand-in")
        });
    }

    pub fn dismiss(&self) {
        self.request(Request::Show(None));
    }

    /// Replaces the agent with a shell under the same process id.
    pub fn become_shell(&self) {
        self.request(Request::BecomeShell);
        wait_until("the shell", || {
            self.pane.format("#{pane_current_command}") == "sh" && !self.pane.screen().contains("stand-in")
        });
    }

    /// Leaves `text` in the composer, as a user who is typing does.
    pub fn draft(&self, text: &str) {
        self.pane.type_text(text);
        self.pane.await_text(text);
    }

    pub fn clear_draft(&self) {
        self.pane.keys(&["C-u"]);
    }

    /// Everything that has happened in this pane, also after the agent has gone.
    pub fn events(&self) -> Vec<Event> {
        let record = fs::read(self.file("events")).unwrap();
        let whole_lines = record.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    /// Empties the record of events and input.
    pub fn forget(&self) {
        for record in ["events", "input"] {
            fs::write(self.file(record), "").unwrap();
        }
    }

    /// Every byte that the agent has read from its terminal.
    pub fn input(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("input")).unwrap()).into_owned()
    }

    /// Every prompt that has reached the model.
    pub fn prompts(&self) -> Vec<String> {
        self.events()
            .into_iter()
            .filter_map(|event| if let Event::Prompt(text) = event { Some(text) } else { None })
            .collect()
    }

    /// Waits until at least `count` prompts have reached the model, and gives them all.
    #[track_caller]
    pub fn await_prompts(&self, count: usize) -> Vec<String> {
        self.await_prompts_that(&format!("{count} prompts"), |prompts| prompts.len() >= count)
    }

    /// Waits for a prompt that contains `text`, and gives all prompts.
    #[track_caller]
    pub fn await_prompt_with(&self, text: &str) -> Vec<String> {
        self.await_prompts_that(&format!("a prompt with {text:?}"), |prompts| prompts.iter().any(|p| p.contains(text)))
    }

    #[track_caller]
    fn await_prompts_that(&self, what: &str, done: impl Fn(&[String]) -> bool) -> Vec<String> {
        wait_for(&format!("{what} in pane {}", self.pane), || {
            let prompts = self.prompts();
            if done(&prompts) { Ok(prompts) } else { Err(format!("it has {prompts:#?}")) }
        })
    }
}
