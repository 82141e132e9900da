//! Each installed guest, skill and hook entry, against what this version ships.

use anyhow::Result;

use super::extras::Extras;
use super::homes::Home;
use super::hooks::{self, HookFile};
use crate::agents::Agent;
use crate::files;
use crate::ids::words;
use crate::paths::Paths;
use crate::policy::module::Source;
use crate::policy::{Policies, Policy};

words! {
    Drift {
        Same = "ok",
        Changed = "DRIFT",
        Missing = "MISSING",
        /// The user's own, which this version has nothing to compare with.
        Local = "local-only",
    }
}

impl Drift {
    pub(super) fn between(found: Option<&[u8]>, shipped: &[u8]) -> Self {
        found.map_or(Self::Missing, |found| if found == shipped { Self::Same } else { Self::Changed })
    }
}

/// None where kibitz is not installed.
pub fn survey(paths: &Paths) -> Result<Option<Vec<(Drift, String)>>> {
    let Some(runner) = files::optional(std::fs::read(paths.bin().join("kibitz-run")))? else { return Ok(None) };
    let policies = Policies::load(paths)?;
    let mut items: Vec<_> =
        policies.enabled().map(|policy| (guest(policy, &runner), format!("guest {}", policy.name))).collect();
    for agent in Agent::ALL {
        // A guest that cannot be read has been named above.
        items.extend(
            Extras::of(&policies).map(|extras| extras.skills.drift(&Home::current(paths, agent))).unwrap_or_default(),
        );
        let file = HookFile::read(paths, agent)?;
        let (faulty, handlers) = (file.faulty_events(), file.handlers());
        items.extend(hooks::events(agent).map(|event| {
            let present = handlers.iter().any(|handler| handler.ours && handler.event == event);
            let drift = match (faulty.contains(&event), present) {
                (false, _) => Drift::Same,
                (true, true) => Drift::Changed,
                (true, false) => Drift::Missing,
            };
            (drift, format!("{agent} hook {event}"))
        }));
    }
    Ok(Some(items))
}

/// A built-in guest is installed as part of the runner.
fn guest(policy: &Policy, runner: &[u8]) -> Drift {
    match &policy.module.source {
        Source::BuiltIn(built_in) if memchr::memmem::find(runner, built_in.bytes).is_some() => Drift::Same,
        Source::File(path) if !path.exists() => Drift::Missing,
        Source::File(_) if policy.module.bytes().is_ok() => Drift::Local,
        _ => Drift::Changed,
    }
}
