//! Putting `~/.local/bin` on the user's `PATH`.

use std::env;
use std::path::PathBuf;

use anyhow::Result;

use super::plan::{Plan, UserFile};
use crate::files;
use crate::paths::Paths;

pub fn bin_is_on_path(paths: &Paths) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir == paths.bin())
}

/// Plans a line in the start-up file of `$SHELL`, unless it is not needed. It is no reason to fail an install.
pub fn extend_path(plan: &mut Plan, paths: &Paths) {
    if bin_is_on_path(paths) {
        return;
    }
    let advice = match add_line(plan, paths) {
        Ok(()) => "open a new shell, and start the agents from there".to_owned(),
        Err(error) => format!("add it yourself, as your shell's start-up file cannot be changed: {error:#}"),
    };
    plan.warnings.push(format!("{} is not on this shell's PATH; {advice}", paths.bin().display()));
}

fn add_line(plan: &mut Plan, paths: &Paths) -> Result<()> {
    let export = r#"export PATH="$HOME/.local/bin:$PATH""#;
    let zsh_dir = env::var_os("ZDOTDIR").filter(|dir| !dir.is_empty()).map_or(paths.home.clone(), PathBuf::from);
    let (path, line) = match files::name(&PathBuf::from(env::var_os("SHELL").unwrap_or_default())) {
        "zsh" => (zsh_dir.join(".zshrc"), export),
        "bash" => (paths.home.join(".bashrc"), export),
        "fish" => (paths.config.with_file_name("fish/config.fish"), r#"fish_add_path --path "$HOME/.local/bin""#),
        _ => (paths.home.join(".profile"), export),
    };
    let file = UserFile::read(&path)?;
    let text = String::from_utf8_lossy(file.bytes());
    if !text.lines().any(adds_bin) {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let bytes = [file.bytes(), format!("{gap}{line} # added by kibitz install\n").as_bytes()].concat();
        let mut own = Plan::default();
        own.rewrite(file, bytes);
        own.check()?;
        plan.changes.append(&mut own.changes);
    }
    Ok(())
}

/// Whether a line of a start-up file puts `~/.local/bin` on `PATH`.
fn adds_bin(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#') && *word != "alias").collect();
    let sets_path = |word: &&str| {
        let name = word.split(['=', '+']).next().unwrap_or_default();
        matches!(name, "PATH" | "path" | "fish_add_path" | "fish_user_paths")
    };
    let mut folders = words.iter().flat_map(|word| word.split([':', '"', '\'', '(', ')', ';']));
    words.iter().any(sets_path) && folders.any(|folder| folder.trim_end_matches('/').ends_with("/.local/bin"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_line_that_sets_the_path_counts_as_doing_so() {
        let setting = [
            r#"[ -d ~/.local/bin ] && export PATH="$HOME/.local/bin:$PATH""#,
            "PATH=$PATH:~/.local/bin/",
            "path+=(~/.local/bin)",
            "set -gx PATH ~/.local/bin $PATH",
            "fish_add_path ~/.local/bin",
        ];
        let others = [
            "alias showpath=~/.local/bin/showpath",
            "alias mine='env PATH=~/.local/bin sh'",
            "export PYTHONPATH=~/.local/bin",
            "PATH=~/.local/bin/tools:$PATH",
            "PATH=~/bin:$PATH # not ~/.local/bin",
        ];
        for line in setting.into_iter().chain(others) {
            assert_eq!(super::adds_bin(line), setting.contains(&line), "{line}");
        }
    }
}
