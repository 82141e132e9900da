//! Terminal input as keys and bracketed pastes.

use memchr::memmem;

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

pub enum Key {
    Char(char),
    Paste(String),
    /// An arrow or another key that is sent as an escape sequence.
    Other,
}

/// Holds back a paste, a sequence or a character until all of it has come.
#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Key> {
        self.pending.extend(bytes);
        let mut keys = Vec::new();
        while let Some((key, length)) = first_key(&self.pending) {
            keys.push(key);
            self.pending.drain(..length);
        }
        keys
    }
}

/// The key that `bytes` begin with, and its length.
fn first_key(bytes: &[u8]) -> Option<(Key, usize)> {
    if let Some(rest) = bytes.strip_prefix(PASTE_START) {
        let end = memmem::find(rest, PASTE_END)?;
        let text = String::from_utf8_lossy(&rest[..end]).replace('\r', "\n");
        return Some((Key::Paste(text), PASTE_START.len() + end + PASTE_END.len()));
    }
    match bytes {
        // A lone escape may be the start of a paste's bracket, so the Esc key is left to `Request::Interrupt`.
        [] | [0x1b] => None,
        [0x1b, b'[', rest @ ..] => Some((Key::Other, 3 + rest.iter().position(|byte| (0x40..0x7f).contains(byte))?)),
        [first, ..] => {
            let length = first.leading_ones().max(1) as usize;
            Some((Key::Char(String::from_utf8_lossy(bytes.get(..length)?).chars().next()?), length))
        }
    }
}
