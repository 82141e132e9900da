//! kibitz with the real Claude Code and Codex, in real tmux, against a mock model. Run these with `run.sh`.
//!
//! Starting a pair takes seconds, so each test plays several situations on one. Messages arrive in order: a test
//! shows that a turn sent nothing by showing that the next thing to arrive belongs to a later turn.

mod lab;
#[path = "../support/mod.rs"]
mod support;

mod commands;
mod context;
mod delivery;
mod guards;
mod main_job;
mod manual;
mod mute;
mod panes;
mod reviewer;
mod together;
mod turns;
mod workstream;
