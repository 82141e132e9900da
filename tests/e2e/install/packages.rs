//! `install.sh`, and the packages that users install from.

use std::{env, thread};

use super::*;
use crate::pair::assert_mentions;
use crate::support::{Kind, Output, exchange};

#[test]
#[ignore = "needs a package: make test-dist, make test-packages"]
fn a_package_installs_starts_a_pair_and_forwards_an_exchange() {
    let installer = env::var("KIBITZ_INSTALLER").expect("KIBITZ_INSTALLER is the command that installs the package");
    let mut world = World::new();
    world.use_private_cache();
    Output::of(world.command("sh").args(["-c", &installer]), "").ok();

    let host = world.agent(Kind::Claude);
    host.kibitz(&["start"]).ok();
    let reviewer = world.agent_in(world.tmux.panes().pop().unwrap());
    host.turn("fix it", "Fixed.");
    assert_eq!(reviewer.await_prompts(1), [exchange(Kind::Claude, "fix it", "Fixed.")]);
}

/// An archive and its checksum, whose `kibitz` only prints its arguments.
fn archive(world: &World) -> PathBuf {
    set_mode(&world.write("my downloads/release/kibitz", "#!/bin/sh\necho \"ran $*\"\n"), 0o755);
    let pack = "cd ~/'my downloads' && tar -czf k.tar.gz release && sha256sum k.tar.gz >k.tar.gz.sha256";
    Output::of(world.command("sh").args(["-c", pack]), "").ok();
    world.home.join("my downloads/k.tar.gz")
}

/// Runs the script as `curl ... | sh -s` would.
fn install_sh(world: &World, args: &[&str]) -> Output {
    Output::of(world.command("sh").args(["-s", "--"]).args(args), include_str!("../../../install.sh"))
}

#[test]
fn the_script_installs_from_a_path_or_a_url() {
    let world = World::new();
    let archive = archive(&world);
    assert_eq!(install_sh(&world, &[archive.to_str().unwrap(), "--dry-run"]).ok(), "ran install --dry-run\n");

    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/k.tar.gz", server.server_addr());
    thread::spawn(move || {
        for request in server.incoming_requests().take(2) {
            let file = fs::File::open(archive.with_file_name(&request.url()[1..])).unwrap();
            request.respond(tiny_http::Response::from_file(file)).unwrap();
        }
    });
    assert_eq!(install_sh(&world, &[&url]).ok(), "ran install\n");
}

#[test]
fn the_script_runs_nothing_that_it_could_not_verify() {
    let mut world = World::new();
    let archive = archive(&world);
    let sum_file = archive.with_extension("gz.sha256");
    let sum = fs::read_to_string(&sum_file).unwrap();
    let refusal = |world: &World| {
        let output = install_sh(world, &[archive.to_str().unwrap()]);
        assert_eq!(output.stdout, "");
        output.fails(1)
    };
    for wrong in ["0".repeat(64), String::new()] {
        fs::write(&sum_file, wrong).unwrap();
        assert_mentions(refusal(&world), &["checksum mismatch"]);
    }
    fs::remove_file(&sum_file).unwrap();
    assert_mentions(refusal(&world), &["k.tar.gz.sha256"]);

    world.set_env("KIBITZ_SHA256", sum[..64].to_uppercase());
    assert_eq!(install_sh(&world, &[archive.to_str().unwrap()]).ok(), "ran install\n");
    fs::write(&archive, "something else").unwrap();
    assert_mentions(refusal(&world), &["checksum mismatch"]);
}
