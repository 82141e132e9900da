//! What each session is doing now, and the paths it is writing.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};

use crate::directory::Stream;
use crate::feed::{Happening, What};
use crate::member::{Member, Who};
use crate::store;

pub const LIFETIME_MS: u64 = 5 * 60 * 1000;
/// For `kibitz await` to start, and for the hook after it to run.
const AWAIT_GRACE_MS: u64 = 30 * 1000;
/// How long the record of a session that was killed is kept.
const KEPT_MS: u64 = 24 * 60 * 60 * 1000;
const SESSIONS: usize = 200;
const CLAIMS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    Working,
    Waiting,
    Blocked,
}

impl Doing {
    pub const ALL: [Self; 3] = [Self::Working, Self::Waiting, Self::Blocked];

    pub fn word(self) -> &'static str {
        ["working", "waiting", "blocked"][self as usize]
    }
}

/// The leases of one session. Whoever is idle has none.
#[derive(Serialize, Deserialize)]
pub struct Leases {
    pub who: Who,
    pub stream: Stream,
    revision: u64,
    pub leases: Vec<Lease>,
    /// The overlaps that have been reported: the other session, and the path.
    reported: Vec<(Who, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Lease {
    pub subagent: Option<String>,
    pub doing: Doing,
    pub revision: u64,
    /// When it began to do that.
    pub since_ms: u64,
    renewed_ms: u64,
    /// How long the `kibitz await` that it is in may take. No hook runs meanwhile.
    pub await_ms: u64,
    pub claims: Vec<Claim>,
}

impl Lease {
    pub fn expires_ms(&self) -> u64 {
        self.renewed_ms + LIFETIME_MS.max(self.await_ms + AWAIT_GRACE_MS)
    }

    /// Claims do not outlast the usual lifetime, as no hook tells of a call that was interrupted.
    pub fn claimed(&self, now: u64) -> &[Claim] {
        if self.renewed_ms + LIFETIME_MS > now { &self.claims } else { &[] }
    }

    pub fn holder(&self, who: &Who) -> String {
        if self.subagent.is_some() { format!("{who} subagent") } else { who.to_string() }
    }

    pub fn summary(&self, now: u64) -> String {
        let paths: Vec<_> = self.claimed(now).iter().filter_map(|claim| claim.path.as_deref()).collect();
        match (self.doing, paths.join(", ")) {
            (doing, paths) if paths.is_empty() => doing.word().into(),
            (Doing::Waiting, paths) => format!("waiting for permission to write {paths}"),
            (doing, paths) => format!("{}, writing {paths}", doing.word()),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    /// The tool call that it lasts for.
    pub call: String,
    /// Relative to the project. None if the call may write anywhere.
    pub path: Option<String>,
    /// False if it was inferred from a shell command.
    pub exact: bool,
}

/// Every session's, expired ones included.
pub fn all() -> Result<Vec<Leases>> {
    let read = |name: &String| store::get_intact(&format!("leases/{name}")).transpose();
    records::list("leases")?.iter().take(SESSIONS).filter_map(read).map(|found| Ok(found?.0)).collect()
}

/// Each lease that has not expired, with its session.
pub fn live(all: &[Leases], now: u64) -> impl Iterator<Item = (&Leases, &Lease)> {
    let each = all.iter().flat_map(|session| session.leases.iter().map(move |lease| (session, lease)));
    each.filter(move |(_, lease)| lease.expires_ms() > now)
}

/// Deletes some of what killed sessions left behind.
pub fn sweep(now: u64) -> Result<()> {
    let old = |session: &Leases| session.leases.iter().all(|lease| lease.expires_ms() + KEPT_MS < now);
    all()?.into_iter().filter(old).take(32).try_for_each(|session| Ok(records::delete(&key(&session.who))?))
}

fn key(who: &Who) -> String {
    format!("leases/{}", who.session)
}

/// An absolute path as one within the project, if it is.
fn within(project: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." { _ = parts.pop() } else { parts.push(part) }
    }
    let root: Vec<_> = project.split('/').filter(|part| !part.is_empty()).collect();
    parts.strip_prefix(&root[..]).map(|rest| if rest.is_empty() { ".".into() } else { rest.join("/") })
}

fn overlap(a: &str, b: &str) -> bool {
    let holds = |folder: &str, path: &str| {
        folder == "." || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    holds(a, b) || holds(b, a)
}

/// What a call is about to write.
pub fn claims(call: &ToolCall) -> Result<Vec<Claim>> {
    let folders = facts::paths()?;
    let effects = writes::of(call, &writes::Site::new(&folders.cwd, &folders.home));
    let claim = |path| Claim { call: call.id.clone(), path, exact: writes::is_edit(&call.name) };
    // `mkdir -p src` says nothing about what is in it.
    let targets = effects.targets.iter().filter(|target| target.change != writes::Change::Folder);
    let (known, vague): (Vec<_>, Vec<_>) = targets.partition(|target| !target.path.contains('*'));
    let paths = known.iter().filter_map(|target| within(&folders.project, &target.path));
    let unknown =
        effects.unknown.is_some() || effects.unreadable.is_some() || !vague.is_empty() || known.len() > CLAIMS;
    Ok(paths.take(CLAIMS).map(Some).chain(unknown.then_some(None)).map(claim).collect())
}

impl Leases {
    pub fn of(member: &Member) -> Result<Self> {
        let (who, stream) = (member.who.clone(), member.stream.clone());
        Ok(match store::get_intact::<Self>(&key(&who))? {
            Some((stored, _)) => Self { stream, ..stored },
            None => Self { who, stream, revision: member.revision, leases: Vec::new(), reported: Vec::new() },
        })
    }

    pub fn holds(&self, subagent: &Option<String>) -> bool {
        self.leases.iter().any(|lease| lease.subagent == *subagent)
    }

    pub fn renew(&mut self, subagent: &Option<String>, doing: Doing, now: u64) -> &mut Lease {
        let before = self.leases.iter().position(|lease| lease.subagent == *subagent).map(|at| self.leases.remove(at));
        let same = before.as_ref().filter(|lease| lease.doing == doing && lease.expires_ms() > now);
        let since_ms = same.map_or(now, |lease| lease.since_ms);
        let claims =
            before.filter(|lease| !lease.claimed(now).is_empty()).map(|lease| lease.claims).unwrap_or_default();
        self.leases.retain(|lease| lease.expires_ms() + KEPT_MS > now);
        self.revision += 1;
        let (subagent, revision) = (subagent.clone(), self.revision);
        self.leases.push_mut(Lease { subagent, doing, revision, since_ms, renewed_ms: now, await_ms: 0, claims })
    }

    pub fn release(&mut self, subagent: &Option<String>) {
        self.leases.retain(|lease| lease.subagent != *subagent);
    }

    /// Reports each new overlap of `claims` with another session's, and returns a warning for the model.
    pub fn contest(&mut self, claims: &[Claim], now: u64) -> Result<Option<String>> {
        let own: Vec<_> = claims.iter().filter_map(|claim| claim.path.as_ref()).collect();
        if own.is_empty() {
            return Ok(None);
        }
        // Held until these claims are written, so of two at the same moment the second sees the first.
        records::lock("claims")?;
        let (all, mut warnings) = (all()?, Vec::new());
        for (other, lease) in live(&all, now).filter(|(other, _)| other.who != self.who) {
            let mut theirs = lease.claimed(now).iter().filter_map(|claim| claim.path.as_ref());
            let shared =
                theirs.find_map(|theirs| Some(own.iter().find(|own| overlap(own, theirs))?.max(&theirs).to_string()));
            let Some(path) = shared else { continue };
            let seen = (other.who.clone(), path.clone());
            if !self.reported.contains(&seen) && !other.reported.contains(&(self.who.clone(), path.clone())) {
                warnings.push(format!("{} (workstream {}) is writing {path:?}", other.who, other.stream.name));
                let conflict = What::Conflict { path, other: other.who.clone() };
                Happening::record(&self.who, &[&self.stream, &other.stream], conflict)?;
                self.reported.push(seen);
            }
            if warnings.len() == 8 {
                break;
            }
        }
        Ok((!warnings.is_empty()).then(|| {
            format!("[kibitz] conflict: {} at this moment. Your write was not stopped.", warnings.join(", and "))
        }))
    }

    pub fn save(mut self, member: &mut Member) -> Result<()> {
        if self.leases.is_empty() {
            member.revision = self.revision;
            return Ok(records::delete(&key(&self.who))?);
        }
        // Codex does not tell of a command that was refused, so claims could pile up.
        self.leases
            .iter_mut()
            .for_each(|lease| drop(lease.claims.drain(..lease.claims.len().saturating_sub(CLAIMS + 1))));
        Ok(records::put(&key(&self.who), &store::encode(&self), &[], false)?)
    }
}
