//! Files that are not what they should be: when they are offered, and when a hook comes to load them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use kibitz::ids::Digest;
use kibitz::limits::*;
use memchr::memmem;

use super::{EFFECTS, VILLAIN, assert_refused, time};
use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::puppet::{guest, puppet};
use crate::support::{Kind, World, files_under};

/// Offers `bytes` to `kibitz policy add`, and then pins them by hand, where a hook has to refuse them.
#[track_caller]
fn assert_rejected(bytes: &[u8], why: &str) {
    let pair = Pair::usual();
    let file = pair.world.download(bytes);
    assert_mentions(pair.world.policy(&["add", &file, "--yes"]).fails(1), &[&file, "cannot be a policy", why]);
    assert_eq!(files_under(&pair.world.home.join(".config/kibitz")), [] as [PathBuf; 0]);

    let pin = format!("module = {{ path = '{file}', sha256 = '{}' }}", Digest::of(bytes));
    pair.world.configure(&format!("[policy.bad]\n{pin}\ngrants = ['events:stop']\n"));
    assert_refused(&pair.host.turn("one", "One."), "bad", why);
    assert_eq!(pair.delivered(), [pair.exchange("one", "One.")]);
    assert_mentions(pair.world.policy(&["list"]).ok(), &["BROKEN"]);
    pair.world.policy(&["remove", "bad"]).ok();
}

/// A component whose core module has `items`, and is instantiated `copies` times.
fn component(items: &str, copies: usize) -> Vec<u8> {
    let more = "(core instance (instantiate $module))".repeat(copies - 1);
    wat::parse_str(format!(
        r#"(component
            (core module $module {items} (func (export "describe")))
            (core instance $core (instantiate $module)) {more}
            (func $describe (canon lift (core func $core "describe")))
            (instance $manifest (export "describe" (func $describe)))
            (export "kibitz:policy/manifest@0.1.0" (instance $manifest)))"#
    ))
    .unwrap()
}

fn starting_with(items: &str, code: &str) -> Vec<u8> {
    component(&format!("{items} (func $start (loop $again {code} (br $again))) (start $start)"), 1)
}

fn importing(name: &str) -> Vec<u8> {
    wat::parse_str(format!(r#"(component (import "{name}" (instance (export "run" (func)))))"#)).unwrap()
}

#[test]
fn an_endless_loop_at_start_up_or_in_describe_is_stopped() {
    assert_rejected(&starting_with("", ""), "it went over its limit on");
    assert_rejected(&puppet(&["spin"]), "it went over its limit on");
}

#[test]
fn tables_memories_and_instances_are_counted_together() {
    let (tables, memory) = (format!("table elements ({TABLE_ELEMENTS})"), format!("bytes of memory ({MEMORY_BYTES})"));
    let grow = "(drop (table.grow (ref.null func) (i32.const 1000)))";
    assert_rejected(&starting_with("(table 1 funcref)", grow), &tables);
    assert_rejected(&component(&format!("(table {} funcref)", TABLE_ELEMENTS / 2 + 1), 2), &tables);
    assert_rejected(&starting_with("(memory 1)", "(drop (memory.grow (i32.const 16)))"), &memory);
    assert_rejected(&component(&format!("(memory {})", MEMORY_BYTES / 65536 / 2 + 1), 2), &memory);
    assert_rejected(&component("", INSTANCES + 1), "instance count too high");
}

#[test]
fn tables_memories_and_instances_can_come_up_to_their_limits() {
    let world = World::new();
    let halves = [format!("(table {} funcref)", TABLE_ELEMENTS / 2), format!("(memory {})", MEMORY_BYTES / 65536 / 2)];
    for bytes in [component(&halves[0], 2), component(&halves[1], 2), component("", INSTANCES)] {
        // It is instantiated, and refused only then, for the type of its `describe`.
        let refusal = world.policy(&["show", &world.download(&bytes)]).fails(1);
        assert_mentions(&refusal, &["cannot describe itself", "expected 1-tuple"]);
    }
}

#[test]
fn fuel_runs_out_within_a_hundredth_of_its_limit() {
    let world = World::new();
    for (percent, why) in [(99, "expected 1-tuple"), (101, "limit on fuel")] {
        // Each round is seven instructions.
        let rounds = FUEL / 100 * percent / 7;
        let count = "(local.tee 0 (i32.add (local.get 0) (i32.const 1)))";
        let code = format!("(loop $again (br_if $again (i32.ne {count} (i32.const {rounds}))))");
        let bytes = component(&format!("(func $start (local i32) {code}) (start $start)"), 1);
        assert_mentions(world.policy(&["show", &world.download(&bytes)]).fails(1), &[why]);
    }
}

#[test]
fn what_is_not_a_component_is_refused() {
    let whole = fs::read(guest("idle")).unwrap();
    assert_rejected(&wat::parse_str("(module)").unwrap(), "a core WebAssembly module");
    assert_rejected(b"#!/bin/sh\n", "not WebAssembly");
    assert_rejected(b"", "not WebAssembly");
    assert_rejected(&whole[..whole.len() / 2], "not a valid component");
}

#[test]
fn native_code_is_refused_even_if_kibitz_compiled_it() {
    let mut world = World::new();
    world.use_private_cache();
    world.policy(&["show", &guest("idle")]).ok();
    assert_rejected(&fs::read(&cache_entries(&world, "cwasm")[0]).unwrap(), "precompiled native code");
}

#[test]
fn a_file_that_is_too_large_or_has_no_end_is_refused() {
    let world = World::new();
    File::create(world.project.join("large.wasm")).unwrap().set_len(MODULE_BYTES as u64 + 1).unwrap();
    nix::unistd::mkfifo(&world.project.join("pipe.wasm"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (file, why) in [("large.wasm", MODULE_BYTES.to_string().as_str()), ("pipe.wasm", "not a regular file")] {
        let output = world.policy(&["add", file, "--yes"]);
        assert_mentions(output.fails(1), &[file, why]);
        time(why, &output);
    }
}

#[test]
fn an_import_that_kibitz_does_not_offer_is_refused() {
    for name in ["acme:shell/exec", "kibitz:policy/shell@0.1.0", "wasi:http/outgoing-handler@0.2.0"] {
        assert_rejected(&importing(name), name);
    }
}

#[test]
fn a_guest_for_another_version_of_the_wit_is_refused() {
    for name in ["idle", "puppet"] {
        let mut bytes = fs::read(guest(name)).unwrap();
        for at in memmem::find_iter(&bytes.clone(), b"@0.1.0") {
            bytes[at + 3] = b'2';
        }
        assert_rejected(&bytes, "built for version 0.2.0 of kibitz:policy");
    }
}

#[test]
fn a_guest_whose_exports_or_description_break_the_rules_is_refused() {
    assert_rejected(&wat::parse_str("(component)").unwrap(), "does not export kibitz:policy/manifest");
    assert_rejected(&component("", 1), "cannot describe itself");
    for (line, why) in [
        ("about|idle".to_owned(), "would never run".to_owned()),
        ("asks|network".into(), "`network` is not a grant".into()),
        ("tool|poke|[]".into(), "not a JSON object".into()),
        ("skill|tidy|Run !`true` first.".into(), "would run as a command".into()),
        (format!("commands|{}", DESCRIPTION_ITEMS + 1), format!("more than {DESCRIPTION_ITEMS} items")),
        (format!("skill|tidy|x*{DESCRIPTION_BYTES}"), format!("limit of {DESCRIPTION_BYTES} bytes")),
        (format!("about|x*{}", TRANSFER_BYTES + 1), "data passed to the host".into()),
    ] {
        assert_rejected(&puppet(&[&line]), &why);
    }
}

fn stored_module(world: &World, name: &str) -> String {
    world.shown(name)["module"].as_str().unwrap().to_owned()
}

#[test]
fn a_module_that_has_changed_or_gone_since_it_was_pinned_does_not_run() {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", VILLAIN);
    pair.world.direct("bad", &EFFECTS);
    let module = stored_module(&pair.world, "bad");
    fs::write(&module, puppet(&[VILLAIN, &["version|2"]].concat())).unwrap();
    assert_refused(&pair.host.turn("one", "One."), "bad", "has changed since it was pinned");
    fs::remove_file(&module).unwrap();
    assert_refused(&pair.host.turn("two", "Two."), "bad", "does not exist");
    assert_eq!(pair.delivered(), [pair.exchange("one", "One."), pair.exchange("two", "Two.")]);

    pair.world.policy(&["disable", "bad"]).ok();
    assert_mentions(pair.world.policy(&["enable", "bad", "--yes"]).fails(1), &["policy bad", "does not exist"]);
}

#[test]
fn a_changed_classifier_or_filter_stops_the_text() {
    for role in ["classifier", "filter"] {
        let pair = Pair::usual();
        pair.world.add_puppet("bad", &[&format!("asks|role:{role}")]);
        fs::write(stored_module(&pair.world, "bad"), "changed").unwrap();
        assert_refused(&pair.host.turn("one", "One."), "bad", "has changed since it was pinned");
        assert_eq!(pair.delivered(), NOTHING);
    }
}

fn cache_entries(world: &World, extension: &str) -> Vec<PathBuf> {
    let files = files_under(&world.home.join(".cache/kibitz"));
    files.into_iter().filter(|file| file.extension().is_some_and(|own| own == extension)).collect()
}

#[test]
fn a_cache_entry_that_is_cut_short_or_open_to_others_is_refused_and_made_again() {
    let mut world = World::new();
    world.use_private_cache();
    world.configure("[policy.redact]\nenabled = false\n");
    world.install();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    let digest = world.shown("forward")["digest"].as_str().unwrap().to_owned();
    let damages: [fn(&File, u64) -> std::io::Result<()>; 4] = [
        |file, length| file.set_len(length / 2),
        |file, length| file.set_len(length - 1),
        |file, _| file.set_len(0),
        |file, _| file.set_permissions(Permissions::from_mode(0o666)),
    ];
    let mut count = 0;
    for extension in ["cwasm", "json"] {
        let entry = cache_entries(&world, extension).into_iter().find(|file| file.to_string_lossy().contains(&digest));
        let entry = entry.unwrap();
        let length = entry.metadata().unwrap().len();
        for damage in damages {
            damage(&File::options().write(true).open(&entry).unwrap(), length).unwrap();
            host.turn("again", "Again.");
            count += 1;
            assert_eq!(crate::pair::delivered(&host, &reviewer).len(), count);
            assert_eq!(world.kibitz(&["log"]).ok().matches("policy forward: refused").count(), count);
            assert_eq!(entry.metadata().unwrap().len(), length);
        }
    }
}
