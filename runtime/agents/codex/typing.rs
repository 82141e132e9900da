//! What Codex makes of the text and the keys that are typed into it.

/// Ends a paste, and is trimmed.
pub const PASTE_ENDING: char = '\n';

/// Tab submits to an idle Codex, queues on a busy one, and answers no dialog. Only Enter steers, and would answer one.
pub fn submit_key(busy: bool, steer: bool) -> Option<&'static str> {
    (!(busy && steer)).then_some("\t")
}

/// Whether Codex would act on the ASCII character `sign`, ahead of this text.
pub fn acts_on(sign: u8, after: &str) -> bool {
    sign == b'$' && names_skill(after)
}

/// Codex loads the skill that a `$` names, anywhere, or that a link such as `[$1](path)` points to. It makes an
/// exception of these variables.
fn names_skill(after: &str) -> bool {
    const VARIABLES: [&str; 11] =
        ["HOME", "LANG", "PATH", "PWD", "SHELL", "TEMP", "TERM", "TMP", "TMPDIR", "USER", "XDG_CONFIG_HOME"];
    let rest = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-:".contains(c));
    let name = &after[..after.len() - rest.len()];
    let is_link = !name.is_empty() && rest.strip_prefix(']').is_some_and(|rest| rest.trim_start().starts_with('('));
    (is_link || name.contains(|c: char| c.is_ascii_alphabetic())) && !VARIABLES.contains(&name)
}
