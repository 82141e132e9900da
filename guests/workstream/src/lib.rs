//! Lets several sessions on one checkout know what the others have finished and are editing.

mod args;
mod board;
mod context;
mod directory;
mod enrol;
mod feed;
mod gate;
mod hooks;
mod inbox;
mod lease;
mod manage;
mod member;
mod pages;
mod publish;
mod store;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use kibitz_sdk::*;

use args::Args;

struct Workstreams;

const EVENTS: [&str; 12] = [
    "prompt",
    "stop",
    "stop-failure",
    "interrupt",
    "session-start",
    "session-end",
    "pre-tool",
    "post-tool",
    "tool-batch-end",
    "permission-request",
    "subagent-start",
    "subagent-stop",
];

const QUERIES: [(&str, &str, &str); 5] = [
    (
        "read",
        "context [--turns-per-session N] [--workstream NAME | --all-workstreams] [--byte-budget N] | turn ID \
         [--field record|request|response|actions] [--cursor C] [--byte-budget N]",
        "Read what the workstream's sessions are doing and have done",
    ),
    ("turn", "list [--workstream NAME] [--cursor C] [--byte-budget N]", "List a workstream's turns, newest first"),
    ("evidence", "show ID [--cursor C] [--byte-budget N]", "Show a turn's commands, failures and interim replies"),
    ("await", "[--timeout-ms N]", "Wait until this session has an unread turn"),
    ("workstream-board", "[NAME [TURN]]", "Print the workstreams as `kibitz tui` shows them, in JSON"),
];

impl Policy for Workstreams {
    fn describe() -> Description {
        let about = "Tells the sessions on one checkout what the others have finished and are editing";
        let description = Description::new("workstream", env!("CARGO_PKG_VERSION"), about)
            .command("workstream", manage::USAGE, "List, create and complete workstreams")
            .manner(Manner::Tolerant)
            .command("watch", "[--json] [--once] [--workstream NAME]", "Print a workstream's events as they happen")
            .manner(Manner::Watcher)
            .skill(
                "kibitz",
                "Join a workstream: kibitz new NAME [task], or kibitz join NAME [task]",
                include_str!("skill.md"),
            )
            .asks(&["transcript:turn", "transcript:actions", "records", "timer", "stash:pane"])
            .asks(&["verdicts:context", "verdicts:block-stop"])
            .asks(&["facts:clock", "facts:random", "facts:paths", "facts:publish", "facts:from-context"]);
        let description = EVENTS.iter().fold(description, |own, event| own.on(event, Place::Anywhere));
        QUERIES
            .iter()
            .fold(description, |own, (name, usage, about)| own.command(name, usage, about).manner(Manner::Query))
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        let who = member::Who::of(&context);
        let Event::Command(command) = event else {
            return who.map_or(Ok(Outcome::Nothing), |who| hooks::handle(who, context.muted, event));
        };
        let (who, args) = (who.as_ref(), Args::new(&command));
        match (command.name.as_str(), command.args.first().map(String::as_str)) {
            ("workstream", _) => manage::run(who, args),
            ("watch", _) => watch::watch(who, args),
            ("await", _) => watch::await_news(who, args),
            ("workstream-board", _) => board::run(args),
            ("read", Some("context")) => context::run(who, args.verb()),
            ("read", Some("turn")) => pages::turn(args.verb()),
            ("turn", Some("list")) => pages::list(who, args.verb()),
            ("evidence", Some("show")) => pages::evidence(args.verb()),
            _ => Err(args.misuse("that is not one of its forms")),
        }
    }
}

export!(Workstreams);
