//! The committed test guests.

use std::fs;
use std::path::Path;

use crate::support::Output;

#[test]
fn the_test_guests_were_built_from_the_present_sources() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut build = std::process::Command::new(root.join("guests/build.sh"));
    let sources = Output::of(build.args(["tests/guests", "tests/guests/built", "sources"]), "").ok();
    let recorded = fs::read_to_string(root.join("tests/guests/built/BUILT")).unwrap();
    assert!(recorded.starts_with(&format!("sources {sources}")), "the test guests are stale: run `make guests`");
}
