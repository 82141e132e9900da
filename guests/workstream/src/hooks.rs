//! What each of an agent's events means for its session's workstream.

use kibitz_sdk::*;
use serde::Deserialize;

use crate::args::Args;
use crate::enrol::{self, Request};
use crate::feed::{Happening, What};
use crate::inbox::kibitz_args;
use crate::lease::{self, Doing, Leases};
use crate::member::{FollowUp, Member, Pending, Who};
use crate::{publish, watch};

/// The follow-up after a turn looks for its end this soon, and then ever more slowly.
const FIRST_WAIT_MS: u32 = 50;
const LAST_WAIT_MS: u32 = 15_000;
/// A follow-up that is this late is not counted on, as its process may have been killed.
const LATE_MS: u64 = 1000;
/// A turn that is still unpublished when this many later ones have begun is given up.
const PATIENCE: u32 = 4;
const MAIN: &Option<String> = &None;

pub fn handle(who: Who, muted: bool, event: Event) -> Result<Outcome> {
    let turn = match event {
        Event::Prompt | Event::Stop(_) if !muted => Some(transcript::current()?),
        _ => None,
    };
    let request = turn.as_ref().filter(|_| event == Event::Prompt).and_then(|turn| Request::of(turn.prompts.last()?));
    let mut member = match Member::open(&who) {
        // Joining again is how a damaged membership is mended.
        Err(Error::Other(_)) if request.is_some() => None,
        other => other?,
    };
    let (before, mut lines) = (member.clone(), Vec::new());
    match (&request, &event) {
        (Some(request), _) => lines.push(request.carry_out(&who, &mut member)?),
        (_, Event::Other(Notice { name, detail })) if name == "session-start" => {
            lines.extend(enrol::carry_over(&who, &mut member, detail.as_deref() == Some("clear"))?);
        }
        _ => {}
    }
    let stopping = matches!(event, Event::Stop(_));
    if let Some(member) = member {
        let mut hook = Hook { member, now: facts::now()?, enrolling: before.is_none(), lines };
        hook.respond(event, turn.map(|turn| turn.id), muted)?;
        hook.save(before, stopping)?;
        lines = hook.lines;
    }
    Ok(match lines.join("\n") {
        text if text.is_empty() => Outcome::Nothing,
        text if stopping => Outcome::BlockStop(text + " Then give your final answer again, in full."),
        text => Outcome::Context(text),
    })
}

struct Hook {
    member: Member,
    now: u64,
    /// Whether it was dormant before this event.
    enrolling: bool,
    /// For the model.
    lines: Vec<String>,
}

/// The command line of a call that has one.
fn command_line(call: &ToolCall) -> String {
    #[derive(Deserialize)]
    struct Input {
        command: String,
    }
    let input = call.input.contains("kibitz").then(|| serde_json::from_str::<Input>(&call.input).ok());
    input.flatten().map(|input| input.command).unwrap_or_default()
}

/// How long a command line may take, if it is a lone `kibitz await`.
fn await_ms(line: &str) -> Option<u64> {
    let mut words = kibitz_args(line)?;
    let command = words.next().filter(|&command| command == "await")?;
    Some(watch::timeout_ms(&mut Args::of(command, words)).unwrap_or(0))
}

fn asks_user(call: &ToolCall) -> bool {
    ["AskUserQuestion", "request_user_input"].contains(&call.name.as_str())
}

impl Hook {
    /// `turn` is the agent's id for that of a prompt or a stop, unless it is muted.
    fn respond(&mut self, event: Event, turn: Option<String>, muted: bool) -> Result<()> {
        match event {
            Event::Prompt => self.prompt(turn),
            Event::Stop(continued) => self.stop(turn, continued),
            Event::PreTool(call) => self.pre_tool(&call),
            Event::PostTool(call) => self.post_tool(&call),
            Event::PermissionRequest(call) => {
                let doing = if asks_user(&call) { Doing::Blocked } else { Doing::Waiting };
                self.during(&call, |leases, now| {
                    // No hook tells when it is allowed.
                    leases.renew(&call.subagent, doing, now).await_ms = await_ms(&command_line(&call)).unwrap_or(0);
                    Ok(())
                })
            }
            Event::Timer(note) => self.follow_up(note.parse().ok()),
            Event::Other(Notice { name, detail }) => match name.as_str() {
                "subagent-start" if !muted && detail.is_some() => self.lease(|leases, now| {
                    leases.renew(&detail, Doing::Working, now);
                }),
                "subagent-stop" if detail.is_some() => self.lease(|leases, _| leases.release(&detail)),
                "tool-batch-end" => self.end_batch(&detail),
                "stop-failure" | "interrupt" => self.idle(),
                "session-start" if detail.as_deref() == Some("resume") => self.end_run(false),
                "session-end" => self.end_run(true),
                _ => Ok(()),
            },
            Event::Command(_) => Ok(()),
        }
    }

    /// Nothing goes on from a run of the agent that is over, its timers included.
    fn end_run(&mut self, gone: bool) -> Result<()> {
        (self.member.gone, self.member.follow_up) = (gone, None);
        self.lease(|leases, _| leases.leases.clear())?;
        publish::settle(&mut self.member, true)
    }

    /// Ends the claims of the calls that were refused, which have no event of their own.
    fn end_batch(&mut self, subagent: &Option<String>) -> Result<()> {
        let mut leases = Leases::of(&self.member)?;
        let held = leases.leases.iter().find(|lease| lease.subagent == *subagent);
        if held.is_none_or(|lease| lease.claims.is_empty() && lease.doing == Doing::Working) {
            return Ok(());
        }
        leases.renew(subagent, Doing::Working, self.now).claims.clear();
        leases.save(&mut self.member)
    }

    fn lease(&mut self, change: impl FnOnce(&mut Leases, u64)) -> Result<()> {
        let mut leases = Leases::of(&self.member)?;
        change(&mut leases, self.now);
        leases.save(&mut self.member)
    }

    /// Changes the lease of whoever made a call, unless the call comes after they stopped.
    fn during(&mut self, call: &ToolCall, change: impl FnOnce(&mut Leases, u64) -> Result<()>) -> Result<()> {
        let mut leases = Leases::of(&self.member)?;
        if !leases.holds(&call.subagent) {
            // No prompt hook announces a turn that was queued, or that answers a `!` command.
            let turn = call.subagent.is_none().then(transcript::current).and_then(|turn| turn.ok());
            let Some(turn) = turn.filter(|turn| self.member.ended.as_ref() != Some(&turn.id)) else { return Ok(()) };
            self.begin(&turn.id)?;
        }
        change(&mut leases, self.now)?;
        leases.save(&mut self.member)
    }

    /// Notes a turn as one to publish. False if it was known.
    fn begin(&mut self, id: &str) -> Result<bool> {
        self.member.gone = false;
        if self.member.pending.iter().any(|known| known.id == id) {
            return Ok(false);
        }
        // Every follow-up so far may have been killed.
        if self.member.pending.iter().any(|earlier| earlier.passed + 1 >= PATIENCE) {
            publish::settle(&mut self.member, false)?;
        }
        let Member { who, stream, pending, .. } = &mut self.member;
        pending.iter_mut().for_each(|earlier| earlier.passed += 1);
        for lost in pending.extract_if(.., |earlier| earlier.passed >= PATIENCE).filter(|lost| lost.stopped) {
            log::note("gave up on publishing a turn");
            Happening::record(who, &[&lost.stream], What::Incident)?;
        }
        pending.push(Pending {
            id: id.into(),
            stream: stream.clone(),
            started_ms: self.now,
            stopped: false,
            enrolling: self.enrolling,
            passed: 0,
        });
        Ok(true)
    }

    /// Tells the model of the news, but for what a call that `succeeded` has just given it.
    fn tell(&mut self, succeeded: Option<&ToolCall>) -> Result<()> {
        self.member.catch_up()?;
        if let Some(call) = succeeded {
            self.member.acknowledge(&command_line(call))?;
        }
        self.lines.extend(self.member.fresh_news()?);
        Ok(())
    }

    fn prompt(&mut self, turn: Option<String>) -> Result<()> {
        let Some(id) = turn else { return self.lease(|leases, _| leases.release(MAIN)) };
        let fresh = self.begin(&id)?;
        self.lease(|leases, now| leases.renew(MAIN, Doing::Working, now).claims.retain(|_| !fresh))?;
        if fresh && self.member.pending.len() > 1 {
            self.follow_soon()?;
        }
        self.tell(None)
    }

    fn stop(&mut self, turn: Option<String>, continued: bool) -> Result<()> {
        if let Some(id) = &turn {
            self.begin(id)?;
            if continued { self.member.catch_up() } else { self.tell(None) }?;
        }
        if !self.lines.is_empty() {
            return self.lease(|leases, now| leases.renew(MAIN, Doing::Working, now).claims.clear());
        }
        let own = self.member.pending.iter().position(|pending| Some(&pending.id) == turn.as_ref());
        if let Some(index) = own {
            let pending = self.member.pending.remove(index);
            self.member.pending.push(Pending { stopped: true, ..pending });
        }
        self.idle()
    }

    fn idle(&mut self) -> Result<()> {
        self.lease(|leases, _| leases.release(MAIN))?;
        if let Some(last) = self.member.pending.last() {
            self.member.ended = Some(last.id.clone());
            self.follow_soon()?;
        }
        Ok(())
    }

    /// Whether the newest turn has stopped, and is not published yet.
    fn awaits_end(&self) -> bool {
        self.member.pending.last().is_some_and(|last| Some(&last.id) == self.member.ended.as_ref())
    }

    fn follow_in(&mut self, wait_ms: u32) -> Result<()> {
        let due_ms = self.now + u64::from(wait_ms);
        self.member.follow_up = Some(FollowUp { due_ms, wait_ms });
        Ok(timer::set(wait_ms, &due_ms.to_string())?)
    }

    /// Starts the follow-up afresh, with the timer that is about to fire if there is one.
    fn follow_soon(&mut self) -> Result<()> {
        let imminent = self.now.saturating_sub(LATE_MS)..=self.now + u64::from(FIRST_WAIT_MS);
        match self.member.follow_up.as_mut().filter(|known| imminent.contains(&known.due_ms)) {
            Some(known) => known.wait_ms = FIRST_WAIT_MS,
            None => self.follow_in(FIRST_WAIT_MS)?,
        }
        Ok(())
    }

    /// An agent writes the end of a turn only after its Stop hooks have returned.
    fn follow_up(&mut self, due_ms: Option<u64>) -> Result<()> {
        publish::settle(&mut self.member, false)?;
        let next = self.member.follow_up.take_if(|known| Some(known.due_ms) == due_ms).map(|known| known.wait_ms * 2);
        let awaited = self.awaits_end() || self.member.pending.iter().any(|earlier| earlier.passed > 0);
        match next.filter(|&wait_ms| wait_ms <= LAST_WAIT_MS && awaited) {
            Some(wait_ms) => self.follow_in(wait_ms),
            None => Ok(()),
        }
    }

    fn pre_tool(&mut self, call: &ToolCall) -> Result<()> {
        // Another program's hook has made the turn go on.
        if call.subagent.is_none() && self.awaits_end() {
            self.member.ended = None;
        }
        let line = command_line(call);
        self.member.watching |= line.contains("kibitz watch") || line.contains("kibitz await");
        let await_ms = await_ms(&line);
        let doing = match await_ms {
            Some(_) => Doing::Waiting,
            _ if asks_user(call) => Doing::Blocked,
            _ => Doing::Working,
        };
        let claims = if kibitz_args(&line).is_some() { Vec::new() } else { lease::claims(call)? };
        let (mut warning, codex) = (None, self.member.who.agent == "codex");
        self.during(call, |leases, now| {
            warning = leases.contest(&claims, now)?;
            let lease = leases.renew(&call.subagent, doing, now);
            lease.await_ms = await_ms.unwrap_or(0);
            let held = &mut lease.claims;
            // Codex has no event for the end of a batch, but it runs nothing beside a patch.
            let is_over = |claim: &lease::Claim| codex && (claim.exact || writes::is_edit(&call.name));
            held.retain(|claim| claim.call != call.id && !is_over(claim));
            held.extend(claims);
            Ok(())
        })?;
        self.lines.extend(warning);
        Ok(())
    }

    fn post_tool(&mut self, call: &ToolCall) -> Result<()> {
        self.during(call, |leases, now| {
            leases.renew(&call.subagent, Doing::Working, now).claims.retain(|claim| claim.call != call.id);
            Ok(())
        })?;
        if call.subagent.is_some() {
            return Ok(());
        }
        self.tell((!call.failed).then_some(call))
    }

    /// Writes what has changed, and offers the count of unread turns to a status line.
    fn save(&mut self, before: Option<Member>, stopping: bool) -> Result<()> {
        let inbox = &mut self.member.inbox;
        inbox.since_ms = (inbox.count() > 0).then(|| inbox.since_ms.unwrap_or(self.now));
        if inbox.count() != before.as_ref().map_or(0, |before| before.inbox.count()) || stopping && inbox.count() > 0 {
            // Those grants may have been withheld.
            let _ = facts::publish(Scope::Session, "unread", Some(&inbox.count().to_string()));
            let _ = facts::publish(Scope::Session, "unheard-since", inbox.since_ms.map(|ms| ms.to_string()).as_deref());
        }
        if before.as_ref() == Some(&self.member) {
            return Ok(());
        }
        self.member.save(before.is_none_or(|before| before.stream != self.member.stream))
    }
}
