//! `/tee`, which `forward` acts on in the host and `relay` in the reviewer.

use kibitz_sdk::{Heading, Message, Turn};

/// At a `prompt` event whose prompt is tagged `tee`, the message that puts it to the other agent too.
pub fn message(turn: &Turn, target: &str) -> Option<Message> {
    let prompt = turn.prompts.last().filter(|prompt| prompt.has_tag("tee") && !prompt.text.is_empty())?;
    let key = Some(format!("tee\n{}\n{}", turn.id, prompt.text));
    (!turn.muted).then(|| Message { key, ..Message::to(target).section(Heading::User, &prompt.text) })
}
