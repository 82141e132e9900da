//! End-to-end tests: the real binaries, guests and tmux, with stand-in agents.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod bridge;
mod chat;
mod context;
mod counts;
mod dashboard;
mod delivery;
mod demo;
mod doctor;
mod faults;
mod forwarding;
mod hostile;
mod indicator;
mod inspect;
mod install;
mod mcp;
mod modes;
mod mutes;
mod outbox;
mod pair;
mod policy;
mod privacy;
mod properties;
mod redact;
mod relay;
mod selftest;
mod sidecar;
mod standin;
mod stress;
mod subagents;
mod turns;
mod usage;
mod workstream;
