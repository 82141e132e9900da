//! Combinations of grants by which text can travel, and which deserve a look.

use super::grant::{Fact, Grant, Role, StashScope, TranscriptScope, Verdict};

pub fn of(grants: &[Grant]) -> Vec<String> {
    let holds = |grant: Grant| grants.contains(&grant);
    let reads = holds(Grant::Transcript(TranscriptScope::Turn)) || holds(Grant::Transcript(TranscriptScope::Session));
    let reads = reads || holds(Grant::ACTIONS);
    let sees_tools = grants.iter().any(|grant| matches!(grant, Grant::Event(kind) if kind.is_tool()));
    let keeps = grants.iter().any(|grant| matches!(grant, Grant::Stash(_)));
    let sources = [
        (reads && holds(Grant::MUTED), "reads the conversation, MUTED turns included"),
        (reads && !holds(Grant::MUTED), "reads the conversation"),
        (
            sees_tools && keeps && holds(Grant::Verdict(Verdict::Deny)),
            "can keep the tool calls of MUTED turns for later",
        ),
        (grants.iter().any(|grant| matches!(grant, Grant::Published(_))), "reads what another policy offers"),
        (sees_tools, "sees tool calls"),
        (sees_tools && holds(Grant::Fact(Fact::ToolErrors)), "reads the output of failed tool calls"),
        (grants.iter().any(|grant| matches!(grant, Grant::Files(_))), "reads files of the project"),
    ];
    let panes: Vec<_> = grants
        .iter()
        .filter_map(|grant| if let Grant::Send(target) = grant { Some(target.to_string()) } else { None })
        .chain(holds(Grant::SendAny).then(|| "any".to_owned()))
        .collect();
    let sinks = [
        (!panes.is_empty()).then(|| format!("sends to a pane ({})", panes.join(", "))),
        holds(Grant::Fact(Fact::Publish)).then(|| "offers values to other policies".to_owned()),
        (holds(Grant::Stash(StashScope::Project)) || holds(Grant::Records))
            .then(|| "writes where the project's other sessions can read".to_owned()),
    ];
    // Whatever it learns can go by any of its ways out, so one line has them all.
    let sources: Vec<_> = sources.into_iter().filter_map(|(present, source)| present.then_some(source)).collect();
    let sinks: Vec<_> = sinks.into_iter().flatten().collect();
    let mut flows = Vec::new();
    if !sources.is_empty() && !sinks.is_empty() {
        let comma = if sources.len() > 1 || holds(Grant::MUTED) { "," } else { "" };
        flows.push(format!("{}{comma} and {}", sources.join(", "), sinks.join(" or ")));
    }
    flows.extend(
        holds(Grant::Role(Role::Classifier))
            .then(|| "sees muted prompts, and its word decides what is muted".to_owned()),
    );
    flows
        .extend(holds(Grant::Role(Role::Filter)).then(|| "can rewrite everything that other policies send".to_owned()));
    flows
}
