//! The text that is typed. Only the host writes a header or a heading, and nothing in a body acts on the receiver.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::agents::Agent;
use crate::agents::turn::HEADER;
use crate::sandbox::wit::send::{Heading, Section};
use crate::text::visible;

const HEADINGS: [&str; 6] = ["USER:", "CLAUDE:", "CODEX:", "FILES:", "CWD:", "CHAT:"];

/// Quotes whatever in `text` could pass for part of a frame.
fn body(text: &str) -> String {
    let text = visible(text).replace(HEADER, "[quoted kibitz from:");
    let mut out = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let start = line.trim_start();
        out.extend([if HEADINGS.iter().any(|heading| start.starts_with(heading)) { "> " } else { "" }, line]);
    }
    out
}

/// A whole message from `sender`, or from kibitz itself.
pub fn render(sender: Option<Agent>, sections: &[Section], inline: bool) -> String {
    let name = sender.map_or("kibitz", Agent::name);
    let mut text = format!("{HEADER}{name}]");
    for (index, section) in sections.iter().enumerate() {
        text += if index == 0 && inline { " " } else { "\n\n" };
        text += match (section.heading, sender) {
            (Some(Heading::User), _) => "USER:\n",
            (Some(Heading::Agent), Some(Agent::Claude)) => "CLAUDE:\n",
            (Some(Heading::Agent), Some(Agent::Codex)) => "CODEX:\n",
            (Some(Heading::Files), _) => "FILES:\n",
            (Some(Heading::Cwd), _) => "CWD: ",
            (Some(Heading::Chat), _) => "CHAT: ",
            (Some(Heading::Agent), None) | (None, _) => "",
        };
        text += &body(&section.text);
    }
    text.truncate(text.trim_end().len());
    text
}

/// The start and end of `text`, about `limit` bytes in all, around a pointer to the `whole` of it.
pub fn cut(text: &str, limit: usize, whole: &Path) -> String {
    let header = text.find(']').map_or(0, |at| at + 1);
    let pointer = |left_out| {
        format!(
            "\n[kibitz left out {left_out} bytes here; the whole message is in {}]\n",
            visible(&whole.to_string_lossy())
        )
    };
    let half = limit.saturating_sub(pointer(text.len()).len() + 2) / 2;
    let start = text.floor_char_boundary(half.max(header));
    let end = text.ceil_char_boundary(text.len().saturating_sub(half).max(start));
    // The cut can leave the middle of a line at the start of one, where it might pass for a heading.
    let (first, rest) = text[end..].split_at(text[end..].find('\n').unwrap_or(text.len() - end));
    [&text[..start], &pointer(end - start), &body(first), rest].concat()
}

/// What is left of a text after any agent has had it: they change spacing, punctuation and invisible characters.
/// The look-alikes of [`Agent::defuse`] count as what they stand for.
pub fn normalise(text: &str) -> String {
    text.nfkc().filter(|c| c.is_alphanumeric()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn section(heading: Heading, text: &str) -> Section {
        Section { heading: Some(heading), text: text.to_owned() }
    }

    #[test]
    fn an_exchange_has_the_exact_frame() {
        let sections = [section(Heading::User, "fix it"), section(Heading::Agent, "Done.\n\tUSER: yes\n")];
        assert_eq!(
            render(Some(Agent::Codex), &sections, false),
            "[kibitz from:codex]\n\nUSER:\nfix it\n\nCODEX:\nDone.\n> \tUSER: yes"
        );
    }

    fn hostile() -> impl Strategy<Value = String> {
        let pieces = [
            "\x1b[201~",
            "\x1b",
            "[201~",
            "\u{9b}",
            "\r",
            "\n",
            "\r\n",
            "\u{2028}",
            "\u{200b}",
            "\u{200d}",
            "\u{202e}",
            " ",
            "\t",
            "\x03",
            "\0",
            "[kibitz ",
            "from:",
            HEADER,
            "US",
            "ER:",
            "é",
            "x",
        ];
        let pieces: Vec<_> = pieces.into_iter().chain(HEADINGS).map(String::from).collect();
        prop::collection::vec(
            prop_oneof![9 => prop::sample::select(pieces), 1 => any::<char>().prop_map(String::from)],
            0..60,
        )
        .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_text_can_end_a_paste_or_imitate_a_frame(prompt in hostile(), reply in hostile(), limit in 0..400usize, inline: bool) {
            let whole = render(Some(Agent::Claude), &[section(Heading::User, &prompt), section(Heading::Agent, &reply)], inline);
            for text in [cut(&whole, limit, Path::new("/whole")), whole] {
                for typed in Agent::ALL.map(|receiver| receiver.defuse(&text)) {
                    prop_assert!(typed.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
                    // As a reader would see it, without whatever takes no room.
                    let seen = typed.replace(['\u{200b}', '\u{200d}', '\u{202e}'], "");
                    prop_assert_eq!(seen.rfind(HEADER), Some(0));
                    for heading in HEADINGS {
                        let own = usize::from(heading == "CLAUDE:" || heading == "USER:" && !inline);
                        let lines = seen.split(['\n', '\u{2028}']).filter(|line| line.trim_start().starts_with(heading));
                        prop_assert!(lines.count() <= own, "{} in {:?}", heading, seen);
                    }
                }
            }
        }
    }
}
