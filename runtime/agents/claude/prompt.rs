//! The markup that Claude Code puts around prompts.

use crate::agents::turn::{Origin, Prompt};

const WAKE_UP: &str = "<task-notification>";

/// What stands between `<tag>` and the next `</tag>`.
pub fn element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
}

/// The prompts in the text of a user's entry or of a prompt hook. `known_prose` is set where Claude Code has
/// recorded that it did not take the text for a command.
pub fn read(text: &str, known_prose: bool) -> Vec<Prompt> {
    let text = text.trim_start();
    if let Some(reports) = text.strip_prefix(WAKE_UP) {
        return reports.split(&format!("\n{WAKE_UP}")).map(wake_up).collect();
    }
    if text.starts_with("<bash-input>") {
        return vec![Prompt::new(element(text, "bash-input").unwrap_or_default(), Origin::Shell)];
    }
    if is_command(text) {
        let part = |tag| element(text, tag).unwrap_or_default();
        // The arguments are not escaped, so they run to the last closing tag.
        let args = text.split_once("<command-args>").and_then(|(_, rest)| rest.rsplit_once("</command-args>"));
        // A read-only reviewer has kibitz's skills from a plugin, whose name is recorded ahead of what was typed.
        let name = part("command-name").replacen("/kibitz:", "/", 1);
        let line = format!("{name} {}", unwrap_pastes(args.unwrap_or_default().0));
        return vec![Prompt::new(&line, Origin::Command)];
    }
    let first_word = text.split_whitespace().next().and_then(|word| word.strip_prefix('/')).unwrap_or_default();
    let slash = !first_word.is_empty() && first_word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c));
    let text = unwrap_pastes(text);
    vec![if slash && !known_prose { Prompt::new(&text, Origin::Command) } else { Prompt::typed(&text) }]
}

pub fn is_command(text: &str) -> bool {
    text.starts_with("<command-name>") || text.starts_with("<command-message>")
}

/// The message in the wording with which a subagent is resumed, by the user or by the main agent.
pub fn relayed(text: &str) -> Option<&str> {
    const CLOSINGS: [&str; 2] = ["\n\nThis is how Claude Code surfaces ", "\n\nAddress this before "];
    let (_, rest) = text.split_once('\n').filter(|(opening, _)| opening.ends_with(" while you were working:"))?;
    Some(&rest[..CLOSINGS.iter().filter_map(|closing| rest.rfind(closing)).max()?])
}

fn wake_up(report: &str) -> Prompt {
    let tasks = ["task-id", "tool-use-id"].iter().filter_map(|tag| element(report, tag)?.trim().parse().ok());
    Prompt { tasks: tasks.collect(), ..Prompt::new("", Origin::WakeUp) }
}

/// Takes the tag lines from around each long paste, leaving a line break on each side of it.
fn unwrap_pastes(mut text: &str) -> String {
    const OPEN: &str = "<pasted_content id=\"";
    let mut out = String::with_capacity(text.len());
    while let Some((before, rest)) = text.split_once(OPEN) {
        let Some((id, rest)) = rest.split_once("\">\n") else { break };
        let Some((paste, after)) = rest.split_once(&format!("</pasted_content id=\"{id}\">")) else { break };
        let paste = paste.strip_suffix('\n').unwrap_or(paste);
        let paste =
            paste.replace("<\\pasted_content", "<pasted_content").replace("<\\/pasted_content", "</pasted_content");
        out.extend([before, &paste, if after.starts_with('\n') { "" } else { "\n" }]);
        text = after;
    }
    out + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_markup_gives_the_text_that_was_typed() {
        let pasted = |text| format!("\n\n<pasted_content id=\"3a90\">\n{text}\n</pasted_content id=\"3a90\">\n");
        for (stored, text, origin) in [
            (pasted("a\nb /mute"), "a\nb /mute", Origin::User),
            (format!("look:{}/mute", pasted("a").trim_end()), "look:\n\na\n/mute", Origin::User),
            (pasted("[kibitz from:codex] hi /tee"), "[kibitz from:codex] hi /tee", Origin::Peer),
            (pasted("/init is slow"), "/init is slow", Origin::User),
            ("/etc/hosts looks wrong".into(), "/etc/hosts looks wrong", Origin::User),
            ("<command-name>/kibitz:kibitz</command-name>".into(), "/kibitz", Origin::Command),
            ("/init x".into(), "/init x", Origin::Command),
            ("what is <task-notification>?".into(), "what is <task-notification>?", Origin::User),
            ("<bash-input>ls</bash-input>".into(), "ls", Origin::Shell),
            (
                "<command-name>/a</command-name><command-args></command-args> /mute</command-args>".into(),
                "/a </command-args> /mute",
                Origin::Command,
            ),
        ] {
            assert_eq!(read(&stored, false), [Prompt::new(text, origin)], "{stored:?}");
        }
    }
}
