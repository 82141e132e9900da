//! End-to-end tests: the real binaries, guests and tmux, with stand-in agents.

#[path = "../support/mod.rs"]
mod support;

mod standin;
