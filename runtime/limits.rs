//! Every limit that the manual states. The tests drive them from here.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Fuel (roughly, instructions) for one call into a guest.
pub const FUEL: u64 = 200_000_000;
/// Further fuel for each byte of conversation that the guest is handed, up to [`MESSAGE_BYTES`].
pub const FUEL_PER_BYTE: u64 = 5000;
/// Time for one call into a guest, computing or waiting, but not the host's reading of the transcript.
pub const CALL_TIME: Duration = Duration::from_millis(800);
/// All the linear memories of one instance together.
pub const MEMORY_BYTES: usize = 128 * MIB;
/// All the tables of one instance together.
pub const TABLE_ELEMENTS: usize = 100_000;
/// Core instances in one component. The same number bounds its tables and memories.
pub const INSTANCES: usize = 64;
pub const STACK_BYTES: usize = 512 * KIB;
/// A component file.
pub const MODULE_BYTES: usize = 64 * MIB;
/// What a guest may pass to the host at once, as arguments or as a return value.
pub const TRANSFER_BYTES: usize = 16 * MIB;
/// A policy's description, skills included.
pub const DESCRIPTION_BYTES: usize = 256 * KIB;
/// Each list in a description.
pub const DESCRIPTION_ITEMS: usize = 64;
/// Capability calls in one call into a guest.
pub const HOST_CALLS: usize = 500;
/// A verdict's text.
pub const VERDICT_BYTES: usize = 64 * KIB;
/// The contexts of one event together, as far as Claude Code is sure to show them whole.
pub const CONTEXT_BYTES: usize = 10_000;
/// Turns that one `transcript.recent` returns.
pub const RECENT_TURNS: usize = 100;
/// Messages queued in one call.
pub const SENDS: usize = 8;
pub const SECTIONS: usize = 16;
/// A message as a guest hands it over.
pub const MESSAGE_BYTES: usize = 8 * MIB;
/// A message as it is typed. A longer one is cut in the middle.
pub const TYPED_BYTES: usize = 200_000;
/// One scope of one policy's stash, and also what one call may write.
pub const STASH_BYTES: usize = 4 * MIB;
pub const STASH_KEYS: usize = 256;
/// Random bytes that one `facts.random` returns.
pub const RANDOM_BYTES: usize = 256;
/// A project's file that a guest reads, and a table of one.
pub const FILE_BYTES: usize = 4 * MIB;
pub const LISTED_FILES: usize = 2000;
/// The end of a failed tool call's output.
pub const TOOL_ERROR_BYTES: usize = 4000;
/// A record in the project, and its structured part.
pub const RECORD_BYTES: usize = 8 * MIB;
pub const RECORD_DATA_BYTES: usize = 256 * KIB;
/// A policy that can read records has fuel as if it had been handed this much more conversation.
pub const RECORD_FUEL_BYTES: usize = 512 * KIB;
/// Writes to records, the texts in those, and locks, in one call.
pub const RECORD_WRITES: usize = 64;
pub const RECORD_TEXTS: usize = 8192;
pub const RECORD_LOCKS: usize = 16;
/// One call's waiting for those locks.
pub const RECORD_LOCK_TIME: Duration = Duration::from_secs(5);
/// One reading of records. As JSON, a record can take six times its size.
pub const PAGE_RECORDS: usize = 1000;
pub const PAGE_BYTES: u64 = 64 * MIB as u64;
/// Log lines in one call, and the characters kept of each.
pub const NOTES: usize = 16;
pub const NOTE_CHARS: usize = 300;
/// Timers that one policy has pending in one session.
pub const TIMERS: usize = 8;
pub const TIMER_NOTE_BYTES: usize = 256 * KIB;
pub const TIMER_DELAY: std::ops::RangeInclusive<Duration> = Duration::from_millis(50)..=DAY;

/// Messages waiting for one pane. As many failed or unconfirmed ones are kept beside them.
pub const QUEUE_MESSAGES: usize = 500;
/// A command carried out of an agent's sandbox. Codex cuts a tool's output at about 40 KB.
pub const REQUEST_BYTES: usize = 36_000;
/// A hook's payload, and one line of a transcript.
pub const INPUT_BYTES: usize = 256 * MIB;
/// A config file.
pub const CONFIG_BYTES: usize = MIB;
/// The log, and the audit log, each of which also keeps one older file of this size.
pub const LOG_BYTES: u64 = MIB as u64;
/// How long unused sessions, finished messages and the stashes of sessions, panes and pairs are kept.
pub const STATE_AGE: Duration = DAY.saturating_mul(14);

/// Waiting for a hook's payload, for tmux, or for a transcript to be read.
pub const IO_TIME: Duration = Duration::from_secs(3);
/// Waiting for an agent to write a turn that it has already reported.
pub const FLUSH_TIME: Duration = Duration::from_millis(400);
