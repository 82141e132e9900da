//! Putting `~/.local/bin` on the user's `PATH`.

use std::env;
use std::path::PathBuf;

use anyhow::Result;

use super::plan::{Plan, UserFile, check_writable};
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
    let sets_path = |line: &str| line.contains("/.local/bin") && line.to_lowercase().contains("path");
    if !text.lines().any(|line| !line.trim_start().starts_with('#') && sets_path(line)) {
        check_writable(&path.canonicalize().unwrap_or(path))?;
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let bytes = [file.bytes(), format!("{gap}{line} # added by kibitz install\n").as_bytes()].concat();
        plan.rewrite(file, bytes);
    }
    Ok(())
}
