//! How full a session's context window is, read from the end of its transcript.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Agent;
use super::json::{contains, head};
use super::lines::Backwards;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: u64,
    pub window: Option<u64>,
    /// As the agent worked it out, which need not be against `window`.
    pub percent: Option<f64>,
}

/// What Claude Code counts for one request.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Counts {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    pub(super) output_tokens: Option<u64>,
}

impl Counts {
    /// What was sent.
    pub(super) fn total(&self) -> u64 {
        let counts = [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens];
        counts.into_iter().flatten().fold(0, u64::saturating_add)
    }
}

enum Mark {
    Reading(Usage),
    Compaction,
}

/// The newest reading, or why there is none. A line that is not whole is passed over.
pub fn read(agent: Agent, transcript: &Path) -> Result<Usage> {
    let mut lines =
        Backwards::open(transcript, None).with_context(|| format!("cannot read {}", transcript.display()))?;
    lines.renew_deadline();
    while let Some(line) = lines.previous().context("cannot read the transcript")? {
        match if agent == Agent::Claude { claude(line) } else { codex(line) } {
            Some(Mark::Reading(Usage { tokens: 0, .. })) => bail!("the last reply reported no tokens"),
            Some(Mark::Reading(usage)) => return Ok(usage),
            Some(Mark::Compaction) => bail!("the conversation was compacted, and there has been no reply since"),
            None => {}
        }
    }
    bail!("no reply has reported its usage yet")
}

fn claude(line: &[u8]) -> Option<Mark> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry<'a> {
        r#type: &'a str,
        subtype: Option<&'a str>,
        is_sidechain: Option<bool>,
        message: Option<Message<'a>>,
    }
    #[derive(Deserialize)]
    struct Message<'a> {
        model: Option<&'a str>,
        usage: Option<Counts>,
    }
    if !contains(line, "\"usage\"") && !contains(line, "\"compact_boundary\"") {
        return None;
    }
    let entry = serde_json::from_slice::<Entry<'_>>(line).ok().filter(|entry| entry.is_sidechain != Some(true))?;
    match (entry.r#type, entry.subtype) {
        ("system", Some("compact_boundary")) => Some(Mark::Compaction),
        ("assistant", _) => {
            let counts = entry.message.filter(|message| message.model != Some("<synthetic>"))?.usage?;
            Some(Mark::Reading(Usage { tokens: counts.total(), window: None, percent: None }))
        }
        _ => None,
    }
}

fn codex(line: &[u8]) -> Option<Mark> {
    #[derive(Deserialize)]
    struct Record<'a> {
        r#type: &'a str,
        payload: Payload,
    }
    #[derive(Deserialize)]
    struct Payload {
        info: Option<Info>,
    }
    #[derive(Deserialize)]
    struct Info {
        last_token_usage: Last,
        model_context_window: Option<u64>,
    }
    #[derive(Deserialize)]
    struct Last {
        input_tokens: Option<u64>,
        total_tokens: u64,
    }
    if !contains(head(line), "\"token_count\"") && !contains(head(line), "\"compacted\"") {
        return None;
    }
    let record: Record<'_> = serde_json::from_slice(line).ok()?;
    if record.r#type == "compacted" {
        return Some(Mark::Compaction);
    }
    // A count with no input is Codex's own estimate, which it writes after a compaction.
    let info = record.payload.info.filter(|info| info.last_token_usage.input_tokens != Some(0))?;
    let (tokens, window) = (info.last_token_usage.total_tokens, info.model_context_window);
    Some(Mark::Reading(Usage { tokens, window, percent: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = r#"{"type":"assistant","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":150000,"cache_creation_input_tokens":9990}}}"#;

    fn tokens(agent: Agent, lines: &[&str]) -> Result<u64, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.join("\n")).unwrap();
        read(agent, file.path()).map(|usage| usage.tokens).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_whole_reply_of_the_main_thread_counts() {
        let other = REPLY.replace("150000", "7");
        for later in [
            &other[..other.len() - 1],
            &other.replacen('{', r#"{"isSidechain":true,"#, 1),
            &other.replace(r#"{"usage""#, r#"{"model":"<synthetic>","usage""#),
            &other.replace("assistant", "api-request-blob"),
            r#"{"type":"user","message":{"content":"\"compact_boundary\""},"toolUseResult":{"usage":{"input_tokens":1}}}"#,
        ] {
            assert_eq!(tokens(Agent::Claude, &[&other, REPLY, later]), Ok(160_000), "{later}");
        }
    }

    #[test]
    fn no_reply_a_zero_or_a_compaction_gives_no_figure() {
        let compaction = r#"{"type":"system","subtype":"compact_boundary"}"#;
        let zero = r#"{"type":"assistant","message":{"usage":{"input_tokens":0}}}"#;
        for (lines, why) in [(&[][..], "yet"), (&[REPLY, zero], "no tokens"), (&[REPLY, compaction], "compacted")] {
            assert!(tokens(Agent::Claude, lines).is_err_and(|error| error.contains(why)), "{lines:?}");
        }
        assert_eq!(tokens(Agent::Claude, &[compaction, REPLY]), Ok(160_000));
    }

    #[test]
    fn codex_has_no_figure_between_a_compaction_and_the_next_reply() {
        let rollout = include_str!("../../tests/fixtures/codex/rollouts/code_mode_and_compaction.jsonl");
        let lines: Vec<_> = rollout.lines().collect();
        assert_eq!(tokens(Agent::Codex, &lines[..23]), Ok(90_010));
        assert!(tokens(Agent::Codex, &lines[..40]).is_err_and(|error| error.contains("compacted")));
        assert_eq!(tokens(Agent::Codex, &lines[..45]), Ok(1010));
    }
}
