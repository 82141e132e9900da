//! Fixes that have worked before, one to a line of `.kibitz/ratchets.jsonl`.

use kibitz_sdk::{Result, files, log};
use serde::Deserialize;

const FILE: &str = ".kibitz/ratchets.jsonl";
const REASON_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Ratchet {
    candidate_key: String,
    decision: String,
    reason: String,
    evidence: Option<Evidence>,
}

#[derive(Deserialize)]
struct Evidence {
    avg_trust: Option<f64>,
    success_rate: Option<f64>,
}

impl Ratchet {
    /// An error is worded to follow the line's number.
    fn parse(line: &str) -> std::result::Result<Self, String> {
        let ratchet: Self = serde_json::from_str(line)
            .map_err(|error| error.to_string().replace(&format!(" at line {} column ", error.line()), " at column "))?;
        match ratchet.is("promoted") || ratchet.is("rejected") {
            true => Ok(ratchet),
            false => Err("it is not used, as its decision is neither `promoted` nor `rejected`".into()),
        }
    }

    fn is(&self, decision: &str) -> bool {
        self.decision.trim().eq_ignore_ascii_case(decision)
    }

    fn trust(&self) -> f64 {
        self.evidence.as_ref().and_then(|evidence| evidence.avg_trust.or(evidence.success_rate)).unwrap_or(0.0)
    }

    fn is_promoted(&self) -> bool {
        self.is("promoted") && !self.reason.trim().is_empty()
    }
}

/// The most trusted fix that was promoted for a failure of `tool` in `mode`.
pub fn best(tool: &str, mode: &str) -> Result<Option<String>> {
    let text = crate::in_file(FILE, files::read(FILE))?.unwrap_or_default();
    let keys = [mode, "any"].map(|mode| format!("failure-{}-{mode}", if tool.is_empty() { "unknown" } else { tool }));
    if text.trim_start().starts_with('[') {
        return Err(format!("{FILE} is not used: it is a JSON array, and must have one object to a line").into());
    }
    if text.lines().any(|line| line.trim().contains('\r')) {
        return Err(format!("{FILE} is not used: its lines end in CR alone, and must end in LF or CRLF").into());
    }
    let (mut matching, mut first_error) = (Vec::new(), None);
    for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        match Ratchet::parse(line) {
            Ok(ratchet) if keys.iter().any(|key| key.eq_ignore_ascii_case(ratchet.candidate_key.trim())) => {
                matching.push(ratchet)
            }
            Ok(_) => {}
            Err(error) => drop(first_error.get_or_insert_with(|| format!("{FILE}, line {}: {error}", at + 1))),
        }
    }
    first_error.iter().for_each(|error| log::warn(error));
    let promoted = matching.into_iter().filter(Ratchet::is_promoted);
    let best = promoted.max_by(|a, b| a.trust().total_cmp(&b.trust()));
    Ok(best.map(|Ratchet { reason, .. }| {
        format!("A fix that has worked: {}", &reason[..reason.floor_char_boundary(REASON_BYTES)])
    }))
}
