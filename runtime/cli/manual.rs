//! `kibitz completions` and `kibitz man`. Both include the commands of the enabled policies.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::guest;
use crate::paths::Paths;
use crate::policy::Policies;

fn command(paths: &Paths) -> clap::Command {
    guest::with_commands(Policies::load(paths).ok().as_ref())
}

pub fn cmd_completions(paths: &Paths, shell: Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(paths), "kibitz", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page, where the generator alone would refer to a page for each command.
pub fn cmd_man(paths: &Paths) -> Result<()> {
    let mut command = command(paths).disable_help_subcommand(true);
    command.build();
    let (man, out) = (Man::new(command.clone()), &mut io::stdout());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;
    let mut commands = Roff::new();
    commands.control("SH", ["COMMANDS"]);
    describe_commands(&mut commands, &mut command);
    Ok(commands.to_writer(out)?)
}

fn describe_commands(page: &mut Roff, parent: &mut clap::Command) {
    for command in parent.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        page.control("SS", command.get_bin_name());
        page.control("nf", []).text([roman(command.render_help().to_string())]).control("fi", []);
        describe_commands(page, command);
    }
}
