//! Several sessions on the fake host, told apart by one letter each. `c` is Codex.

mod enrolment;
mod leases;
mod reading;
mod turns;

use std::collections::BTreeMap;

use kibitz_sdk::fake::Host;
use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::Workstreams;

const MINUTE: u64 = 60_000;

struct Checkout {
    host: Host,
    conversations: BTreeMap<String, Vec<Turn>>,
    timers: BTreeMap<String, Vec<(u32, String)>>,
    count: u32,
}

fn call(id: &str, name: &str, input: Value) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), input: input.to_string(), failed: false, subagent: None }
}

fn shell(line: &str) -> ToolCall {
    call("shell", "Bash", json!({"command": line}))
}

fn edit(path: &str) -> ToolCall {
    call(path, "Write", json!({"file_path": format!("/project/{path}")}))
}

fn said(outcome: Outcome) -> String {
    match outcome {
        Outcome::Nothing => String::new(),
        Outcome::Context(text) | Outcome::BlockStop(text) => text,
        Outcome::Output(output) => output.stdout,
        other => panic!("it answered {other:?}"),
    }
}

impl Checkout {
    fn new() -> Self {
        Self { host: Host::with([]), conversations: BTreeMap::new(), timers: BTreeMap::new(), count: 0 }
    }

    /// `a` and `c` are in the workstream `x`, with nothing unread and no turn published.
    fn shared() -> Self {
        let mut checkout = Self::new();
        checkout.join("a", "/kibitz new x");
        checkout.join("c", "$kibitz join x");
        checkout
    }

    /// Enrols a session with a prompt that is then taken back.
    fn join(&mut self, session: &str, prompt: &str) {
        assert!(self.prompt(session, prompt).contains("has joined"));
        self.host.turns.pop();
        self.notice(session, "interrupt", None);
    }

    fn be(&mut self, session: &str) -> &mut Host {
        if self.host.session != session {
            let turns = self.conversations.remove(session).unwrap_or_default();
            let before = std::mem::replace(&mut self.host.session, session.into());
            let timers = self.timers.remove(session).unwrap_or_default();
            self.timers.insert(before.clone(), std::mem::replace(&mut self.host.timers, timers));
            self.conversations.insert(before, std::mem::replace(&mut self.host.turns, turns));
            self.host.agent = if session == "c" { Agent::Codex } else { Agent::Claude };
        }
        &mut self.host
    }

    fn fire(&mut self, session: &str, event: Event) -> String {
        self.host.now += 1;
        said(self.be(session).handle::<Workstreams>(event).unwrap())
    }

    fn notice(&mut self, session: &str, name: &str, detail: Option<&str>) -> String {
        self.fire(session, Event::Other(Notice { name: name.into(), detail: detail.map(Into::into) }))
    }

    fn begin(&mut self, session: &str, prompt: &str) -> &mut Turn {
        self.count += 1;
        let turn =
            Turn { id: self.count.to_string(), reply: None, state: State::Running, ..Turn::exchange(prompt, "") };
        self.be(session).turns.push_mut(turn)
    }

    fn prompt(&mut self, session: &str, prompt: &str) -> String {
        self.begin(session, prompt);
        self.fire(session, Event::Prompt)
    }

    /// Ends the turn and runs the follow-up, whatever the Stop hook says.
    fn finish(&mut self, session: &str, reply: &str) {
        let turn = self.be(session).turns.last_mut().unwrap();
        (turn.reply, turn.state) = (Some(reply.into()), State::Done);
        self.fire(session, Event::Stop(true));
        self.follow_up(session);
    }

    fn follow_up(&mut self, session: &str) {
        let (_, note) = self.be(session).timers.pop().expect("a follow-up was asked for");
        self.fire(session, Event::Timer(note));
    }

    fn turn(&mut self, session: &str, reply: &str) {
        self.prompt(session, "go on");
        self.finish(session, reply);
    }

    fn try_run(&mut self, session: &str, line: &str) -> std::result::Result<Outcome, String> {
        self.be(session).run::<Workstreams>(&line.split(' ').collect::<Vec<_>>(), false)
    }

    fn run(&mut self, session: &str, line: &str) -> String {
        said(self.try_run(session, line).unwrap())
    }

    fn json(&mut self, session: &str, line: &str) -> Value {
        serde_json::from_str(&self.run(session, line)).unwrap()
    }

    /// The model runs `kibitz LINE`, and is given all that it prints.
    fn read(&mut self, session: &str, line: &str) -> Value {
        self.host.project.shell_output = Some(self.run(session, line));
        self.fire(session, Event::PostTool(shell(&format!("kibitz {line}"))));
        serde_json::from_str(&self.host.project.shell_output.take().unwrap()).unwrap()
    }

    fn unread(&mut self, session: &str) -> u64 {
        self.json(session, "workstream status --json")["unread"]["count"].as_u64().unwrap()
    }

    /// Oldest first.
    fn responses(&mut self, name: &str) -> Vec<String> {
        let list = self.json("a", &format!("turn list --workstream {name} --byte-budget 100000"));
        list["turns"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|turn| turn["response"]["text"].as_str().unwrap().into())
            .collect()
    }

    /// One more run of a command that waits. `note` is kept between runs, as the host does.
    fn round(&mut self, session: &str, line: &str, note: &mut Option<String>) -> Outcome {
        (self.host.project.note, self.host.project.again) = (note.take(), None);
        let outcome = self.try_run(session, line).unwrap();
        (*note, self.host.project.note) = (self.host.project.again.clone().map(|(_, note)| note), None);
        outcome
    }

    /// The kinds of event that a watcher prints in one more run.
    fn watch(&mut self, session: &str, note: &mut Option<String>) -> Vec<String> {
        said(self.round(session, "watch", note)).lines().map(|line| line.split(' ').next().unwrap().into()).collect()
    }

    fn watcher(&mut self, session: &str) -> Option<String> {
        let mut note = None;
        assert_eq!(self.watch(session, &mut note), ["armed"]);
        note
    }

    /// The first record whose key begins with `prefix`.
    fn stored(&mut self, prefix: &str) -> &mut Vec<Option<Entry>> {
        self.host.project.records.iter_mut().find(|(key, _)| key.starts_with(prefix)).unwrap().1
    }
}
