//! What a tool call writes, for the policies that guard or follow writes.
//!
//! [`of`] reads the call and asks the host nothing. [`Survey`] then has the host resolve what it found.
//! This catches mistakes. A program that is not known here may write anything, and is only reported as unknown.

mod commands;
mod expand;
mod git;
mod options;
mod programs;
mod script;
mod sed;
mod shell;
mod survey;
#[cfg(test)]
mod tests;
mod word;

use kibitz_sdk::ToolCall;
use serde::Deserialize;

pub use commands::{CommandGlob, TEST_RUNNERS, runs_tests};
pub use survey::{Located, Survey, relative};

/// Where a call is made.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub cwd: &'a str,
    pub home: &'a str,
    /// Settles whether a `cd` can fail, and whether `cp a b` writes `b` or `b/a`.
    is_folder: fn(&str) -> bool,
}

impl<'a> Site<'a> {
    /// A site at which no folder is known to exist.
    pub fn new(cwd: &'a str, home: &'a str) -> Self {
        Self { cwd, home, is_folder: |_| false }
    }
}

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// The file is written, through any link.
    Content,
    /// The name is made or removed, and a link is not followed.
    Entry,
    /// The same, with everything under it.
    Tree,
    /// The same, but only what git looks after, as for a pathspec.
    Tracked,
    /// A folder is made, unless it is there.
    Folder,
}

impl Change {
    pub fn is_deep(self) -> bool {
        matches!(self, Self::Tree | Self::Tracked)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// Absolute, and not normalised. What cannot be known stands as `*`.
    pub path: String,
    /// False if it depends on something known only when the command runs.
    pub certain: bool,
    /// Whether `*` and `?` in the path are wildcards.
    pub glob: bool,
    pub change: Change,
}

#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// Sorted, each once.
    pub targets: Vec<Target>,
    /// Each simple command, unquoted, with the program's folder left off. One that is run by another, such as
    /// `timeout` or `bash -c`, is listed as well. The text of a here-document is not.
    pub commands: Vec<String>,
    /// The first program whose effects are not known.
    pub unknown: Option<String>,
    /// Why the call, or part of it, could not be read. There may then be more targets.
    pub unreadable: Option<String>,
    /// Whether it changes git's index, history or a remote.
    pub repository: bool,
    /// Whether that is more than a new tag.
    pub beyond_tagging: bool,
    /// The git worktrees that it makes, which the host cannot see yet.
    pub worktrees: Vec<String>,
    /// The file that an edit tool was aimed at.
    pub edited: Option<String>,
}

/// The fields of the agents' tools that name what is written.
#[derive(Deserialize)]
struct Input {
    #[serde(alias = "notebook_path")]
    file_path: Option<String>,
    command: Option<String>,
}

const EDIT_TOOLS: [&str; 5] = ["Edit", "Write", "MultiEdit", "NotebookEdit", "apply_patch"];

pub fn is_edit(tool: &str) -> bool {
    EDIT_TOOLS.contains(&tool)
}

pub fn is_shell(tool: &str) -> bool {
    kibitz_sdk::SHELL_TOOLS.contains(&tool)
}

pub fn of(call: &ToolCall, site: &Site<'_>) -> Effects {
    if !is_edit(&call.name) && !is_shell(&call.name) {
        return Effects::default();
    }
    let mut shell = shell::Shell::new(site);
    match (call.name.as_str(), serde_json::from_str(&call.input)) {
        ("apply_patch", Ok(Input { command: Some(patch), .. })) => shell.patch(&patch),
        (tool, Ok(Input { command: Some(line), .. })) if is_shell(tool) => shell.script(&line),
        (tool, Ok(Input { file_path: Some(path), .. })) if is_edit(tool) => {
            shell.write(&word::Word::literal(&word::with_home(&path, site.home)), Change::Content);
        }
        _ => shell.give_up("its input is not in the form that was expected"),
    }
    let mut effects = shell.effects;
    effects.edited = effects.targets.first().filter(|_| is_edit(&call.name)).map(|target| target.path.clone());
    effects.targets.sort();
    effects.targets.dedup();
    effects
}
