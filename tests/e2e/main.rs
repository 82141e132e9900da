//! End-to-end tests: the real binaries, guests and tmux, with stand-in agents.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod bridge;
mod counts;
mod delivery;
mod doctor;
mod demo;
mod faults;
mod forwarding;
mod indicator;
mod hostile;
mod inspect;
mod install;
mod mcp;
mod outbox;
mod pair;
mod policy;
mod privacy;
mod properties;
mod redact;
mod relay;
mod sidecar;
mod standin;
mod stress;
mod turns;
