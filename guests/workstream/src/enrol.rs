//! Joining a workstream, which only the user's own prompt can ask for.

use kibitz_sdk::*;

use crate::directory::{self, Stream};
use crate::feed::{Happening, What};
use crate::inbox::Inbox;
use crate::member::{Member, Who};
use crate::{lease, store};

/// In the pane's stash: the member that is there now.
const SEATED: &str = "member";

pub enum Request<'a> {
    List,
    New(&'a str),
    Join(&'a str),
    Unknown,
}

impl<'a> Request<'a> {
    pub fn of(prompt: &'a Prompt) -> Option<Self> {
        let text = Some(&prompt.text).filter(|_| matches!(prompt.origin, Origin::User | Origin::Command))?;
        let mut words = kibitz_words(text)?;
        match (words.next(), words.next().unwrap_or_default()) {
            (None, _) => Some(Self::List),
            (Some("new"), name) => Some(Self::New(name)),
            (Some("join"), name) => Some(Self::Join(name)),
            // That one is the chat policy's.
            (Some("writer"), _) => None,
            _ => Some(Self::Unknown),
        }
    }

    pub fn enrols(&self) -> bool {
        matches!(self, Self::New(_) | Self::Join(_))
    }

    /// Returns what to tell the model.
    pub fn carry_out(&self, who: &Who, member: &mut Option<Member>) -> Result<String> {
        let stream = match *self {
            Self::List => return list(member.as_ref()),
            Self::Unknown => Err("the word after `kibitz` has to be `new` or `join`, and then comes a name".into()),
            Self::New(name) | Self::Join(name) if member.as_ref().is_some_and(|member| is_in(member, name)) => {
                return Ok(format!("[kibitz] This session is already in workstream {name}."));
            }
            Self::New(name) => directory::create(name, ""),
            Self::Join(name) => directory::find(name).and_then(|listing| match listing.completed {
                true => Err(format!("{name} is completed; `kibitz workstream reopen {name}` reopens it").into()),
                false => Ok(listing.stream),
            }),
        };
        let stream = match stream {
            Err(Error::Other(why)) => {
                return Ok(format!("[kibitz] Not joined: {why}. Tell the user so before anything else."));
            }
            other => other?,
        };
        let line = format!(
            "[kibitz] This session has joined workstream {}, and its finished turns are published there. \
             `kibitz read context` shows what the other sessions have done and are editing.",
            stream.name
        );
        *member = Some(join(who, member.take(), stream)?);
        Ok(line)
    }
}

fn is_in(member: &Member, name: &str) -> bool {
    directory::find(name).is_ok_and(|listing| listing.stream.id == member.stream.id)
}

fn list(member: Option<&Member>) -> Result<String> {
    let open: Vec<_> = directory::all()?
        .listings
        .into_iter()
        .filter(|own| !own.completed)
        .map(|own| own.stream.name)
        .take(50)
        .collect();
    Ok(format!(
        "[kibitz] Open workstreams: {}. This session is in {}. The user can begin a prompt with `kibitz new NAME` or \
         `kibitz join NAME`, after a `/` in Claude Code or a `$` in Codex.",
        if open.is_empty() { "none".into() } else { open.join(", ") },
        member.map_or("none", |member| &member.stream.name)
    ))
}

fn join(who: &Who, before: Option<Member>, stream: Stream) -> Result<Member> {
    let joined_ms = facts::now()?;
    lease::sweep(joined_ms)?;
    Happening::record(who, &[&stream], What::Join)?;
    // Outside tmux there is no pane, and nothing to carry over.
    let _ = stash::put(Scope::Pane, SEATED, &store::encode(who));
    match before {
        Some(before) => Ok(Member { inbox: Inbox::from_now(&stream)?, stream, joined_ms, ..before }),
        None => Member::new(who, stream),
    }
}

/// At the start of a session: in a pane that is armed for clearing, it takes the place of the one just cleared.
pub fn carry_over(who: &Who, member: &mut Option<Member>, cleared: bool) -> Result<Option<String>> {
    let Ok(seated) = stash::get(Scope::Pane, SEATED) else { return Ok(None) };
    let before = seated.and_then(|seated| serde_json::from_str::<Who>(&seated).ok());
    let armed = || facts::published("context", Scope::Pane, "armed").is_ok_and(|armed| armed.is_some());
    if member.is_some() {
        stash::put(Scope::Pane, SEATED, &store::encode(who))?;
    } else if let Some(mut before) = Member::peek(before.as_ref().filter(|_| cleared && armed()))? {
        // Under its new id, the session would take its own last turn for a peer's.
        before.catch_up()?;
        let line =
            format!("[kibitz] This session is still in workstream {}; see `kibitz read context`.", before.stream.name);
        *member = Some(Member { inbox: before.inbox, ..join(who, None, before.stream)? });
        return Ok(Some(line));
    } else if before.is_some() {
        stash::delete(Scope::Pane, SEATED)?;
    }
    Ok(None)
}
