//! Walking a parsed script, keeping track of the folders that it may be in.

use std::collections::{BTreeMap, BTreeSet};

use rable::{ListItem, ListOperator, Node, NodeKind};

use crate::word::{UNKNOWN, Word, normalise};
use crate::{Change, Effects, Site, Target, script};

/// Scripts within scripts.
const DEPTH: usize = 16;
/// Folders that the shell may be in, beyond which its folder counts as unknown.
const FOLDERS: usize = 8;
/// Questions to the host about one call.
const QUESTIONS: usize = 64;
/// A folder that is not known.
pub const LOST: &str = "/\0\0";

/// The folders that the shell may be in. Empty after an `exit`.
pub type Folders = Vec<String>;

fn either(mut one: Folders, other: Folders) -> Folders {
    for folder in other {
        if !one.contains(&folder) {
            one.push(folder);
        }
    }
    if one.len() > FOLDERS { vec![LOST.into()] } else { one }
}

pub struct Shell<'a> {
    pub site: &'a Site<'a>,
    pub effects: Effects,
    /// Where the shell is if the last command succeeded.
    pub cwd: Folders,
    /// Where it is if that failed, when that differs.
    pub failed: Option<Folders>,
    /// What the current command is given by a here-document or a here-string.
    pub stdin: Option<String>,
    /// The symbolic links that the script makes, which the host cannot follow yet.
    pub links: BTreeSet<String>,
    folders: BTreeMap<String, bool>,
    functions: BTreeMap<String, Node>,
    /// Set once the script has given `HOME` or `PWD` a value of its own.
    pub reassigned: bool,
    depth: usize,
}

impl<'a> Shell<'a> {
    pub fn new(site: &'a Site<'a>) -> Self {
        Self {
            site,
            effects: Effects::default(),
            cwd: vec![site.cwd.into()],
            failed: None,
            stdin: None,
            links: BTreeSet::new(),
            folders: BTreeMap::new(),
            functions: BTreeMap::new(),
            reassigned: false,
            depth: 0,
        }
    }

    pub fn give_up(&mut self, why: &str) {
        self.effects.unreadable.get_or_insert_with(|| why.into());
    }

    /// The absolute paths that `word` may name.
    pub fn paths(&self, word: &Word) -> Vec<String> {
        match word.text.starts_with('/') {
            true => vec![word.text.clone()],
            false => self.cwd.iter().map(|cwd| format!("{cwd}/{}", word.text)).collect(),
        }
    }

    pub fn write(&mut self, word: &Word, change: Change) {
        for path in self.paths(word).into_iter().filter(|_| !word.text.is_empty()) {
            let known = !path.contains(UNKNOWN);
            // A wildcard may match a link or, after a dot, `..`, and then the rest leads anywhere.
            let wild = word.glob && word.text.find(['*', '?', '[']).is_some_and(|at| word.text[at..].contains("/.."));
            let linked = !self.links.is_empty() && {
                let path = normalise(&path);
                let through = path.match_indices('/').any(|(at, _)| self.links.contains(&path[..at]));
                through || change == Change::Content && self.links.contains(&path)
            };
            if change == Change::Folder && self.folders.len() < QUESTIONS {
                self.folders.insert(normalise(&path), true);
            }
            let path = if known { path } else { path.replace(UNKNOWN, "*") };
            let target = Target { path, certain: known && !wild && !linked, glob: word.glob || !known, change };
            if self.effects.targets.last() != Some(&target) {
                self.effects.targets.push(target);
            }
        }
    }

    pub fn is_folder(&mut self, path: &str) -> bool {
        let (path, ask) = (normalise(path), self.site.is_folder);
        if self.folders.len() >= QUESTIONS || path.contains(UNKNOWN) {
            return self.folders.get(&path) == Some(&true);
        }
        *self.folders.entry(path).or_insert_with_key(|path| ask(path))
    }

    pub fn names_folder(&mut self, word: &Word) -> bool {
        self.paths(word).iter().all(|path| self.is_folder(path))
    }

    /// A `cd ..` that leads back out of a folder that is not there yet takes it that the `cd` into it worked.
    fn leave_new_folder(&mut self, to: &Word) {
        for (from, back) in self.cwd.clone().iter().zip(self.paths(to)) {
            let back = normalise(&back);
            if *from != back && from != LOST && self.cwd.contains(&back) && !self.is_folder(from) {
                self.cwd.retain(|folder| *folder != back);
            }
        }
    }

    pub fn change_folder(&mut self, to: &Word) {
        if self.cwd.len() > 1 && to.text.starts_with("..") {
            self.leave_new_folder(to);
        }
        let lost = |path: &str| to.glob || path.contains(UNKNOWN);
        let folders: Folders =
            self.paths(to).iter().map(|path| if lost(path) { LOST.into() } else { normalise(path) }).collect();
        let sure = folders.iter().all(|folder| self.is_folder(folder));
        let before = std::mem::replace(&mut self.cwd, either(Vec::new(), folders));
        self.failed = (!sure).then_some(before);
    }

    /// Forgets whether the last command succeeded.
    fn settle(&mut self) {
        if let Some(failed) = self.failed.take() {
            self.cwd = either(std::mem::take(&mut self.cwd), failed);
        }
    }

    /// Runs `body` as another process would, which cannot move this one.
    pub fn apart(&mut self, body: impl FnOnce(&mut Self)) {
        let (cwd, failed) = (self.cwd.clone(), self.failed.take());
        body(self);
        (self.cwd, self.failed) = (cwd, failed);
    }

    pub fn nested(&mut self, body: impl FnOnce(&mut Self)) {
        if self.depth == DEPTH {
            return self.give_up("its commands are nested too deeply");
        }
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    pub fn script(&mut self, mut text: &str) {
        self.nested(|shell| {
            while !text.is_empty() {
                match script::next(&mut text) {
                    Ok(nodes) => nodes.iter().for_each(|node| shell.then(node)),
                    Err(why) => shell.give_up(&why),
                }
            }
        });
    }

    /// The files that a patch in Codex's format names.
    pub fn patch(&mut self, patch: &str) {
        let mut named = false;
        for line in patch.lines().filter_map(|line| line.trim().strip_prefix("*** ")) {
            let (change, path) = match line.split_once(':') {
                Some(("Add File" | "Update File" | "Move to", path)) => (Change::Content, path),
                Some(("Delete File", path)) => (Change::Entry, path),
                _ => continue,
            };
            self.write(&Word::literal(path.trim()), change);
            named = true;
        }
        if !named {
            self.give_up("the patch names no file");
        }
    }

    /// Walks a command that runs whether or not the last one succeeded.
    fn then(&mut self, node: &Node) {
        self.settle();
        if self.cwd.is_empty() {
            self.cwd.push(self.site.cwd.into());
        }
        self.walk(node);
    }

    /// Walks a command that runs only if the last one's success was as `wanted`.
    fn provided(&mut self, wanted: bool, node: &Node) {
        let failed = self.failed.take().unwrap_or_else(|| self.cwd.clone());
        let skipped = if wanted { failed } else { std::mem::replace(&mut self.cwd, failed) };
        self.walk(node);
        let failed = self.failed.take().unwrap_or_else(|| self.cwd.clone());
        if wanted {
            self.failed = Some(either(failed, skipped));
        } else {
            (self.cwd, self.failed) = (either(std::mem::take(&mut self.cwd), skipped), Some(failed));
        }
    }

    fn list(&mut self, items: &[ListItem]) {
        let (mut before, mut start) = (None, None);
        for ListItem { command, operator } in items {
            match before {
                Some(ListOperator::And) => self.provided(true, command),
                Some(ListOperator::Or) => self.provided(false, command),
                _ => {
                    self.settle();
                    start = operator.filter(|&operator| operator != ListOperator::Semi).map(|_| self.cwd.clone());
                    self.then(command);
                }
            }
            if let Some(start) = start.take_if(|_| *operator == Some(ListOperator::Background)) {
                (self.cwd, self.failed) = (start, None);
            }
            before = *operator;
        }
    }

    /// Walks commands that may run any number of times, or not at all.
    fn repeat(&mut self, nodes: &[&Node]) {
        let before = self.cwd.clone();
        nodes.iter().for_each(|node| self.then(node));
        self.settle();
        if self.cwd.iter().any(|folder| !before.contains(folder) && folder != LOST) {
            self.cwd = vec![LOST.into()];
            nodes.iter().for_each(|node| self.then(node));
            (self.cwd, self.failed) = (vec![LOST.into()], None);
        }
        self.cwd = either(before, std::mem::take(&mut self.cwd));
    }

    /// Walks a branch that starts in `from`, and gives where it ends.
    fn branch(&mut self, from: Folders, node: Option<&Node>) -> Folders {
        (self.cwd, self.failed) = (from, None);
        node.into_iter().for_each(|node| self.then(node));
        self.settle();
        std::mem::take(&mut self.cwd)
    }

    pub fn walk(&mut self, node: &Node) {
        use NodeKind::*;
        if let If { redirects, .. }
        | While { redirects, .. }
        | Until { redirects, .. }
        | For { redirects, .. }
        | ForArith { redirects, .. }
        | Select { redirects, .. }
        | Case { redirects, .. }
        | Subshell { redirects, .. }
        | BraceGroup { redirects, .. }
        | ArithmeticCommand { redirects, .. }
        | ConditionalExpr { redirects, .. } = &node.kind
        {
            redirects.iter().for_each(|redirect| self.redirect(redirect));
        }
        match &node.kind {
            Command { assignments, words, redirects } => self.command(assignments, words, redirects),
            List { items } => self.list(items),
            Pipeline { commands, .. } => commands.iter().for_each(|node| self.apart(|shell| shell.walk(node))),
            Subshell { body, .. } | Coproc { command: body, .. } => self.apart(|shell| shell.walk(body)),
            BraceGroup { body, .. } | Time { pipeline: body, .. } | ConditionalExpr { body, .. } => self.walk(body),
            Negation { pipeline: body } | CondNot { operand: body } | CondParen { inner: body } => {
                self.walk(body);
                self.settle();
            }
            If { condition, then_body, else_body, .. } => {
                self.walk(condition);
                let (succeeded, failed) = (self.cwd.clone(), self.failed.take().unwrap_or_else(|| self.cwd.clone()));
                self.cwd = either(self.branch(succeeded, Some(then_body)), self.branch(failed, else_body.as_deref()));
            }
            While { condition, body, .. } | Until { condition, body, .. } => self.repeat(&[condition, body]),
            For { words, body, var, .. } | Select { words, body, var, .. } => {
                self.reassigned |= matches!(var.as_str(), "HOME" | "PWD");
                words.iter().flatten().for_each(|word| self.walk(word));
                self.repeat(&[body]);
            }
            ForArith { init, cond, incr, body, .. } => {
                [init, cond, incr].into_iter().for_each(|text| self.substitutions(text));
                self.repeat(&[body]);
            }
            Case { word, patterns, .. } => {
                self.walk(word);
                let before = self.cwd.clone();
                self.cwd = patterns.iter().fold(before.clone(), |after, case| {
                    let end = self.branch(before.clone(), case.body.as_ref());
                    self.cwd.clone_from(&before);
                    case.patterns.iter().for_each(|pattern| self.walk(pattern));
                    either(after, end)
                });
            }
            Function { name, body } => {
                // It may be called in ways that are not seen here, as by a trap.
                self.apart(|shell| shell.walk(body));
                self.functions.insert(name.clone(), (**body).clone());
            }
            UnaryTest { operand, .. } => self.walk(operand),
            BinaryTest { left, right, .. } | CondAnd { left, right } | CondOr { left, right } => {
                [left, right].into_iter().for_each(|side| self.walk(side));
            }
            CondTerm { value: text, .. } | ArithmeticCommand { raw_content: text, .. } => self.substitutions(text),
            Word { .. } => self.expand(node, &mut Vec::new()),
            _ => {}
        }
    }

    fn command(&mut self, assignments: &[Node], nodes: &[Node], redirects: &[Node]) {
        let mut words = Vec::with_capacity(nodes.len());
        assignments.iter().for_each(|node| self.expand(node, &mut words));
        let assigned = words.len();
        nodes.iter().for_each(|node| self.expand(node, &mut words));
        self.reassigned |= words.iter().any(|word| word.text.starts_with("HOME=") || word.text.starts_with("PWD="));
        self.stdin = None;
        redirects.iter().for_each(|redirect| self.redirect(redirect));
        match words.get(assigned).and_then(|name| self.functions.remove_entry(&name.text)) {
            Some((name, body)) => {
                self.nested(|shell| shell.walk(&body));
                self.functions.insert(name, body);
            }
            None => self.run(&words[assigned..]),
        }
    }

    fn redirect(&mut self, node: &Node) {
        match &node.kind {
            NodeKind::HereDoc { content, quoted, .. } => {
                if !quoted {
                    self.substitutions(content);
                }
                self.stdin = Some(content.clone());
            }
            NodeKind::Redirect { op, target, .. } => {
                let mut words = Vec::new();
                self.expand(target, &mut words);
                for word in words {
                    let descriptor = op.starts_with(">&") && word.text.bytes().all(|byte| byte.is_ascii_digit());
                    if op == "<<<" {
                        self.stdin = Some(word.text);
                    } else if op.contains('>') && !descriptor {
                        self.write(&word, Change::Content);
                    }
                }
            }
            _ => {}
        }
    }
}
