//! The native side of kibitz. The host knows facts and enforces safety; the guests decide.

pub mod agents;
mod audit;
mod bridge;
mod callback;
pub mod capabilities;
pub mod child;
pub mod cli;
pub mod clock;
pub mod command;
pub mod config;
pub mod conversation;
pub mod delivery;
mod dispatch;
mod files;
pub mod hook;
pub mod ids;
pub mod indicator;
pub mod limits;
pub mod log;
mod mcp;
mod meter;
mod overview;
mod pair;
pub mod paths;
pub mod policy;
pub mod probe;
pub mod process;
pub mod records;
pub mod runtime;
pub mod sandbox;
pub mod scene;
mod session;
mod setup;
mod text;
pub mod timers;
mod tmux;
mod tui;
pub mod upkeep;

/// The settings of a property test: `cases` of them, the same on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x6b69_6269_747a);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
