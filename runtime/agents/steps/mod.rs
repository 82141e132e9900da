//! What the model did in one turn. The readers of turns skip all this, so it is read only when a policy asks, from
//! the stretch of the transcript that carries the ids which they found.

mod claude;
mod codex;

use std::io;
use std::path::Path;

use super::Agent;
use super::lines::Backwards;
use crate::clock::Time;
use crate::ids::TurnId;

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
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Oldest first, without the reply.
    pub steps: Vec<Step>,
    pub reply: Option<String>,
    /// Oldest first. They are read only once it is closed.
    pub errands: Vec<Errand>,
    /// Whether its end, or a later turn, has been written.
    pub closed: bool,
    pub ended: Option<Time>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// One turn of a subagent, which has a transcript of its own. If that cannot be read, there is none.
#[derive(Debug, PartialEq, Eq)]
pub struct Errand {
    pub task: String,
    pub started: Time,
    pub work: Work,
}

impl Work {
    /// Puts in order what a reader gathered from last to first.
    fn gathered(mut self) -> Self {
        self.steps.reverse();
        self.reply = self.steps.pop_if(|step| step.kind == Kind::Said).map(|step| step.text);
        self.errands.sort_by_key(|errand| errand.started);
        self
    }

    fn count(&mut self, input_tokens: u64, output_tokens: u64) {
        self.input_tokens = self.input_tokens.saturating_add(input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(output_tokens);
    }

    pub fn bytes(&self) -> usize {
        let steps = self.steps.iter().map(|step| step.text.len() + step.output.as_ref().map_or(0, String::len));
        let errands = self.errands.iter().map(|errand| errand.task.len() + errand.work.bytes());
        steps.chain(errands).chain(self.reply.as_ref().map(String::len)).sum()
    }
}

/// The work of the turn that has `ids`, as the first `length` bytes of the transcript show it.
pub fn read(agent: Agent, path: &Path, length: u64, ids: &[TurnId]) -> io::Result<Work> {
    let (lines, own) = (open(path, Some(length))?, |id: &str| ids.iter().any(|own| own.as_str() == id));
    match agent {
        Agent::Claude => claude::read(path, lines, own),
        Agent::Codex => codex::read(path, lines, own),
    }
}

fn open(path: &Path, length: Option<u64>) -> io::Result<Backwards> {
    let mut lines = Backwards::open(path, length)?;
    lines.renew_deadline();
    Ok(lines)
}

fn time(stamp: Option<&str>) -> Option<Time> {
    Some(Time(stamp?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The work of each turn of a fixture, oldest first.
    fn all(agent: Agent, path: &Path) -> Vec<Work> {
        let turns: Vec<_> = agent.read_transcript(path).unwrap().map(Result::unwrap).collect();
        turns.iter().rev().map(|turn| read(agent, path, u64::MAX, &turn.ids).unwrap()).collect()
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
    fn codexs_older_events_give_the_same_kinds_of_step() {
        let work = all(Agent::Codex, &fixture("codex/rollouts/legacy_events.jsonl")).remove(0);
        let steps = [
            (Kind::Said, "Looking.", false),
            (Kind::Command, "ls", false),
            (Kind::Command, "cargo test", true),
            (Kind::Edit, "/home/user/project/a.rs", false),
            (Kind::Edit, "/home/user/project/b.rs", true),
            (Kind::Tool, "search", false),
            (Kind::Tool, "fetch", true),
            (Kind::Tool, "ping", true),
            (Kind::Subagent, "read the docs", false),
        ];
        assert_eq!(outline(&work), steps);
        assert_eq!((work.closed, work.steps[2].output.as_deref()), (true, Some("1 failed\n")));
        assert!(!format!("{work:?}").contains("FILE-BODY"));
    }

    const SUBAGENTS: &str = "codex/rollouts/mcp_and_subagent_items.jsonl";

    #[test]
    fn codexs_mcp_calls_and_subagents_are_steps() {
        let steps = [
            (Kind::Tool, "search", false),
            (Kind::Tool, "fetch", true),
            (Kind::Subagent, "read the docs", false),
            (Kind::Subagent, "/root/look", false),
            (Kind::Tool, "wait", false),
        ];
        assert_eq!(outline(&all(Agent::Codex, &fixture(SUBAGENTS))[0]), steps);
    }

    fn write(path: &Path, lines: impl IntoIterator<Item = serde_json::Value>) {
        let text: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        crate::files::write_private(path, text.as_bytes()).unwrap();
    }

    #[test]
    fn a_codex_subagents_errand_is_what_it_did_for_the_turn_and_during_it() {
        let sessions = tempfile::tempdir().unwrap();
        let (parent, turn) =
            (sessions.path().join("2026/05/23/rollout-parent.jsonl"), "019e56d0-0000-7000-8000-0000000000a1");
        let start = |id, root| json!({"type": "task_started", "turn_id": id, "root_turn_id": root});
        let say = |text| json!({"type": "agent_message", "message": text});
        let events = [
            (5, start("earlier", "earlier")),
            (5, say("COPIED")),
            (5, start(turn, turn)),
            (5, say("COPIED")),
            (6, start("own", turn)),
            (7, say("Looking.")),
            (8, say("Found it.")),
            (59, say("LATER")),
        ];
        let line = |(second, event)| {
            let time = format!("2026-05-23T10:00:{second:02}Z");
            json!({"timestamp": time, "type": "event_msg", "payload": event})
        };
        write(&parent.with_file_name("rollout-t-019e56d0-0000-7000-8000-000000000003.jsonl"), events.map(line));
        std::fs::copy(fixture(SUBAGENTS), &parent).unwrap();
        let [Errand { task, work, .. }] = &all(Agent::Codex, &parent).remove(0).errands[..] else { panic!("not one") };
        assert_eq!((task.as_str(), work.reply.as_deref()), ("/root/look", Some("Found it.")));
        assert_eq!(outline(work), [(Kind::Said, "Looking.", false)]);
    }

    #[test]
    fn a_claude_subagents_errand_is_its_last_run_and_belongs_to_the_turn_that_it_reports_to() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |kind, day, content| {
            let time = format!("{day}T00:00:00Z");
            json!({"type": kind, "isSidechain": true, "timestamp": time, "message": {"content": content}})
        };
        let say = |day, text| entry("assistant", day, json!([{"type": "text", "text": text}]));
        let call = json!([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}]);
        let entries = [
            entry("user", "2020-01-01", json!("EARLIER")),
            say("2020-01-01", "EARLIER"),
            entry("user", "2020-01-02", json!("look")),
            entry("assistant", "2020-01-02", call),
            entry("user", "2020-01-02", json!([{"type": "tool_result", "tool_use_id": "t", "content": "a.rs"}])),
            say("2020-01-02", "Found it."),
            entry("user", "2099-01-01", json!("LATER")),
        ];
        write(&folder.path().join("own/subagents/agent-a2c0521896e6effe5.jsonl"), entries);
        let path = folder.path().join("own.jsonl");
        std::fs::copy(fixture("claude/transcripts/background-subagent.jsonl"), &path).unwrap();
        let [launch, wake_up] = &all(Agent::Claude, &path)[..] else { panic!("not two turns") };
        let ([], [Errand { task, work, .. }]) = (&launch.errands[..], &wake_up.errands[..]) else { panic!("not one") };
        assert_eq!((task.as_str(), work.reply.as_deref()), ("look", Some("Found it.")));
        assert_eq!(outline(work), [(Kind::Command, "ls", false)]);
    }

    #[test]
    fn a_compressed_rollout_is_an_error_that_says_so() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("rollout.jsonl.zst"), b"\x28\xb5\x2f\xfd").unwrap();
        for name in ["rollout.jsonl.zst", "rollout.jsonl"] {
            let error = Agent::Codex.read_transcript(&folder.path().join(name)).err().unwrap();
            assert!(format!("{error:#}").contains("Codex has compressed it"), "{error:#}");
        }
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
                    let work = read(agent, part.path(), u64::MAX, &ids).unwrap();
                    if work.closed {
                        assert_eq!(
                            work,
                            read(agent, &path, u64::MAX, &ids).unwrap(),
                            "{} to byte {end}",
                            path.display()
                        );
                        closed += 1;
                    }
                }
            }
            assert!(closed > 10, "{folder}");
        }
    }
}
