//! One view of the dashboard. The host makes two, and each policy may offer one as JSON.

use serde::Deserialize;

use crate::clock::Time;
use crate::ids::MessageId;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Board {
    /// The groups that `/` steps through.
    pub filters: Vec<String>,
    /// What to say when there is no item.
    pub empty: String,
    /// The item to select while the user has selected none.
    pub first: Option<String>,
    pub actions: Vec<Action>,
    pub items: Vec<Item>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Item {
    /// No other item of the board has it.
    pub name: String,
    pub filter: Option<String>,
    pub badges: Vec<Badge>,
    pub actions: Vec<Action>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Dim,
    Good,
    Busy,
    Warn,
    Bad,
    #[default]
    #[serde(other)]
    Plain,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Badge {
    pub text: String,
    pub tone: Tone,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Row {
    /// Set if it can be selected and opened.
    pub id: Option<String>,
    pub heading: bool,
    pub time: Option<Time>,
    pub label: String,
    pub tone: Tone,
    pub text: String,
    /// Lines under the text.
    pub more: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Action {
    pub key: char,
    pub label: String,
    #[serde(default)]
    pub confirm: bool,
    /// What to ask the user for. The answer is one more argument.
    pub ask: Option<String>,
    pub run: Deed,
}

/// A policy can offer only its own commands.
#[derive(Clone, Deserialize)]
#[serde(from = "Vec<String>")]
pub enum Deed {
    Command(Vec<String>),
    Retry(MessageId),
    Drop(MessageId),
}

impl From<Vec<String>> for Deed {
    fn from(words: Vec<String>) -> Self {
        Self::Command(words)
    }
}

impl Badge {
    pub fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone }
    }
}

impl Row {
    pub fn new(label: impl Into<String>, tone: Tone, text: impl Into<String>) -> Self {
        Self { label: label.into(), tone, text: text.into(), ..Self::default() }
    }

    pub fn heading(text: &str) -> Self {
        Self { heading: true, ..Self::new("", Tone::Plain, text) }
    }

    pub fn at(self, time: Time) -> Self {
        Self { time: Some(time), ..self }
    }
}
