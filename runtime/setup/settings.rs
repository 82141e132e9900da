//! The agents' settings files, edited so that everything but the edit stays as it was written.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde::de::IgnoredAny;
use serde_json::Value;
use toml_edit::DocumentMut;

use super::plan::{Plan, UserFile};

const BOM: &str = "\u{feff}";

/// A file's text, apart from its byte-order mark.
struct Source {
    path: PathBuf,
    file: UserFile,
    bom: &'static str,
    text: String,
}

impl Source {
    fn read(path: &Path) -> Result<Self> {
        Self::new(path, UserFile::read(path)?)
    }

    fn new(path: &Path, file: UserFile) -> Result<Self> {
        let text = str::from_utf8(file.bytes()).map_err(|error| {
            anyhow!("{}:{}: the text is not UTF-8", path.display(), line_at(file.bytes(), error.valid_up_to()))
        })?;
        let bom = if text.starts_with(BOM) { BOM } else { "" };
        Ok(Self { path: path.to_owned(), bom, text: text[bom.len()..].to_owned(), file })
    }

    fn save(self, plan: &mut Plan, text: &str) {
        plan.rewrite(self.file, [self.bom, text].concat().into_bytes());
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
}

/// A file that holds one JSON object. One that is missing or blank holds an empty object.
pub struct JsonFile {
    source: Source,
    tree: CstRootNode,
    unedited: String,
    pub root: CstObject,
}

impl JsonFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(path, UserFile::read(path)?)
    }

    pub fn new(path: &Path, file: UserFile) -> Result<Self> {
        let source = Source::new(path, file)?;
        let text = if source.text.trim().is_empty() { "{}\n" } else { &source.text };
        // The editor would also accept comments and trailing commas, which the agents do not.
        if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
            bail!("{}:{}: invalid JSON: {error}", path.display(), error.line());
        }
        let tree = CstRootNode::parse(text, &ParseOptions::default())
            .map_err(|error| anyhow!("{}:{}: invalid JSON: {error}", path.display(), error.line_display()))?;
        let root =
            tree.object_value().with_context(|| format!("{}:1: the file must hold an object", path.display()))?;
        Ok(Self { unedited: text.to_owned(), source, tree, root })
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The object under `key`, if there is that key.
    pub fn object(&self, parent: &CstObject, key: &str) -> Result<Option<CstObject>> {
        self.member(parent, key, "an object", CstObjectProp::object_value)
    }

    /// The list under `key`, if there is that key.
    pub fn list(&self, parent: &CstObject, key: &str) -> Result<Option<CstArray>> {
        self.member(parent, key, "a list", CstObjectProp::array_value)
    }

    fn member<T>(
        &self,
        parent: &CstObject,
        key: &str,
        kind: &str,
        cast: fn(&CstObjectProp) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut found = parent.properties().into_iter().filter(|member| member.decoded_name().as_deref() == Some(key));
        let Some(member) = found.next() else { return Ok(None) };
        if let Some(again) = found.next() {
            bail!("{}: `{key}` appears twice; merge the two", self.place(again.into()));
        }
        cast(&member).map(Some).with_context(|| format!("{}: `{key}` must be {kind}", self.place(member.into())))
    }

    /// `file:line` of a node.
    fn place(&self, node: CstNode) -> String {
        let lineage = std::iter::successors(Some(node), |node| node.parent().map(CstNode::from));
        let before = lineage.flat_map(|node| node.previous_siblings().collect::<Vec<_>>());
        let line = 1 + before.map(|node| node.to_string().matches('\n').count()).sum::<usize>();
        format!("{}:{line}", self.path().display())
    }

    /// Plans to remove the file's byte-order mark, if it has one.
    pub fn drop_bom(&mut self) {
        if !std::mem::take(&mut self.source.bom).is_empty() {
            self.unedited.clear();
        }
    }

    /// Plans to write the edits, if there were any.
    pub fn save(self, plan: &mut Plan) {
        let text = self.tree.to_string();
        if text != self.unedited {
            self.source.save(plan, &text);
        }
    }
}

/// The value under `key`, or null.
pub fn value(object: &CstObject, key: &str) -> Value {
    object.get(key).and_then(|member| member.to_serde_value()).unwrap_or_default()
}

/// Removes `key` if it holds an empty object or list.
pub fn remove_if_empty(object: &CstObject, key: &str) {
    let is_empty = |member: &CstObjectProp| {
        member.value().is_some_and(|value| value.children_exclude_trivia_and_tokens().is_empty())
    };
    if let Some(member) = object.get(key).filter(is_empty) {
        member.remove();
    }
}

/// `value` in the form that the editor takes.
pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// A TOML file. One that is missing is empty.
pub struct TomlFile {
    source: Source,
    unedited: String,
    pub document: DocumentMut,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let document: DocumentMut = source.text.parse().map_err(|error: toml_edit::TomlError| {
            let line = line_at(source.text.as_bytes(), error.span().unwrap_or_default().start);
            anyhow!("{}:{line}: invalid TOML: {}", path.display(), error.message())
        })?;
        Ok(Self { source, unedited: document.to_string(), document })
    }

    /// The item at a path of keys.
    pub fn get(&self, keys: &[&str]) -> Option<&toml_edit::Item> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    /// Plans to write the edits, if there were any.
    pub fn save(self, plan: &mut Plan) {
        let mut text = self.document.to_string();
        if text == self.unedited {
            return;
        }
        // The editor ends every line with a line feed alone.
        if self.source.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.source.save(plan, &text);
    }
}
