//! Masks secrets in everything that leaves a session. It favours precision: what it cannot tell from
//! ordinary code it leaves alone.

mod assignments;
mod formats;

use std::ops::Range;

use kibitz_sdk::*;

/// Where a secret is, and what kind.
type Found = (Range<usize>, &'static str);

/// What a rule makes of the text at the start of a word.
enum Reading {
    Secret(Range<usize>, &'static str),
    /// This many bytes were read and hold no secret. Passing over them keeps the scan linear.
    Plain(usize),
}

struct Redact;

impl Policy for Redact {
    fn describe() -> Description {
        Description::new("redact", env!("CARGO_PKG_VERSION"), "Masks keys, tokens and passwords in outgoing text")
            .setting(
                "patterns",
                SettingKind::Texts,
                "Further regular expressions to mask: the first group, or else the match",
            )
            .asks(&["role:filter"])
    }

    fn filter(text: String) -> Result<String> {
        let mut found = built_in(&text);
        if let Some(Value::Texts(patterns)) = settings::get("patterns") {
            for (index, pattern) in patterns.iter().enumerate() {
                // The pattern may itself be a secret, so the error gives only its position.
                let invalid = |_| format!("entry {} of `patterns` is not a valid regular expression", index + 1);
                found.extend(custom(pattern, &text).map_err(invalid)?);
            }
        }
        Ok(if found.is_empty() { text } else { mask(&text, found) })
    }
}

export!(Redact);

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the start of `text` whose bytes all pass `test`.
fn run(text: &str, test: impl Fn(u8) -> bool) -> usize {
    text.bytes().position(|byte| !test(byte)).unwrap_or(text.len())
}

/// Tries every rule at the start of each word. Scanning by hand spares each hook the compiling of patterns.
fn built_in(text: &str) -> Vec<Found> {
    let (mut found, mut at, mut unread) = (Vec::new(), 0, text.len());
    loop {
        at += run(&text[at..], |byte| !is_word(byte));
        if at == text.len() {
            return found;
        }
        // The `n` of a `\n` in a quoted string is not part of the next word.
        if text[..at].ends_with('\\') && text[at..].starts_with(['n', 'r', 't']) {
            at += 1;
            continue;
        }
        let (word, after) = text[at..].split_at(run(&text[at..], is_word));
        match formats::find(&text[at..], word, after).or_else(|| assignments::find(word, after, &mut unread)) {
            Some(Reading::Secret(range, kind)) => {
                found.push((at + range.start..at + range.end, kind));
                at += range.end;
            }
            Some(Reading::Plain(length)) => at += length,
            None => at += word.len(),
        }
    }
}

fn custom(pattern: &str, text: &str) -> std::result::Result<Vec<Found>, regex::Error> {
    let regex = regex::bytes::RegexBuilder::new(pattern).unicode(false).multi_line(true).build()?;
    let matches = regex.captures_iter(text.as_bytes()).filter_map(|groups| groups.get(1).or(groups.get(0)));
    let whole = |range: Range<usize>| text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
    Ok(matches.filter(|secret| !secret.is_empty()).map(|secret| (whole(secret.range()), "pattern")).collect())
}

fn mask(text: &str, mut found: Vec<Found>) -> String {
    found.sort_by_key(|(range, _)| range.start);
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (range, kind) in found {
        if range.start >= done {
            out.extend([&text[done..range.start], "[redacted: ", kind, "]"]);
        }
        done = done.max(range.end);
    }
    out + &text[done..]
}

#[cfg(test)]
mod tests;
