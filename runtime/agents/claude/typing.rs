//! What Claude Code makes of the text and the keys that are typed into it.

/// Each of these, as a word of a prompt, changes how the turn is run.
const KEYWORDS: [&str; 4] = ["ultrathink", "ultracode", "ultraplan", "ultrareview"];

/// Ends a paste, and is trimmed.
pub const PASTE_ENDING: char = ' ';

/// Enter would answer a dialog, and a busy agent can open one at any moment.
pub fn submit_key(busy: bool) -> Option<&'static str> {
    (!busy).then_some("\r")
}

/// Whether Claude Code would act on the ASCII character `sign`, between these two texts.
pub fn acts_on(before: &str, sign: u8, after: &str) -> bool {
    match sign {
        b'@' => attaches_file(before, after),
        b'.' => ends_image_path(after),
        b'u' | b'U' => begins_keyword(before, after),
        _ => false,
    }
}

fn begins_keyword(before: &str, after: &str) -> bool {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is = |tail: &str| {
        after
            .split_at_checked(tail.len())
            .is_some_and(|(own, rest)| own.eq_ignore_ascii_case(tail) && !rest.starts_with(in_word))
    };
    !before.ends_with(in_word) && KEYWORDS.iter().any(|keyword| is(&keyword[1..]))
}

/// Claude Code reads the file that an `@` at the start of a word names.
fn attaches_file(before: &str, after: &str) -> bool {
    let word = after.split(char::is_whitespace).next().unwrap_or_default();
    before.ends_with(|c: char| c.is_whitespace() || "。、？！".contains(c))
        && (word.starts_with('"') || word.contains(char::is_alphanumeric))
}

/// Claude Code takes a pasted line that ends like an image's path for a dropped file, and then loses the submit key.
fn ends_image_path(after: &str) -> bool {
    let extension = ["png", "jpg", "jpeg", "gif", "webp"]
        .into_iter()
        .find(|own| after.get(..own.len()).is_some_and(|start| start.eq_ignore_ascii_case(own)));
    extension.is_some_and(|extension| {
        let rest = &after[extension.len()..];
        let rest = rest.strip_prefix(['"', '\'']).unwrap_or(rest);
        let next = rest.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
        next.is_empty()
            || next.starts_with('\n')
            || next.len() < rest.len() && (next.starts_with('/') || next.get(1..3) == Some(":\\"))
    })
}
