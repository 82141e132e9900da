//! Reading the lines that make up most of a long turn without parsing them.
//!
//! This knows how Claude Code lays out a tool's call, its result and an attachment. It gives up on any other
//! layout, and on any line with more to say than its links, and then the line is parsed. Quotes inside JSON
//! strings are escaped, so conversation text can never match what is searched for.

use super::entry::{Call, Entry, Kind, Parent, Said, is_notable};
use crate::agents::json::{head, split_at, until_quote};

/// The plain string that follows `opening` at the start of `bytes`, and what comes after its closing quote.
fn field<'a>(bytes: &'a [u8], opening: &str) -> Option<(&'a str, &'a [u8])> {
    let rest = bytes.strip_prefix(opening.as_bytes())?;
    until_quote(rest).map(|value| (value, &rest[value.len() + 1..]))
}

pub fn skim(line: &[u8]) -> Option<Entry> {
    let (parent, rest) = field(line.strip_suffix(b"}")?, "{\"parentUuid\":\"")?;
    let rest = rest.strip_prefix(b",\"isSidechain\":false,")?;
    let (uuid, turn, kind) = match field(rest, "\"promptId\":\"") {
        Some((turn, rest)) => result(rest).map(|(uuid, kind)| (uuid, turn.parse().ok(), kind)),
        None => attachment(rest).or_else(|| call(rest)).map(|(uuid, kind)| (uuid, None, kind)),
    }?;
    Some(Entry { uuid: Some(uuid.to_owned()), parent: Parent::Uuid(parent.to_owned()), turn, kind })
}

fn attachment(rest: &[u8]) -> Option<(&str, Kind)> {
    let (_, rest) = field(rest, "\"attachment\":{\"type\":\"").filter(|(kind, _)| *kind != "queued_command")?;
    Some((until_quote(split_at!(rest, "},\"type\":\"attachment\",\"uuid\":\"")?.1)?, Kind::Other))
}

fn result(rest: &[u8]) -> Option<(&str, Kind)> {
    let (call, rest) =
        field(rest, ",\"type\":\"user\",\"message\":{\"role\":\"user\",\"content\":[{\"tool_use_id\":\"")?;
    let (content, rest) = split_at!(rest, "}]},\"uuid\":\"")?;
    let several = split_at!(content, "\"tool_use_id\":\"").is_some();
    // The first stands for both `taskId` and `backgroundTaskId`.
    let about_task =
        split_at!(rest, "askId\":\"").or(split_at!(rest, "\"agentId\":\"")).or(split_at!(rest, "\"task_id\":\""));
    let calls = vec![(call.parse().ok()?, !content.ends_with(b"\"is_error\":true"))];
    (!several && about_task.is_none())
        .then_some((until_quote(rest)?, Kind::Results { calls, tasks: Vec::new(), about: None }))
}

fn call(rest: &[u8]) -> Option<(&str, Kind)> {
    let (before, _) = split_at!(head(rest.strip_prefix(b"\"message\":{")?), "\"content\":[{\"type\":\"tool_use\"")?;
    let (id, rest) =
        field(&rest["\"message\":{".len() + before.len()..], "\"content\":[{\"type\":\"tool_use\",\"id\":\"")?;
    let (_, rest) = field(rest, ",\"name\":\"").filter(|(name, _)| !is_notable(name))?;
    let (message, rest) = split_at!(rest, ",\"type\":\"assistant\",\"uuid\":\"")?;
    let call = Call { id: id.parse().ok()?, edits: None, steers: None, stops: None };
    let said = Said { message: None, text: String::new(), calls: vec![call], last: false, error: false };
    split_at!(message, "},{\"type\":\"").is_none().then_some((until_quote(rest)?, Kind::Said(said)))
}
