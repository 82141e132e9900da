//! The test guests. `tests/guests/puppet` says what its descriptions and steps mean.

use std::fs;
use std::path::{Path, PathBuf};

use kibitz::ids::Digest;
use memchr::memmem;
use serde_json::Value;

use super::{Output, World, files_under};

/// One of the committed components.
pub fn guest(name: &str) -> String {
    format!("{}/tests/guests/built/{name}.wasm", env!("CARGO_MANIFEST_DIR"))
}

/// A puppet with this description.
pub fn puppet(description: &[&str]) -> Vec<u8> {
    const MARK: &str = "<the puppet's description>";
    let mut bytes = fs::read(guest("puppet")).unwrap();
    let slot = memmem::find(&bytes, MARK.as_bytes()).expect("the puppet has a slot");
    let text = format!("{:\n<1$}", description.join("\n"), MARK.len());
    bytes[slot..][..text.len()].copy_from_slice(text.as_bytes());
    bytes
}

impl World {
    /// Writes a component where a download would be, and gives its path.
    pub fn download(&self, bytes: &[u8]) -> String {
        self.write(format!("downloads/{}.wasm", Digest::of(bytes).short()), bytes).display().to_string()
    }

    /// Runs `kibitz policy ARGS`.
    pub fn policy(&self, args: &[&str]) -> Output {
        self.kibitz(&[&["policy"], args].concat())
    }

    /// Adds a puppet under `name`, with all that it asks for.
    #[track_caller]
    pub fn add_puppet(&self, name: &str, description: &[&str]) {
        self.policy(&["add", &self.download(&puppet(description)), "--as", name, "--yes"]).ok();
    }

    /// Sets the steps that a puppet runs when it is called.
    #[track_caller]
    pub fn direct(&self, name: &str, steps: &[&str]) {
        self.policy(&[&["set", name, "do"], steps].concat()).ok();
    }

    #[track_caller]
    pub fn shown(&self, name: &str) -> Value {
        self.policy(&["show", name, "--json"]).json()
    }

    pub fn config_file(&self) -> PathBuf {
        self.home.join(".config/kibitz/config.toml")
    }

    pub fn config(&self) -> String {
        fs::read_to_string(self.config_file()).unwrap_or_default()
    }

    /// The files that hold the values in a policy's stashes.
    pub fn stashed(&self, name: &str) -> Vec<PathBuf> {
        regular_files(&self.state_dir().join("v1/stash").join(name))
    }

    pub fn timers(&self) -> Vec<PathBuf> {
        regular_files(&self.state_dir().join("v1/timers"))
    }

    /// The records that `kibitz audit log ARGS` lists.
    #[track_caller]
    pub fn audit_log(&self, args: &[&str]) -> Vec<Value> {
        let lines = self.kibitz(&[&["audit", "log", "--json"], args].concat()).ok();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What `kibitz audit` says about one policy.
    #[track_caller]
    pub fn audited(&self, name: &str) -> Value {
        let reports = self.kibitz(&["audit", "--json"]).json();
        reports.as_array().unwrap().iter().find(|report| report["name"] == name).expect("it is audited").clone()
    }
}

fn regular_files(folder: &Path) -> Vec<PathBuf> {
    files_under(folder).into_iter().filter(|path| path.is_file()).collect()
}
