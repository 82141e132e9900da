//! A session's use of its context window: the transcript's count, with what the agent last told its status line.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::agents::status_line::Window;
use crate::agents::usage::{self, Usage};
use crate::files;
use crate::paths::Scratch;
use crate::scene::Scene;

/// The newest reading, and the last that the agent gave a status line. That can be an earlier one.
pub fn read(scene: &Scene) -> Result<(Usage, Option<Usage>)> {
    let counted = || {
        let agent = scene
            .agent
            .context("this is not an agent's session (neither CLAUDE_CODE_SESSION_ID nor CODEX_THREAD_ID is set)")?;
        usage::read(agent, scene.conversation().path.as_ref().context("this session has no transcript yet")?)
    };
    let Some(Window { context_window_size: window, used_percentage: percent, current_usage }) = scene.window else {
        return Ok((counted()?, last_report(scene)));
    };
    // The transcript is written in batches, so the agent's own count is the newer.
    let tokens = current_usage.map_or_else(|| counted().map(|usage| usage.tokens), Ok)?;
    ensure!(tokens > 0, "the agent has no figure yet");
    let report = Usage { tokens, window, percent };
    if let Some(path) = report_path(scene).filter(|_| last_report(scene) != Some(report)) {
        // Without it, other commands only lack a percentage.
        let _ = files::write_private(&path, &serde_json::to_vec(&report)?);
    }
    Ok((report, Some(report)))
}

fn report_path(scene: &Scene) -> Option<PathBuf> {
    Some(scene.runtime.paths.scratch(Scratch::Usage).join(scene.session.as_ref()?.as_str()))
}

fn last_report(scene: &Scene) -> Option<Usage> {
    serde_json::from_slice(&std::fs::read(report_path(scene)?).ok()?).ok()
}
