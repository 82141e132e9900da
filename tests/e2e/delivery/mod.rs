//! The five promises of delivery. `tests/tmux-versions.sh` runs this module on other versions of tmux.

mod accounting;
mod composer;
mod routing;
mod text;
