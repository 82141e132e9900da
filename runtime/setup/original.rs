//! Taking over from the original kibitz, a set of shell and Python scripts with the same command names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;

use super::plan::{Content, Plan, UserFile};
use crate::agents::Agent;
use crate::files;
use crate::paths::Paths;

/// Its hook programs.
pub const HOOKS: [&str; 3] = ["kibitz_hook_stop.py", "kibitz_hook_user_prompt_submit.py", "kibitz_codex_stop.py"];

/// Whether a script holds any of `marks`.
fn is_script_with(bytes: &[u8], marks: &[&str]) -> bool {
    bytes.starts_with(b"#!") && marks.iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
}

/// Whether `bytes`, found in `~/.local/bin` under the command `name`, are the original's.
pub fn wrote(paths: &Paths, name: &str, bytes: &[u8]) -> bool {
    let has_hooks = HOOKS.iter().any(|hook| paths.bin().join(hook).exists());
    match name {
        // It took this one from another project, which the user may have installed for its own sake.
        "tmux-bridge" => {
            let main =
                || UserFile::read(&paths.bin().join("kibitz")).is_ok_and(|file| wrote(paths, "kibitz", file.bytes()));
            is_script_with(bytes, &["tmux-bridge", "TMUX_BRIDGE"]) && (has_hooks || main())
        }
        "kibitz" | "kibitz_reviewer_launch" => {
            is_script_with(bytes, &["@kibitz_host_pane", "kibitz_hook", "kibitz-reviewer"])
                || has_hooks && bytes.starts_with(b"#!")
        }
        _ => false,
    }
}

pub fn backup_dir(paths: &Paths) -> PathBuf {
    super::data_dir(paths).join("original")
}

/// Plans a copy of one of its programs. An earlier backup is never replaced.
pub fn back_up(plan: &mut Plan, paths: &Paths, program: &Path) -> Result<()> {
    let copy = Content::File { bytes: UserFile::read(program)?.bytes().to_vec(), mode: 0o755 };
    let name = files::name(program);
    let mut path = backup_dir(paths).join(name);
    for number in 1.. {
        match Content::at(&path)? {
            Some(earlier) if earlier == copy => return Ok(()),
            Some(_) => path.set_file_name(format!("{name}.{number}")),
            None => break,
        }
    }
    plan.set(path, None, Some(copy));
    Ok(())
}

/// Plans to move its hook programs, and the modules they import, among the backups.
pub fn retire_hooks(plan: &mut Plan, paths: &Paths) -> Result<()> {
    if !HOOKS.iter().any(|hook| paths.bin().join(hook).exists()) {
        return Ok(());
    }
    for name in HOOKS.iter().chain(&["kibitz_hook_common.py", "kibitz_notifications.py", "kibitz_processes.py"]) {
        let path = paths.bin().join(name);
        if let Some(content) = Content::at(&path)? {
            back_up(plan, paths, &path)?;
            plan.set(path, Some(content), None);
        }
    }
    plan.warnings.push(format!(
        "the original's programs are kept in {}. Restart any agent that is running, as it may still call them. \
         The original's role files are no longer read: put your changes to them in `role_append` in {}",
        backup_dir(paths).display(),
        paths.config_file().display()
    ));
    Ok(())
}

/// Its files in the cache, which hold conversation text.
pub fn cached(paths: &Paths) -> impl Iterator<Item = PathBuf> + use<> {
    let shapes = [("codex-", ".msg"), ("pane-", ".rollout"), ("prompt-", ".json")];
    files::entries(&paths.cache).filter(move |path| {
        let name = files::name(path);
        name == "log" || shapes.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
    })
}

/// The files outside the cache in which it kept conversation text.
pub fn logs(paths: &Paths) -> [PathBuf; 2] {
    ["kibitz-hook.log", "kibitz-last.txt"].map(|name| paths.agent_home(Agent::Claude).join(name))
}
