//! The draft, and what each agent does to a paste.

use crate::support::Kind;

const WRAPPER_START: &str = "<pasted_content id=\"b802\">\n";
const WRAPPER_END: &str = "\n</pasted_content id=\"b802\">";

#[derive(Default)]
pub struct Composer {
    /// For each key or paste, the text that is submitted and the text that is shown.
    pieces: Vec<(String, String)>,
    pastes: usize,
}

impl Composer {
    pub fn push(&mut self, text: &str) {
        self.pieces.push((text.into(), text.into()));
    }

    pub fn paste(&mut self, kind: Kind, text: &str) {
        self.pastes += 1;
        let (length, breaks) = (text.chars().count(), text.matches('\n').count());
        match kind {
            // A leading `!` puts the composer in shell mode, however long the paste.
            _ if self.pieces.is_empty() && text.starts_with('!') => self.push(text),
            Kind::Claude if breaks >= 3 || length > 800 => self.pieces.push((
                format!("\n\n{WRAPPER_START}{}{WRAPPER_END}\n", text.replace('\t', "    ").trim_end()),
                format!("[Pasted text #{} +{breaks} lines]", self.pastes),
            )),
            Kind::Claude => self.push(&text.replace('\t', "    ")),
            Kind::Codex if length > 1000 => self.pieces.push((text.into(), format!("[Pasted Content {length} chars]"))),
            Kind::Codex => self.push(text),
        }
    }

    pub fn backspace(&mut self) {
        self.pieces.pop();
    }

    pub fn clear(&mut self) {
        self.pieces.clear();
    }

    pub fn text(&self) -> String {
        self.pieces.iter().map(|(text, _)| text.as_str()).collect()
    }

    pub fn shown(&self) -> String {
        self.pieces.iter().map(|(_, shown)| shown.as_str()).collect()
    }
}

/// A prompt as its sender wrote it.
pub fn unwrapped(prompt: &str) -> String {
    prompt.replace(WRAPPER_START, "").replace(WRAPPER_END, "").trim().into()
}
