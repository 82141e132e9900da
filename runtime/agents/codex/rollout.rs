//! Reads a rollout's turns from the end, in both of its layouts: one event a message (`user_message`), and
//! the paginated one (`item_completed`).

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::StreamingDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::agents::json::{Content, Text, contains, head, split_at, until_quote};
use crate::agents::lines::Backwards;
use crate::agents::turn::{Origin, Prompt, State, Turn};
use crate::files;
use crate::ids::TurnId;

pub struct Reader {
    path: PathBuf,
    lines: Backwards,
    /// An event that was read but ends an earlier turn.
    unread: Option<Event>,
    /// Turns with a prompt that the older layout says were rewound, and that have not been met yet.
    rewound: usize,
    /// Whether a later turn has been met. A turn that Codex was killed in has no end of its own.
    superseded: bool,
}

enum Event {
    Started(Option<TurnId>),
    Ended {
        id: Option<TurnId>,
        state: State,
        reply: Option<String>,
    },
    Prompt(Prompt),
    Shell(String),
    Said {
        text: String,
        commentary: bool,
    },
    Changed(Vec<PathBuf>),
    Worked,
    Rewound(usize),
    /// The start of a file, and where the history before it ends.
    Base(Base),
    Damaged,
}

#[derive(Deserialize)]
struct Base {
    thread_id: String,
    end_byte_offset: u64,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: String,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Tagged<'a> {
    #[serde(default)]
    r#type: String,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    history_base: Option<Base>,
}

/// The fields of every event and item that kibitz reads.
#[derive(Deserialize)]
struct Fields {
    turn_id: Option<String>,
    last_agent_message: Option<Text>,
    error: Option<IgnoredAny>,
    message: Option<Text>,
    content: Option<Content<Block>>,
    phase: Option<String>,
    source: Option<String>,
    command: Option<Content<Text>>,
    status: Option<String>,
    success: Option<bool>,
    changes: Option<BTreeMap<PathBuf, Change>>,
    num_turns: Option<usize>,
}

#[derive(Deserialize)]
struct Block {
    #[serde(default)]
    r#type: String,
    text: Option<Text>,
}

#[derive(Deserialize)]
struct Change {
    move_path: Option<PathBuf>,
}

fn read(line: &[u8]) -> Option<Event> {
    // Most of a rollout's bytes are in lines that their first words rule out.
    let kind =
        line.strip_prefix(b"{\"timestamp\":\"").and_then(|rest| until_quote(split_at!(head(rest), "\"type\":\"")?.1));
    if kind.is_some_and(|kind| !matches!(kind, "event_msg" | "session_meta"))
        || split_at!(head(line), "\"payload\":{\"type\":\"token_count\"").is_some()
    {
        return None;
    }
    if split_at!(head(line), "\"item\":{\"type\":\"CommandExecution\"").is_some()
        && split_at!(line, "\"user_shell\"").is_none()
    {
        return Some(Event::Worked);
    }
    parse(&String::from_utf8_lossy(line)).unwrap_or_else(|_| {
        (contains(head(line), "\"UserMessage\"") || contains(head(line), "\"user_message\"")).then_some(Event::Damaged)
    })
}

fn parse(line: &str) -> serde_json::Result<Option<Event>> {
    let Line { r#type, payload } = serde_json::from_str(line)?;
    let event: Tagged<'_> = serde_json::from_str(payload.get())?;
    let (kind, body) = match (r#type.as_str(), event.r#type.as_str(), event.item) {
        ("session_meta", ..) => return Ok(event.history_base.map(Event::Base)),
        ("event_msg", "item_completed", Some(item)) => (serde_json::from_str::<Tagged<'_>>(item.get())?.r#type, item),
        ("event_msg", ..) => (event.r#type, payload),
        _ => return Ok(None),
    };
    let fields: Fields = serde_json::from_str(body.get())?;
    let id = fields.turn_id.as_ref().and_then(|id| id.parse().ok());
    Ok(Some(match kind.as_str() {
        "task_started" | "turn_started" => Event::Started(id),
        "task_complete" | "turn_complete" => {
            let state = if fields.error.is_some() { State::Failed } else { State::Done };
            Event::Ended { id, state, reply: fields.last_agent_message.map(|text| text.0) }
        }
        "turn_aborted" => Event::Ended { id, state: State::Interrupted, reply: None },
        "user_message" | "UserMessage" => {
            let skill = matches!(&fields.content, Some(Content::Blocks(blocks)) if blocks.iter().any(|block| block.r#type == "skill"));
            let mut prompt = Prompt::typed(&fields.text());
            if skill && prompt.text.starts_with(['$', '[']) && prompt.origin == Origin::User {
                prompt.origin = Origin::Command;
            }
            Event::Prompt(prompt)
        }
        "agent_message" | "AgentMessage" => {
            Event::Said { commentary: fields.phase.as_deref() == Some("commentary"), text: fields.text() }
        }
        "exec_command_end" | "CommandExecution" => match fields.command {
            Some(Content::Blocks(mut words)) if fields.source.as_deref() == Some("user_shell") => {
                Event::Shell(words.pop().unwrap_or_default().0)
            }
            _ => Event::Worked,
        },
        "patch_apply_end" | "FileChange"
            if fields.success != Some(false) && fields.status.as_ref().is_none_or(|status| status == "completed") =>
        {
            let changes = fields.changes.into_iter().flatten();
            Event::Changed(changes.flat_map(|(path, change)| [Some(path), change.move_path]).flatten().collect())
        }
        "thread_rolled_back" => Event::Rewound(fields.num_turns.unwrap_or_default()),
        _ => return Ok(None),
    }))
}

impl Fields {
    fn text(self) -> String {
        match self.content {
            Some(Content::Blocks(blocks)) => blocks.iter().filter_map(|block| block.text.as_deref()).collect(),
            Some(Content::Text(text)) => text,
            None => self.message.unwrap_or_default().0,
        }
    }
}

/// The most that a compressed rollout may unpack to.
const UNPACKED_BYTES: u64 = 4 << 30;

/// Reads a rollout up to `end`. Codex can be set to compress those that it has not used for a while, and never writes
/// to one of them.
pub fn open(path: &Path, end: Option<u64>) -> io::Result<Backwards> {
    if path.extension().is_some_and(|extension| extension == "zst") {
        return Backwards::of(unpack(path)?, end);
    }
    Backwards::open(path, end).or_else(|error| match path.with_extension("jsonl.zst") {
        packed if packed.exists() => open(&packed, end),
        _ => Err(error),
    })
}

/// Unpacks into a file that has no name.
fn unpack(path: &Path) -> io::Result<File> {
    let (mut packed, mut file) = (BufReader::new(files::open_regular(path)?), tempfile::tempfile()?);
    let mut room = UNPACKED_BYTES;
    while !packed.fill_buf()?.is_empty() {
        let frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
        room -= io::copy(&mut frame.take(room), &mut file)?;
        if room == 0 {
            return Err(io::Error::other(format!("it unpacks to more than the limit of {UNPACKED_BYTES} bytes")));
        }
    }
    Ok(file)
}

impl Reader {
    pub fn new(path: &Path, lines: Backwards) -> Self {
        Self { path: path.to_owned(), lines, unread: None, rewound: 0, superseded: false }
    }

    /// Goes on in the rollout that a rewind cut short, if it is still there.
    fn continue_in(&mut self, base: &Base) -> io::Result<()> {
        let (Some(day), Some(sessions)) = (self.path.parent(), self.path.ancestors().nth(4)) else { return Ok(()) };
        // Only a file that sorts earlier is older, which also rules out a loop.
        let ending = format!("{}.jsonl", base.thread_id);
        let is_base =
            |path: &PathBuf| files::name(path).ends_with(&ending) && files::name(path) < files::name(&self.path);
        if let Some(path) = files::entries(day).find(is_base).or_else(|| super::rollouts(sessions).find(is_base)) {
            self.lines = open(&path, Some(base.end_byte_offset))?;
            self.lines.renew_deadline();
            self.path = path;
        }
        Ok(())
    }

    fn previous(&mut self) -> io::Result<Option<Event>> {
        while self.unread.is_none() {
            let Some(line) = self.lines.previous()? else { break };
            self.unread = read(line);
        }
        Ok(self.unread.take())
    }

    fn turn(&mut self) -> io::Result<Option<Turn>> {
        self.lines.renew_deadline();
        let (mut turn, mut begun, mut shell, mut comment) = (Turn::default(), false, None, None);
        while let Some(event) = self.previous()? {
            match event {
                Event::Base(base) => {
                    self.continue_in(&base)?;
                    continue;
                }
                Event::Ended { .. } | Event::Rewound(_) if begun => {
                    self.unread = Some(event);
                    break;
                }
                Event::Rewound(turns) => {
                    self.rewound = self.rewound.saturating_add(turns);
                    continue;
                }
                Event::Ended { id, state, reply } => {
                    (turn.state, turn.reply) = (state, reply);
                    turn.add_id(id);
                }
                Event::Started(id) => {
                    turn.add_id(id);
                    begun = true;
                    break;
                }
                Event::Prompt(prompt) => turn.prompts.push(prompt),
                Event::Shell(line) => shell = Some(line),
                Event::Said { text, commentary } => {
                    turn.answered = true;
                    if commentary { &mut comment } else { &mut turn.reply }.get_or_insert(text);
                }
                Event::Changed(paths) => turn.files.extend(paths.into_iter().rev()),
                Event::Worked => turn.answered = true,
                Event::Damaged => turn.damaged = true,
            }
            begun = true;
        }
        if turn.prompts.is_empty() && !turn.answered {
            turn.prompts.extend(shell.map(|line| Prompt::new(&line, Origin::Shell)));
        }
        if std::mem::replace(&mut self.superseded, true) && turn.state == State::Running {
            turn.state = State::Interrupted;
        }
        turn.reply = turn.reply.or(comment).map(|reply| reply.trim().to_owned());
        Ok(begun.then(|| turn.gathered()))
    }
}

impl Iterator for Reader {
    type Item = io::Result<Turn>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let turn = match self.turn().transpose()? {
                Ok(turn) => turn,
                error => return Some(error),
            };
            if self.rewound > 0 {
                let typed = turn.prompts.iter().filter(|prompt| prompt.origin != Origin::Shell).count();
                self.rewound = self.rewound.saturating_sub(typed);
            } else if !turn.prompts.is_empty() || turn.answered || turn.reply.is_some() || turn.damaged {
                return Some(Ok(turn));
            }
        }
    }
}
