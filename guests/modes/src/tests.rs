//! The policy on the SDK's fake host, whose project is `/home/u/project`.

mod after;
mod guard;
mod limits;
mod policy;

use kibitz_sdk::fake::Host;
use kibitz_sdk::*;
use serde_json::json;

use crate::Modes;

const CONFIG: &str = ".kibitz/config.toml";

struct Rig(Host);

fn tool(name: &str, input: serde_json::Value) -> ToolCall {
    ToolCall { id: "call".into(), name: name.into(), input: input.to_string(), failed: false, subagent: None }
}

fn bash(line: &str) -> ToolCall {
    tool("Bash", json!({ "command": line }))
}

fn on(name: &str, path: &str) -> ToolCall {
    tool(name, json!({ "file_path": path }))
}

impl Rig {
    fn new(mode: &str) -> Self {
        let rig = Self(Host::with([]).setting("default_mode", Value::Text(mode.into())));
        ["src/", "secret/", "docs/", ".git/"].into_iter().fold(rig, |rig, folder| rig.file(folder, ""))
    }

    fn file(mut self, path: &str, text: &str) -> Self {
        self.0.machine.files.insert(path.into(), text.into());
        self
    }

    fn before(&mut self, call: ToolCall) -> Outcome {
        self.0.handle::<Modes>(Event::PreTool(call)).unwrap()
    }

    #[track_caller]
    fn denies(&mut self, call: ToolCall) -> String {
        let input = call.input.clone();
        match self.before(call) {
            Outcome::Deny(reason) => reason,
            other => panic!("{input}: {other:?}"),
        }
    }

    #[track_caller]
    fn allows(&mut self, call: ToolCall) {
        let input = call.input.clone();
        assert_eq!(self.before(call), Outcome::Nothing, "{input}");
    }

    /// All that the model is told over `times` such calls.
    fn after(&mut self, times: usize, call: ToolCall) -> String {
        let told = (0..times).map(|_| match self.0.handle::<Modes>(Event::PostTool(call.clone())).unwrap() {
            Outcome::Context(text) => text,
            _ => String::new(),
        });
        told.collect()
    }

    fn fail(&mut self, times: usize) -> String {
        self.after(times, ToolCall { failed: true, ..bash("false") })
    }

    fn run(&mut self, line: &[&str]) -> Output {
        match self.0.run::<Modes>(line, true).unwrap() {
            Outcome::Output(output) => output,
            _ => Output { stdout: String::new(), stderr: String::new(), code: 0 },
        }
    }

    fn call(&mut self, tool: &str, input: serde_json::Value) -> serde_json::Value {
        serde_json::from_str(&self.run(&[tool, &input.to_string()]).stdout).unwrap()
    }

    fn mode(&mut self) -> serde_json::Value {
        self.call("GetFeedback", json!({}))["status"]["mode"].clone()
    }
}
