//! What can call a message off once it is queued: the kill switch, its policy, and for a clear any doubt at all.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::outbox::Message;
use crate::agents::screen::{Composer, Hold};
use crate::paths::Paths;
use crate::policy::grant::{Grant, Target};
use crate::sandbox::wit::handler::{Event, Notice};
use crate::session;

/// A file at either path keeps policies from typing into their own panes. `kibitz halt` makes the first, and a person
/// could take either folder for the state folder.
pub fn halt_paths(paths: &Paths) -> [PathBuf; 2] {
    [paths.state.with_file_name("STOP"), paths.state.join("STOP")]
}

/// Also true when that cannot be told.
pub fn is_halted(paths: &Paths) -> bool {
    let absent = |path: &PathBuf| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    !halt_paths(paths).iter().all(absent)
}

/// Why the host will not type `message`, whatever the pane shows.
pub(super) fn objection(paths: &Paths, message: &Message) -> Option<&'static str> {
    let in_pane = || session::of_pane(paths, message.from.own()).map(|(_, session)| session);
    if message.target == Target::Own && is_halted(paths) {
        Some("kibitz is halted")
    } else if message.check.as_ref().is_some_and(|check| in_pane().as_ref() != Some(&check.session)) {
        Some("the pane has gone on to another session")
    } else {
        None
    }
}

/// Why a clear must not wait for `composer` to be idle. It waits for a turn, and for nothing that shows a user at work.
pub(super) fn objection_to_clear(composer: &Composer) -> Option<Hold> {
    match composer {
        Composer::Draft { busy: true, .. } | Composer::Unusable(Hold::Dialog) => None,
        other => other.hold(),
    }
}

/// Asks the policy, if it wanted to be asked. Anything but a clear yes is a no.
pub(super) fn is_confirmed(paths: &Paths, message: &Message) -> bool {
    let grant = if message.clears { Grant::Clear } else { Grant::Send(Target::Own) };
    let event = |note| Event::Other(Notice { name: "before-typing".into(), detail: Some(note) });
    let ask = |check: crate::callback::Callback| check.call(paths, &grant, event).ok().flatten();
    message.check.clone().is_none_or(|check| ask(check).is_some_and(|done| done.confirmed))
}
