//! Named postures that limit what an agent may write, with refusals that explain themselves, and advice.

mod after;
mod coach;
mod commands;
mod config;
mod docs;
mod floor;
mod intercept;
mod judge;
mod origin;
mod ratchets;
mod rules;
mod session;
#[cfg(test)]
mod tests;
mod umwelt;

use kibitz_sdk::*;

use rules::Rules;
use session::Session;

struct Modes;

impl Policy for Modes {
    fn describe() -> Description {
        let choices = ["allow", "ask", "deny"].map(String::from).to_vec();
        let about = "Limits what an agent may write to what its mode allows, and coaches it";
        commands::declare(Description::new("modes", env!("CARGO_PKG_VERSION"), about))
            .on("session-start", Place::Anywhere)
            .on("pre-tool", Place::Anywhere)
            .on("post-tool", Place::Anywhere)
            .setting("default_mode", SettingKind::Text, "The mode that a session starts in (default: free)")
            .setting(
                "unknown_commands",
                SettingKind::Choice(choices),
                "What a restricted mode does about a program whose effects are not known (default: allow)",
            )
            .setting("floor_allow", SettingKind::Texts, "Paths that may be written although the floor covers them")
            .setting("coaching", SettingKind::Switch, "Whether the model is given tips (default: true)")
            .asks(&["verdicts:deny", "verdicts:ask", "verdicts:context", "stash:session", "stash:pane"])
            .asks(&["files:.kibitz/config.toml", "files:.kibitz/policy.db", "files:.kibitz/ratchets.jsonl"])
            .asks(&["files:**/*.md", "facts:resolve", "facts:installed", "facts:staged", "facts:model"])
            .asks(&["facts:tool-errors", "facts:from-context"])
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        match event {
            Event::PreTool(call) => {
                // The floor holds in every mode, so there is no session in which a failure may allow.
                guard::fail_closed(Reach::Everywhere, true)?;
                judge::call(&context, &call)
            }
            Event::PostTool(call) => after::call(&context, &call),
            Event::Command(command) => commands::run(&context, &command),
            Event::Other(Notice { detail, .. }) => start(&context, detail.as_deref()),
            _ => Ok(Outcome::Nothing),
        }
    }
}

export!(Modes);

fn start(context: &Context, source: Option<&str>) -> Result<Outcome> {
    guard::fail_closed(Reach::Everywhere, true)?;
    let mut session = Session::load(context)?;
    let armed = || facts::published("context", Scope::Pane, "armed").is_ok_and(|armed| armed.is_some());
    if source == Some("clear") && session.mode.is_none() && armed() {
        session.mode = Session::mode_of_pane();
    }
    let rules = Rules::of(context, &session)?;
    origin::Origin::left_by(&mut session, &rules)?;
    session.save(&rules)?;
    session.leave_in_pane();
    Ok(if rules.is_restricted() { Outcome::Context(format!("[kibitz] {}", rules.summary())) } else { Outcome::Nothing })
}

fn text_setting(name: &str) -> Option<String> {
    if let Value::Text(text) = settings::get(name)? { Some(text) } else { None }
}

/// Says which file a refusal is about.
fn in_file<T>(file: &str, read: std::result::Result<T, Refusal>) -> Result<T> {
    read.map_err(|refusal| format!("{file}: {}", String::from(Error::from(refusal))).into())
}
