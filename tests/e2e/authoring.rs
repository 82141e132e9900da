//! Policies built as their authors build them. These need tools that `make test` does not.

#[path = "../support/mod.rs"]
mod support;

use std::env;
use std::path::Path;

use support::{Kind, Output, World};

const PAGE: &str = include_str!("../../docs/writing-a-policy.md");

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Checks that `policy`, which has been added, asks about a reply with a TODO and about nothing else.
fn assert_asks_about_todos(world: &World, policy: &str) {
    world.kibitz(&["policy", "disable", "forward"]).ok();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    for (prompt, reply) in [("one", "Done."), ("two /mute", "TODO: hide it"), ("three", "TODO: test it")] {
        let outputs = host.turn(prompt, reply);
        assert_eq!(outputs.system_messages(), "");
        println!("{policy}: the Stop hook took {:?}", outputs.hooks.last().unwrap().elapsed);
    }
    assert_eq!(reviewer.await_prompts(1), ["[kibitz from:claude]\n\nCan this TODO wait?\n\nCLAUDE:\nTODO: test it"]);
}

#[test]
fn the_page_leads_from_new_to_add() {
    let world = World::installed();
    let mut session = support::Session::new(Kind::Claude, &world.home, &world.project);
    session.exchange("fix it", "TODO: test it");
    std::fs::copy(&session.path, world.home.join("yesterday.jsonl")).unwrap();

    // The scratch home has no toolchain, and the shell has no terminal to agree on.
    let mut shell = world.command("/bin/sh");
    let home = env::home_dir().unwrap();
    shell.env("CARGO_HOME", home.join(".cargo")).env("RUSTUP_HOME", home.join(".rustup"));
    let kept = ["CARGO_HOME", "RUSTUP_", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR", "SSL_"];
    shell.envs(env::vars().filter(|(name, _)| {
        kept.iter().any(|start| name.starts_with(start)) || name.to_lowercase().ends_with("_proxy")
    }));
    shell.env("PATH", format!("{}/.local/bin:{}", world.home.display(), env::var("PATH").unwrap()));
    let script = blocks("sh").concat().replace("kibitz policy add ", "kibitz policy add --yes ");
    let printed = Output::of(shell.args(["-exc", &script]), "").ok();
    for line in ["test result: ok. 1 passed", "+Can this TODO wait?", "added todo-check"] {
        assert!(printed.contains(line), "{line:?} is not in:\n{printed}");
    }

    let source = std::fs::read_to_string(world.project.join("todo-check/src/lib.rs")).unwrap();
    assert_eq!(blocks("rust").join("\n"), source, "the page shows what `policy new` writes");
    assert!(blocks("rust")[0].lines().count() <= 20);
    assert_asks_about_todos(&world, "Rust");
}

fn try_example(name: &str) {
    let world = World::installed();
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/examples/{name}.wasm"));
    let added = world.kibitz(&["policy", "add", file.to_str().unwrap(), "--yes", "--json"]);
    assert!(added.json()["description"]["imports"].to_string().contains("wasi:"));
    println!("{name}: adding took {:?}", added.elapsed);
    assert_asks_about_todos(&world, name);
}

#[test]
fn the_example_in_javascript_runs() {
    try_example("todo-js");
}

#[test]
fn the_example_in_python_runs() {
    try_example("todo-py");
}
