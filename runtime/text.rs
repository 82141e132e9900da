//! Making other people's text safe to show or type.

use std::fmt::Write;

/// Characters that show nothing, yet reorder or hide text, or make an agent refuse a prompt.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{80}'..='\u{9f}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Joiners and variation selectors, which emoji and several scripts need, but ASCII never does.
fn is_joiner(c: char) -> bool {
    matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}')
}

/// `text` with every kind of line break as `\n`, and every other control or invisible character but tab
/// spelled out, so that it does nothing in a terminal or a composer.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            ' '..='~' | '\n' | '\t' => out.push(c),
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => out.push('\n'),
            '\0'..='\x1f' => out.extend(char::from_u32(0x2400 + u32::from(c))),
            '\x7f' => out.push('\u{2421}'),
            _ if is_invisible(c) || is_joiner(c) && !joins(&out, chars.peek()) => {
                let _ = write!(out, "<U+{:04X}>", u32::from(c));
            }
            _ => out.push(c),
        }
    }
    out
}

fn joins(before: &str, next: Option<&char>) -> bool {
    let keycap = next == Some(&'\u{20e3}');
    before.ends_with(|c: char| !c.is_whitespace() && (keycap || !c.is_ascii()))
}

/// [`visible`] text on one line of at most `max_chars`, for a log, a table or an error.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let end = text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
    let mut line = visible(&text[..end]).replace(['\n', '\t'], " ");
    if end < text.len() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_spelled_out() {
        assert_eq!(visible("a\x1b[201~\x03\0\x7f\u{9b}\u{202e}b"), "a␛[201~␃␀␡<U+009B><U+202E>b");
        assert_eq!(visible("a\r\nb\rc\u{2028}d\te"), "a\nb\nc\nd\te");
        assert_eq!(visible("US\u{200d}ER"), "US<U+200D>ER");
    }

    #[test]
    fn emoji_and_scripts_that_need_joiners_are_unchanged() {
        for text in ["👨‍👩‍👧 ❤️‍🔥 1️⃣", "می‌خواهم", "שלום 日本語 e\u{301}"] {
            assert_eq!(visible(text), text);
        }
    }
}
