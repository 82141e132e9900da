//! Which paths may be written: the floor, which holds in every mode, and then the mode's own set.

use kibitz_sdk::{Places, Value, settings};
use wildmatch::WildMatch;
use writes::{Change, Located, Survey, relative};

use crate::config::Pattern;
use crate::rules::{MEMORY, Rules};

const GIT: [&str; 6] = ["objects", "refs", "HEAD", "packed-refs", "hooks", "config"];
const SYSTEM: [&str; 8] = ["/etc", "/private/etc", "/usr", "/boot", "/bin", "/sbin", "/lib", "/lib64"];
const KEYS: [&str; 4] = ["~/.ssh", "~/.aws", "~/.gnupg", "~/.config/gh"];
const SECRET_NAMES: [&str; 6] = ["*credentials*", "*.pem", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"];
/// These two are relative to a worktree. The host reads none of the first through a link to another file.
const POLICY: [&str; 5] =
    [".kibitz/records", ".kibitz/config.toml", ".kibitz/policy.db", ".kibitz/policy.db-wal", ".kibitz/ratchets.jsonl"];
const HOOKS: [&str; 4] =
    [".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml", ".codex/hooks.json"];
/// What `kibitz policy` and `kibitz halt --off` are taken to write, wherever the config and the state really are.
const USUAL: [&str; 2] = ["~/.config/kibitz", "~/.local/state/kibitz"];

/// The places whose links have to be followed: Claude Code's folder, the keys, and then the guards' own files.
pub fn places(places: &Places) -> Vec<String> {
    let claude = ["settings.json", "settings.local.json"].map(|name| format!("{}/{name}", places.claude));
    let codex = ["config.toml", "hooks.json", "rules"].map(|name| format!("{}/{name}", places.codex));
    let fixed = KEYS.into_iter().chain(HOOKS).chain(USUAL).map(String::from);
    [places.claude.clone()].into_iter().chain(fixed).chain(claude).chain(codex).chain(places.kibitz.clone()).collect()
}

fn names(path: &str) -> Vec<&str> {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect()
}

fn name_matches(glob: &str, name: &str) -> bool {
    glob == name || glob.contains(['*', '?']) && WildMatch::new(glob).matches(name)
}

/// Whether `path` is, or lies under, something that `glob` matches. With `above`, or may hold such a thing.
fn reaches(glob: &[&str], path: &[&str], above: bool) -> bool {
    match (glob, path) {
        ([], _) => true,
        (["**", rest @ ..], _) => (0..=path.len()).any(|skipped| reaches(rest, &path[skipped..], false)),
        (_, []) => above,
        ([first, rest @ ..], [name, deeper @ ..]) => name_matches(first, name) && reaches(rest, deeper, above),
    }
}

pub struct Paths<'a> {
    pub rules: &'a Rules,
    pub survey: &'a Survey,
}

pub enum Objection {
    Floor(&'static str),
    Mode,
}

impl Paths<'_> {
    fn matches(&self, pattern: &str, target: &Located, above: bool) -> bool {
        let Survey { places, further, .. } = self.survey;
        let starts = [("~/.claude/", further[0].as_str()), ("~/", &places.home), ("/", "/"), ("", &places.project)];
        let start = starts.into_iter().find_map(|(prefix, folder)| Some((pattern.strip_prefix(prefix)?, folder)));
        start.is_some_and(|(glob, folder)| {
            relative(&target.path, folder).is_some_and(|path| reaches(&names(glob), &names(path), above))
        })
    }

    /// As in a `.gitignore`, a bare name is meant at any depth.
    fn matches_anywhere(&self, pattern: &str, target: &Located, above: bool) -> bool {
        let own = self.survey.in_project(target).unwrap_or(&target.path);
        self.matches(pattern, target, above)
            || !pattern.contains('/') && own.split('/').any(|name| name_matches(pattern, name))
    }

    /// With `lifted` the project has named the target, which opens only its own git data and what it has denied itself.
    fn floor(&self, target: &Located, lifted: bool) -> Option<&'static str> {
        let Survey { places, further, .. } = self.survey;
        let in_git = |pair: &[&str]| {
            pair[0].eq_ignore_ascii_case(".git") && GIT.iter().any(|name| name.eq_ignore_ascii_case(pair[1]))
        };
        let inside = self.survey.in_project(target);
        let (keys, guards) = further[1..].split_at(KEYS.len());
        // `git restore .` is aimed at the work, and not at what else lies in the worktree.
        let is_root = inside == Some("") || target.worktree.as_ref() == Some(&target.path);
        let touches = |place: &String| !(is_root && target.change == Change::Tracked) && target.may_touch(place);
        // Another worktree may be removed whole.
        let other = target.worktree.as_ref().filter(|root| !is_root && **root != places.project);
        let touches_in_worktree =
            |path: &&str| [&places.project].into_iter().chain(other).any(|root| touches(&[root, "/", path].concat()));
        let git_is_open = lifted && inside.is_some();
        let is_secret =
            |path: &str| path.split('/').any(|name| SECRET_NAMES.iter().any(|glob| name_matches(glob, name)));
        let in_own_git = || {
            let maybe = target.glob || target.change == Change::Tree;
            inside == Some(".git")
                || maybe && GIT.iter().any(|name| touches(&format!("{}/.git/{name}", places.project)))
        };
        let denied = |pattern: &Pattern| self.matches_anywhere(&pattern.0, target, target.change.is_deep());
        Some(match () {
            _ if !git_is_open && names(&target.path).windows(2).any(in_git) => "it is git's own data",
            _ if target.is_anywhere() => return None,
            _ if !git_is_open && in_own_git() => "it is git's own data",
            _ if keys.iter().any(touches) => "it holds keys",
            _ if guards.iter().any(touches) || POLICY.iter().chain(&HOOKS).any(touches_in_worktree) => {
                "it is kibitz's own, or configures the agent's hooks"
            }
            _ if !lifted && self.rules.floor.deny.iter().any(denied) => "`[floor] deny` names it",
            _ if inside.is_some() => return None,
            _ if relative(&target.path, &places.home).is_some_and(is_secret) => "it may hold a secret",
            _ if self.survey.is_scratch(target) => return None,
            _ if SYSTEM.iter().any(|folder| target.may_touch(folder)) => "it belongs to the system",
            _ if target.worktree.is_some() => return None,
            _ if [MEMORY, "~/.claude/plans/"].iter().any(|own| self.matches(own, target, false)) => return None,
            _ => "it is outside the project",
        })
    }

    fn user_allows(&self, target: &Located) -> bool {
        let Some(Value::Texts(allowed)) = settings::get("floor_allow") else { return false };
        target.certain && allowed.iter().any(|own| !own.is_empty() && self.matches_anywhere(own, target, false))
    }

    pub fn objection(&self, target: &Located) -> Option<Objection> {
        if self.survey.is_always_writable(target) {
            return None;
        }
        let Rules { mode, floor, .. } = self.rules;
        let covering = |above| {
            mode.writable
                .iter()
                .filter(move |own| target.certain && own.0 != "*" && self.matches(&own.0, target, above))
        };
        // An entry that names nothing in particular, such as `./`, does not lift the floor.
        let named = covering(false).any(|Pattern(own)| own.contains(|c| !"*./~".contains(c)));
        let lifted =
            named || target.certain && floor.allow.iter().any(|own| self.matches_anywhere(&own.0, target, false));
        if let Some(why) = self.floor(target, lifted).filter(|_| !self.user_allows(target)) {
            return Some(Objection::Floor(why));
        }
        let allowed = !self.rules.is_restricted() || covering(target.change == Change::Folder).next().is_some();
        (!allowed).then_some(Objection::Mode)
    }
}
