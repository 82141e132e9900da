//! Expanding a word as the shell would, and finding the commands inside it.

use rable::Node;
use rable::NodeKind::{
    self, AnsiCQuote, ArithmeticExpansion, BraceExpansion, CommandSubstitution, LocaleString, ParamExpansion,
    ParamIndirect, ProcessSubstitution, WordLiteral,
};

use crate::script;
use crate::shell::{LOST, Shell};
use crate::word::{Stop, UNKNOWN, Unquoter, Word, with_home};

/// The words that brace expansion may make of one.
const ALTERNATIVES: usize = 256;

impl Shell<'_> {
    /// Walks the substitution that `raw` starts with, and gives what follows it.
    fn substitute<'t>(&mut self, raw: &'t str) -> &'t str {
        if let Some(arithmetic) = raw.strip_prefix("$((") {
            return arithmetic;
        }
        let Some((script, rest)) = script::substitution(raw) else {
            self.give_up("a command substitution in it does not end");
            return "";
        };
        self.apart(|shell| shell.script(&script));
        rest
    }

    /// Walks the substitutions in a text in which quotes do not hide them.
    pub fn substitutions(&mut self, mut raw: &str) {
        while let Some(at) = raw.bytes().position(|byte| matches!(byte, b'\\' | b'`' | b'$')) {
            raw = match raw.as_bytes()[at..] {
                [b'\\', b'\\' | b'`' | b'$', ..] => &raw[at + 2..],
                [b'`', ..] | [b'$', b'(', ..] => self.substitute(&raw[at..]),
                _ => &raw[at + 1..],
            };
        }
    }

    /// Adds the words that `node` expands to, and walks the commands inside it.
    pub fn expand(&mut self, node: &Node, words: &mut Vec<Word>) {
        let NodeKind::Word { value, parts, .. } = &node.kind else { return };
        if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=:+,%".contains(&byte)) {
            return words.push(Word::literal(value));
        }
        let (mut unquoter, mut found) = (Unquoter::default(), vec![Word::default()]);
        // Within backticks a backslash hides one level of quoting, which the parser does not take off.
        let escaped = value.contains('`') && value.contains('\\');
        let unparsed = escaped.then(|| [Node::empty(WordLiteral { value: value.clone() })]);
        for part in unparsed.as_ref().map_or(&parts[..], |whole| whole) {
            let choices = self.part(part, value, &mut unquoter);
            let join = |word: &Word, choice: &Word| Word {
                text: [word.text.as_str(), &choice.text].concat(),
                glob: word.glob || choice.glob,
            };
            match &choices[..] {
                [only] => found.iter_mut().for_each(|word| {
                    word.text += &only.text;
                    word.glob |= only.glob;
                }),
                _ if found.len() * choices.len() > ALTERNATIVES => found = vec![Word::unknown()],
                _ => found = found.iter().flat_map(|word| choices.iter().map(|choice| join(word, choice))).collect(),
            }
        }
        for word in &mut found {
            // After `=` too, as in `of=~/file`.
            let at = value
                .find('~')
                .filter(|&at| at == 0 || value[..at].ends_with('=') && !value[..at].contains(['"', '\'']));
            if let Some((start, path)) =
                at.and_then(|at| word.text.split_at_checked(at)).filter(|(_, path)| path.starts_with('~'))
            {
                let path = with_home(path, if self.reassigned { LOST } else { self.site.home });
                word.text =
                    format!("{start}{}", path.strip_prefix('~').map_or(path.clone(), |other| format!("{LOST}{other}")));
            }
        }
        words.append(&mut found);
    }

    /// The texts that one part of the word `whole` may give.
    fn part(&mut self, part: &Node, whole: &str, unquoter: &mut Unquoter) -> Vec<Word> {
        let mut word = Word::default();
        match &part.kind {
            WordLiteral { value } | LocaleString { content: value, .. } => {
                let mut raw = value.as_str();
                while let Stop::Substitution(at) = unquoter.read(raw, &mut word) {
                    word.text.push(UNKNOWN);
                    raw = self.substitute(at);
                }
            }
            AnsiCQuote { decoded, .. } => word.text.clone_from(decoded),
            BraceExpansion { content } if unquoter.is_quoting() => word.text.clone_from(content),
            BraceExpansion { content } => {
                self.substitutions(content);
                let inner = content.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(content);
                match inner {
                    _ if inner.contains(['{', '$', '`', '"', '\'', '\\', '~']) => word.text.push(UNKNOWN),
                    _ if inner.contains(',') => {
                        let choice = |text: &str| Word { text: text.into(), glob: text.contains(['*', '?']) };
                        return inner.split(',').map(choice).collect();
                    }
                    _ => (word.text, word.glob) = ("*".into(), true),
                }
            }
            ParamExpansion { param, op: None, .. } if !self.reassigned && param == "HOME" => {
                word.text += self.site.home
            }
            ParamExpansion { param, op: None, .. } if !self.reassigned && param == "PWD" && self.cwd.len() == 1 => {
                word.text += &self.cwd[0];
            }
            ProcessSubstitution { command, .. } => {
                self.apart(|shell| shell.nested(|shell| shell.walk(command)));
                word.text += "/dev/fd/63";
            }
            other => {
                match other {
                    CommandSubstitution { command, .. } => {
                        self.apart(|shell| shell.nested(|shell| shell.walk(command)))
                    }
                    ParamExpansion { param, op, arg } | ParamIndirect { param, op, arg } => {
                        [param].into_iter().chain(op).chain(arg).for_each(|text| self.substitutions(text));
                    }
                    // Its tree does not keep the commands in it.
                    ArithmeticExpansion { .. } if whole.len() < 4096 => self.substitutions(whole),
                    _ => {}
                }
                word.text.push(UNKNOWN);
            }
        }
        vec![word]
    }
}
