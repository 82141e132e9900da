//! All that the enabled policies add to the agents.

use anyhow::{Context, Result};

use super::homes::{self, Home};
use super::plan::Plan;
use super::skills::Skills;
use super::{server, status_line};
use crate::agents::Agent;
use crate::files;
use crate::ids::{CommandName, Digest};
use crate::paths::{Paths, Scratch};
use crate::policy::grant::Grant;
use crate::policy::{Policies, Policy};

/// Makes the agents' skill files, MCP entry and status line those of the enabled policies.
pub fn sync(paths: &Paths, policies: &Policies) -> Result<()> {
    let mut plan = Plan::default();
    Extras::of(policies)?.plan(&mut plan, paths)?;
    if !plan.changes.is_empty() {
        homes::record(&mut plan, paths)?;
    }
    // Standard output may be carrying JSON.
    super::carry_out(&plan, super::aside)
}

/// Gives the skills and the MCP server to a Claude Code that loads nothing of the user's.
pub fn lend_to_claude(paths: &Paths, policies: &Policies, command: &mut std::process::Command) -> Result<()> {
    let mut extras = Extras::default();
    for policy in policies.enabled() {
        if let Err(error) = extras.add(policy) {
            let warning = format!("the reviewer starts without the skills of {}: {error:#}", policy.blame());
            crate::log::write(paths, "error", &warning);
            super::aside(&format!("warning: {}", crate::text::visible(&warning)));
        }
    }
    let Extras { skills, server, .. } = extras;
    if server {
        command.arg(format!("--mcp-config={}", server::claude_config()));
    }
    if !skills.files.is_empty() {
        let texts: Vec<_> = skills.files.values().map(String::as_str).collect();
        let plugin = paths.scratch(Scratch::Reviewers).join(Digest::of_parts(&texts).short());
        for (name, text) in &skills.files {
            files::write_private(&plugin.join("skills").join(name).join("SKILL.md"), text.as_bytes())?;
        }
        files::write_private(&plugin.join(".claude-plugin/plugin.json"), br#"{"name": "kibitz"}"#)?;
        // The sweep goes by the age of the folder.
        std::fs::File::open(&plugin)?.set_modified(std::time::SystemTime::now())?;
        command.arg("--plugin-dir").arg(plugin);
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Extras {
    pub skills: Skills,
    server: bool,
    /// The command that draws the status line.
    status_line: Option<CommandName>,
}

impl Extras {
    /// What the enabled policies both ask for and hold.
    pub fn of(policies: &Policies) -> Result<Self> {
        let mut extras = Self::default();
        policies.enabled().try_for_each(|policy| extras.add(policy).with_context(|| policy.blame()))?;
        Ok(extras)
    }

    fn add(&mut self, policy: &Policy) -> Result<()> {
        self.server |= policy.holds(&Grant::Tools)?;
        if self.status_line.is_none() && policy.holds(&Grant::StatusLine)? {
            self.status_line = policy.manifest()?.status_line().map(|command| command.name.clone());
        }
        let skills = if policy.holds(&Grant::Skills)? { &policy.manifest()?.skills[..] } else { &[] };
        skills.iter().try_for_each(|skill| self.skills.add(skill))
    }

    /// Plans for both agents to have these, and nothing else of ours.
    pub fn plan(&self, plan: &mut Plan, paths: &Paths) -> Result<()> {
        for home in Agent::ALL.map(|agent| Home::current(paths, agent)) {
            self.skills.plan(plan, &home)?;
            server::plan(plan, &home, self.server)?;
        }
        let settings = Home::current(paths, Agent::Claude).hooks();
        match &self.status_line {
            Some(name) => status_line::set(plan, &settings, name),
            None => status_line::withdraw(plan, &settings),
        }
    }
}
