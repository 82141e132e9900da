//! `kibitz doctor`.

use std::process::ExitCode;

use anyhow::Result;

use super::ui;
use crate::paths::Paths;
use crate::setup::checks::{self, Finding};
use crate::text::visible;

pub fn cmd_doctor(paths: &Paths) -> Result<ExitCode> {
    let findings = checks::run(paths);
    let rows = findings.iter().map(|(hop, finding)| {
        let (word, text) = match finding {
            Finding::Sound(text) => ("ok", text),
            Finding::Note(text) => ("note", text),
            Finding::Broken { problem, .. } => ("BROKEN", problem),
        };
        [word.to_owned(), hop.clone(), visible(text)]
    });
    ui::table(["", "", ""], rows)?;
    for (hop, finding) in &findings {
        if let Finding::Broken { fix, .. } = finding {
            ui::line(format_args!("\nFirst broken hop: {hop}\nFix: {fix}"))?;
            return Ok(ExitCode::FAILURE);
        }
    }
    ui::line("\nNothing is broken.")?;
    Ok(ExitCode::SUCCESS)
}
