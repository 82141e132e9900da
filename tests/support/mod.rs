//! What the end-to-end tests, the demo, the benchmark and the stand-in agent share.
//!
//! ```ignore
//! let world = World::preinstalled();
//! let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
//! host.turn("fix it", "Fixed.");
//! assert_eq!(reviewer.await_prompts(1), [exchange(Kind::Claude, "fix it", "Fixed.")]);
//! ```

// Each program that includes this module uses a different part of it.
#![allow(dead_code, unused_imports)]

mod agent;
mod output;
mod policy_db;
pub mod protocol;
pub mod puppet;
pub mod screens;
pub mod session;
mod tmux;
mod wait;
mod world;

use std::path::{Path, PathBuf};

pub use agent::Agent;
pub use output::{Output, Outputs};
pub use policy_db::write_policy_db;
pub use protocol::{Event, Kind, Quirk, Request};
pub use session::{Entry, Session};
pub use tmux::{Pane, Tmux};
pub use wait::{wait_for, wait_until};
pub use world::{World, files_under};

/// A path under `tests/fixtures`.
pub fn fixture(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// The folder that Cargo built the binaries into, two levels above a test or an example.
pub fn build_dir() -> PathBuf {
    let program = std::env::current_exe().expect("the running program has a path");
    program.ancestors().nth(2).expect("the running program is in Cargo's target folder").to_owned()
}

/// The frame in which a finished exchange of `host` reaches its reviewer.
pub fn exchange(host: Kind, prompt: &str, reply: &str) -> String {
    let name = host.name();
    format!("[kibitz from:{name}]\n\nUSER:\n{prompt}\n\n{}:\n{reply}", name.to_uppercase())
}
