//! Where the views come from, and what their actions do.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::board::{Board, Deed};
use super::{pairs, policies};
use crate::command::{self, Run, query};
use crate::ids::{MessageId, PolicyName};
use crate::overview::messages;
use crate::pair::owner::{Caller, Standing};
use crate::paths::Paths;
use crate::policy::manifest::{Command, Manner};
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::scene::Site;
use crate::tmux::Tmux;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum View {
    Pairs,
    Policy(PolicyName),
    Policies,
}

impl View {
    pub fn name(&self) -> &str {
        match self {
            Self::Pairs => "pairs",
            Self::Policy(name) => name.as_str(),
            Self::Policies => "policies",
        }
    }
}

/// One look at the dashboard.
pub struct Snapshot {
    pub views: Vec<View>,
    pub view: View,
    /// The item that the board was asked to detail.
    pub selected: Option<String>,
    /// The row of it that the board was asked to open.
    pub opened: Option<String>,
    pub board: Board,
    /// The messages that need the user.
    pub stuck: usize,
}

#[derive(Clone)]
pub struct Source {
    pub paths: Paths,
    pub project: PathBuf,
    pub tmux: Tmux,
}

/// The query with which a policy offers a view.
fn board_command(policy: &Policy) -> Option<&Command> {
    let name = format!("{}-board", policy.name);
    policy.manifest().ok()?.commands.iter().find(|own| own.name.as_str() == name && own.manner == Manner::Query)
}

impl Source {
    /// Read afresh each time, so that the dashboard follows the config.
    fn runtime(&self) -> Result<Arc<Runtime>> {
        Ok(Arc::new(Runtime::new(self.paths.clone(), Policies::load(&self.paths)?)))
    }

    pub fn views(&self) -> Vec<View> {
        let policies = Policies::load(&self.paths).unwrap_or(Policies(Vec::new()));
        let offered = policies.enabled().filter(|policy| board_command(policy).is_some());
        let offered = offered.map(|policy| View::Policy(policy.name.clone()));
        [View::Pairs].into_iter().chain(offered).chain([View::Policies]).collect()
    }

    /// Changes nothing, and so leaves out the audit records of the policy's call.
    pub fn look(&self, view: View, selected: Option<String>, opened: Option<String>) -> Snapshot {
        let waiting = messages::listed(&self.paths, None);
        let board = match &view {
            View::Pairs => pairs::board(self, &waiting),
            View::Policies => policies::board(&self.paths),
            View::Policy(name) => {
                self.offered(name, selected.iter().chain(&opened).cloned().collect()).with_context(|| name.blame())
            }
        };
        let board = board.unwrap_or_else(|error| Board { empty: format!("error: {error:#}"), ..Board::default() });
        let stuck = waiting.iter().filter(|listed| listed.entry.state.reason().is_some()).count();
        Snapshot { views: self.views(), view, selected, opened, board, stuck }
    }

    fn offered(&self, name: &PolicyName, args: Vec<String>) -> Result<Board> {
        let runtime = self.runtime()?;
        let policy = runtime.policies.enabled().find(|policy| policy.name == *name).context("it is disabled")?;
        let command = board_command(policy).context("it offers no view")?;
        let (output, _) = query::run(&runtime, policy, command, args, Site::at(&self.project), None)?;
        serde_json::from_str(&output.stdout).context("its view cannot be read")
    }

    /// Returns what to tell the user.
    pub fn perform(&self, view: &View, deed: Deed) -> Result<String> {
        let message = |id: MessageId| messages::pick(messages::listed(&self.paths, None), Some(id.as_str()), |_| true);
        let mut args = match deed {
            Deed::Retry(id) => return messages::retry(&self.paths, &message(id)?),
            Deed::Drop(id) => return messages::drop_all(&[message(id)?]),
            Deed::Command(words) => words.into_iter(),
        };
        let (runtime, name) = (self.runtime()?, args.next().unwrap_or_default());
        let found =
            command::find(&runtime.policies, &name).filter(|(policy, _)| *view == View::Policy(policy.name.clone()));
        let (policy, _) = found.context("that is not one of this policy's commands")?;
        let caller = Caller { agent: None, session: None, standing: Standing::Outside };
        let run = Run { name: &name, args: args.collect(), caller, cwd: &self.project, hook: None, tool: false };
        let output = command::run(&runtime, policy, run)?;
        let said = (output.stdout + &output.stderr).trim().trim_start_matches("[kibitz] ").to_owned();
        ensure!(output.code == 0, said);
        Ok(said)
    }
}
