//! A record on disk: a checksum, a space, and JSON, on one line.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub data: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub text: String,
    /// Before any cut.
    pub size: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

fn checksum(json: &[u8]) -> String {
    hex::encode(&Sha256::digest(json)[..4])
}

impl Record {
    /// The line, with its line feed.
    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([checksum(&json).as_bytes(), b" ", &json, b"\n"].concat())
    }

    /// None if the line, given without its line feed, is damaged.
    pub fn decode(line: &[u8]) -> Option<Self> {
        let (sum, json) = (line.get(..8)?, line.get(9..)?);
        serde_json::from_slice(json).ok().filter(|_| sum == checksum(json).as_bytes())
    }

    pub fn bytes(&self) -> usize {
        self.data.len() + self.texts.iter().map(|text| text.text.len()).sum::<usize>()
    }
}
