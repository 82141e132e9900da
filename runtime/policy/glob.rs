//! The scope of a `files` grant.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use glob::{MatchOptions, Pattern};

use crate::text::one_line;

/// A pattern for paths relative to a project's root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob(Pattern);

/// Whether `path` can only name something under the folder it is relative to.
pub fn is_plain(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Glob {
    pub fn everything() -> Self {
        Self(Pattern::new("**").expect("that is a pattern"))
    }

    pub fn covers(&self, path: &str) -> bool {
        self.0.matches_with(path, MatchOptions { require_literal_separator: true, ..MatchOptions::new() })
    }

    /// The deepest folder that holds every match.
    pub fn folder(&self) -> &str {
        let fixed = self.0.as_str().split(['*', '?', '[']).next().unwrap_or_default();
        fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl FromStr for Glob {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Matching backtracks, so the wildcards are counted.
        let modest = text.len() <= 200 && text.matches('*').count() <= 5 && one_line(text, 200) == text;
        let pattern = Pattern::new(text).ok().filter(|_| modest && is_plain(text));
        pattern.map(Self).with_context(|| {
            format!("`{}` is not a glob within the project, such as `docs/**/*.md`", one_line(text, 40))
        })
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_str())
    }
}
