//! A word of a command, as far as it is known before the command runs.

/// Stands for text that is known only then. No real argument can hold it.
pub const UNKNOWN: char = '\0';

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub text: String,
    /// Whether it has a wildcard outside quotes.
    pub glob: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), glob: false }
    }

    pub fn unknown() -> Self {
        Self { text: UNKNOWN.into(), glob: false }
    }

    pub fn is_known(&self) -> bool {
        !self.text.contains(UNKNOWN)
    }

    /// Another text, which has wildcards if this one had.
    pub fn with(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), glob: self.glob }
    }

    /// Whatever is in the folder that this names.
    pub fn contents(&self) -> Self {
        Self { text: format!("{}/*", self.text), glob: true }
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }
}

/// `path` with a leading `~` expanded.
pub fn with_home(path: &str, home: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ => path.into(),
    }
}

/// An absolute path without `.` and `..`, as `cd` reads it.
pub fn normalise(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

/// Takes the quotes off the literal pieces of one word, which the parser leaves on.
#[derive(Default)]
pub struct Unquoter {
    quote: Option<char>,
}

/// What ended a run of literal text.
pub enum Stop<'a> {
    End,
    /// A command substitution begins at the start of this text.
    Substitution(&'a str),
}

impl Unquoter {
    pub fn is_quoting(&self) -> bool {
        self.quote.is_some()
    }

    pub fn read<'a>(&mut self, mut raw: &'a str, word: &mut Word) -> Stop<'a> {
        let special = |byte: u8| matches!(byte, b'\'' | b'"' | b'\\' | b'`' | b'$' | b'<' | b'>' | b'*' | b'?' | b'[');
        while let Some(at) = raw.bytes().position(special) {
            word.text += &raw[..at];
            let (c, mut rest) = (char::from(raw.as_bytes()[at]), raw[at + 1..].chars());
            match (c, self.quote, rest.clone().next()) {
                ('\'' | '"', None, _) => self.quote = Some(c),
                _ if self.quote == Some(c) => self.quote = None,
                (_, Some('\''), _) => word.text.push(c),
                ('\\', None, Some(_)) | ('\\', _, Some('$' | '`' | '"' | '\\' | '\n')) => {
                    word.text.extend(rest.next().filter(|&escaped| escaped != '\n'));
                }
                ('`', ..) | ('$', _, Some('(')) | ('<' | '>', None, Some('(')) => {
                    return Stop::Substitution(&raw[at..]);
                }
                ('$', _, Some(next)) if next.is_ascii_alphanumeric() || "{_@*[".contains(next) => {
                    word.text.push(UNKNOWN);
                }
                _ => {
                    word.glob |= self.quote.is_none() && matches!(c, '*' | '?' | '[');
                    word.text.push(c);
                }
            }
            raw = rest.as_str();
        }
        word.text += raw;
        Stop::End
    }
}
