//! The screens captured from the real agents, as `index.tsv` describes them.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use super::{Kind, fixture};

#[derive(Clone, Debug)]
pub struct Capture {
    /// The file's name without `.ansi`.
    pub name: String,
    pub path: PathBuf,
    pub cursor: (usize, usize),
    pub cursor_visible: bool,
    pub title: String,
    pub class: String,
}

pub fn captures(kind: Kind) -> Vec<Capture> {
    let folder = fixture(kind.name()).join("screens");
    let index = fs::read_to_string(folder.join("index.tsv")).unwrap();
    let mut lines = index.lines();
    let columns = lines.next().unwrap().split('\t');
    lines
        .map(|line| {
            let row: HashMap<_, _> = columns.clone().zip(line.split('\t')).collect();
            Capture {
                name: row["file"].trim_end_matches(".ansi").into(),
                path: folder.join(row["file"]),
                cursor: (row["cursor_x"].parse().unwrap(), row["cursor_y"].parse().unwrap()),
                // Claude Code always hides the cursor, so its index has no such column.
                cursor_visible: row.get("cursor_flag") == Some(&"1"),
                title: row["title"].into(),
                class: row["class"].into(),
            }
        })
        .collect()
}

pub fn capture(kind: Kind, name: &str) -> Capture {
    captures(kind).into_iter().find(|capture| capture.name == name).unwrap_or_else(|| panic!("no capture {name}"))
}

/// The capture in which the agent asks whether it may run a command.
pub fn permission_dialog(kind: Kind) -> &'static str {
    match kind {
        Kind::Claude => "dialog-permission",
        Kind::Codex => "dialog_approval",
    }
}
