//! Fixes that have worked before, one to a line of `.kibitz/ratchets.jsonl`.

use kibitz_sdk::{Result, files, log};
use serde::Deserialize;
use serde_json::Value;

const FILE: &str = ".kibitz/ratchets.jsonl";
const REASON_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Ratchet {
    candidate_key: String,
    decision: String,
    reason: String,
    #[serde(default)]
    evidence: Value,
}

impl Ratchet {
    fn trust(&self) -> f64 {
        self.evidence["avg_trust"].as_f64().or(self.evidence["success_rate"].as_f64()).unwrap_or(0.0)
    }
}

/// The most trusted fix that was promoted for a failure of `tool` in `mode`.
pub fn best(tool: &str, mode: &str) -> Result<Option<String>> {
    let text = crate::in_file(FILE, files::read(FILE))?.unwrap_or_default();
    let keys = [mode, "any"].map(|mode| format!("failure-{}-{mode}", if tool.is_empty() { "unknown" } else { tool }));
    let (mut matching, mut first_error) = (Vec::new(), None);
    for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        match serde_json::from_str::<Ratchet>(line) {
            Ok(ratchet) if keys.iter().any(|key| key.eq_ignore_ascii_case(&ratchet.candidate_key)) => {
                matching.push(ratchet)
            }
            Ok(_) => {}
            Err(error) => drop(first_error.get_or_insert_with(|| format!("{FILE}, line {}: {error}", at + 1))),
        }
    }
    first_error.iter().for_each(|error| log::note(error));
    let promoted = matching.into_iter().filter(|ratchet| ratchet.decision == "promoted");
    let best = promoted.max_by(|a, b| a.trust().total_cmp(&b.trust()));
    Ok(best.map(|Ratchet { reason, .. }| {
        format!("A fix that has worked: {}", &reason[..reason.floor_char_boundary(REASON_BYTES)])
    }))
}
