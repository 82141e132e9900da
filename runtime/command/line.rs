//! Reading a shell command line.

use brush_parser::ast::{Command, CommandPrefixOrSuffixItem, CompoundListItem, SeparatorOperator};
use brush_parser::{Parser, ParserOptions, unquote_str};

/// The program and its arguments, unquoted but not expanded, if `line` is one simple command.
pub fn simple(line: &str) -> Option<Vec<String>> {
    let program = Parser::new(line.as_bytes(), &ParserOptions::default()).parse_program().ok()?;
    let [list] = &program.complete_commands[..] else { return None };
    let [CompoundListItem(chain, SeparatorOperator::Sequence)] = &list.0[..] else { return None };
    let ([Command::Simple(command)], []) = (&chain.first.seq[..], &chain.additional[..]) else { return None };
    let args = command.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| match item {
        CommandPrefixOrSuffixItem::Word(word) | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => Some(word),
        _ => None,
    });
    Some([command.word_or_name.as_ref()?].into_iter().chain(args).map(|word| unquote_str(&word.value)).collect())
}
