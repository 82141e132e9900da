//! A scratch machine that has the real agents, signed in to a mock model.

mod agent;
mod anthropic;
mod model;
mod openai;
mod script;

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use agent::Agent;
pub use model::UNSCRIPTED;
pub use openai::CODE_MODE_MODEL;
pub use script::{Gate, call, create, fail, run, say, together};

use crate::support::{Kind, Output, Pane, World, build_dir, exchange, wait_for};
use model::{Model, PANE_HEADER};
use script::Step;

const API_KEY: &str = "dummy-key-for-a-mock";

/// Dropping it ends every process that it started. If the test is failing, it first prints what there is to see.
pub struct Lab {
    pub model: Model,
    world: World,
    _home: TempDir,
}

impl Lab {
    /// A machine on which `kibitz install` has run and no agent has started yet.
    pub fn new() -> Self {
        // Codex's sandbox lets commands write under /tmp, and Codex will not keep its helpers there.
        let root = tempfile::Builder::new().prefix("kibitz-").tempdir_in("/var/tmp").unwrap();
        let mut world = World::new();
        world.home = root.path().canonicalize().unwrap();
        world.project = world.home.join("project");
        world.set_env("HOME", world.home.clone());
        let path = format!("{}:{}/.local/bin:/usr/bin:/bin", world.bin.display(), world.home.display());
        world.set_env("PATH", &path);
        world.set_env("SHELL", "/bin/bash");
        world.set_env("TMPDIR", world.bin.with_file_name("tmp"));
        world.set_env("CLAUDE_CODE_TMPDIR", world.bin.with_file_name("tmp"));
        fs::create_dir(world.bin.with_file_name("tmp")).unwrap();
        // The agents run commands in login shells.
        world.write(".profile", format!("PATH={path}\n"));
        world.write(".tmux.conf", "set -g default-size 241x50\nset -g default-command /bin/sh\n");
        world.write("project/notes.txt", "CONTENTS-OF-NOTES\n");

        let mut lab = Self { model: Model::start(), world, _home: root };
        lab.link("node", which::which("node").expect("node is on PATH"));
        lab.link("git", which::which("git").expect("git is on PATH"));
        let commit = "git init && git add . && git -c user.name=Lab -c user.email=lab@example.com commit -m Start";
        Output::of(lab.command("/bin/sh").args(["-c", commit]), "").ok();
        lab.set_up_claude();
        lab.set_up_codex();
        lab.install();
        lab
    }

    fn link(&self, name: &str, target: PathBuf) {
        let _ = fs::remove_file(self.bin.join(name));
        symlink(target, self.bin.join(name)).unwrap();
    }

    fn set_up_claude(&mut self) {
        // The package for this platform holds the program, which an install script would otherwise copy out.
        let packages = fs::read_dir(npm_package("@anthropic-ai")).unwrap().flatten();
        let program = packages.map(|package| package.path().join("claude")).find(|program| program.is_file());
        let program = program.expect("npm installed Claude Code for this platform");
        let header = format!("ANTHROPIC_CUSTOM_HEADERS=\"{PANE_HEADER}: $TMUX_PANE\"");
        self.script("claude", &format!("{header} exec '{}' \"$@\"", program.display()));

        self.world.set_env("ANTHROPIC_BASE_URL", &self.model.url);
        self.world.set_env("ANTHROPIC_API_KEY", API_KEY);
        for switch in ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"] {
            self.world.set_env(switch, "1");
        }
        let state = json!({
            "hasCompletedOnboarding": true,
            "hasSeenAutoDefaultNudge": true,
            "customApiKeyResponses": {"approved": [API_KEY]},
            "projects": {self.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        });
        self.write(".claude.json", state.to_string());
        self.write(".claude/settings.json", json!({"permissions": {"defaultMode": "default"}}).to_string());
    }

    fn set_up_codex(&mut self) {
        self.link("codex", npm_package("@openai/codex/bin/codex.js"));
        self.world.set_env("MOCK_KEY", API_KEY);
        let (url, project, model) = (&self.model.url, self.project.display(), openai::DIRECT_MODEL);
        let config = format!(
            r#"model = "{model}"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ daemon_updates = false, plugins = false }}
notice.model_migrations."{model}" = "{CODE_MODE_MODEL}"

[projects."{project}"]
trust_level = "trusted"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
env_http_headers = {{ "{PANE_HEADER}" = "TMUX_PANE" }}
"#
        );
        self.write(".codex/config.toml", config);
    }

    /// Sets one of the user's Claude Code settings.
    pub fn set_claude(&self, name: &str, value: Value) {
        let path = self.home.join(".claude/settings.json");
        let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        settings[name] = value;
        self.write(path, settings.to_string());
    }

    /// Adds a top-level line to the user's Codex config.
    pub fn set_codex(&self, line: &str) {
        let path = self.home.join(".codex/config.toml");
        self.write(&path, format!("{line}\n{}", fs::read_to_string(&path).unwrap()));
    }

    /// Types `command` into the shell of a new window.
    pub fn terminal(&self, command: &str) -> Pane {
        let pane = self.window("exec /bin/sh");
        pane.enter(command);
        pane
    }

    /// Waits for the agent that is starting in `pane`.
    #[track_caller]
    pub fn agent_in(&self, kind: Kind, pane: Pane) -> Agent {
        Agent::attach(kind, pane, self.model.clone())
    }

    /// Waits for a reviewer to open beside `host`.
    #[track_caller]
    pub fn reviewer_of(&self, host: &Pane, kind: Kind) -> Agent {
        let pane = wait_for(&format!("a reviewer for pane {host}"), || {
            let reviews = |pane: &Pane| pane.format("#{@kibitz_host_pane}") == host.id;
            self.tmux.panes().into_iter().find(reviews).ok_or_else(String::new)
        });
        assert_eq!(pane.format("#{@name}"), kind.label());
        self.agent_in(kind, pane)
    }

    /// A host and its reviewer in a new window, started by `kibitz up`.
    #[track_caller]
    pub fn up(&self, host: Kind, reviewer: Kind) -> (Agent, Agent) {
        let pane = self.terminal(&format!("kibitz up {} --reviewer {}", host.name(), reviewer.name()));
        let reviewer = self.reviewer_of(&pane, reviewer);
        (self.agent_in(host, pane), reviewer)
    }

    /// Runs `kibitz` as from a shell in the window of `pane`.
    pub fn kibitz_at(&self, pane: &Pane, args: &[&str]) -> Output {
        let mut command = self.command(self.program("kibitz"));
        command.env("TMUX", pane.format("#{socket_path},#{pid},0")).env("TMUX_PANE", &pane.id);
        Output::of(command.args(args), "")
    }

    /// Waits until a `kibitz` command, run in the window of `pane`, prints `text`.
    #[track_caller]
    pub fn await_report(&self, pane: &Pane, args: &[&str], text: &str) {
        wait_for(&format!("{text:?} from kibitz {}", args.join(" ")), || {
            let output = self.kibitz_at(pane, args);
            if output.stdout.contains(text) { Ok(()) } else { Err(output.stdout + &output.stderr) }
        });
    }

    /// Waits until every message has its receipt.
    #[track_caller]
    pub fn await_all_received(&self) {
        wait_for("the outbox to empty", || {
            let outbox = self.kibitz(&["outbox", "--json"]).json();
            if outbox == json!([]) { Ok(()) } else { Err(outbox.to_string()) }
        });
    }

    /// Has Claude Code start a background shell, which runs until [`Self::finish_job`].
    pub fn background_job(&self, name: &str) -> Step {
        let command = format!("until [ -e '{}' ]; do sleep 0.1; done", self.home.join(name).display());
        call("Bash", json!({"command": command, "run_in_background": true}))
    }

    pub fn finish_job(&self, name: &str) {
        self.write(name, "");
    }

    /// The processes that have this lab's home in their environment, which includes both agents' daemons.
    fn descendants(&self) -> Vec<Pid> {
        let marker = format!("HOME={}", self.home.display());
        let is_ours = |entry: &fs::DirEntry| {
            let environment = fs::read(entry.path().join("environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|variable| variable == marker.as_bytes())
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter(is_ours)
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
            .collect()
    }

    fn print_evidence(&self) {
        for pane in self.tmux.panes() {
            let screen = self.tmux.try_run(&["capture-pane", "-p", "-t", &pane.id]).stdout;
            let rows: Vec<_> = screen.lines().filter(|row| !row.trim().is_empty()).collect();
            eprintln!("==== pane {pane}\n{}", rows.join("\n"));
        }
        for command in ["log", "outbox"] {
            let output = self.kibitz(&[command]);
            eprintln!("==== kibitz {command}\n{}{}", output.stdout, output.stderr);
        }
    }
}

impl Deref for Lab {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_evidence();
        }
        // A process may fork while the others are being killed.
        while self.descendants().into_iter().filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count() > 0 {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

fn npm_package(path: &str) -> PathBuf {
    let path = build_dir().with_file_name("agents").join("node_modules").join(path);
    assert!(path.exists(), "{} is missing: run `make test-agents`", path.display());
    path
}

/// Plays an ordinary turn, and checks that its exchange is the next thing that the reviewer gets.
#[track_caller]
pub fn forwards(host: &Agent, reviewer: &Agent, prompt: &str) {
    let reply = format!("Answer to {prompt}.");
    host.turn(prompt, &reply);
    reviewer.receives(&exchange(host.kind, prompt, &reply));
}
