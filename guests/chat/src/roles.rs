//! Who writes to a worktree while agents chat about it. A role belongs to one run of an agent, so it outlasts a
//! `/clear` and ends when the agent exits.

use kibitz_sdk::{Agent, Pane, Result, Scope, files, panes, stash};

const KEY: &str = "roles";
const CARRIED: &str = "reader";
const REVOKED: &str = "revoked";

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    id: String,
    pub name: String,
}

pub fn agent_name(agent: Agent) -> &'static str {
    match agent {
        Agent::Claude => "claude",
        Agent::Codex => "codex",
    }
}

impl Member {
    pub fn of(pane: &Pane) -> Option<Self> {
        let (occupant, label) = (pane.occupant.as_ref()?, pane.label.as_deref());
        let name = match (agent_name(occupant.agent), label) {
            (agent, Some(label)) if label != agent => format!("{agent} ({label})"),
            (agent, _) => agent.into(),
        };
        Some(Self { id: occupant.id.clone(), name })
    }
}

/// The agent that this event belongs to.
pub fn own() -> Result<Option<Member>> {
    Ok(panes::list()?.first().and_then(Member::of))
}

/// A reader's role, noted in its pane: the roles themselves are out of sight once its folder is in another worktree.
pub struct Carried {
    id: String,
    pub root: String,
}

impl Carried {
    pub fn load() -> Option<Self> {
        let text = stash::get(Scope::Pane, CARRIED).ok()??;
        text.split_once(' ').map(|(id, root)| Self { id: id.into(), root: root.into() })
    }

    pub fn forget() -> Result<()> {
        Ok(stash::delete(Scope::Pane, CARRIED)?)
    }

    /// Brings the note up to date, and gives it if `own` is a reader of a worktree that it has left.
    pub fn follow(note: Option<Self>, own: &Member, reads_here: bool) -> Result<Option<Self>> {
        if note.is_none() && !reads_here {
            return Ok(None);
        }
        let here = files::resolve(&[".".into()])?.pop().flatten().ok_or("the project's folder cannot be found")?.target;
        match note.filter(|note| note.id == own.id) {
            Some(note) if note.root != here => return Ok(Some(note)),
            _ if !reads_here => Self::forget()?,
            None => stash::put(Scope::Pane, CARRIED, &format!("{} {here}", own.id))?,
            Some(_) => {}
        }
        Ok(None)
    }
}

#[derive(Default)]
pub struct Roles {
    writer: Option<Member>,
    readers: Vec<String>,
    /// Set from when the user takes the role away until they give it to someone.
    revoked: bool,
    stored: String,
}

impl Roles {
    /// None where nobody has chatted.
    pub fn load() -> Result<Option<Self>> {
        let Some(stored) = stash::get(Scope::Project, KEY)? else { return Ok(None) };
        let mut roles = Self::default();
        for line in stored.lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["writer", id, name] => roles.writer = Some(Member { id: id.into(), name: name.into() }),
                ["reader", id] => roles.readers.push(id.into()),
                [REVOKED] => roles.revoked = true,
                _ => {
                    return Err(
                        "the record of who writes is damaged; `kibitz policy disable chat` lifts the guard".into()
                    );
                }
            }
        }
        Ok(Some(Self { stored, ..roles }))
    }

    pub fn save(&self) -> Result<()> {
        let writer = self.writer.iter().map(|Member { id, name }| format!("writer {id} {name}"));
        let readers = self.readers.iter().map(|id| format!("reader {id}"));
        let text = writer.chain(readers).chain(self.revoked.then(|| REVOKED.into())).collect::<Vec<_>>().join("\n");
        match text.as_str() {
            _ if text == self.stored => Ok(()),
            "" => Ok(stash::delete(Scope::Project, KEY)?),
            text => Ok(stash::put(Scope::Project, KEY, text)?),
        }
    }

    pub fn among_the_living(mut self) -> Result<Self> {
        let mut gone = Vec::new();
        for id in self.writer.iter().map(|writer| &writer.id).chain(&self.readers) {
            gone.extend((!panes::alive(id)?).then(|| id.clone()));
        }
        self.writer.take_if(|writer| gone.contains(&writer.id));
        self.readers.retain(|id| !gone.contains(id));
        self.revoked &= !self.readers.is_empty();
        Ok(self)
    }

    pub fn is_reader(&self, member: &Member) -> bool {
        self.readers.contains(&member.id)
    }

    pub fn is_writer(&self, member: &Member) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.id == member.id)
    }

    fn grant(&mut self, member: &Member) {
        self.readers.retain(|id| *id != member.id);
        (self.writer, self.revoked) = (Some(member.clone()), false);
    }

    fn invite(&mut self, member: &Member) {
        if !self.is_writer(member) && !self.is_reader(member) {
            self.readers.push(member.id.clone());
        }
    }

    /// Two agents talk, of which `asked` has the user's request. That never moves a role that someone holds.
    pub fn chat(&mut self, asked: &Member, invited: &Member) {
        if self.writer.is_none() && !self.revoked && !self.is_reader(asked) {
            self.grant(asked);
        }
        [asked, invited].into_iter().for_each(|member| self.invite(member));
    }

    /// The user prompted `member`, perhaps to turn its role on or off. Gives what to tell them.
    pub fn user_spoke(&mut self, member: &Member, wanted: Option<bool>) -> Option<String> {
        let held_by_another = self.writer.is_some() && !self.is_writer(member);
        match wanted {
            Some(_) if held_by_another => Some(format!("Nothing changed. {}", self.describe())),
            Some(false) => {
                (self.writer, self.revoked) = (None, true);
                self.invite(member);
                Some(format!("You are no longer the writer. {}", self.describe()))
            }
            None if self.writer.is_some() || self.revoked || !self.is_reader(member) => None,
            // With the writer gone, the role goes as it first did, to the agent that gets the user's request.
            Some(true) | None => {
                self.grant(member);
                Some("You are now the writer of this worktree.".into())
            }
        }
    }

    pub fn describe(&self) -> String {
        let (state, first) = match &self.writer {
            Some(Member { name, .. }) => {
                (format!("The writer of this worktree is {name}."), "`/kibitz writer off` in its pane, then ")
            }
            None => ("This worktree has no writer.".into(), ""),
        };
        format!(
            "{state} Only the user can change that, by typing {first}`/kibitz writer on` in the new writer's pane (`$kibitz` in Codex)."
        )
    }
}
