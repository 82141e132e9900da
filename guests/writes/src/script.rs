//! Handing text to the parser.

use rable::{Node, NodeKind};

/// A long script is parsed in pieces of about this size. Its whole tree would take a hundred times its size, and
/// the parser nests each command of a line inside the next.
const PIECE: usize = 1024;
/// Put after a piece, this is read as a command only if the piece ends between two commands.
const PROBE: &str = "((kibitz_probe))";

fn parse(text: &str) -> Result<Vec<Node>, String> {
    // The parser's own message quotes the input.
    rable::parse(text, true).map_err(|error| format!("the shell's syntax is broken in line {}", error.line()))
}

fn ends_in_probe(node: &Node) -> bool {
    match &node.kind {
        NodeKind::List { items } => items.last().is_some_and(|item| ends_in_probe(&item.command)),
        kind => matches!(kind, NodeKind::ArithmeticCommand { raw_content, .. } if raw_content == "kibitz_probe"),
    }
}

/// The commands of `piece`, if `separator` would end the last of them.
fn whole(piece: &str, separator: &str) -> Option<Vec<Node>> {
    parse(&[piece, separator, PROBE].concat()).ok().filter(|nodes| nodes.last().is_some_and(ends_in_probe))
}

/// Takes the commands at the start of `text` off it.
pub fn next(text: &mut &str) -> Result<Vec<Node>, String> {
    // A failed try costs its size, so the sizes grow fast, and stop well short of the whole.
    let sizes = std::iter::successors(Some(PIECE), |size| Some(size * 4));
    for size in sizes.take_while(|&size| size <= (text.len() / 16).max(PIECE) && 2 * size < text.len()) {
        let (start, end) = (text.floor_char_boundary(size), text.floor_char_boundary(2 * size));
        let window = &text[start..end];
        // The text of a here-document follows its line, which must then stay whole.
        let in_line =
            !window.contains('\n') && !text[..end].rsplit('\n').next().is_some_and(|line| line.contains("<<"));
        let separators: &[_] = if in_line { &[";", "&&"] } else { &["\n"] };
        let cuts = separators.iter().flat_map(|cut| window.match_indices(cut).take(if size == PIECE { 6 } else { 1 }));
        for (at, separator) in cuts {
            if let Some(nodes) = whole(&text[..start + at], separator) {
                *text = &text[start + at + separator.len()..];
                return Ok(nodes);
            }
        }
    }
    parse(std::mem::take(text))
}

/// Splits the substitution that `raw` starts with into its script and what follows.
///
/// The parser gives a tree only for a `$(...)` that is near the top of a command's word. It leaves as text those
/// in here-documents, tests, defaults and arithmetic.
pub fn substitution(raw: &str) -> Option<(String, &str)> {
    if let Some(inner) = raw.strip_prefix('`') {
        let (mut script, mut chars) = (String::new(), inner.chars());
        loop {
            match (chars.next()?, chars.clone().next()) {
                ('`', _) => return Some((script, chars.as_str())),
                ('\\', Some('`' | '\\' | '$')) => script.extend(chars.next()),
                (c, _) => script.push(c),
            }
        }
    }
    let inner = raw.get(2..)?;
    let end = inner.match_indices(')').take(32).find(|(at, _)| whole(&inner[..*at], "\n").is_some())?.0;
    Some((inner[..end].into(), &inner[end + 1..]))
}
