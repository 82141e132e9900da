//! Secrets that announce themselves: private keys, prefixed tokens, and passwords in URLs.

use crate::assignments::is_placeholder;
use crate::{Found, Reading, is_word, run};

/// The prefix, the least number of characters after it, and the kind.
const TOKENS: &[(&str, usize, &str)] = &[
    ("AGE-SECRET-KEY-1", 50, "age key"),
    ("AIza", 35, "Google key"),
    ("GOCSPX-", 24, "Google secret"),
    ("SG.", 60, "SendGrid key"),
    ("dckr_pat_", 24, "Docker token"),
    ("dop_v1_", 60, "DigitalOcean token"),
    ("gho_", 30, "GitHub token"),
    ("ghp_", 30, "GitHub token"),
    ("ghr_", 30, "GitHub token"),
    ("ghs_", 30, "GitHub token"),
    ("ghu_", 30, "GitHub token"),
    ("github_pat_", 30, "GitHub token"),
    ("glpat-", 20, "GitLab token"),
    ("gsk_", 40, "API key"),
    ("hf_", 30, "Hugging Face token"),
    ("hvs.", 24, "Vault token"),
    ("npm_", 36, "npm token"),
    ("pypi-Ag", 50, "PyPI token"),
    ("rk_live_", 20, "Stripe key"),
    ("shpat_", 32, "Shopify token"),
    ("sk-", 32, "API key"),
    ("sk_live_", 20, "Stripe key"),
    ("sk_test_", 20, "Stripe key"),
    ("whsec_", 24, "Stripe secret"),
    ("xapp-", 20, "Slack token"),
    ("xoxa-", 20, "Slack token"),
    ("xoxb-", 20, "Slack token"),
    ("xoxp-", 20, "Slack token"),
    ("xoxr-", 20, "Slack token"),
    ("xoxs-", 20, "Slack token"),
    ("ya29.", 30, "Google token"),
];

/// Bounds each look ahead, so that the scan stays linear.
const LONGEST_LINE: usize = 256;

/// The secret that begins with `word`, as a range of `text`, which is `word` and then `after`.
pub fn find(text: &str, word: &str, after: &str) -> Option<Reading> {
    let found = match word {
        "BEGIN" => private_key(text),
        "Bearer" => bearer(text),
        "hooks" => slack_webhook(text),
        _ if after.starts_with("://") => url_password(text, word.len() + 3),
        _ if word.starts_with("eyJ") => web_token(text),
        _ if word.len() == 20 && (word.starts_with("AKIA") || word.starts_with("ASIA")) => {
            word.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit()).then_some((0..20, "AWS key"))
        }
        // A shorter word can begin a token only if punctuation continues it.
        _ if word.len() >= 20 || after.starts_with(['-', '.']) => return token(text),
        _ => None,
    };
    found.map(|(range, kind)| Reading::Secret(range, kind))
}

fn ahead(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn is_token(byte: u8) -> bool {
    is_word(byte) || byte == b'-'
}

/// Names made of words have neither a digit nor a capital; random text all but always has one.
fn looks_random(text: &str) -> bool {
    text.split(['-', '_', '.']).any(|part| part.len() >= 8 && !part.bytes().all(|byte| byte.is_ascii_lowercase()))
}

fn token(text: &str) -> Option<Reading> {
    let first = text.as_bytes()[0];
    let (prefix, least, kind) =
        TOKENS.iter().find(|(prefix, ..)| prefix.as_bytes()[0] == first && text.starts_with(prefix))?;
    let allowed = |byte| is_token(byte) || byte == b'.' && prefix.ends_with('.');
    let rest = &text[prefix.len()..];
    let start = &rest[..run(ahead(rest, LONGEST_LINE), allowed)];
    if start.len() < *least {
        return None;
    }
    Some(match looks_random(start) {
        true => Reading::Secret(0..text[..prefix.len() + run(rest, allowed)].trim_end_matches('.').len(), kind),
        // Its last part may be the start of something else.
        false => Reading::Plain(prefix.len() + start.rfind(['-', '.']).unwrap_or(start.len())),
    })
}

fn web_token(text: &str) -> Option<Found> {
    let mut header = run(text, is_word);
    // It ends where the next attempt would begin, so that no text is read twice.
    while text[header..].starts_with('-') && !text[header..].starts_with("-eyJ") {
        header += 1 + run(&text[header + 1..], is_word);
    }
    let claims = text[header..].starts_with(".eyJ").then(|| header + 1 + run(&text[header + 1..], is_token))?;
    let signature = text[claims..].strip_prefix('.').map_or(0, |rest| 1 + run(rest, is_token));
    Some((0..claims + signature, "JWT"))
}

fn bearer(text: &str) -> Option<Found> {
    let rest = text.strip_prefix("Bearer ")?;
    let value = rest[..run(rest, |byte| is_token(byte) || b".+/=~".contains(&byte))].trim_end_matches('.');
    (value.len() >= 20 && value.contains(|c: char| c.is_ascii_digit())).then_some((7..7 + value.len(), "bearer token"))
}

fn slack_webhook(text: &str) -> Option<Found> {
    let path = text.strip_prefix("hooks.slack.com/services/")?;
    let (start, length) = (text.len() - path.len(), run(path, |byte| is_word(byte) || byte == b'/'));
    (length >= 40).then_some((start..start + length, "Slack webhook"))
}

fn url_password(text: &str, start: usize) -> Option<Found> {
    let rest = ahead(&text[start..], 4 * LONGEST_LINE);
    let authority = &rest[..run(rest, |byte| !byte.is_ascii_whitespace() && !b"/\"'`".contains(&byte))];
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let start = start + user.len() + 1;
    // In `host:80?mail=a@b` the colon begins a port.
    let port = password.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['?', '#', ',']);
    (!port && !is_placeholder(password)).then_some((start..start + password.len(), "password"))
}

/// From the line after `BEGIN ... PRIVATE KEY-----` to the last line of base64, so that a key is masked
/// whether or not its end was quoted, and whatever stands before each line: a diff's `+`, a line number.
fn private_key(text: &str) -> Option<Found> {
    let (label, _) = ahead(text, 64).split_once("----").filter(|(label, _)| label.contains("PRIVATE KEY"))?;
    let start = label.len() + run(&text[label.len()..], |byte| byte == b'-');
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let (mut at, mut body) = (start, None::<std::ops::Range<usize>>);
    while at < text.len() && at - body.as_ref().map_or(start, |body| body.end) < LONGEST_LINE {
        at += run(&text[at..], |byte| !is_base64(byte));
        if text[..at].ends_with("--") && text[at..].starts_with("END") || text[at..].starts_with("BEGIN ") {
            break;
        }
        at += usize::from(text[..at].ends_with('\\') && text[at..].starts_with(['n', 'r']));
        let line = at..at + run(&text[at..], is_base64);
        at = line.end;
        // The last line may be short; it is known by its padding or by the marker after it.
        let last = || text[line.clone()].ends_with('=') || ahead(&text[at..], 24).contains("--END");
        match &mut body {
            Some(body) if line.len() >= 32 || line.len() >= 4 && last() => body.end = line.end,
            None if line.len() >= 32 => body = Some(line),
            _ => {}
        }
    }
    Some((body?, "private key"))
}
