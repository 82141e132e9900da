//! The marks by which a guard asks that its own failure should deny, and what a failed tool reported.
//!
//! A mark is an empty file named `POLICY@SESSION`, or `POLICY@` for every session. It has to be found when the
//! config, and so the policy, cannot be read.

use std::fs;
use std::path::PathBuf;

use super::{Access, Reply, unavailable};
use crate::ids::{PolicyName, SessionId};
use crate::paths::{Kept, Paths};
use crate::policy::Policies;
use crate::policy::grant::{Fact, Grant, Verdict};
use crate::sandbox::wit::guard as wit;
use crate::{files, limits};

pub const DENY: Grant = Grant::Verdict(Verdict::Deny);

fn folder(paths: &Paths) -> PathBuf {
    paths.kept(Kept::Guards)
}

/// Each mark, its policy, and its session if it has one.
fn marks(paths: &Paths) -> impl Iterator<Item = (PathBuf, PolicyName, Option<SessionId>)> {
    files::entries(&folder(paths)).filter_map(|path| {
        let (policy, session) = files::name(&path).split_once('@')?;
        let (policy, session) = (policy.parse().ok()?, session.parse().ok());
        Some((path, policy, session))
    })
}

/// The policies that have marked `session`.
pub fn closed(paths: &Paths, session: &SessionId) -> impl Iterator<Item = PolicyName> {
    marks(paths).filter(move |(_, _, own)| own.as_ref().is_none_or(|own| own == session)).map(|(_, policy, _)| policy)
}

/// Whether the marks of `name` count. Those of a policy that cannot be read do.
pub fn is_guard(policies: &Policies, name: &PolicyName) -> bool {
    policies.enabled().any(|policy| policy.name == *name && policy.holds(&DENY).unwrap_or(true))
}

/// Removes the marks of policies that guard no longer, and of sessions long gone.
pub fn tidy(paths: &Paths, policies: &Policies) {
    for (path, policy, session) in marks(paths) {
        if !is_guard(policies, &policy) || session.is_some() && files::is_older(&path, limits::STATE_AGE) {
            let _ = fs::remove_file(path);
        }
    }
}

impl wit::Host for Access {
    fn fail_closed(&mut self, reach: wit::Reach, closed: bool) -> Reply<()> {
        self.checked("guard.fail-closed", DENY, |access, scene| {
            let policy = access.policy.as_ref().ok_or_else(|| unavailable("it has no name yet"))?;
            let session = match reach {
                wit::Reach::Everywhere => "",
                wit::Reach::Session => {
                    scene.session.as_ref().ok_or_else(|| unavailable("this is not an agent's session"))?.as_str()
                }
            };
            let path = folder(&scene.runtime.paths).join(format!("{policy}@{session}"));
            match (closed, path.exists()) {
                _ if scene.rehearsal => {}
                (true, false) => drop(files::open_private(&path).map_err(unavailable)?),
                (false, true) => drop(files::optional(fs::remove_file(path)).map_err(unavailable)?),
                _ => {}
            }
            Ok(((), 0))
        })
    }

    fn tool_error(&mut self) -> Reply<Option<String>> {
        self.checked("guard.tool-error", Grant::Fact(Fact::ToolErrors), |access, scene| {
            access.unless_sealed()?;
            let tail = scene.tool_error.as_deref().map(|text| {
                text[text.ceil_char_boundary(text.len().saturating_sub(limits::TOOL_ERROR_BYTES))..].to_owned()
            });
            let bytes = tail.as_ref().map_or(0, String::len);
            Ok((tail, bytes))
        })
    }
}
