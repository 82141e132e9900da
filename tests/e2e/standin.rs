//! The stand-in has the real agents' hazards, or the tests that look for them would pass for no reason.

use crate::support::screens::permission_dialog;
use crate::support::{Event, Kind, World, wait_until};

#[test]
fn the_standin_submits_a_draft_along_with_whatever_follows_it() {
    let world = World::new();
    for kind in Kind::ALL {
        let agent = world.agent(kind);
        agent.draft("half a thou");
        agent.pane.enter("[kibitz]");
        assert_eq!(agent.await_prompts(1), ["half a thou[kibitz]"]);
    }
}

#[test]
fn the_standin_lets_enter_answer_a_dialog() {
    let world = World::new();
    for kind in Kind::ALL {
        let agent = world.agent(kind);
        agent.show(permission_dialog(kind));
        agent.pane.keys(&["Enter"]);
        wait_until("the answer", || agent.events().iter().any(|event| matches!(event, Event::DialogAnswered)));
    }
}

#[test]
fn the_standin_runs_a_line_that_starts_with_an_exclamation_mark() {
    let world = World::new();
    for kind in Kind::ALL {
        world.agent(kind).pane.enter(&format!("!touch {}", kind.name()));
        wait_until("the file", || world.project.join(kind.name()).exists());
    }
}
