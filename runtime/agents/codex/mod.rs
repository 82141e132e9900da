//! Codex.

pub mod call;
pub mod rollout;
pub(super) mod typing;

use std::path::{Path, PathBuf};

use super::screen::{Composer, Hold, Screen};
use crate::files;
use crate::ids::SessionId;

/// Every rollout under the `YYYY/MM/DD` folders of `sessions`, newest first, by the name that it has unpacked.
fn rollouts(sessions: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fn newest_first(dir: PathBuf) -> impl Iterator<Item = PathBuf> {
        let mut paths: Vec<_> = files::entries(&dir).collect();
        paths.sort_unstable();
        paths.into_iter().rev()
    }
    let days = newest_first(sessions.to_owned()).flat_map(newest_first).flat_map(newest_first);
    let ends = |path: &Path, ending: &str| path.extension().is_some_and(|extension| extension == ending);
    let unpacked = move |path: PathBuf| if ends(&path, "zst") { path.with_extension("") } else { path };
    days.flat_map(newest_first).map(unpacked).filter(move |path| ends(path, "jsonl"))
}

/// The newest rollout of a thread. A rewind starts another, with more after the thread's id in its name.
pub fn find_rollout(sessions: &Path, thread: &str) -> Option<PathBuf> {
    let (whole, continued) = (format!("-{thread}.jsonl"), format!("-{thread}_"));
    rollouts(sessions).find(|path| files::name(path).ends_with(&whole) || files::name(path).contains(&continued))
}

/// Whether a pane's title names `session`, as it does with `thread-id` in `tui.terminal_title`.
pub fn title_names(title: &str, session: &SessionId) -> bool {
    session.as_str().get(..29).is_some_and(|start| title.contains(start))
}

/// Whether these arguments name a subcommand that has no terminal interface.
pub fn is_headless(args: &[String]) -> bool {
    const TAKE_A_VALUE: &str = "-a --ask-for-approval -c --config -C --cd -i --image -m --model -p --profile \
        -s --sandbox --add-dir --disable --enable --env --local-provider --remote --remote-auth-token-env";
    let mut args = args.iter().map(String::as_str).take_while(|arg| *arg != "--");
    while let Some(arg) = args.next() {
        if !arg.starts_with('-') {
            return matches!(arg, "exec" | "e" | "review" | "app-server" | "mcp-server");
        }
        if TAKE_A_VALUE.split(' ').any(|option| option == arg) {
            args.next();
        }
    }
    false
}

/// The composer is empty when the cursor is just after its prompt, on a dim placeholder.
pub fn composer(screen: &Screen) -> Composer {
    let y = screen.cursor_y;
    let is_margin = |y: &usize| screen.cells(*y).first().is_none_or(|cell| cell.c == ' ');
    let first = (0..=y).rev().find(|y| !is_margin(y)).filter(|_| screen.cursor_visible);
    let Some((first, cells)) = first.map(|first| (first, screen.cells(first))) else {
        return Composer::Unusable(screen.dialog_or_unknown());
    };
    match cells[0].c {
        // The second is for the highest reasoning effort.
        '›' | '»' => {}
        '!' => return Composer::Unusable(Hold::ShellMode),
        _ => return Composer::Unusable(screen.dialog_or_unknown()),
    }
    let spinner = screen.title.starts_with(|c| matches!(c, '\u{2800}'..='\u{28ff}' | '['));
    // Without animations there is no spinner, and the hint moves to the footer while a reply streams.
    let mut around = (first.saturating_sub(8)..first).chain(y + 1..screen.height());
    let busy = spinner || around.any(|y| screen.row(y).contains("esc to interrupt"));
    if first != y || screen.cursor_x != 2 || !cells.get(2).is_some_and(|cell| cell.dim) {
        return Composer::Draft { text: screen.composer_text(first..y + 1), busy };
    }
    // A provisional composer is drawn before the start-up dialogs. Under it are key hints, but neither the status
    // line nor the figure that stands in for one, and the title does not name a thread yet.
    let footer = (y + 1..screen.height()).filter(|&y| !screen.is_rule(y)).map(|y| screen.row(y));
    let footer: Vec<_> = footer.filter(|row| !row.trim().is_empty()).collect();
    if footer.len() < 2 && !footer.concat().contains('%') && !screen.title.contains(" | ") {
        return Composer::Unusable(Hold::Starting);
    }
    Composer::Empty { busy }
}
