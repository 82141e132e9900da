//! The files that a sed script writes with `w`.

/// What follows the next `delimiter` that no backslash hides, nor in a `regex` a pair of brackets.
fn past(text: &str, delimiter: char, regex: bool) -> &str {
    let mut chars = text.chars();
    while let Some(c) = chars.next().filter(|&c| c != delimiter) {
        if c == '\\' {
            chars.next();
        } else if regex && c == '[' {
            chars.find(|&c| c == ']');
        }
    }
    chars.as_str()
}

pub fn written(mut script: &str) -> Vec<&str> {
    let mut files = Vec::new();
    loop {
        let mut chars = script.chars();
        let Some(command) = chars.next() else { return files };
        let rest = chars.as_str();
        let line = || rest.split_once('\n').unwrap_or((rest, ""));
        script = match (command, chars.next()) {
            ('/', _) => past(rest, '/', true),
            ('\\', Some(delimiter)) => past(chars.as_str(), delimiter, true),
            ('s' | 'y', Some(delimiter)) => past(past(chars.as_str(), delimiter, command == 's'), delimiter, false)
                .trim_start_matches(|flag| "gpiIeMm".contains(flag)),
            ('w' | 'W', _) => {
                files.push(line().0.trim_start());
                line().1
            }
            ('a' | 'i' | 'c' | 'r' | 'R' | 'e' | '#', _) => past(rest, '\n', false),
            (':' | 'b' | 't' | 'T', _) => rest.trim_start_matches(|c| !matches!(c, ';' | '\n')),
            _ => rest,
        };
    }
}
