//! `kibitz halt`.

use anyhow::{Context, Result, ensure};

use super::ui;
use crate::delivery::gate;
use crate::paths::Paths;
use crate::{command, files, log};

pub fn cmd_halt(paths: &Paths, off: bool) -> Result<()> {
    let [path, other] = gate::halt_paths(paths);
    let done = if off {
        ensure!(
            !command::is_run_by_model(paths),
            "only the user can end a halt: in a shell of their own, or with `!` between turns"
        );
        for path in [path, other] {
            files::optional(std::fs::remove_file(&path))
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        "no longer halted"
    } else {
        files::write_private(&path, b"")?;
        "halted: no policy types into its own pane until `kibitz halt --off`"
    };
    log::write(paths, "halt", done);
    Ok(ui::progress(done)?)
}
