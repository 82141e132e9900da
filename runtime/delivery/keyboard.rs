//! Looking at a pane, and typing into it.

use anyhow::{Context, Result};

use crate::agents::Agent;
use crate::agents::screen::Screen;
use crate::ids::{MessageId, PaneId, ServerId};
use crate::paths::Paths;
use crate::process::Pid;
use crate::tmux::{Call, Tmux};

const FORMAT: &str = "#{pane_id} #{pid}-#{start_time} #{pane_pid} #{pane_dead} #{pane_input_off} #{cursor_flag} #{cursor_x} #{cursor_y} #{@kibitz_awaits_key} #{pane_title}";
/// Names the message that was pasted without its submit key. tmux sets it with the paste and clears it with the next
/// write, so it is right whenever a courier is killed.
const AWAITS_KEY: &str = "@kibitz_awaits_key";

/// A pane at one moment. In copy mode this is still the program's own screen.
pub struct Look {
    pane: PaneId,
    pub server: ServerId,
    pub pane_pid: Pid,
    pub dead: bool,
    pub input_off: bool,
    pub screen: Screen,
    pub awaits_key: Option<MessageId>,
    /// From 3.7, `paste-buffer` spells control characters out unless given `-S`, which older versions reject.
    needs_raw_flag: bool,
}

fn ask(call: Call, pane: &PaneId) -> Call {
    call.then(["display-message", "-p", "-t", pane.as_str(), FORMAT]).then([
        "capture-pane",
        "-e",
        "-p",
        "-t",
        pane.as_str(),
    ])
}

pub fn look(tmux: &Tmux, pane: &PaneId) -> Result<Look> {
    let answer =
        ask(tmux.call(["list-commands", "-F", "#{command_list_usage}", "paste-buffer"]), pane).ask()?.text()?;
    Look::parse(&answer).filter(|look| look.pane == *pane).with_context(|| format!("pane {pane} is gone"))
}

impl Look {
    fn parse(answer: &str) -> Option<Self> {
        let (usage, rest) = answer.split_once('\n')?;
        let (state, capture) = rest.split_once('\n')?;
        let [pane, server, pane_pid, dead, input_off, cursor, x, y, awaits_key, title] =
            state.splitn(10, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            pane: pane.parse().ok()?,
            server: server.parse().ok()?,
            pane_pid: Pid(pane_pid.parse().ok()?),
            dead: dead == "1",
            input_off: input_off == "1",
            screen: Screen::new(capture, (x.parse().ok()?, y.parse().ok()?), cursor == "1", title),
            awaits_key: awaits_key.parse().ok(),
            needs_raw_flag: usage.split(']').next()?.contains('S'),
        })
    }

    /// Writes `bytes` to the pane's program in one piece, and to no other even with `synchronize-panes`.
    /// False, with nothing written, if the pane's process or cursor has changed since this look.
    pub fn write(&self, paths: &Paths, tmux: &Tmux, bytes: &str) -> Result<bool> {
        self.write_marking(paths, tmux, bytes, None)
    }

    /// As [`Self::write`], and later looks give `awaits_key`.
    pub fn write_marking(
        &self,
        paths: &Paths,
        tmux: &Tmux,
        bytes: &str,
        awaits_key: Option<&MessageId>,
    ) -> Result<bool> {
        let (pane, raw) = (self.pane.as_str(), if self.needs_raw_flag { "-S" } else { "" });
        let now = "#{pid}-#{start_time} #{pane_pid} #{pane_dead}#{pane_input_off}#{cursor_flag} #{cursor_x}";
        let then = format!(
            "{} {} 00{} {}",
            self.server,
            self.pane_pid,
            u8::from(self.screen.cursor_visible),
            self.screen.cursor_x
        );
        let mark = match (awaits_key, &self.awaits_key) {
            (Some(id), _) => format!("set-option -p -t '{pane}' {AWAITS_KEY} {id} ; "),
            (None, Some(_)) => format!("set-option -p -u -t '{pane}' {AWAITS_KEY} ; "),
            (None, None) => String::new(),
        };
        let answer = tmux.with_buffer(&paths.state, bytes, |call, buffer| {
            let paste = format!("paste-buffer -d -r {raw} -b {buffer} -t '{pane}' ; {mark}display-message -p typed");
            let (unchanged, discard) = (format!("#{{==:{now},{then}}}"), format!("delete-buffer -b {buffer}"));
            call.then(["if-shell", "-F", "-t", pane, &unchanged, &paste, &discard])
        });
        Ok(answer?.trim() == "typed")
    }
}

/// `text` as a bracketed paste. The brackets are written here because tmux leaves its own out in copy mode.
pub fn paste(receiver: Agent, text: &str) -> String {
    format!("\x1b[200~{text}{}\x1b[201~", receiver.paste_ending())
}
