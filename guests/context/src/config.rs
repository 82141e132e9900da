//! The settings, and their defaults.

use kibitz_sdk::*;

/// A setting's name, its default and its meaning.
pub struct Key<T>(&'static str, T, &'static str);

pub const WINDOW: Key<u64> =
    Key("window", 0, "Tokens in the window, for when the agent gives no percentage; 0 is unknown");
pub const CATCH_UP_DELAY: Key<u64> = Key("catch_up_seconds", 4, "From a session's start to its catch-up prompt");
pub const CLEAR_DELAY: Key<u64> = Key("clear_seconds", 3, "The least time from `kibitz clear` to the clear");
pub const PASS_LIFE: Key<u64> = Key("pass_seconds", 1800, "How long a pass lasts, and how long a clear may wait");
pub const BEAT: Key<u64> = Key("heartbeat_seconds", 300, "Between looks at an armed pane; 0 turns nudges off");
pub const STILL_BEATS: Key<u64> = Key("heartbeat_checks", 4, "Looks that find no change before a nudge");
pub const NUDGES: Key<u64> = Key("nudges", 3, "The most nudges without a change to the handoff or a prompt of yours");
pub const UNREAD_LIFE: Key<u64> = Key("unread_seconds", 600, "How long an unread count is shown");
pub const DEAF_AFTER: Key<u64> = Key("deaf_seconds", 600, "How long news may wait with no watcher before a warning");

pub const HANDOFF: Key<&str> =
    Key("handoff", ".kibitz/handoff.md", "The handoff, a .md file in the project's .kibitz/");
pub const CATCH_UP: Key<&str> = Key(
    "catch_up",
    "Read the handoff in {handoff}. If it opens with RESUME NOW, do that and keep going until its DONE-WHEN condition \
     holds; the kibitz-handoff skill says what to do when your context fills. If it opens with COMPLETE, or there is \
     none, say that you are ready and stop.",
    "The prompt typed after a start, clear or compaction; {handoff} is the file's path, and an empty text sends none",
);
pub const NUDGE: Key<&str> = Key(
    "nudge",
    "This pane has been still for a while. If the handoff in {handoff} has work left, carry on from it. If you are \
     finished, or waiting for the user, say so and stop.",
    "The prompt typed into a still pane; {handoff} is the file's path",
);
pub const NUDGE_REQUEST: Key<&str> = Key(
    "nudge_request",
    "This pane has been still for a while. If the user's latest request has work left, carry on with it. If you are \
     finished, or waiting for the user, say so and stop.",
    "The prompt typed into a still pane whose handoff is older than your latest prompt",
);

pub fn declare(mut description: Description) -> Description {
    for Key(name, default, about) in
        [WINDOW, CATCH_UP_DELAY, CLEAR_DELAY, PASS_LIFE, BEAT, STILL_BEATS, NUDGES, UNREAD_LIFE, DEAF_AFTER]
    {
        description = description.setting(name, SettingKind::Count, &format!("{about} (default {default})"));
    }
    let texts = [CATCH_UP, NUDGE, NUDGE_REQUEST].map(|key| (key, SettingKind::Text));
    let all = [(HANDOFF, SettingKind::File)].into_iter().chain(texts);
    all.fold(description, |all, (Key(name, _, about), kind)| all.setting(name, kind, about))
}

impl Key<u64> {
    pub fn get(&self) -> u64 {
        if let Some(Value::Count(count)) = settings::get(self.0) { count } else { self.1 }
    }

    /// A number of seconds, in milliseconds. It stops at a year, so that sums of times cannot overflow.
    pub fn millis(&self) -> u64 {
        self.get().min(365 * 86_400) * 1000
    }
}

impl Key<&str> {
    pub fn get(&self) -> String {
        if let Some(Value::Text(text)) = settings::get(self.0) { text } else { self.1.into() }
    }
}
