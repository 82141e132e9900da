//! End-to-end tests: the real binaries, guests and tmux, with stand-in agents.

#[path = "../support/mod.rs"]
mod support;

mod bridge;
mod counts;
mod delivery;
mod doctor;
mod faults;
mod forwarding;
mod indicator;
mod inspect;
mod install;
mod outbox;
mod pair;
mod privacy;
mod properties;
mod relay;
mod sidecar;
mod standin;
mod stress;
mod turns;
