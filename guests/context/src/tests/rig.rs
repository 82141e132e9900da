use kibitz_sdk::fake::Host;
use kibitz_sdk::*;

use super::HANDOFF;
use crate::ContextPolicy;

/// The fake host, with timers that fire as its clock moves and a courier that asks before it types.
pub struct Rig {
    pub host: Host,
    pub timers: Vec<(u64, String, String)>,
    pub typed: Vec<String>,
    /// Set to keep queued messages waiting.
    pub held: bool,
}

impl Rig {
    pub fn new() -> Self {
        let mut rig =
            Self { host: Host::with([Turn::exchange("work", "")]), timers: vec![], typed: vec![], held: false };
        rig.write(HANDOFF, "RESUME NOW: run the tests\n");
        rig
    }

    pub fn armed() -> Self {
        let mut rig = Self::new();
        assert_eq!(rig.run("arm on").code, 0);
        rig
    }

    /// With a clear accepted in the middle of a turn, which has since stopped.
    pub fn clearing() -> Self {
        let mut rig = Self::armed();
        assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 0));
        rig.event(Event::Stop(false));
        rig
    }

    pub fn write(&mut self, path: &str, text: &str) {
        self.host.machine.files.insert(path.into(), text.into());
    }

    pub fn event(&mut self, event: Event) -> Outcome {
        let outcome = self.host.handle::<ContextPolicy>(event).unwrap();
        let (now, session) = (self.host.now, &self.host.session);
        self.timers
            .extend(self.host.timers.drain(..).map(|(delay, note)| (now + u64::from(delay), session.clone(), note)));
        outcome
    }

    pub fn run(&mut self, line: &str) -> Output {
        let mut words = line.split(' ').map(String::from);
        let command =
            Invocation { name: words.next().unwrap(), args: words.collect(), by_model: !line.starts_with("arm") };
        let Outcome::Output(output) = self.event(Event::Command(command)) else { panic!("{line} printed nothing") };
        output
    }

    pub fn notice(&mut self, name: &str, detail: &str) -> Outcome {
        self.event(Event::Other(Notice { name: name.into(), detail: Some(detail.into()) }))
    }

    pub fn start(&mut self, source: &str) -> Outcome {
        if source != "compact" {
            self.host.session.push('x');
            self.host.stash.retain(|(scope, _), _| *scope != Scope::Session);
        }
        self.notice("session-start", source)
    }

    pub fn prompt(&mut self, text: &str, origin: Origin) {
        let prompts = vec![Prompt { text: text.into(), origin, tags: vec![] }];
        self.host.turns = vec![Turn { prompts, ..Turn::exchange("", "") }];
        self.event(Event::Prompt);
    }

    /// Leaves a muted turn under way.
    pub fn mute(&mut self) {
        self.host.turns = vec![Turn { muted: true, state: State::Running, ..Turn::exchange("secret", "") }];
        self.event(Event::Prompt);
    }

    pub fn shell(&mut self, subagent: Option<&str>, line: &str) {
        let (id, name, input) = (String::new(), "Bash".into(), format!(r#"{{"command":"{line}"}}"#));
        self.event(Event::PreTool(ToolCall { id, name, input, failed: false, subagent: subagent.map(Into::into) }));
    }

    pub fn wait(&mut self, seconds: u64) {
        let end = self.host.now + seconds * 1000;
        loop {
            self.deliver();
            self.timers.sort();
            if self.timers.first().is_none_or(|(due, ..)| *due > end) {
                self.host.now = end;
                return;
            }
            let (due, session, note) = self.timers.remove(0);
            let present = std::mem::replace(&mut self.host.session, session);
            self.host.now = due;
            self.event(Event::Timer(note));
            self.host.session = present;
        }
    }

    pub fn deliver(&mut self) {
        while !self.held && !self.host.checked.is_empty() {
            let (message, note) = self.host.checked.remove(0);
            self.notice("before-typing", &note);
            if std::mem::take(&mut self.host.confirmed) {
                self.typed.push(message.sections[0].text.clone());
                self.host.screen.hash.push('x');
            }
        }
    }

    pub fn pane(&mut self) -> &mut OwnPane {
        let Standing::Owner(pane) = &mut self.host.standing else { panic!("there is no pane") };
        pane
    }

    pub fn offer(&mut self, name: &str, value: u64) {
        let publication = Publication { value: value.to_string(), time: self.host.now };
        self.host.published.insert(("workstream".into(), Scope::Session, name.into()), publication);
    }

    #[track_caller]
    pub fn assert_logged(&self, text: &str) {
        assert!(self.host.notes.iter().any(|note| note.contains(text)), "{text} in {:#?}", self.host.notes);
    }
}
