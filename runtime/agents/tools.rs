//! What the agents' tools do, by the names that hooks are given.

/// The tools that run their input's `command` in a shell.
pub const SHELL: [&str; 2] = ["Bash", "Monitor"];

/// The tools that change no file. Any other might.
pub const READING: [&str; 12] = [
    "Read",
    "Grep",
    "Glob",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "Skill",
    "TodoWrite",
    "AskUserQuestion",
    "view_image",
    "update_plan",
    "request_user_input",
];
