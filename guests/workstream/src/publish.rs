//! Turning a finished turn into records.
//!
//! The evidence is written first, then the turn, then its summary in the feed, and last the session's list of
//! unpublished turns. The summary is what publishes it, so after a kill the work is either repeated or seen to be done.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};

use crate::directory::Stream;
use crate::enrol::Request;
use crate::feed::{self, Summary, Tally};
use crate::gate;
use crate::member::{Member, Pending, Who};
use crate::store::{self, TurnId, draft};
use crate::text::head;

const REQUEST_BYTES: usize = 256 << 10;
const RESPONSE_BYTES: usize = 1 << 20;
const SUMMARY_REQUEST_BYTES: usize = 160;
const SUMMARY_RESPONSE_BYTES: usize = 400;
const SUMMARY_PATHS: usize = 8;
const PATHS: usize = 500;
const PATH_BYTES: usize = 300;
const ACTION_BYTES: usize = 200;
const EVIDENCE_BYTES: usize = 2000;
/// A longer turn loses its middle.
const STEPS: usize = 400;
const ERRANDS: usize = 8;
const ERRAND_STEPS: usize = 40;
/// More than one call ever appends.
const BATCH: u32 = 16;

/// A turn in full. Its texts are the request, the response, one for each action, and each errand's task and report.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub id: TurnId,
    pub stream: Stream,
    pub who: Who,
    pub started_ms: u64,
    pub ended_ms: u64,
    pub outcome: String,
    pub paths: Vec<String>,
    pub path_count: usize,
    pub actions: Vec<Action>,
    pub omitted_steps: usize,
    pub omitted_errands: usize,
    /// Where the feed ended just before the summary was to be added.
    feed_end: u64,
}

impl Record {
    pub fn action_texts<'a>(&self, texts: &'a [Text]) -> &'a [Text] {
        texts.get(2..2 + self.actions.len()).unwrap_or_default()
    }

    pub fn errand_texts<'a>(&self, texts: &'a [Text]) -> &'a [[Text; 2]] {
        texts.get(2 + self.actions.len()..).unwrap_or_default().as_chunks().0
    }
}

#[derive(Serialize, Deserialize)]
pub struct Action {
    pub kind: String,
    pub failed: bool,
}

/// Two texts go with each step: what it was, and its output. Then each errand has its task, its report and its steps'.
#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub steps: Vec<Action>,
    pub omitted_steps: usize,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub errands: Vec<Evidence>,
}

pub fn turn_key(id: &TurnId) -> String {
    format!("turns/{id}")
}

pub fn evidence_id(turn: &TurnId) -> String {
    format!("ev_{}", turn.hex())
}

/// Publishes the member's turns that are complete. With `over` its agent is gone, so all of them are.
pub fn settle(member: &mut Member, over: bool) -> Result<()> {
    let mut batch = Batch { who: member.who.clone(), watching: member.watching, feeds: Vec::new(), ids: Vec::new() };
    for pending in std::mem::take(&mut member.pending) {
        match actions::account_of(&pending.id) {
            Ok(Some(mut account)) if account.closed || over || is_cut_short(&account) => {
                // A session that joined in the middle of a turn was dormant when that began.
                let opening = account.turn.prompts.first().and_then(Request::of);
                if !pending.enrolling || opening.is_some_and(|request| request.enrols()) {
                    // A subagent may have been at work since before the session joined.
                    account.errands.retain(|errand| errand.started_ms >= member.joined_ms.min(pending.started_ms));
                    batch.add(&pending, account)?;
                }
            }
            Err(Refusal::Muted) => {}
            Err(refusal @ Refusal::NotGranted(_)) => return Err(refusal.into()),
            // A prompt that was taken back leaves no turn.
            Ok(None) if !pending.stopped && pending.passed > 0 => {}
            _ => member.pending.push(pending),
        }
    }
    Ok(())
}

/// No hook can make such a turn go on.
fn is_cut_short(account: &Account) -> bool {
    matches!(account.turn.state, State::Interrupted | State::Failed)
}

/// The turns that one call publishes. A call cannot read its own writes, so it keeps count of them here.
struct Batch {
    who: Who,
    watching: bool,
    feeds: Vec<(Stream, Tally, u64)>,
    ids: Vec<TurnId>,
}

fn is_published(id: &TurnId) -> Result<bool> {
    let Some((record, _)) = store::get_intact::<Record>(&turn_key(id))? else { return Ok(false) };
    let mut page = records::read(&feed::key(&record.stream), record.feed_end, BATCH)?;
    Ok(store::parse::<Summary>(&mut page).iter().any(|summary| summary.value.id == *id))
}

impl Batch {
    fn add(&mut self, pending: &Pending, mut account: Account) -> Result<()> {
        let id = TurnId::from_hex(&store::hash(&[self.who.session.hex(), &account.turn.id]));
        records::lock("turns")?;
        if self.ids.contains(&id) || is_published(&id)? {
            return Ok(());
        }
        self.ids.push(id.clone());
        let (_, tally, feed_end) = match self.feeds.iter().position(|(stream, ..)| *stream == pending.stream) {
            Some(index) => &mut self.feeds[index],
            None => {
                let (last, end) = feed::last(&pending.stream)?;
                self.feeds.push_mut((pending.stream.clone(), last.map(|last| last.tally).unwrap_or_default(), end))
            }
        };

        let paths = changed_paths(&account);
        let omitted_steps = shorten(&mut account.steps, STEPS);
        let omitted_errands = shorten(&mut account.errands, ERRANDS) + account.omitted_errands as usize;
        put_evidence(&id, &mut account, omitted_steps)?;

        let turn = &account.turn;
        let prompts: Vec<_> =
            turn.prompts.iter().map(|prompt| prompt.text.as_str()).filter(|text| !text.is_empty()).collect();
        let (request, response) = (prompts.join("\n\n"), turn.reply.as_deref().unwrap_or_default());
        let first = |count| paths.iter().filter(|path| path.len() <= PATH_BYTES).take(count).cloned().collect();
        let acted = || account.steps.iter().filter(|step| step.kind != StepKind::Said);
        let record = Record {
            id: id.clone(),
            stream: pending.stream.clone(),
            who: self.who.clone(),
            started_ms: pending.started_ms,
            ended_ms: account.ended_ms.map_or_else(facts::now, Ok)?,
            outcome: outcome(&account).into(),
            paths: first(PATHS),
            path_count: paths.len(),
            actions: acted().map(action).collect(),
            omitted_steps,
            omitted_errands,
            feed_end: *feed_end,
        };
        let mut texts = vec![draft(&request, REQUEST_BYTES), draft(response, RESPONSE_BYTES)];
        texts.extend(acted().map(|step| draft(&wording(step), ACTION_BYTES)));
        texts.extend(account.errands.iter().flat_map(|errand| brief(errand, SUMMARY_RESPONSE_BYTES)));
        records::put(&turn_key(&id), &store::encode(&record), &texts, true)?;

        tally.turns += 1;
        if turn.state == State::Done {
            tally.gate = gate::advance(tally.gate.take(), &self.who, &id, response);
        }
        let summary = Summary {
            id,
            who: record.who,
            ended_ms: record.ended_ms,
            outcome: record.outcome,
            paths: first(SUMMARY_PATHS),
            path_count: record.path_count,
            echo: self.watching && turn.prompts.last().is_some_and(|prompt| prompt.origin == Origin::WakeUp),
            tally: tally.clone(),
        };
        let texts = [draft(&request, SUMMARY_REQUEST_BYTES), draft(response, SUMMARY_RESPONSE_BYTES)];
        Ok(records::append(&feed::key(&pending.stream), &store::encode(&summary), &texts)?)
    }
}

/// The agent's own, and then its subagents'.
fn changed_paths(account: &Account) -> Vec<String> {
    let steps = account.errands.iter().flat_map(|errand| &errand.steps);
    let edited = steps.filter(|step| step.kind == StepKind::Edit && !step.failed).map(|step| &step.text);
    let mut seen = std::collections::BTreeSet::new();
    account.turn.files.iter().chain(edited).filter(|path| is_inside(path) && seen.insert(*path)).cloned().collect()
}

/// Drops the middle of a list that is too long, and returns how many that was.
fn shorten<T>(list: &mut Vec<T>, most: usize) -> usize {
    let omitted = list.len().saturating_sub(most);
    if omitted > 0 {
        list.drain(most / 2..most / 2 + omitted);
    }
    omitted
}

fn brief(errand: &Errand, bytes: usize) -> [Draft; 2] {
    [&errand.task, errand.report.as_deref().unwrap_or_default()].map(|text| draft(text, bytes))
}

fn put_evidence(turn: &TurnId, account: &mut Account, omitted_steps: usize) -> Result<()> {
    let both = |step: &Step| {
        [&wording(step), step.output.as_deref().unwrap_or_default()].map(|text| draft(text, EVIDENCE_BYTES))
    };
    let of = |steps: &[Step], omitted_steps, input_tokens, output_tokens| {
        let steps = steps.iter().map(action).collect();
        Evidence { steps, omitted_steps, input_tokens, output_tokens, errands: Vec::new() }
    };
    let mut evidence = of(&account.steps, omitted_steps, account.input_tokens, account.output_tokens);
    let mut texts: Vec<_> = account.steps.iter().flat_map(both).collect();
    for errand in &mut account.errands {
        let omitted_steps = shorten(&mut errand.steps, ERRAND_STEPS);
        evidence.errands.push(of(&errand.steps, omitted_steps, errand.input_tokens, errand.output_tokens));
        texts.extend(brief(errand, EVIDENCE_BYTES).into_iter().chain(errand.steps.iter().flat_map(both)));
    }
    Ok(records::put(&format!("evidence/{}", evidence_id(turn)), &store::encode(&evidence), &texts, true)?)
}

fn is_inside(path: &str) -> bool {
    !path.starts_with('/') && path.split('/').all(|part| part != "..")
}

/// A step's text, without a file's body or a path outside the project.
fn wording(step: &Step) -> String {
    let here_document =
        head(&step.text, EVIDENCE_BYTES).find("<<").and_then(|at| Some(at + step.text[at..].find('\n')?));
    match (step.kind, here_document) {
        (StepKind::Edit, _) if !is_inside(&step.text) => "[a file outside the project]".into(),
        (StepKind::Command, Some(end)) => format!("{} [the rest is left out]", &step.text[..end]),
        _ => step.text.clone(),
    }
}

fn is_test(line: &str) -> bool {
    writes::runs_tests(head(line, EVIDENCE_BYTES))
}

fn action(step: &Step) -> Action {
    let kind = match step.kind {
        StepKind::Said => "reply",
        StepKind::Command if is_test(&step.text) => "test",
        StepKind::Command => "command",
        StepKind::Edit => "file_change",
        StepKind::Tool => "tool",
        StepKind::Subagent => "other",
    };
    Action { kind: kind.into(), failed: step.failed }
}

fn outcome(account: &Account) -> &'static str {
    let last_test = account.steps.iter().rfind(|step| step.kind == StepKind::Command && is_test(&step.text));
    match (account.turn.state, &account.turn.reply) {
        (State::Running, _) => "abandoned",
        (State::Interrupted, _) => "cancelled",
        (State::Failed, _) => "failed",
        (_, None) => "unknown",
        (_, Some(reply)) if reply.starts_with("BLOCKED") => "blocked",
        _ if last_test.is_some_and(|step| step.failed) => "partial",
        _ => "success",
    }
}
