//! Whose a command in the agents' settings is. Only one that does nothing else is kibitz's to replace or remove.

use std::path::Path;

use crate::command::line;
use crate::files;

/// Whether the shell line `command` runs one of `programs`, and no other.
pub fn only_runs(command: &str, programs: &[&str]) -> bool {
    let substitutes = ["$(", "`", "<(", ">("].iter().any(|mark| command.contains(mark));
    !substitutes && line::simple(command).is_some_and(|words| starts(&words, programs))
}

/// Whether `words` start one of `programs`, directly or through `env` or an interpreter.
pub fn starts(words: &[String], programs: &[&str]) -> bool {
    let is_option = |word: &&String| word.starts_with('-') || word.split('/').next().is_some_and(|it| it.contains('='));
    let mut names = words.iter().filter(|word| !is_option(word)).map(|word| files::name(Path::new(word)));
    names.find(|name| !matches!(*name, "exec" | "env" | "python" | "python3")).is_some_and(|it| programs.contains(&it))
}

/// Whether any word of `text` is one of `programs`, or a path to it.
pub fn names(text: &str, programs: &[&str]) -> bool {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c));
    words.filter_map(|word| word.rsplit('/').next()).any(|name| programs.contains(&name))
}
