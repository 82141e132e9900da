//! Asking the user before a policy gains anything.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Consent {
    /// Agree without being asked
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Shows `request` on stderr, which leaves stdout to `--json`, and fails unless the user agrees.
    pub fn ask(&self, request: &str) -> Result<()> {
        write!(io::stderr(), "{request}")?;
        if self.yes {
            return Ok(());
        }
        ensure!(
            io::stdin().is_terminal(),
            "nothing was changed: there is no terminal to ask on; to agree to the above, pass --yes"
        );
        write!(io::stderr(), "Allow this? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
