//! The programs behind `make demo` and `make bench`.

use crate::pair::assert_mentions;
use crate::support::{Output, World, build_dir};

#[test]
fn without_a_terminal_the_demo_prints_both_panes_and_the_audit() {
    let printed = Output::of(&mut World::new().command(build_dir().join("examples/demo")), "").ok();
    assert_mentions(printed, &["The host's pane", "The reviewer's pane", "[kibitz from:claude]", "send:reviewer"]);
}

#[test]
fn on_a_terminal_the_demo_attaches_and_forwards_what_is_typed() {
    let world = World::new();
    let terminal = world.window(&format!("'{}'; echo exit $?; exec sh", build_dir().join("examples/demo").display()));
    terminal.await_text("Type in the left pane");
    terminal.enter("is anyone there? /tee");
    crate::support::wait_until("both panes to show it", || terminal.screen().matches("is anyone there?").count() == 2);
    terminal.keys(&["C-b", "d"]);
    terminal.await_text("exit 0");
}

#[test]
fn the_benchmark_gives_each_figure_a_verdict() {
    let world = World::new();
    let mut bench = world.command(build_dir().join("examples/bench"));
    bench.arg(build_dir()).args(["--only", "guest,stop", "--agent", "claude", "--runs", "3"]);
    assert_mentions(Output::of(&mut bench, "").ok(), &["× true", "× tmux", "until the submit key", "target ≤ 5"]);
}
