//! `kibitz context` and `kibitz statusline`.

use kibitz_sdk::*;

use crate::config::{DEAF_AFTER, UNREAD_LIFE, WINDOW};

const PERSONA_CHARS: usize = 18;

struct Measure {
    tokens: u64,
    share: Option<Share>,
}

struct Share {
    /// Tenths of a percent.
    permille: u64,
    window: u64,
    /// Set when the window was worked out from the agent's percentage, which is rounded.
    rough: bool,
}

impl Share {
    fn of(tokens: u64, window: u64, rough: bool) -> Option<Self> {
        (window > 0).then(|| Self { permille: (tokens as f64 * 1000.0 / window as f64).round() as u64, window, rough })
    }

    /// Claude Code's percentage can be of a smaller window than the size that it gives, and then it is the size that misleads.
    fn from_percentage(tokens: u64, reported: Reading, percent: f64) -> Option<Self> {
        let agrees = |window: &u64| (reported.tokens as f64 * 100.0 / *window as f64 - percent).abs() < 1.0;
        let stated = [reported.window.unwrap_or(0), WINDOW.get()].into_iter().find(agrees);
        let window = stated.or((percent > 0.0).then(|| (reported.tokens as f64 * 100.0 / percent) as u64))?;
        match tokens == reported.tokens {
            true => Some(Self { permille: (percent * 10.0).round() as u64, window, rough: stated.is_none() }),
            // A small, rounded percentage says too little about the window to be carried far.
            false if percent < 10.0 && tokens > reported.tokens.saturating_mul(2) => None,
            false => Self::of(tokens, window, stated.is_none()),
        }
    }

    fn window(&self) -> String {
        format!("{}{}", if self.rough { "~" } else { "" }, short(self.window))
    }

    fn free(&self, tokens: u64) -> (u64, u64) {
        (1000_u64.saturating_sub(self.permille), self.window.saturating_sub(tokens))
    }
}

fn measure() -> Result<Measure> {
    let ContextUse { now, reported } = transcript::usage()?;
    let configured = || Share::of(now.tokens, WINDOW.get(), false);
    let stated = || Share::of(now.tokens, now.window.or_else(|| reported?.window)?, false);
    let share = match reported.and_then(|reported| Some((reported, reported.percent?))) {
        Some((reported, percent)) => Share::from_percentage(now.tokens, reported, percent).or_else(configured),
        None => configured().or_else(stated),
    };
    Ok(Measure { tokens: now.tokens, share })
}

fn tenths(count: u64) -> String {
    format!("{}.{}", count / 10, count % 10)
}

/// `950`, `160k` or `1.2M`.
fn short(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_500 => format!("{}k", (count + 500) / 1000),
        _ => format!("{}M", tenths(count.saturating_add(50_000) / 100_000).trim_end_matches(".0")),
    }
}

/// One word for the log.
pub fn brief() -> String {
    match measure() {
        Ok(Measure { tokens, share: Some(share) }) => format!("{tokens}tok/{}%", tenths(share.permille)),
        Ok(Measure { tokens, share: None }) => format!("{tokens}tok"),
        Err(_) => "unmeasurable".into(),
    }
}

pub fn report(json: bool) -> Result<Outcome> {
    let Measure { tokens, share } = match measure() {
        Ok(measure) => measure,
        Err(cause) => {
            let stderr = format!("context: UNMEASURABLE: {}\n", String::from(cause));
            return Ok(Outcome::Output(Output { stdout: String::new(), stderr, code: 1 }));
        }
    };
    Ok(Outcome::print(&match (share.map(|share| (share.free(tokens), share)), json) {
        (Some(((free_share, free), share)), false) => {
            let (used, window, free_share) = (tenths(share.permille), share.window(), tenths(free_share));
            format!("context: {tokens} tok = {used}% of {window}   (free: {free_share}%, ~{free} tok)")
        }
        (Some(((_, free), Share { permille, window, rough })), true) => {
            let percent = tenths(permille);
            format!(
                r#"{{"tokens":{tokens},"percent":{percent},"window":{window},"window_estimated":{rough},"free":{free}}}"#
            )
        }
        (None, false) => format!("context: {tokens} tok   (the window's size is unknown)"),
        (None, true) => {
            format!(r#"{{"tokens":{tokens},"percent":null,"window":null,"window_estimated":false,"free":null}}"#)
        }
    }))
}

/// A number that the `workstream` policy offers for this session, and when it did.
fn news(name: &str) -> Option<(u64, u64)> {
    let publication = facts::published("workstream", Scope::Session, name).ok()??;
    Some((publication.value.parse().ok()?, publication.time))
}

pub fn inbox_is_deaf() -> Result<bool> {
    let Some((since, _)) = news("unheard-since") else { return Ok(false) };
    Ok(facts::now()?.saturating_sub(since) >= DEAF_AFTER.millis() && !facts::watched()?)
}

pub fn status_line() -> Result<Outcome> {
    let persona = files::read(".kibitz/persona").ok().flatten().unwrap_or_default();
    let persona = persona.split(['\n', '\r']).next().unwrap_or_default().trim().chars().filter(|c| !c.is_control());
    let fresh = |time| facts::now().is_ok_and(|now| now.saturating_sub(time) < UNREAD_LIFE.millis());
    let meter = match measure() {
        Ok(Measure { tokens, share: Some(share) }) => {
            let percent = share.permille / 10;
            let colour = match percent {
                ..60 => 32,
                60..80 => 33,
                _ => 31,
            };
            format!("\x1b[{colour}mctx {}/{} ({percent}%)\x1b[0m", short(tokens), share.window())
        }
        Ok(Measure { tokens, share: None }) => format!("ctx {}/?", short(tokens)),
        Err(_) => "ctx ?".into(),
    };
    let parts = [
        Some(persona.take(PERSONA_CHARS).collect()),
        news("unread").filter(|&(count, time)| count > 0 && fresh(time)).map(|(count, _)| format!("✉ {count}")),
        inbox_is_deaf()?.then(|| "⚠ inbox deaf".into()),
        facts::model()?,
        Some(meter),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    Ok(Outcome::print(&parts.join(" · ")))
}
