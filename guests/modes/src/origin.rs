//! The project that a session began in, whose rules go with it when its folder moves to another worktree.

use kibitz_sdk::{Resolved, Result, Scope, files, stash};

use crate::rules::Rules;
use crate::session::Session;

/// The host reads only the current project's files, so the rules are kept as they were last seen.
const KEPT: &str = "origin";

pub struct Origin {
    pub root: String,
    pub rules: Rules,
}

impl Origin {
    /// None while the session is there, in which case `rules` are kept if they have changed.
    pub fn left_by(session: &mut Session, rules: &Rules) -> Result<Option<Self>> {
        let here = files::locate()?.project;
        let mark = [rules.stamp.as_str(), &rules.name, &here].join("\n");
        if session.origin == mark {
            return Ok(None);
        }
        if let Some(root) = session.origin.splitn(3, '\n').nth(2).filter(|root| *root != here)
            && let [Some(root), Some(here)] = &files::resolve(&[root.into(), here])?[..]
            && let Resolved { target, worktree: Some(worktree), .. } = root
            && target == worktree
            && *target != here.target
        {
            let kept = stash::get(Scope::Session, KEPT)?.and_then(|text| serde_json::from_str::<Rules>(&text).ok());
            let mut kept = kept.ok_or(format!("the rules of {target} are lost; go back there to have them read"))?;
            if kept.name != rules.name {
                (kept.name, kept.mode) = (rules.name.clone(), rules.mode.clone());
            }
            return Ok(Some(Self { root: target.clone(), rules: kept }));
        }
        stash::put(Scope::Session, KEPT, &serde_json::to_string(rules).map_err(|error| error.to_string())?)?;
        session.origin = mark;
        Ok(None)
    }
}
