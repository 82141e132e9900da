//! A command's arguments.

use std::ops::RangeInclusive;

use kibitz_sdk::{Error, Invocation, Result};

pub struct Args {
    command: String,
    words: pico_args::Arguments,
}

impl Args {
    pub fn new(command: &Invocation) -> Self {
        Self::of(&command.name, command.args.iter().map(String::as_str))
    }

    pub fn of<'a>(command: &str, words: impl Iterator<Item = &'a str>) -> Self {
        Self { command: command.into(), words: pico_args::Arguments::from_vec(words.map(Into::into).collect()) }
    }

    pub fn misuse(&self, why: impl std::fmt::Display) -> Error {
        format!("{why}; see `kibitz {} --help`", self.command).into()
    }

    /// Takes the first word, unless it is an option.
    pub fn first(&mut self) -> Option<String> {
        self.words.subcommand().ok().flatten()
    }

    /// Passes over the first word.
    pub fn verb(mut self) -> Self {
        self.first();
        self
    }

    pub fn flag(&mut self, name: &'static str) -> bool {
        self.words.contains(name)
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.words.opt_value_from_str(name).map_err(|_| self.misuse(format_args!("{name} needs a value")))
    }

    pub fn number(&mut self, name: &'static str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| self.misuse(format_args!("{name} is from {} to {}", range.start(), range.end())))
    }

    pub fn budget(&mut self) -> Result<usize> {
        Ok(self.number("--byte-budget", 1024..=256 << 10)?.unwrap_or(8192) as usize)
    }

    pub fn cursor(&mut self) -> Result<Option<u64>> {
        let cursor = self.text("--cursor")?.map(|text| text.parse());
        cursor.transpose().map_err(|_| self.misuse("--cursor takes the `next_cursor` of the page before"))
    }

    /// The one word, if any, that is left once the options have been taken.
    pub fn operand(&mut self) -> Result<Option<String>> {
        let word = self.first();
        self.finish().map(|()| word)
    }

    pub fn finish(&self) -> Result<()> {
        let left = self.words.clone().finish();
        left.first().map_or(Ok(()), |word| Err(self.misuse(format_args!("unexpected `{}`", word.to_string_lossy()))))
    }
}
