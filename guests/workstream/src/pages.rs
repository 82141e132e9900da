//! The commands that give something a page at a time.

use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory;
use crate::feed::{self, REQUEST, RESPONSE, Summary};
use crate::member::Who;
use crate::publish::{self, Evidence, Record};
use crate::store::{self, TurnId, text_at};
use crate::text::{self, declared, head, is_cut};

/// The turn that a `turn_` or an `ev_` id belongs to.
fn turn_id(args: &mut Args) -> Result<TurnId> {
    let id = args.operand()?.unwrap_or_default();
    let hex = id.strip_prefix("turn_").or(id.strip_prefix("ev_"));
    let hex = hex.filter(|hex| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    hex.map(TurnId::from_hex).ok_or_else(|| args.misuse("it needs an id: `turn_` or `ev_`, and 32 digits"))
}

fn errand([task, report]: &[Text; 2]) -> Value {
    json!({"task": declared(task), "report": declared(report)})
}

/// `kibitz read turn`.
pub fn turn(mut args: Args) -> Result<Outcome> {
    let field = args.text("--field")?.unwrap_or("record".into());
    let (cursor, budget, id) = (args.cursor()?, args.budget()?, turn_id(&mut args)?);
    let (record, texts) = store::get::<Record>(&publish::turn_key(&id))?.ok_or(format!("there is no turn {id}"))?;
    let actions = || {
        let each = record.actions.iter().zip(record.action_texts(&texts)).map(|(action, text)| {
            let mut value = declared(text);
            (value["kind"], value["failed"]) = (action.kind.as_str().into(), action.failed.into());
            value
        });
        each.collect::<Value>()
    };
    let mut header = json!({"id": id, "field": field});
    let whole = match field.as_str() {
        "request" | "response" => {
            let text = text_at(&texts, if field == "request" { REQUEST } else { RESPONSE });
            (header["cut"], header["masked"]) = (is_cut(text).into(), text.masked.into());
            text.text.clone()
        }
        "actions" => actions().to_string(),
        "record" => json!({
            "id": id, "workstream": record.stream, "agent": record.who.agent, "session": record.who.session,
            "started_ms": record.started_ms, "ended_ms": record.ended_ms, "outcome": record.outcome,
            "request": declared(text_at(&texts, REQUEST)), "response": declared(text_at(&texts, RESPONSE)),
            "changed_paths": record.paths, "changed_paths_total": record.path_count,
            "actions": actions(), "omitted_steps": record.omitted_steps,
            "subagents": {
                "started": record.actions.iter().filter(|action| action.kind == "other").count(),
                "turns": record.errand_texts(&texts).iter().map(errand).collect::<Value>(),
                "omitted_turns": record.omitted_errands,
            },
            "evidence": publish::evidence_id(&id),
        })
        .to_string(),
        _ => return Err(args.misuse("--field is record, request, response or actions")),
    };
    page(header, &whole, cursor, budget)
}

/// `kibitz evidence show`.
pub fn evidence(mut args: Args) -> Result<Outcome> {
    let (cursor, budget, turn) = (args.cursor()?, args.budget()?, turn_id(&mut args)?);
    let id = publish::evidence_id(&turn);
    let (evidence, texts) =
        store::get::<Evidence>(&format!("evidence/{id}"))?.ok_or(format!("there is no evidence {id}"))?;
    let mut texts = texts.as_chunks().0.iter();
    let mut whole = work(&evidence, &mut texts);
    let errands = evidence.errands.iter().map_while(|own| {
        let mut value = errand(texts.next()?);
        value["work"] = work(own, &mut texts);
        Some(value)
    });
    (whole["turn"], whole["subagent_turns"]) = (json!(turn), errands.collect());
    page(json!({"id": id, "field": "evidence"}), &whole.to_string(), cursor, budget)
}

/// Takes as many of `texts` as there are steps.
fn work(evidence: &Evidence, texts: &mut std::slice::Iter<'_, [Text; 2]>) -> Value {
    let steps = evidence.steps.iter().zip(texts).map(|(step, [text, output])| {
        let mut value = declared(text);
        (value["kind"], value["failed"]) =
            (if step.kind == "other" { "subagent" } else { &step.kind }.into(), step.failed.into());
        if output.size > 0 {
            value["output"] = declared(output);
        }
        value
    });
    json!({
        "steps": steps.collect::<Value>(), "omitted_steps": evidence.omitted_steps,
        "usage": {"input_tokens": evidence.input_tokens, "output_tokens": evidence.output_tokens},
    })
}

/// As much of `whole`, from the cursor on, as fits beside `output`.
fn page(mut output: Value, whole: &str, cursor: Option<u64>, budget: usize) -> Result<Outcome> {
    let start = usize::try_from(cursor.unwrap_or(0)).unwrap_or(usize::MAX);
    let rest = whole.get(start..).ok_or("that cursor is not one of this field's")?;
    (output["size"], output["sha256"], output["offset"]) =
        (whole.len().into(), store::sha256(whole).into(), start.into());
    let mut part = head(rest, budget);
    loop {
        output["next_cursor"] = (part.len() < rest.len()).then(|| (start + part.len()).to_string()).into();
        output["text"] = part.into();
        match text::size(&output) {
            size if size <= budget => return Ok(text::print(&output)),
            size => part = head(part, (part.len() as u64 * budget as u64 / size as u64) as usize),
        }
    }
}

/// `kibitz turn list`.
pub fn list(who: Option<&Who>, mut args: Args) -> Result<Outcome> {
    let (cursor, budget, named) = (args.cursor()?, args.budget()?, args.text("--workstream")?);
    args.finish()?;
    let stream = directory::chosen(named, who)?;
    let mut page = records::read_back(&feed::key(&stream), cursor, (budget / 250).min(1000) as u32)?;
    let summaries = store::parse::<Summary>(&mut page);
    // The first page ends with the newest turn, so its total cannot count one that it does not list.
    let total = match summaries.last() {
        Some(newest) if cursor.is_none() => newest.value.tally.turns,
        None if cursor.is_none() && !page.more => 0,
        _ => feed::tally(&stream)?.turns,
    };
    let mut output = json!({
        "workstream": stream, "total": total, "damaged_records": page.damaged,
        "next_cursor": page.end.to_string(), "turns": [],
    });
    let (mut room, mut turns) = (budget.saturating_sub(text::size(&output) + 1), Vec::new());
    let (mut next, mut after) = (page.more.then_some(page.start), page.end);
    for summary in summaries.iter().rev() {
        let value = if turns.is_empty() { summary.json_within(room) } else { summary.json() };
        let Some(left) = room.checked_sub(text::size(&value)) else {
            next = Some(after);
            break;
        };
        (room, after) = (left, summary.offset);
        turns.push(value);
    }
    (output["next_cursor"], output["turns"]) = (next.map(|offset| offset.to_string()).into(), turns.into());
    Ok(text::print(&output))
}
