use serde_json::json;

use super::*;
use crate::agents::turn::{Origin, Prompt};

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
    let steps =
        [(Kind::Said, "Let me look.", false), (Kind::Tool, "Read", false), (Kind::Command, "ls missing-file", true)];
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
fn claudes_results_are_paired_by_id_after_a_prompt_from_the_sdk_with_a_reminder_and_no_origin() {
    let folder = tempfile::tempdir().unwrap();
    let text = |text| json!({"type": "text", "text": text});
    let user = |blocks| json!({"type": "user", "promptId": "p", "message": {"content": blocks}});
    let call = |id| {
        let block = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}});
        json!({"type": "assistant", "message": {"id": "m", "content": [block]}})
    };
    let result = |id, failed| user(json!([{"type": "tool_result", "tool_use_id": id, "is_error": failed}]));
    let mut prompt = user(json!([text("<system-reminder>Added.</system-reminder>"), text("go")]));
    prompt["promptSource"] = "sdk".into();
    let (path, unknown) = (folder.path().join("own.jsonl"), json!({"type": "not-invented-yet", "uuid": "u"}));
    write(&path, [prompt, call("one"), call("two"), unknown, result("two", true), result("one", false)]);
    let turn = Agent::Claude.read_transcript(&path).unwrap().next().unwrap().unwrap();
    assert_eq!(turn.prompts, [Prompt::new("go", Origin::User)]);
    let steps = [(Kind::Command, "one", false), (Kind::Command, "two", true)];
    assert_eq!(outline(&all(Agent::Claude, &path)[0]), steps);
}

#[test]
fn codexs_final_answer_wins_over_later_commentary_and_its_clock_orders_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let say = |text, phase| json!({"type": "agent_message", "message": text, "phase": phase});
    let events = [
        json!({"type": "turn_started", "turn_id": "t"}),
        json!({"type": "user_message", "message": "go"}),
        json!({"type": "exec_command_end", "command": "one"}),
        json!({"type": "not_invented_yet"}),
        json!({"type": "exec_command_end", "command": "two"}),
        say("Final.", "final_answer"),
        say("Aside.", "commentary"),
        json!({"type": "turn_complete", "turn_id": "t"}),
    ];
    let line = |(event, second)| json!({"timestamp": format!("2026-05-23T10:00:{second}Z"), "type": "event_msg", "payload": event});
    let path = folder.path().join("rollout.jsonl");
    write(&path, events.into_iter().zip((10..60).rev()).map(line));
    let turn = Agent::Codex.read_transcript(&path).unwrap().next().unwrap().unwrap();
    assert_eq!(turn.reply.as_deref(), Some("Final."));
    let steps = [(Kind::Command, "one", false), (Kind::Command, "two", false)];
    assert_eq!(outline(&all(Agent::Codex, &path)[0])[..2], steps);
}

/// A line for each errand: the number of its turn, its task, the files that it wrote, and its report.
fn errands(agent: Agent, path: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, turn) in all(agent, path).into_iter().enumerate() {
        for Errand { task, work, .. } in turn.errands {
            let edits = work.steps.iter().filter(|step| step.kind == Kind::Edit && !step.failed);
            let files: Vec<_> = edits.map(|step| crate::files::name(Path::new(&step.text))).collect();
            lines.push(format!("{number} {task}: {} => {}", files.join(" "), work.reply.unwrap_or_default()));
        }
        lines.extend((0..turn.omitted_errands).map(|_| format!("{number} omitted")));
    }
    lines
}

/// A copy of some captures, with each line changed.
fn altered(folder: &str, change: impl Fn(&str) -> String) -> tempfile::TempDir {
    let (copy, mut pending) = (tempfile::tempdir().unwrap(), vec![fixture(folder)]);
    while let Some(path) = pending.pop() {
        let Ok(text) = std::fs::read_to_string(&path) else {
            pending.extend(crate::files::entries(&path));
            continue;
        };
        let text: String = text.lines().map(&change).map(|line| line + "\n").collect();
        let to = copy.path().join(path.strip_prefix(fixture(folder)).unwrap());
        crate::files::write_private(&to, text.as_bytes()).unwrap();
    }
    copy
}

const CLAUDES: &str = "claude/delegating";
const RESUMED: [&str; 6] = [
    "1 first errand: one.txt => Wrote one.",
    "3 errand two: two.txt => Wrote two.",
    "5 errand three: three.txt => Wrote three.",
    "7 errand four: four.txt => Job started.",
    "8 errand four:  => It reported.",
    "11 errand five: five.txt => Wrote five.",
];

#[test]
fn each_run_of_a_claude_subagent_goes_once_with_the_turn_that_it_reports_to() {
    assert_eq!(errands(Agent::Claude, &fixture(CLAUDES).join("resumed.jsonl")), RESUMED);
}

#[test]
fn what_the_user_typed_to_a_subagent_is_unwrapped_and_an_interruption_is_no_prompt() {
    let path = fixture(CLAUDES).join("typed-to.jsonl");
    let expected = [
        "1 first errand: one.txt => Wrote one.",
        "2 after it stopped /mute:  => PRIVATE answer.",
        "3 to be cut short: two.txt => ",
    ];
    assert_eq!(errands(Agent::Claude, &path), expected);
    assert!(all(Agent::Claude, &path)[1].errands[0].prompts.contains(&"while it runs /mute".into()));
}

#[test]
fn a_subagent_that_reports_only_after_its_own_task_has_keeps_its_earlier_edits() {
    let hide = |line: &str| line.contains("is waiting on it").then(|| line.replace("<task-id>a", "<task-id>b"));
    let copy = altered(CLAUDES, |line| hide(line).unwrap_or(line.into()));
    let errands = errands(Agent::Claude, &copy.path().join("resumed.jsonl"));
    assert!(errands.contains(&"8 errand four: four.txt => It reported.".into()), "{errands:#?}");
}

#[test]
fn a_resume_that_is_not_recognised_does_not_repeat_the_run_before_it() {
    let copy = altered(CLAUDES, |line| line.replace(r#","origin":{"kind":"coordinator"}"#, ""));
    let errands = errands(Agent::Claude, &copy.path().join("resumed.jsonl"));
    assert_eq!(errands[..2], [RESUMED[0], "3 first errand: two.txt => Wrote two."]);
}

#[test]
fn a_subagent_whose_file_or_prompt_cannot_be_read_is_counted() {
    let copy = altered(CLAUDES, |line| line.replace("This is how Claude", "Newly worded"));
    assert_eq!(errands(Agent::Claude, &copy.path().join("typed-to.jsonl"))[1..], ["2 omitted", "3 omitted"]);
    std::fs::remove_dir_all(copy.path().join("typed-to")).unwrap();
    assert_eq!(errands(Agent::Claude, &copy.path().join("typed-to.jsonl"))[0], "1 omitted");
    assert_eq!(errands(Agent::Codex, &fixture(SUBAGENTS)), ["0 omitted"; 2]);
}

const CODEXS: &str = "codex/delegating";
const PARENT: &str = "2027/01/02/rollout-2027-01-02T11-58-15-01a2d643-c448-7382-8d77-f117d88bd45c.jsonl";
const OUTLASTING: [&str; 4] = [
    "0 /root/between: early-between.txt => ",
    "1 /root/between: late-between.txt => Wrote both.",
    "2 /root/during: early-during.txt => ",
    "4 /root/during: late-during.txt => Wrote both.",
];

#[test]
fn what_a_codex_subagent_does_after_its_parents_turn_goes_with_the_turn_that_it_reports_to() {
    assert_eq!(errands(Agent::Codex, &fixture(CODEXS).join(PARENT)), OUTLASTING);
}

#[test]
fn compressed_rollouts_read_as_the_plain_ones_do_by_either_name() {
    let copy = altered(CODEXS, str::to_owned);
    let parent = copy.path().join(PARENT);
    for path in crate::files::entries(parent.parent().unwrap()).collect::<Vec<_>>() {
        let bytes = std::fs::read(&path).unwrap();
        let pack = |frame| ruzstd::encoding::compress_to_vec(frame, ruzstd::encoding::CompressionLevel::Fastest);
        std::fs::write(path.with_extension("jsonl.zst"), bytes.chunks(2000).flat_map(pack).collect::<Vec<_>>())
            .unwrap();
        std::fs::remove_file(path).unwrap();
    }
    let packed = parent.with_extension("jsonl.zst");
    assert_eq!([errands(Agent::Codex, &parent), errands(Agent::Codex, &packed)], [OUTLASTING; 2]);
    std::fs::write(&packed, &std::fs::read(&packed).unwrap()[..100]).unwrap();
    assert!(Agent::Codex.read_transcript(&packed).is_err());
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
                    assert_eq!(work, read(agent, &path, u64::MAX, &ids).unwrap(), "{} to byte {end}", path.display());
                    closed += 1;
                }
            }
        }
        assert!(closed > 10, "{folder}");
    }
}
