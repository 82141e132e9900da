//! What a change does to the user's `config.toml`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::pair::assert_mentions;
use crate::support::World;
use crate::support::puppet::guest;

const COMMENTED: &str = "\
# Mine.
version = 1

[reviewer.codex]   # the usual one
args = [ '--search' ]

# Less noise.
[policy.forward.settings]
# Only edits.
when   = 'changed'   # for now

# The end.
";

#[test]
fn comments_layout_line_endings_and_a_byte_order_mark_are_kept() {
    let crlf = COMMENTED.replace('\n', "\r\n");
    for original in [COMMENTED.to_owned(), format!("\u{feff}{COMMENTED}"), format!("\u{feff}{crlf}"), crlf] {
        let world = World::new();
        world.configure(&original);
        world.policy(&["set", "forward", "when", "asked"]).ok();
        let changed = original.replace("'changed'", "\"asked\"");
        assert_eq!(world.config(), changed);

        world.policy(&["add", &guest("idle"), "--yes"]).ok();
        world.policy(&["disable", "relay"]).ok();
        assert_eq!(world.config().matches('\r').count() == world.config().lines().count(), original.contains('\r'));
        world.policy(&["remove", "idle"]).ok();
        world.policy(&["reset", "relay"]).ok();
        assert_eq!(world.config(), changed);
    }
}

#[test]
fn the_comments_above_what_is_removed_stay() {
    for change in [&["set", "forward", "when"][..], &["reset", "forward"]] {
        let world = World::new();
        world.configure(COMMENTED);
        world.policy(change).ok();
        assert_eq!(world.shown("forward")["settings"], json!({}));
        assert_mentions(
            world.config(),
            &["# Mine.", "# the usual one", "# Less noise.", "# Only edits.", "# The end."],
        );
    }
}

#[test]
fn every_way_of_writing_a_table_can_be_changed() {
    for original in [
        "policy.forward.settings.when = 'asked'\n",
        "policy = { forward = { settings = { when = 'asked' } } }\n",
        "[policy]\nforward = { settings.when = 'asked' }\n",
        "[policy.forward]\nsettings.when = 'asked'",
    ] {
        let world = World::new();
        world.configure(original);
        world.policy(&["set", "forward", "max_bytes", "900"]).ok();
        world.policy(&["disable", "forward"]).ok();
        world.policy(&["add", &guest("idle"), "--yes"]).ok();
        world.policy(&["disable", "idle"]).ok();
        let forward = world.shown("forward");
        assert_eq!(forward["settings"], json!({"when": "asked", "max_bytes": 900}), "{original}");
        assert_eq!([&forward["enabled"], &world.shown("idle")["enabled"]], [false; 2], "{original}");
    }
}

#[test]
fn a_linked_config_stays_a_link_to_a_file_with_the_same_mode() {
    let world = World::new();
    let real = world.write("dotfiles/kibitz.toml", COMMENTED);
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(world.config_file().parent().unwrap()).unwrap();
    symlink("../../dotfiles/kibitz.toml", world.config_file()).unwrap();

    world.policy(&["add", &guest("idle"), "--yes"]).ok();
    assert!(world.config_file().is_symlink());
    assert_mentions(fs::read_to_string(&real).unwrap(), &["[policy.idle]", "# Mine."]);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    world.kibitz(&["audit", "--check"]).ok();

    fs::remove_file(&real).unwrap();
    assert_mentions(world.policy(&["disable", "relay"]).fails(1), &["a link to a file that does not exist"]);
    assert!(world.config_file().is_symlink());
}

#[test]
fn a_config_that_does_not_parse_is_left_alone() {
    let world = World::new();
    let broken = "[policy.forward]\nenabeld = false\n";
    world.configure(broken);
    assert_mentions(world.policy(&["disable", "relay"]).fails(1), &["config.toml, line 2", "enabeld"]);
    assert_eq!(world.config(), broken);
}

#[test]
fn changes_made_at_once_all_hold_and_a_reader_never_sees_half_of_one() {
    let world = &World::new();
    let names = ["a", "b", "c", "d", "e", "f"];
    std::thread::scope(|scope| {
        let add = |name| scope.spawn(move || world.policy(&["add", &guest("idle"), "--as", name, "--yes"]).ok());
        let writers = names.map(add);
        while writers.iter().any(|writer| !writer.is_finished()) {
            world.kibitz(&["audit", "--check"]).ok();
        }
    });
    for name in names {
        assert_eq!(world.shown(name)["grants"], json!(["events:pre-tool"]));
    }
}
