//! Reads the word at the end of a prompt: `/mute`, `/tee` or `/check`.

use kibitz_sdk::*;

struct Directive;

impl Policy for Directive {
    fn describe() -> Description {
        Description::new("directive", env!("CARGO_PKG_VERSION"), "Reads a final /mute, /tee or /check in a prompt")
            .asks(&["role:classifier"])
    }

    fn classify(prompt: String) -> Classification {
        let prompt = prompt.trim();
        let (rest, last) = prompt.rsplit_once(char::is_whitespace).unwrap_or(("", prompt));
        let (text, muted, tag) = match last {
            "/mute" => (rest, true, None),
            "/tee" | "/check" => (rest, false, Some(last[1..].to_owned())),
            _ => (prompt, false, None),
        };
        Classification { text: text.trim_end().to_owned(), muted, tag }
    }
}

export!(Directive);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_last_word_is_a_directive() {
        for (prompt, text, muted, tag) in [
            ("fix it /mute \n", "fix it", true, None),
            ("fix it\n/tee", "fix it", false, Some("tee")),
            ("直して\u{3000}/mute", "直して", true, None),
            ("/etc/hosts looks wrong /check", "/etc/hosts looks wrong", false, Some("check")),
            ("/mute", "", true, None),
            ("x /mute /tee", "x /mute", false, Some("tee")),
            ("a/tee", "a/tee", false, None),
            ("x /muted", "x /muted", false, None),
            ("x /MUTE", "x /MUTE", false, None),
            ("/tee later", "/tee later", false, None),
        ] {
            let expected = Classification { text: text.into(), muted, tag: tag.map(String::from) };
            assert_eq!(Directive::classify(prompt.into()), expected, "{prompt:?}");
        }
    }
}
