//! `kibitz mcp`, started by a stand-in agent and spoken to as an agent does.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};

use nix::sys::stat::Mode;
use serde_json::{Value, json};

use crate::pair::{Pair, assert_mentions};
use crate::support::protocol::Role;
use crate::support::{Agent, Kind, Output, Request, World};

const SCHEMA: &str = r#"{"properties":{"text":{"type":"string"}}}"#;

fn add_tool(world: &World, steps: &[&str]) {
    let tool = format!("tool|poke|{SCHEMA}");
    world.add_puppet("toolbox", &[&tool, "command|prod", "asks|stash:session|transcript:turn|send:reviewer"]);
    world.direct("toolbox", steps);
}

/// A running server. It ends when this is dropped, which closes its input.
struct Client {
    input: File,
    output: BufReader<File>,
    agent: Agent,
    server: std::thread::JoinHandle<Output>,
}

impl Client {
    fn start(world: &World, agent: &Agent) -> Self {
        let [input, output] = ["in", "out"].map(|end| world.home.join(format!("mcp{}.{end}", agent.pane.id)));
        for pipe in [&input, &output] {
            nix::unistd::mkfifo(pipe, Mode::S_IRWXU).unwrap();
        }
        let (parent, line) = (agent.clone(), format!("exec kibitz mcp <{} >{}", input.display(), output.display()));
        let server = std::thread::spawn(move || parent.run(&["sh", "-c", &line], "", Role::Hook));
        let input = File::options().write(true).open(input).unwrap();
        let mut client =
            Self { input, output: BufReader::new(File::open(output).unwrap()), agent: agent.clone(), server };
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
        assert_eq!(client.request("initialize", hello)["result"]["serverInfo"]["name"], "kibitz");
        writeln!(client.input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        client
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        writeln!(self.input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the server answers")
    }

    fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["result"]["tools"].clone()
    }

    /// The tool's text, as an error if the server says that it is one.
    fn call(&mut self, name: &str) -> Result<String, String> {
        let identity = self.agent.identity();
        let meta = if identity.kind == Kind::Codex { json!({"threadId": identity.session}) } else { json!({}) };
        let answer = self.request("tools/call", json!({"name": name, "arguments": {"text": "hi"}, "_meta": meta}));
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}")).trim().into();
        if answer["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }
}

#[test]
fn a_tool_is_called_as_the_models_in_its_session_and_audited() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        add_tool(&pair.world, &["send|reviewer|poked", "print|{it}"]);
        let mut client = Client::start(&pair.world, &pair.host);
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        assert_eq!(client.tools(), json!([{"name": "poke", "description": "Runs the puppet", "inputSchema": schema}]));

        pair.host.submit("go");
        let session = pair.host.identity().session;
        assert_eq!(client.call("poke"), Ok(format!(r#"{{"text":"hi"}} by_model=true session={session}"#)));
        assert_eq!(pair.delivered(), [format!("[kibitz from:{}]\n\npoked", kind.name())]);
        assert_eq!(pair.world.audited("toolbox")["used"], json!({"send:reviewer": 1, "tools": 1}));

        drop(client.input);
        assert_eq!(client.server.join().unwrap().fails(0), "");
    }
}

#[test]
fn a_running_server_offers_only_the_tools_of_enabled_policies_that_hold_the_grant() {
    let pair = Pair::usual();
    let mut client = Client::start(&pair.world, &pair.host);
    assert_eq!(client.tools(), json!([]));
    add_tool(&pair.world, &["print|here"]);
    pair.host.submit("go");
    for (change, offered) in [
        (&["revoke", "toolbox", "tools"][..], false),
        (&["grant", "toolbox", "tools"], true),
        (&["disable", "toolbox"], false),
        (&["enable", "toolbox", "--yes"], true),
    ] {
        pair.world.policy(change).ok();
        assert_eq!((client.tools() != json!([]), client.call("poke").is_ok()), (offered, offered), "{change:?}");
    }
    for command in ["prod", "send"] {
        assert_mentions(client.call(command).unwrap_err(), &["no enabled policy offers the tool"]);
    }
    assert_mentions(pair.host.kibitz(&["poke"]).fails(2), &["unknown command"]);
}

#[test]
fn a_tool_sees_only_the_calling_session_even_after_a_clear() {
    for kind in Kind::ALL {
        let pair = Pair::new(kind, kind);
        add_tool(&pair.world, &["append|session|calls|x", "get|session|calls", "print|{it}"]);
        let [mut host, mut reviewer] = [&pair.host, &pair.reviewer].map(|agent| Client::start(&pair.world, agent));
        pair.host.submit("one");
        pair.reviewer.submit("two");
        assert_eq!([host.call("poke"), host.call("poke"), reviewer.call("poke")].map(Result::unwrap), ["x", "xx", "x"]);

        pair.host.request(Request::Interrupt);
        pair.host.request(Request::Clear);
        pair.host.submit("three");
        assert_eq!(host.call("poke").unwrap(), "x");
    }
}

#[test]
fn outside_a_pair_claudes_session_is_the_one_in_its_registry_and_is_never_guessed() {
    let world = World::installed();
    add_tool(&world, &["turn", "print|{it}"]);
    let agent = world.agent(Kind::Claude);
    let mut client = Client::start(&world, &agent);
    agent.submit("go");
    let (identity, record) = (agent.identity(), |pid| world.home.join(format!(".claude/sessions/{pid}.json")));
    let _ = fs::remove_file(record(identity.pid));
    assert_mentions(client.call("poke").unwrap_err(), &["cannot tell which conversation"]);
    world.write(record(identity.pid), json!({"pid": identity.pid, "sessionId": identity.session}).to_string());
    assert_eq!(client.call("poke").unwrap(), "go");
}

#[test]
fn a_tool_cannot_be_used_in_a_muted_turn() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        add_tool(&pair.world, &["send|reviewer|{it}"]);
        let mut client = Client::start(&pair.world, &pair.host);
        pair.host.submit("private /mute");
        assert_mentions(client.call("poke").unwrap_err(), &["muted", "policy toolbox"]);
        assert_eq!(pair.delivered(), crate::pair::NOTHING);
    }
}

#[test]
fn a_tool_that_fails_is_an_error_for_the_model_and_the_server_goes_on() {
    let pair = Pair::usual();
    add_tool(&pair.world, &["spin"]);
    let mut client = Client::start(&pair.world, &pair.host);
    pair.host.submit("go");
    assert_mentions(client.call("poke").unwrap_err(), &["policy toolbox", "went over its limit"]);
    pair.world.direct("toolbox", &["exit|2|No."]);
    assert_eq!(client.call("poke"), Err("No.".into()));

    let config = pair.world.config();
    pair.world.configure("not toml");
    assert_mentions(client.request("tools/list", json!({}))["error"].to_string(), &["config.toml, line 1"]);
    pair.world.configure(&config);
    pair.world.direct("toolbox", &["print|Yes."]);
    assert_eq!(client.call("poke"), Ok("Yes.".into()));
}
