//! Shorter ways to make and read the WIT's records.

use crate::*;

impl Description {
    pub fn new(name: &str, version: &str, about: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            about: about.into(),
            events: vec![],
            commands: vec![],
            tools: vec![],
            skills: vec![],
            settings: vec![],
            grants: vec![],
        }
    }

    /// Subscribes to a hook event, such as `stop`.
    pub fn on(mut self, event: &str, place: Place) -> Self {
        self.events.push(Subscription { event: event.into(), place });
        self
    }

    /// Asks for grants, such as `transcript:turn`.
    pub fn asks(mut self, grants: &[&str]) -> Self {
        self.grants.extend(grants.iter().map(|&grant| grant.into()));
        self
    }

    pub fn command(mut self, name: &str, usage: &str, about: &str) -> Self {
        self.commands.push(Command {
            name: name.into(),
            usage: usage.into(),
            manner: Manner::Plain,
            about: about.into(),
        });
        self
    }

    /// Sets the manner of the command that was added last.
    pub fn manner(mut self, manner: Manner) -> Self {
        self.commands.last_mut().into_iter().for_each(|command| command.manner = manner);
        self
    }

    pub fn tool(mut self, name: &str, about: &str, input_schema: &str) -> Self {
        self.tools.push(Tool { name: name.into(), about: about.into(), input_schema: input_schema.into() });
        self
    }

    pub fn skill(mut self, name: &str, about: &str, body: &str) -> Self {
        self.skills.push(Skill { name: name.into(), about: about.into(), body: body.into() });
        self
    }

    pub fn setting(mut self, name: &str, kind: SettingKind, about: &str) -> Self {
        self.settings.push(Setting { name: name.into(), kind, about: about.into() });
        self
    }
}

impl Message {
    /// An empty message for `reviewer`, `host`, `self` or a pane's label.
    pub fn to(target: &str) -> Self {
        Self {
            to: target.into(),
            sections: vec![],
            inline: false,
            steer: false,
            key: None,
            max_bytes: None,
            report: false,
        }
    }

    /// Adds a section with no heading.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.sections.push(Section { heading: None, text: text.into() });
        self
    }

    /// Adds a section under a heading.
    pub fn section(mut self, heading: Heading, text: impl Into<String>) -> Self {
        self.sections.push(Section { heading: Some(heading), text: text.into() });
        self
    }

    /// Queues it.
    pub fn send(&self) -> Result<()> {
        Ok(send::queue(self)?)
    }
}

impl Outcome {
    /// A command's success, with one line of output.
    pub fn print(line: &str) -> Self {
        Self::Output(Output { stdout: format!("{line}\n"), stderr: String::new(), code: 0 })
    }
}

/// The agents' tools that run a command line.
pub const SHELL_TOOLS: &[&str] = &["Bash", "Monitor"];

impl ToolCall {
    pub fn is_shell(&self) -> bool {
        SHELL_TOOLS.contains(&self.name.as_str())
    }
}

/// The words after a leading `/kibitz`, which Codex spells `$kibitz` or writes as a link to that skill.
pub fn kibitz_words(prompt: &str) -> Option<std::str::SplitWhitespace<'_>> {
    let linked = || {
        let (target, rest) = prompt.strip_prefix("[$kibitz](")?.split_once(')')?;
        target.ends_with("/kibitz/SKILL.md").then_some(rest)
    };
    let rest = prompt.strip_prefix("/kibitz").or(prompt.strip_prefix("$kibitz")).or_else(linked)?;
    rest.chars().next().is_none_or(char::is_whitespace).then(|| rest.split_whitespace())
}

impl Prompt {
    /// Whether no agent sent it, but kibitz: it is a policy's message to its own pane.
    pub fn is_from_kibitz(&self) -> bool {
        self.origin == Origin::Peer && self.text.trim_start().starts_with("[kibitz from:kibitz]")
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }
}

impl Turn {
    /// A finished exchange, for tests.
    pub fn exchange(prompt: &str, reply: &str) -> Self {
        Self {
            id: "turn".into(),
            prompts: vec![Prompt { text: prompt.into(), origin: Origin::User, tags: vec![] }],
            reply: Some(reply.into()),
            state: State::Done,
            muted: false,
            files: vec![],
            moved_to: None,
        }
    }
}
