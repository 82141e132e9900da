//! Text as the commands print it.

use std::fmt::Write;

use kibitz_sdk::{Outcome, Text};
use serde_json::{Value, json};

/// At most `bytes` from the start of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start of a text, on one line.
pub fn preview(text: &str, bytes: usize) -> String {
    let line = head(text, bytes).split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > bytes { line + "…" } else { line }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn is_cut(text: &Text) -> bool {
    text.text.len() < text.size as usize
}

/// A stored text, with any cut or mask declared.
pub fn declared(text: &Text) -> Value {
    let mut value = json!({"text": text.text, "cut": is_cut(text)});
    if text.masked {
        value["masked"] = true.into();
    }
    value
}

/// JSON on one line. The host spells out invisible characters in what a command prints, so they are escaped here,
/// and every text comes through exactly.
pub fn json(value: &Value) -> String {
    let plain = value.to_string();
    if plain.is_ascii() {
        return plain.replace('\x7f', "\\u007f");
    }
    let mut out = String::with_capacity(plain.len());
    for c in plain.chars() {
        let filler = matches!(c, '\x7f' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}');
        if filler || !c.is_ascii() && c.escape_debug().len() > 1 {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        } else {
            out.push(c);
        }
    }
    out
}

/// The bytes that a value takes in the output, with the comma or line feed after it.
pub fn size(value: &Value) -> usize {
    json(value).len() + 1
}

pub fn print(value: &Value) -> Outcome {
    Outcome::print(&json(value))
}
