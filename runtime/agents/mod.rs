//! What is particular to Claude Code and Codex, turned into one neutral model.

pub mod answer;
pub mod claude;
pub mod codex;
mod json;
mod lines;
pub mod payload;
pub mod screen;
pub mod status_line;
pub mod steps;
pub mod tools;
pub mod turn;
pub mod usage;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::ids::SessionId;
use crate::paths::Paths;
use screen::{Composer, Screen};
use turn::{Prompt, Turn};

/// The turns of a transcript's live branch, newest first, read only as far as they are asked for.
pub type Turns = Box<dyn Iterator<Item = std::io::Result<Turn>> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Claude,
    Codex,
}

impl Agent {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    /// Its command, and its name in a message's header.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Claude => Self::Codex,
            Self::Codex => Self::Claude,
        }
    }

    /// The label of a pane in which it is the reviewer.
    pub fn reviewer_label(self) -> &'static str {
        match self {
            Self::Claude => "claude-reviewer",
            Self::Codex => "codex",
        }
    }

    /// The variable in which it tells the commands it runs their session.
    pub fn session_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CODE_SESSION_ID",
            Self::Codex => "CODEX_THREAD_ID",
        }
    }

    pub fn read_transcript(self, path: &Path) -> Result<Turns> {
        Ok(self.open_transcript(path)?.0)
    }

    /// As [`Self::read_transcript`], with the length of the file that the turns are read from.
    pub fn open_transcript(self, path: &Path) -> Result<(Turns, u64)> {
        let lines = match self {
            Self::Claude => lines::Backwards::open(path, None),
            Self::Codex => codex::rollout::open(path, None),
        };
        let lines = lines.with_context(|| format!("cannot read {}", path.display()))?;
        let length = lines.position();
        let turns: Turns = match self {
            Self::Claude => Box::new(claude::turns::Reader::new(lines)),
            Self::Codex => Box::new(codex::rollout::Reader::new(path, lines)),
        };
        Ok((turns, length))
    }

    /// Where a session's transcript is now.
    pub fn find_transcript(self, paths: &Paths, session: &SessionId) -> Option<PathBuf> {
        match self {
            Self::Claude => claude::find_transcript(&paths.agent_home(self), session),
            Self::Codex => codex::find_rollout(&paths.agent_home(self).join("sessions"), session.as_str()),
        }
    }

    /// What the text that its prompt hook reports amounts to.
    pub fn submitted(self, text: &str) -> Vec<Prompt> {
        match self {
            Self::Claude => claude::prompt::read(text, false),
            Self::Codex => vec![Prompt::typed(text)],
        }
    }

    pub fn composer(self, screen: &Screen) -> Composer {
        match self {
            Self::Claude => claude::composer(screen),
            Self::Codex => codex::composer(screen),
        }
    }

    /// `text` with a fullwidth look-alike for each character that its composer would act on.
    pub fn defuse(self, text: &str) -> String {
        let is_live = |at: usize, sign: u8| match self {
            Self::Claude => claude::typing::acts_on(&text[..at], sign, &text[at + 1..]),
            Self::Codex => codex::typing::acts_on(sign, &text[at + 1..]),
        };
        let (mut out, mut done) = (String::with_capacity(text.len()), 0);
        for (at, sign) in text.bytes().enumerate().filter(|&(at, sign)| sign.is_ascii() && is_live(at, sign)) {
            out += &text[done..at];
            out.extend(char::from_u32(u32::from(sign) + 0xfee0));
            done = at + 1;
        }
        out + &text[done..]
    }

    /// What to end a paste with, so that a final `\`, `@word` or `$` does not swallow the submit key.
    pub fn paste_ending(self) -> char {
        match self {
            Self::Claude => claude::typing::PASTE_ENDING,
            Self::Codex => codex::typing::PASTE_ENDING,
        }
    }

    /// The key that is safe to send along with a paste. Without one, Enter must wait until the paste is seen.
    pub fn submit_key(self, busy: bool, steer: bool) -> Option<&'static str> {
        match self {
            Self::Claude => claude::typing::submit_key(busy),
            Self::Codex => codex::typing::submit_key(busy, steer),
        }
    }

    /// Whether it runs without a terminal interface, given the arguments after its name.
    pub fn is_headless(self, args: &[String]) -> bool {
        match self {
            Self::Claude => claude::is_headless(args),
            Self::Codex => codex::is_headless(args),
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is neither agent's.
#[derive(Debug)]
pub struct UnknownAgent;

impl fmt::Display for UnknownAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the agent must be `claude` or `codex`")
    }
}

impl std::error::Error for UnknownAgent {}

impl FromStr for Agent {
    type Err = UnknownAgent;

    fn from_str(name: &str) -> Result<Self, UnknownAgent> {
        Self::ALL.into_iter().find(|agent| agent.name() == name).ok_or(UnknownAgent)
    }
}

#[cfg(test)]
mod tests {
    use super::Agent::{Claude, Codex};

    #[test]
    fn only_what_the_receiver_would_act_on_is_changed() {
        let text = "h @a.txt a@b.c @ @@ -1 $deploy $HOME $1 ${x} a.png ok\nb.PNG \n\"c.jpg\"\nd.gif /e\nf.webp";
        let claude = "h ＠a.txt a@b.c @ @@ -1 $deploy $HOME $1 ${x} a.png ok\nb．PNG \n\"c．jpg\"\nd．gif /e\nf．webp";
        assert_eq!(Claude.defuse(text), claude);
        assert_eq!(Codex.defuse(text), text.replace("$deploy", "＄deploy"));
        assert_eq!(Codex.defuse("$QA [$1](a) [$1] $PATH ultracode"), "＄QA [＄1](a) [$1] $PATH ultracode");
        let words = "ultrathink, éUltraCode ultrathinking my_ultracode ultraé";
        assert_eq!(Claude.defuse(words), "ｕltrathink, éＵltraCode ultrathinking my_ultracode ultraé");
    }

    #[test]
    fn an_agent_is_headless_by_its_subcommand_or_flag_and_not_by_a_value() {
        for (agent, line, headless) in [
            (Codex, "e hi", true),
            (Codex, "-m x --search review", true),
            (Codex, "--profile=x exec", true),
            (Codex, "-p exec", false),
            (Codex, "resume review", false),
            (Codex, "-- exec", false),
            (Claude, "--model x --print", true),
            (Claude, "-cp hi", true),
            (Claude, "--permission-mode plan -- -p", false),
        ] {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(agent.is_headless(&args), headless, "{agent} {line}");
        }
    }
}
