//! Does what a test's script says, however badly that behaves.
//!
//! Its description is a script too, which the test writes into [`SLOT`] in a copy of the component. Unpatched,
//! it has nothing to offer. When it is called, it runs the steps in its setting `do`, or a command's arguments.
//! A step is a verb and its arguments, separated by `|`. In an argument, `{it}` is the last thing read (at
//! first, the event or the text to filter or classify), and a final `*N` repeats it N times.

use std::hint::black_box;

use kibitz_sdk::*;

const MARK: &[u8] = b"<the puppet's description>";

/// The mark, and room for lines in its place.
static SLOT: [u8; 4096] = {
    let mut slot = [b'\n'; 4096];
    slot.split_at_mut(MARK.len()).0.copy_from_slice(MARK);
    slot
};

struct Puppet;

fn words(step: &str, it: &str) -> Vec<String> {
    let expand = |word: &str| match word.rsplit_once('*').and_then(|(text, count)| Some((text, count.parse().ok()?))) {
        Some((text, count)) => text.repeat(count),
        None => word.replace("{it}", it),
    };
    step.split('|').map(expand).collect()
}

fn number(word: &str) -> usize {
    word.parse().unwrap()
}

fn scope(word: &str) -> Scope {
    match word {
        "session" => Scope::Session,
        "pane" => Scope::Pane,
        "pair" => Scope::Pair,
        _ => Scope::Project,
    }
}

fn recurse(depth: u64) -> u64 {
    // It keeps nothing in linear memory, so it is the machine's stack that grows.
    if depth == 0 { 1 } else { recurse(depth - 1).rotate_left(3) ^ recurse(depth / 2) }
}

fn descend(depth: usize) -> usize {
    if depth == 0 { 1 } else { descend(depth - 1).rotate_left(3) ^ depth }
}

fn texts(turn: Turn) -> String {
    turn.prompts.into_iter().map(|prompt| prompt.text).chain(turn.reply).collect::<Vec<_>>().join(" / ")
}

/// Runs one step, which may change `it`, or give the call's outcome.
fn step(line: &str, it: &mut String) -> Result<Option<Outcome>> {
    match line.split_once('|') {
        Some(("try", rest)) => {
            return step(rest, it).or_else(|error| {
                *it = error.into();
                Ok(None)
            });
        }
        Some(("times", rest)) => {
            let (count, rest) = rest.split_once('|').unwrap();
            return (0..number(count)).try_fold(None, |_, n| step(&rest.replace("{n}", &n.to_string()), it));
        }
        _ => {}
    }
    let words = words(line, it);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["is", text] => *it = text.into(),
        ["turn"] => *it = texts(transcript::current()?),
        ["recent", count] => *it = transcript::recent(number(count) as u32)?.into_iter().map(texts).collect(),
        ["read", path] => *it = files::read(path)?.unwrap_or("nothing".into()),
        ["glob", pattern] => *it = files::list(pattern)?.join(","),
        ["setting", name] => *it = format!("{:?}", settings::get(name)),
        ["get", place, key] => *it = stash::get(scope(place), key)?.unwrap_or("nothing".into()),
        ["list", place] => *it = stash::list(scope(place), "")?.join(","),
        ["put", place, key, value] => stash::put(scope(place), key, value)?,
        ["append", place, key, value] => stash::append(scope(place), key, value)?,
        ["delete", place, key] => stash::delete(scope(place), key)?,
        ["send", to, text] => Message::to(to).text(text).send()?,
        ["inline", to, text] => Message { inline: true, ..Message::to(to).text(text) }.send()?,
        ["steer", to, text] => Message { steer: true, ..Message::to(to).text(text) }.send()?,
        ["sections", to, count] => (0..number(count)).fold(Message::to(to), |message, _| message.text("x")).send()?,
        ["timer", delay, note] => timer::set(number(delay) as u32, note)?,
        ["checked", to, text] => send::queue_checked(&Message::to(to).text(text), "")?,
        ["clear"] => send::clear("")?,
        ["confirm"] => send::confirm()?,
        ["publish", place, name, value] => facts::publish(scope(place), name, Some(value))?,
        ["published", policy, place, name] => {
            *it = facts::published(policy, scope(place), name)?.map_or("nothing".into(), |found| found.value);
        }
        ["record", key, data, text] => {
            records::put(key, data, &[Draft { text: text.into(), max_bytes: u32::MAX }], false)?;
        }
        ["recorded", key] => *it = records::get(key)?.map_or("nothing".into(), |entry| entry.data),
        ["account", turn] => *it = format!("{:?}", actions::account_of(turn)?),
        ["shell-output"] => *it = format!("{:?}", actions::shell_output()?),
        ["random", count] => *it = facts::random(number(count) as u32)?.len().to_string(),
        ["fact", "now"] => *it = facts::now()?.to_string(),
        ["fact", "paths"] => *it = facts::paths()?.project,
        ["fact", "model"] => *it = format!("{:?}", facts::model()?),
        ["fact", "installed"] => *it = facts::installed("sh")?.to_string(),
        ["fact", "staged"] => *it = facts::staged()?.join(","),
        ["fact", "pane"] => *it = format!("{:?}", facts::pane()?),
        ["fact", "screen"] => *it = facts::screen(1)?.hash,
        ["fact", "watched"] => *it = facts::watched()?.to_string(),
        ["fact", "window"] => *it = panes::list()?.len().to_string(),
        ["locate"] => *it = files::locate()?.project,
        ["tool-error"] => *it = format!("{:?}", guard::tool_error()?),
        ["length"] => *it = it.len().to_string(),
        ["note", text] => log::note(text),
        ["fail", text] => return Err(text.into()),
        ["crash"] => panic!(),
        ["spin"] => loop {
            black_box(());
        },
        ["count", from] => {
            let mut left = number(from);
            while black_box(left) > 0 {
                left -= 1;
            }
        }
        ["descend", depth] => *it = descend(number(depth)).to_string(),
        ["recurse"] => *it = recurse(black_box(u64::MAX)).to_string(),
        ["allocate", bytes] => drop(black_box(Vec::<u8>::with_capacity(number(bytes)))),
        ["churn"] => {
            let mut block = vec![0u8; 32 << 20];
            loop {
                black_box(&mut block).fill(1);
            }
        }
        ["print", text] => return Ok(Some(Outcome::print(text))),
        ["exit", code, text] => {
            let output = Output { stdout: String::new(), stderr: text.into(), code: number(code) as u8 };
            return Ok(Some(Outcome::Output(output)));
        }
        ["context", text] => return Ok(Some(Outcome::Context(text.into()))),
        ["deny", text] => return Ok(Some(Outcome::Deny(text.into()))),
        ["ask", text] => return Ok(Some(Outcome::Ask(text.into()))),
        ["block", text] => return Ok(Some(Outcome::BlockStop(text.into()))),
        _ => return Err(format!("no such step: {line}").into()),
    }
    Ok(None)
}

fn run(script: &[String], it: &mut String) -> Result<Outcome> {
    let outcome = script.iter().find_map(|line| step(line, it).transpose());
    outcome.unwrap_or(Ok(Outcome::Nothing))
}

fn script(setting: &str) -> Vec<String> {
    if let Some(Value::Texts(script)) = settings::get(setting) { script } else { vec![] }
}

fn extend(description: Description, line: &str) -> Description {
    let words = words(line, "");
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["name", name] => Description { name: name.into(), ..description },
        ["version", version] => Description { version: version.into(), ..description },
        ["about", about] => Description { about: about.into(), ..description },
        ["on", event] => description.on(event, Place::Anywhere),
        ["on", event, "host"] => description.on(event, Place::Host),
        ["asks", ref grants @ ..] => description.asks(grants),
        ["command", name] => description.command(name, "[STEP]...", "Runs the steps"),
        ["query", name] => description.command(name, "[STEP]...", "Runs the steps").manner(Manner::Query),
        ["tool", name, schema] => description.tool(name, "Runs the puppet", schema),
        ["skill", name, body] => description.skill(name, "When a test says so", body),
        ["commands", count] => (0..number(count)).fold(description, |all, n| all.command(&format!("c{n}"), "", "")),
        _ => {
            let mut it = String::new();
            match step(line, &mut it) {
                Ok(_) if !it.is_empty() => Description { about: it, ..description },
                _ => description,
            }
        }
    }
}

impl Policy for Puppet {
    fn describe() -> Description {
        let choices = SettingKind::Choice(vec!["red".into(), "green".into()]);
        let description = Description::new("puppet", "1", "Does as it is told")
            .setting("do", SettingKind::Texts, "The steps to run")
            .setting("later", SettingKind::Texts, "The steps for a timer, or for a stop that was blocked before")
            .setting("word", SettingKind::Text, "A string")
            .setting("colour", choices, "A choice")
            .setting("size", SettingKind::Count, "A number")
            .setting("loud", SettingKind::Switch, "A switch");
        str::from_utf8(black_box(&SLOT)).unwrap().lines().filter(|line| !line.is_empty()).fold(description, extend)
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        match event {
            Event::Command(Invocation { args, by_model, .. })
                if args.first().is_some_and(|arg| arg.starts_with('{')) =>
            {
                let session = context.session.unwrap_or_default();
                run(&script("do"), &mut format!("{} by_model={by_model} session={session}", args[0]))
            }
            Event::Command(Invocation { args, .. }) => run(&args, &mut String::new()),
            Event::Timer(mut note) => run(&script("later"), &mut note),
            Event::Stop(true) => run(&script("later"), &mut String::new()),
            Event::PreTool(mut call) | Event::PostTool(mut call) | Event::PermissionRequest(mut call) => {
                run(&script("do"), &mut call.input)
            }
            Event::Other(mut notice) => run(&script("do"), &mut notice.name),
            Event::Prompt | Event::Stop(false) => run(&script("do"), &mut String::new()),
        }
    }

    fn classify(mut text: String) -> Classification {
        run(&script("do"), &mut text).unwrap();
        Classification { text, muted: false, tag: None }
    }

    fn filter(mut text: String) -> Result<String> {
        run(&script("do"), &mut text).map(|_| text)
    }
}

export!(Puppet);
