//! Telling a command's options from its operands, as getopt does.

use crate::word::Word;

#[derive(Default)]
pub struct Options<'a> {
    /// Each as `-x` or `--long`, with its value.
    given: Vec<(String, Option<Word>)>,
    pub operands: Vec<&'a Word>,
    /// How many operands came before a `--`, if there was one.
    pub before_dashes: Option<usize>,
}

/// A long option may be cut short.
fn means(given: &str, name: &str) -> bool {
    given == name || given.len() > 3 && name.starts_with(given)
}

impl<'a> Options<'a> {
    /// `valued` names the options that take a value. One written `-i?` takes only a value that is attached.
    pub fn new(args: &'a [Word], valued: &str) -> Self {
        Self::read(args, valued, false).0
    }

    /// The options before the first operand, and all from there on.
    pub fn leading(args: &'a [Word], valued: &str) -> (Self, &'a [Word]) {
        Self::read(args, valued, true)
    }

    fn read(args: &'a [Word], valued: &str, stop: bool) -> (Self, &'a [Word]) {
        let takes =
            |name: &str, mark| valued.split(' ').any(|own| own.strip_suffix(mark).is_some_and(|own| means(name, own)));
        let (mut options, mut rest) = (Self::default(), args.iter());
        while let [word, ..] = rest.as_slice() {
            let text = word.text.as_str();
            let is_option = text.len() > 1 && text.starts_with('-') && options.before_dashes.is_none();
            if stop && !is_option {
                break;
            }
            rest.next();
            if !is_option {
                options.operands.push(word);
            } else if text == "--" {
                options.before_dashes = Some(options.operands.len());
            } else if text.starts_with("--") {
                options.given.push(match text.split_once('=') {
                    Some((name, value)) => (name.into(), Some(word.with(value))),
                    None => (text.into(), takes(text, "").then(|| rest.next().cloned()).flatten()),
                });
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let (name, attached) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
                    let value = match attached {
                        "" if takes(&name, "") => rest.next().cloned(),
                        _ => (takes(&name, "") || takes(&name, "?")).then(|| word.with(attached)),
                    };
                    let ends = value.is_some();
                    options.given.push((name, value));
                    if ends {
                        break;
                    }
                }
            }
        }
        (options, rest.as_slice())
    }

    fn named(&self, names: &str) -> impl Iterator<Item = &Option<Word>> {
        let wanted = move |name: &str| names.split(' ').any(|own| means(name, own));
        self.given.iter().filter(move |(name, _)| wanted(name)).map(|(_, value)| value)
    }

    /// Whether any of `names`, which spaces separate, was given.
    pub fn has(&self, names: &str) -> bool {
        self.named(names).next().is_some()
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Word> {
        self.named(names).flatten()
    }
}
