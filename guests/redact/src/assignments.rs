//! Values that are secret because of the name they are given: `DB_PASSWORD=...`.

use crate::{Reading, run};

/// How the name of a secret ends.
const ENDINGS: &[&str] = &[
    "ACCESS_KEY",
    "APIKEY",
    "API_KEY",
    "APP_KEY",
    "AUTH_KEY",
    "CREDENTIAL",
    "ENCRYPTION_KEY",
    "LICENSE_KEY",
    "MASTER_KEY",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "ROLE_KEY",
    "SECRET",
    "SECRET_KEY",
    "SECRET_KEY_BASE",
    "SIGNING_KEY",
    "TOKEN",
    "_PASS",
    "_PWD",
];

/// Names that the files of common tools spell in lower case.
const LOWER_CASE: &[&str] = &["aws_secret_access_key", "aws_session_token", "_authToken"];

const LONGEST_VALUE: usize = 8192;
/// A value up to this long that is no secret is searched for further names, as in `TOKEN=$A,SECRET=b`.
const RETRIED_VALUE: usize = 48;

/// Whether `value` stands for a secret rather than being one.
pub fn is_placeholder(value: &str) -> bool {
    let variable = value.strip_prefix('$').is_some_and(|name| !name.contains('$') || name.starts_with(['{', '(']));
    variable
        || value.starts_with(['<', '{']) && value.contains(['>', '}'])
        || matches!(value, "{{" | "%s")
        || value.starts_with("[redacted")
        || value.chars().all(|c| "*.xX…".contains(c))
}

/// The secret assigned to `name`, as a range of `name` followed by `after`. `unread` is how much of the end of
/// the text is still to be looked at.
pub fn find(name: &str, after: &str, unread: &mut usize) -> Option<Reading> {
    if after.len() > *unread || !after.starts_with(['=', ':', ' ', '"']) {
        return None;
    }
    let capitals = !name.bytes().any(|byte| byte.is_ascii_lowercase());
    let known = !capitals && LOWER_CASE.contains(&name);
    if !(known || capitals && ENDINGS.iter().any(|ending| name.ends_with(ending))) {
        return None;
    }
    let operator = after.strip_prefix('"').unwrap_or(after).trim_start_matches(' ');
    let rest = operator.strip_prefix(['=', ':']).filter(|rest| !rest.starts_with(['=', ':', '>']))?;
    // `NAME=value` is how a shell or a .env file says it. Anything looser may be code or prose.
    let strict = known || after.starts_with('=') && !rest.starts_with(' ');
    let rest = rest.trim_start_matches(' ');
    let quote = rest.bytes().next().filter(|byte| b"\"'".contains(byte));
    let rest = &rest[usize::from(quote.is_some())..];
    let line = &rest[..rest.floor_char_boundary(LONGEST_VALUE)];

    let value = match quote {
        Some(quote) => &line[..run(line, |byte| byte != quote && byte != b'\n')],
        None => &line[..run(line, |byte| !byte.is_ascii_whitespace() && !b"\"'`".contains(&byte))],
    };
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let number = value.bytes().all(|byte| byte.is_ascii_digit()) && !name.contains("PASS");
    let switch = ["true", "false", "none", "null", "yes", "no"].iter().any(|word| value.eq_ignore_ascii_case(word));
    let code = quote.is_none() && (value.ends_with(['(', '[', ')', ']', ',']) || value.contains(".env."));
    let alone = || line[value.len()..].trim_start_matches([' ', '\r']).bytes().next().is_none_or(|byte| byte == b'\n');
    let literal = strict || has_digit && value.len() >= 6 && (quote.is_some() || alone() && !value.ends_with(';'));
    // A key that begins on this line is found by its marker, with all its lines.
    let key = value.starts_with("-----BEGIN");

    let start = name.len() + after.len() - rest.len();
    if literal && !(number || switch || code || key || is_placeholder(value)) {
        return Some(Reading::Secret(start..start + value.len(), "secret"));
    }
    // Names within this value would each read the rest of it again. Any other kind of secret is still looked for.
    if quote.is_none() && value.len() > RETRIED_VALUE {
        *unread = rest.len() - value.len();
    }
    None
}
