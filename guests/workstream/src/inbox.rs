//! Which of its peers' turns a session has not read.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::directory::Stream;
use crate::feed::{self, RESPONSE, Summary};
use crate::member::Member;
use crate::store;
use crate::text::{count, head, preview};

/// Beyond this many, the count is "at least", and the rest are taken in as these are read.
const CAPACITY: usize = 100;
/// Claude Code gives its model only a preview of more output than this, and Codex cuts it soon after.
const DELIVERED_BYTES: usize = 30_000;
/// Enough of a turn's id to tell it from the others here.
const ID_BYTES: usize = 17;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inbox {
    /// How far the feed has been taken in.
    scanned: u64,
    /// Where each is in the feed, and the start of its id. Oldest first.
    unread: Vec<(u64, String)>,
    /// For turns that are being paged: the start of the id, the field, and how many of its bytes have arrived.
    paged: Vec<(String, String, u64)>,
    /// The model has heard of the turns before this offset.
    told: u64,
    /// When the unread turns were first noticed.
    pub since_ms: Option<u64>,
    /// Whether a record was lost since the context was last read.
    pub damaged: bool,
    #[serde(skip)]
    unscanned: bool,
}

impl Inbox {
    pub fn from_now(stream: &Stream) -> Result<Self> {
        Ok(Self { scanned: records::read_back(&feed::key(stream), None, 0)?.end, ..Self::default() })
    }

    pub fn count(&self) -> usize {
        self.unread.len()
    }

    /// Whether there may be more than [`Self::count`].
    pub fn at_least(&self) -> bool {
        self.damaged || self.unscanned
    }

    /// Oldest first.
    pub fn offsets(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.unread.iter().map(|(offset, _)| *offset)
    }

    fn mark_read(&mut self, id: &str) {
        self.unread.retain(|(_, own)| own != head(id, ID_BYTES));
        self.paged.retain(|(own, ..)| own != head(id, ID_BYTES));
    }

    /// Takes account of the output of `kibitz read`, which has reached the model whole.
    fn deliver(&mut self, output: &Value) -> Option<()> {
        if output["acknowledges"] == true {
            let is_all = |response: &Value| response["cut"] == false || response["damaged"] == true;
            let whole = output["turns"].as_array()?.iter().filter(|turn| is_all(&turn["response"]));
            whole.filter_map(|turn| turn["id"].as_str()).for_each(|id| self.mark_read(id));
            self.damaged = false;
            return Some(());
        }
        let id = head(output["id"].as_str()?, ID_BYTES);
        let field = output["field"].as_str().filter(|field| ["response", "record"].contains(field))?;
        self.unread.iter().find(|(_, own)| own == id)?;
        let known = self.paged.iter().position(|own| own.0 == id && own.1 == field);
        let before = known.map_or(0, |index| self.paged.remove(index).2);
        let (start, length) = (output["offset"].as_u64()?, output["text"].as_str()?.len() as u64);
        let arrived = if start <= before { before.max(start + length) } else { before };
        if arrived >= output["size"].as_u64()? {
            self.mark_read(id);
        } else {
            self.paged.push((id.into(), field.into(), arrived));
        }
        Some(())
    }
}

/// The arguments of a command line that runs `kibitz` and nothing else, with its output left alone.
pub fn kibitz_args(line: &str) -> Option<impl Iterator<Item = &str>> {
    let line = line.trim().trim_end_matches("2>&1");
    let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let program = words.next()?.rsplit('/').next()?;
    (program == "kibitz" && !line.contains(['|', ';', '&', '<', '>', '(', '`', '\n'])).then_some(words)
}

impl Member {
    /// Takes in what has been published since the last time.
    pub fn catch_up(&mut self) -> Result<()> {
        let inbox = &mut self.inbox;
        let room = CAPACITY.saturating_sub(inbox.unread.len());
        let mut page = records::read(&feed::key(&self.stream), inbox.scanned, room as u32)?;
        let theirs = store::parse::<Summary>(&mut page).into_iter().filter(|turn| turn.value.who != self.who);
        inbox.unread.extend(theirs.map(|turn| (turn.offset, head(&turn.value.id.to_string(), ID_BYTES).to_owned())));
        // A feed that has shrunk has lost records too.
        inbox.damaged |= page.damaged > 0 || page.start < inbox.scanned;
        (inbox.scanned, inbox.unscanned) = (page.end, page.more);
        Ok(())
    }

    /// After the main agent has run `line`, marks what it has thereby read.
    pub fn acknowledge(&mut self, line: &str) -> Result<()> {
        if kibitz_args(line).and_then(|mut args| args.next()) == Some("read")
            && let Some(output) = actions::shell_output()?.filter(|output| output.len() < DELIVERED_BYTES)
            && let Ok(output) = serde_json::from_str(&output)
        {
            self.inbox.deliver(&output);
            // A turn that was damaged after it was taken in can never be read.
            if let Some(&(offset, _)) = self.inbox.unread.first()
                && feed::at(&self.stream, offset)?.is_none()
            {
                self.inbox.unread.remove(0);
            }
        }
        Ok(())
    }

    /// One line on the unread turns, if there are any.
    pub fn news(&self) -> Result<Option<String>> {
        let Some(&(newest, _)) = self.inbox.unread.last() else { return Ok(None) };
        let latest = feed::at(&self.stream, newest)?
            .map(|turn| format!("; {} wrote {:?}", turn.value.who, preview(&turn.text(RESPONSE).text, 120)));
        Ok(Some(format!(
            "[kibitz] workstream {}: {}{}{}. Run `kibitz read context`, as a command of its own.",
            self.stream.name,
            if self.inbox.at_least() { "at least " } else { "" },
            count(self.inbox.count() as u64, "unread peer turn"),
            latest.unwrap_or_default()
        )))
    }

    /// As [`Self::news`], if the model has not heard of the newest. It is then taken to have.
    pub fn fresh_news(&mut self) -> Result<Option<String>> {
        match self.inbox.unread.last() {
            Some(&(newest, _)) if newest >= self.inbox.told => {
                self.inbox.told = newest + 1;
                self.news()
            }
            _ => Ok(None),
        }
    }
}
