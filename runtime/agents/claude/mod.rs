//! Claude Code.

pub(super) mod entry;
pub mod prompt;
pub mod registry;
mod skim;
pub mod turns;
pub(super) mod typing;

use std::path::{Path, PathBuf};

pub(super) use entry::edited_file;

use super::screen::{Composer, Hold, Screen};
use crate::files;
use crate::ids::SessionId;

pub fn find_transcript(home: &Path, session: &SessionId) -> Option<PathBuf> {
    let name = format!("{session}.jsonl");
    let candidates = files::entries(&home.join("projects")).map(|project| project.join(&name));
    candidates.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max().map(|(_, path)| path)
}

/// The folder at or above `cwd` whose name the transcript is filed under. Claude Code files it anew when the session
/// moves (`/cd`, a worktree), but not when it is resumed elsewhere.
pub fn filed_under<'a>(cwd: &'a Path, transcript: Option<&Path>) -> Option<&'a Path> {
    let name = transcript.and_then(Path::parent).map_or("", files::name);
    let is_named = |dir: &&Path| {
        let spell = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
        dir.to_string_lossy().encode_utf16().map(spell).eq(name.bytes())
    };
    cwd.ancestors().find(is_named)
}

/// Whether these arguments ask for print mode, alone or among other short flags.
pub fn is_headless(args: &[String]) -> bool {
    let prints = |flags: &str| flags == "-print" || flags.trim_start_matches('c').starts_with('p');
    args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.strip_prefix('-')).any(prints)
}

/// The worktree that holds `dir`, if Claude Code made it.
pub fn checkout(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|dir| dir.parent().is_some_and(|parent| parent.ends_with(".claude/worktrees")))
}

/// The composer lies between the rules above and below the cursor. A no-break space follows its prompt,
/// where old prompts and menu rows have a plain one.
pub fn composer(screen: &Screen) -> Composer {
    if screen.title.ends_with("claude agents") {
        return Composer::Unusable(Hold::OtherView);
    }
    let above = (0..screen.cursor_y).rev().find(|&y| screen.is_rule(y));
    let below = (screen.cursor_y + 1..screen.height()).find(|&y| screen.is_rule(y));
    let (Some(above), Some(below)) = (above, below) else { return Composer::Unusable(screen.dialog_or_unknown()) };
    let first = screen.row(above + 1);
    if first.starts_with("!\u{a0}") {
        return Composer::Unusable(Hold::ShellMode);
    }
    if !first.starts_with("❯\u{a0}") {
        return Composer::Unusable(screen.dialog_or_unknown());
    }
    if (above.saturating_sub(2)..above).any(|y| screen.row(y).contains("Send or clear your message")) {
        return Composer::Unusable(Hold::Dialog);
    }

    // A suggestion is dim, except for the cell under the cursor. That cell alone could be either.
    let cells = &screen.cells(above + 1)[2..];
    let rest = || cells.iter().skip(1).filter(|cell| cell.c != ' ');
    let blank_cursor = cells.first().is_none_or(|cell| cell.c == ' ' || cell.dim);
    let empty = rest().all(|cell| cell.dim) && (blank_cursor || rest().next().is_some());
    // A narrow pane cuts the footer short, so a cut one may be hiding the sign of a running turn. That is no
    // reason to mind a cut status line, which stands above the row of hints.
    let footer: Vec<_> =
        (below + 1..screen.height()).map(|y| screen.row(y)).filter(|row| !row.trim().is_empty()).collect();
    let hints = footer.iter().find(|row| row.trim_start().starts_with(['⏸', '⏵'])).or(footer.last());
    let is_cut = |row: &String| row.trim_end().ends_with('…') && !row.contains('?');
    let busy = footer.iter().any(|row| row.contains("esc to i")) || hints.is_some_and(is_cut);
    if below > above + 2 || screen.cursor_x != 2 || !empty {
        return Composer::Draft { text: screen.composer_text(above + 1..below), busy };
    }
    Composer::Empty { busy }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transcripts_folder_is_found_at_or_above_the_shells() {
        for (cwd, filed, folder) in [
            ("/my_app/vendor/lib", "-my-app", Some("/my_app")),
            ("/é🙂/src", "----", Some("/é🙂")),
            ("/my_app/.claude/worktrees/w/src", "-my-app--claude-worktrees-w", Some("/my_app/.claude/worktrees/w")),
            ("/added", "-my-app", None),
        ] {
            let transcript = Path::new("/projects").join(filed).join("id.jsonl");
            assert_eq!(filed_under(Path::new(cwd), Some(&transcript)), folder.map(Path::new));
        }
    }
}
