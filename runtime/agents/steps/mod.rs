//! What the model did in one turn. The readers of turns skip all this, so it is read only when a policy asks, from
//! the stretch of the transcript that carries the ids which they found.

mod claude;
mod codex;

use std::io;
use std::path::Path;

use super::Agent;
use super::lines::Backwards;
use crate::ids::TurnId;
use crate::log::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Said,
    Command,
    Edit,
    Subagent,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: Kind,
    pub text: String,
    pub failed: bool,
    /// Only of a failure, or of a subagent.
    pub output: Option<String>,
}

impl Step {
    fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), failed: false, output: None }
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.output.as_ref().map_or(0, String::len)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Whether its end, or a later turn, has been written.
    pub closed: bool,
    pub ended: Option<Time>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// The work of the turn that has `ids`.
pub fn read(agent: Agent, path: &Path, ids: &[TurnId]) -> io::Result<Work> {
    let mut lines = Backwards::open(path, None)?;
    lines.renew_deadline();
    let own = |id: &str| ids.iter().any(|own| own.as_str() == id);
    let mut work = match agent {
        Agent::Claude => claude::read(lines, own)?,
        Agent::Codex => codex::read(lines, own)?,
    };
    // The last words are the turn's reply.
    let last_words = work.steps.iter().take_while(|step| step.kind == Kind::Said).count().min(1);
    work.steps.drain(..last_words);
    work.steps.reverse();
    Ok(work)
}

fn time(stamp: Option<&str>) -> Option<Time> {
    Some(Time(stamp?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The work of each turn of a fixture, oldest first.
    fn all(agent: Agent, path: &Path) -> Vec<Work> {
        let turns: Vec<_> = agent.read_transcript(path).unwrap().map(Result::unwrap).collect();
        turns.iter().rev().map(|turn| read(agent, path, &turn.ids).unwrap()).collect()
    }

    fn fixture(name: &str) -> std::path::PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
    }

    fn outline(work: &Work) -> Vec<(Kind, &str, bool)> {
        work.steps.iter().map(|step| (step.kind, step.text.as_str(), step.failed)).collect()
    }

    #[test]
    fn claudes_steps_have_failures_but_no_file_bodies_and_usage_counts_each_message_once() {
        let work = all(Agent::Claude, &fixture("claude/transcripts/tool-use.jsonl")).remove(0);
        let steps = [
            (Kind::Said, "Let me look.", false),
            (Kind::Tool, "Read", false),
            (Kind::Command, "ls missing-file", true),
        ];
        assert_eq!(outline(&work), steps);
        assert!(work.steps[2].output.as_ref().unwrap().starts_with("Exit code 2\n"));
        assert!(!format!("{work:?}").contains("FILE-BODY"));
        assert_eq!((work.closed, work.input_tokens, work.output_tokens), (true, 3 * 5400, 3 * 20));
    }

    #[test]
    fn codexs_steps_come_in_the_order_of_its_lines() {
        let work = all(Agent::Codex, &fixture("codex/rollouts/tools_and_approval.jsonl")).remove(0);
        let steps = [
            (Kind::Said, "Looking first.", false),
            (Kind::Command, "kibitz env", false),
            (Kind::Edit, "/home/user/project/notes.txt", false),
            (Kind::Command, "kibitz send hi", false),
        ];
        assert_eq!(outline(&work), steps);
        assert!(work.steps.iter().all(|step| step.output.is_none()));
        assert_eq!((work.closed, work.input_tokens, work.output_tokens), (true, 4000, 40));
    }

    #[test]
    fn a_transcript_fed_in_pieces_gives_each_closed_turn_the_steps_that_the_whole_gives() {
        for (agent, folder) in [(Agent::Claude, "claude/transcripts"), (Agent::Codex, "codex/rollouts")] {
            let mut closed = 0;
            for path in crate::files::entries(&fixture(folder)) {
                let (bytes, part) = (std::fs::read(&path).unwrap(), tempfile::NamedTempFile::new().unwrap());
                for end in memchr::memchr_iter(b'\n', &bytes) {
                    // The next line is torn.
                    std::fs::write(&part, &bytes[..bytes.len().min(end + 30)]).unwrap();
                    let Some(turn) = agent.read_transcript(part.path()).unwrap().next() else { continue };
                    let ids = turn.unwrap().ids;
                    let work = read(agent, part.path(), &ids).unwrap();
                    if work.closed {
                        assert_eq!(work, read(agent, &path, &ids).unwrap(), "{} to byte {end}", path.display());
                        closed += 1;
                    }
                }
            }
            assert!(closed > 10, "{folder}");
        }
    }
}
