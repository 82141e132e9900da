//! Gated review: a builder's requests, and its peers' verdicts.

use serde::{Deserialize, Serialize};

use crate::member::Who;
use crate::store::TurnId;

/// How far from the end of a response a request is looked for.
const ENDING_BYTES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// With its version.
    Plan(u32),
    Checkpoint(u32),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Pending,
    Approved,
    Revise,
}

/// The latest request, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub stage: Stage,
    pub ruling: Ruling,
    pub builder: Who,
    pub request: TurnId,
    pub verdict: Option<TurnId>,
}

fn request(line: &str) -> Option<Stage> {
    let (marker, _) = line.split_once(':')?;
    let numbered = |prefix| marker.strip_prefix(prefix)?.parse().ok();
    let done = (marker == "DONE").then_some(Stage::Done);
    done.or(numbered("PLAN REQUEST v").map(Stage::Plan)).or(numbered("CHECKPOINT ").map(Stage::Checkpoint))
}

fn verdict(stage: Stage, response: &str) -> Option<Ruling> {
    let rest = match stage {
        Stage::Plan(_) => response.strip_prefix("PLAN ")?,
        Stage::Checkpoint(number) => response.strip_prefix(&format!("CHECKPOINT {number} "))?,
        Stage::Done => return None,
    };
    let approved = rest.strip_prefix("APPROVED").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    approved.then_some(Ruling::Approved).or(rest.starts_with("REVISE:").then_some(Ruling::Revise))
}

/// The gate after one more turn.
pub fn advance(gate: Option<Gate>, who: &Who, turn: &TurnId, response: &str) -> Option<Gate> {
    if let Some(gate) = gate.as_ref().filter(|gate| gate.builder != *who)
        && let Some(ruling) = verdict(gate.stage, response)
    {
        return Some(Gate { ruling, verdict: Some(turn.clone()), ..gate.clone() });
    }
    // A reviewer who quotes the open request has not made one.
    let quoted = |stage: &Stage| gate.as_ref().is_some_and(|gate| gate.builder != *who && gate.stage == *stage);
    let ending = &response[response.floor_char_boundary(response.len().saturating_sub(ENDING_BYTES))..];
    // Nor can anyone but the builder say that the work is done.
    let others = gate.as_ref().is_some_and(|gate| gate.builder != *who && gate.stage != Stage::Done);
    let mut requests = ending.lines().rev().filter_map(request).filter(|stage| !(others && *stage == Stage::Done));
    let Some(stage) = requests.next().filter(|stage| !quoted(stage)) else { return gate };
    Some(Gate { stage, ruling: Ruling::Pending, builder: who.clone(), request: turn.clone(), verdict: None })
}

impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.stage {
            Stage::Plan(version) => write!(f, "plan v{version}")?,
            Stage::Checkpoint(number) => write!(f, "checkpoint {number}")?,
            Stage::Done => return write!(f, "done, says {}", self.builder),
        }
        let ruling = ["pending", "approved", "to be revised"][self.ruling as usize];
        write!(f, " of {}: {ruling}", self.builder)
    }
}
