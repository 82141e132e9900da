//! Noticing a way of working that tends to go badly, and saying so once.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use kibitz_sdk::{ToolCall, Value, facts, settings};
use writes::{CommandGlob, Effects, TEST_RUNNERS};

use crate::rules::Rules;
use crate::session::History;

/// Files whose edits are counted.
const FILES: usize = 64;

fn is_test(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    folders.split('/').any(|folder| matches!(folder, "test" | "tests" | "spec" | "__tests__"))
        || name.starts_with("test")
        || ["_test.", ".test.", "_spec.", ".spec."].iter().any(|mark| name.contains(mark))
}

fn is_prose(path: &str) -> bool {
    [".md", ".txt", ".rst"].iter().any(|extension| path.ends_with(extension))
}

fn tally(counts: &mut BTreeMap<u32, u32>, path: &str) {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    if counts.len() >= FILES {
        counts.pop_first();
    }
    *counts.entry(hasher.finish() as u32).or_default() += 1;
}

pub fn count(history: &mut History, call: &ToolCall, effects: &Effects, project: &str) {
    let (tool, stint) = (call.name.as_str(), &mut history.stint);
    let (edits, shell) = (writes::is_edit(tool), writes::is_shell(tool));
    let run = |length: u32, goes_on: bool| if goes_on { length + 1 } else { 0 };
    history.calls += 1;
    stint.calls += 1;
    stint.failures += u32::from(call.failed);
    stint.reads += u32::from(tool == "Read");
    stint.shell_calls += u32::from(shell);
    stint.straight_failures = run(stint.straight_failures, call.failed);
    stint.straight_reads = run(stint.straight_reads, tool == "Read");
    stint.calls_since_edit = run(stint.calls_since_edit, !edits);
    if shell || edits || matches!(tool, "Read" | "Grep") {
        stint.straight_shell_calls = run(stint.straight_shell_calls, shell);
    }

    let mut runners = TEST_RUNNERS.iter().chain(&["blq run test*"]).map(|glob| CommandGlob::new(glob));
    if runners.any(|glob| effects.commands.iter().any(|command| glob.matches(command))) {
        history.edits_since_test_run = 0;
    }
    let Some(path) = effects.edited.as_deref().map(|path| writes::relative(path, project).unwrap_or(path)) else {
        return;
    };
    if call.failed {
        return tally(&mut history.failed_edits, path);
    }
    history.edits_since_test_run += 1;
    if is_test(path) {
        tally(&mut history.test_edits, path);
    } else if !is_prose(path) {
        history.source_before_tests |= history.test_edits.is_empty();
    }
}

/// The tips that apply and have not been given, each with its name.
pub fn pending(rules: &Rules, history: &History) -> impl Iterator<Item = (&'static str, &'static str)> {
    let (stint, writes, mode) = (&history.stint, !rules.is_read_only(), rules.name.as_str());
    let most = |counts: &BTreeMap<u32, u32>| counts.values().copied().max().unwrap_or(0);
    let tips = [
        (
            writes && most(&history.failed_edits) >= 2,
            "failed-edits",
            "Edits of one file have failed twice. Read it again, and copy the text to replace exactly, whitespace included.",
        ),
        (
            writes && stint.straight_reads >= 3,
            "reads",
            "That is three files read in a row. A search may find what you need sooner.",
        ),
        (
            writes && mode != "docs" && history.edits_since_test_run >= 5,
            "untested",
            "Five edits have gone by without a test run. Run the tests before making more.",
        ),
        (
            writes && stint.calls_since_edit >= 16,
            "no-edits",
            "Sixteen calls have gone by without an edit. If you know enough, make the smallest useful change.",
        ),
        (
            writes && stint.straight_shell_calls >= 6,
            "shell",
            "That is six shell calls with no other tool. The tools for reading and editing are easier to check.",
        ),
        (
            stint.calls >= 5 && 2 * stint.failures > stint.calls,
            "failures",
            "More than half of the calls in this mode have failed. Stop and work out why before trying again.",
        ),
        (
            history.switches >= 5,
            "switches",
            "The mode has changed five times. Plan the remaining steps, and finish those of one mode before leaving it.",
        ),
        (
            most(&history.test_edits) >= 3,
            "test-churn",
            "One test file has been edited three times. Check that the test is not being bent to fit the code.",
        ),
        (
            history.source_before_tests && history.calls > 10,
            "source-first",
            "Source was edited before any test was. A test that fails first shows that the change is needed.",
        ),
        (
            mode == "review" && stint.reads >= 5 && stint.shell_calls == 0,
            "review-unrun",
            "This review has only read files so far. Run the tests, so that it rests on what the code does.",
        ),
    ];
    let wanted =
        |(applies, name, _): &(bool, &str, &str)| *applies && !history.tips_given.iter().any(|own| own == name);
    tips.into_iter().filter(wanted).map(|(_, name, text)| (name, text))
}

/// The tips to give now, which are then taken to have been given.
pub fn due(rules: &Rules, history: &mut History) -> Vec<String> {
    let tips: Vec<_> = pending(rules, history).collect();
    let by_model = || match facts::model().ok().flatten().unwrap_or_default().to_ascii_lowercase() {
        model if model.contains("haiku") => 3,
        model if model.contains("opus") => 10,
        _ => 5,
    };
    if tips.is_empty()
        || !history.calls.is_multiple_of(rules.mode.coaching_frequency.unwrap_or_else(by_model))
        || settings::get("coaching") == Some(Value::Switch(false))
    {
        return Vec::new();
    }
    history.tips_given.extend(tips.iter().map(|(name, _)| (*name).into()));
    tips.iter().map(|(_, text)| (*text).into()).collect()
}
