//! Searching the project's Markdown, section by section.

use kibitz_sdk::{Result, files};
use serde::Serialize;

use crate::config::Docs;

/// What one search reads, so that it stays within a call's budget.
const FILES: usize = 300;
const BYTES: usize = 2 << 20;
const TERMS: usize = 12;
const SECTION_CHARS: usize = 2000;
const EXCERPTS: usize = 2;
const EXCERPT_CHARS: usize = 300;
const COMMON: [&str; 16] = [
    "the", "and", "for", "not", "with", "from", "this", "that", "was", "are", "how", "what", "does", "exit", "code",
    "error",
];

#[derive(Serialize)]
pub struct Section {
    pub file: String,
    pub title: String,
    pub content: String,
}

/// The title and the text of each section.
fn sections(markdown: &str) -> Vec<(&str, &str)> {
    let (mut found, mut title, mut start, mut at, mut fenced) = (Vec::new(), "", 0, 0, false);
    for line in markdown.split_inclusive('\n') {
        fenced ^= line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~");
        if let Some(next) =
            line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' ')).filter(|_| !fenced)
        {
            found.push((title, markdown[start..at].trim()));
            (title, start) = (next.trim(), at + line.len());
        }
        at += line.len();
    }
    found.push((title, markdown[start..].trim()));
    found.retain(|(_, text)| !text.is_empty());
    found
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).map(str::to_ascii_lowercase)
}

/// The best sections for `query`. The one that the config names for `tool` comes first, and any other must hold
/// `needed` of the query's words, or all of them.
pub fn search(docs: &Docs, query: &str, tool: &str, limit: usize, needed: usize) -> Result<Vec<Section>> {
    let mut terms = Vec::new();
    for word in words(query).filter(|word| word.len() > 2 && !COMMON.contains(&word.as_str())) {
        if terms.len() < TERMS && !terms.contains(&word) {
            terms.push(word);
        }
    }
    let root = match docs.root.as_deref().unwrap_or("docs").trim_start_matches("./").trim_end_matches('/') {
        "" | "." => String::new(),
        root => format!("{root}/"),
    };
    let reference = docs.refs.get(tool).map(|own| own.split_once('#').unwrap_or((own, "")));
    let mut paths = crate::in_file("[docs] root", files::list(&format!("{root}**/*.md")))?;
    let referred = reference
        .map(|(file, _)| Some(format!("{root}{file}")).filter(|path| paths.contains(path)).unwrap_or(file.into()));
    paths.retain(|path| !terms.is_empty() && Some(path) != referred.as_ref());

    let (mut texts, mut bytes) = (Vec::new(), 0);
    for path in referred.iter().chain(&paths).take(FILES) {
        if bytes < BYTES
            && let Ok(Some(text)) = files::read(path)
        {
            bytes += text.len();
            texts.push((path, text));
        }
    }
    let mut scored = Vec::new();
    for (path, (title, text)) in
        texts.iter().flat_map(|(path, text)| sections(text).into_iter().map(move |own| (*path, own)))
    {
        let (heading, body) = (title.to_ascii_lowercase(), text.to_ascii_lowercase());
        let weight = |term: &String| 3 * usize::from(heading.contains(term)) + body.matches(term).take(3).count();
        let named = Some(path) == referred.as_ref()
            && reference.is_some_and(|(_, own)| own.is_empty() || words(own).eq(words(title)));
        scored.push((named, terms.iter().map(weight).collect::<Vec<_>>(), path, title, text));
    }
    // A word counts for more the fewer sections have it.
    let spread: Vec<_> =
        (0..terms.len()).map(|at| scored.iter().filter(|(_, weights, ..)| weights[at] > 0).count()).collect();
    let needed = needed.min(terms.len()).max(1);
    scored.retain(|(named, weights, ..)| *named || weights.iter().filter(|&&weight| weight > 0).count() >= needed);
    scored.sort_by_cached_key(|(named, weights, ..)| {
        let score: usize = weights.iter().zip(&spread).map(|(weight, spread)| 10_000 * weight / (spread + 1)).sum();
        std::cmp::Reverse((*named, score))
    });
    let section = |(.., file, title, text): (_, _, &String, &str, &str)| Section {
        file: file.clone(),
        title: title.chars().take(EXCERPT_CHARS).collect(),
        content: text.chars().take(SECTION_CHARS).collect(),
    };
    Ok(scored.into_iter().take(limit).map(section).collect())
}

/// Excerpts for the model, about a call to `tool` that reported `error`.
pub fn about_failure(docs: &Docs, tool: &str, error: &str) -> Result<Vec<String>> {
    let excerpt = |Section { file, title, content }| {
        format!("From {file}, \"{title}\": {}", content.chars().take(EXCERPT_CHARS).collect::<String>())
    };
    // The cause is usually near the end.
    let query = error.lines().rev().collect::<Vec<_>>().join(" ");
    Ok(search(docs, &query, tool, EXCERPTS, 2)?.into_iter().map(excerpt).collect())
}
