//! What only the host can know, and the values that policies offer each other.

use std::path::Path;

use super::stash::{self, Shelf};
use super::{Access, Failure, Reply, invalid, unavailable};
use crate::agents::screen::{Composer, Hold};
use crate::delivery::{keyboard, survey};
use crate::ids::{Digest, PolicyName};
use crate::pair::Seat;
use crate::policy::grant::{Fact, Grant};
use crate::process::{self, Pid, Process};
use crate::sandbox::wit::facts as wit;
use crate::scene::Scene;
use crate::tmux::Tmux;
use crate::{clock, files, limits};

impl Access {
    fn fact<T>(&mut self, call: &str, fact: Fact, find: impl FnOnce(&Scene) -> Result<T, Failure>) -> Reply<T> {
        self.checked(call, Grant::Fact(fact), |_, scene| Ok((find(scene)?, 0)))
    }
}

fn own_pane(seat: &Seat) -> wit::OwnPane {
    let pane = seat.own();
    let first = process::foreground_agent(pane.pid).map_or(Pid(std::process::id() as i32), |agent| agent.pid);
    wit::OwnPane {
        id: pane.id.to_string(),
        identity: format!("{}-{}", pane.key(), pane.pid),
        processes: Process::find(first).into_iter().flat_map(Process::lineage).map(|process| process.key()).collect(),
    }
}

fn glance(scene: &Scene, rows: usize) -> anyhow::Result<wit::Glance> {
    use anyhow::Context;
    let seat = scene.seat.as_ref().filter(|_| !scene.rehearsal).context("this is not an agent's pane in tmux")?;
    let agent = process::foreground_agent(seat.own().pid).context("no agent is running in the pane")?;
    let look = keyboard::look(&seat.tmux, &seat.own().id)?;
    let composer = match survey::composer(&scene.runtime.paths, agent, &look) {
        Composer::Empty { busy: false } => wit::Composer::Idle,
        Composer::Empty { busy: true } => wit::Composer::Busy,
        Composer::Draft { .. } => wit::Composer::Draft,
        Composer::Unusable(Hold::Dialog) => wit::Composer::Dialog,
        Composer::Unusable(_) => wit::Composer::Unusable,
    };
    let has_footer = !matches!(composer, wit::Composer::Dialog | wit::Composer::Unusable);
    let rows = if has_footer { look.screen.rows_to_cursor(rows) } else { look.screen.last_rows(rows) };
    Ok(wit::Glance { hash: Digest::of(rows.join("\n").as_bytes()).short().into(), composer })
}

fn staged(project: &Path, patience: std::time::Duration) -> anyhow::Result<Vec<String>> {
    let mut git = std::process::Command::new("git");
    // Without renames, both ends of a move are listed. A monitor is a program that the repository names.
    git.args(["-c", "core.fsmonitor=false", "diff", "--cached", "--name-only", "--no-renames", "-z"]);
    let output = crate::child::Running::start(git.current_dir(project))?.finish(patience)?;
    anyhow::ensure!(output.status.success(), "git cannot list the staged files of {}", project.display());
    Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect())
}

impl wit::Host for Access {
    fn now(&mut self) -> Reply<u64> {
        self.fact("facts.now", Fact::Clock, |scene| Ok(clock::now(&scene.runtime.paths).0))
    }

    fn random(&mut self, count: u32) -> Reply<Vec<u8>> {
        self.fact("facts.random", Fact::Random, |_| {
            if count as usize > limits::RANDOM_BYTES {
                return Err(invalid(&format!("at most {} random bytes come at once", limits::RANDOM_BYTES)).into());
            }
            let mut bytes = vec![0; count as usize];
            getrandom::fill(&mut bytes).map_err(unavailable)?;
            Ok(bytes)
        })
    }

    fn paths(&mut self) -> Reply<wit::Folders> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        self.fact("facts.paths", Fact::Paths, |scene| {
            let home = &scene.runtime.paths.home;
            Ok(wit::Folders { project: text(&scene.project), cwd: text(&scene.cwd), home: text(home) })
        })
    }

    fn model(&mut self) -> Reply<Option<String>> {
        self.fact("facts.model", Fact::Model, |scene| Ok(scene.model.clone()))
    }

    fn installed(&mut self, program: String) -> Reply<bool> {
        self.fact("facts.installed", Fact::Installed, |_| Ok(!program.contains('/') && which::which(&program).is_ok()))
    }

    fn staged(&mut self) -> Reply<Vec<String>> {
        self.checked("facts.staged", Grant::Fact(Fact::Staged), |access, scene| {
            if scene.in_tool_call {
                return Err(unavailable("git is not run in a tool event").into());
            }
            let paths = staged(&scene.project, access.clock.left()).map_err(unavailable)?;
            let bytes = paths.iter().map(String::len).sum();
            Ok((paths, bytes))
        })
    }

    fn pane(&mut self) -> Reply<wit::Standing> {
        self.fact("facts.pane", Fact::Pane, |scene| match &scene.seat {
            Some(seat) => Ok(wit::Standing::Owner(own_pane(seat))),
            None if Tmux::from_env().is_some() => Ok(wit::Standing::NotOwner),
            None => Ok(wit::Standing::Outside),
        })
    }

    fn screen(&mut self, rows: u32) -> Reply<wit::Glance> {
        const CALL: &str = "facts.screen";
        self.checked(CALL, Grant::Fact(Fact::Screen), |access, scene| {
            if scene.in_tool_call {
                return Err(unavailable("the screen cannot be read in a tool event").into());
            }
            let look = || glance(scene, rows as usize);
            Ok((access.excusing_first(CALL, look).map_err(unavailable)?, 0))
        })
    }

    fn watched(&mut self) -> Reply<bool> {
        self.fact("facts.watched", Fact::Watcher, |scene| {
            Ok(scene.session.as_ref().is_some_and(|session| crate::probe::is_attached(&scene.runtime.paths, session)))
        })
    }

    fn publish(&mut self, scope: wit::Scope, name: String, value: Option<String>) -> Reply<()> {
        self.checked("facts.publish", Grant::Fact(Fact::Publish), |access, scene| {
            access.unless_sealed()?;
            let (key, bytes) = (stash::key(name)?, value.as_ref().map_or(0, String::len));
            let shelf = access.open_stash(scene, scope.into(), Shelf::Published)?;
            match value {
                Some(value) => shelf.put(key, format!("{}\n{value}", clock::now(&scene.runtime.paths).0))?,
                None => shelf.delete(key)?,
            }
            Ok(((), bytes))
        })
    }

    fn published(&mut self, policy: String, scope: wit::Scope, name: String) -> Reply<Option<wit::Publication>> {
        let Ok(policy) = PolicyName::try_from(policy) else {
            return self.count_call().map(|()| Err(invalid("that is not a policy's name")));
        };
        self.checked("facts.published", Grant::Published(policy.clone()), |_, scene| {
            let key = stash::key(name)?;
            if scene.runtime.policies.enabled().all(|enabled| enabled.name != policy) {
                return Ok((None, 0));
            }
            // A value is replaced in one step, so reading one needs no lock.
            let path = stash::folder(scene, &policy, scope.into(), Shelf::Published)?.join(key.as_str());
            let stored = files::optional(std::fs::read_to_string(path)).map_err(unavailable)?.unwrap_or_default();
            let parse = |(time, value): (&str, &str)| {
                Some(wit::Publication { time: time.parse().ok()?, value: value.to_owned() })
            };
            Ok((stored.split_once('\n').and_then(parse), stored.len()))
        })
    }
}
