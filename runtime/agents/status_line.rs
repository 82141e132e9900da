//! What Claude Code tells the command that draws its status line.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use super::usage::Counts;
use crate::ids::SessionId;

#[derive(Debug, Default, Deserialize)]
pub struct StatusLine {
    pub session_id: Option<SessionId>,
    pub transcript_path: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    model: Option<Model>,
    pub context_window: Option<Window>,
}

#[derive(Debug, Deserialize)]
struct Model {
    id: Option<String>,
    display_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Window {
    pub context_window_size: Option<u64>,
    pub used_percentage: Option<f64>,
    #[serde(default, deserialize_with = "tokens")]
    /// None if the agent does not say, and zero if it says that it has no figure.
    pub current_usage: Option<u64>,
}

fn tokens<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Some(Option::<Counts>::deserialize(deserializer)?.unwrap_or_default().total()))
}

impl StatusLine {
    /// Input that cannot be read tells nothing, and a line is drawn all the same.
    pub fn parse(input: &[u8]) -> Self {
        serde_json::from_slice(input).unwrap_or_default()
    }

    pub fn model(&self) -> Option<String> {
        self.model.as_ref().and_then(|model| model.display_name.clone().or(model.id.clone()))
    }
}
