//! What each policy may do and has done.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::audit::Usage;
use crate::ids::{Digest, PolicyName};
use crate::policy::grant::Grant;
use crate::policy::{Policy, flows};

#[derive(Serialize)]
pub struct Report {
    pub name: PolicyName,
    pub enabled: bool,
    pub module: String,
    pub digest: Digest,
    pub imports: Vec<String>,
    pub requested: Vec<Grant>,
    pub holds: Vec<Grant>,
    pub used: BTreeMap<Grant, u64>,
    pub denied: BTreeMap<Grant, u64>,
    pub unused: Vec<Grant>,
    pub failures: u64,
    pub flows: Vec<String>,
    /// What `--check` fails on.
    pub faults: Vec<String>,
}

pub fn report(policy: &Policy, usage: Usage) -> Report {
    let manifest = policy.module.bytes().and_then(|_| policy.manifest());
    let mut faults: Vec<_> = manifest.as_ref().err().map(|error| format!("{error:#}")).into_iter().collect();
    let manifest = policy.manifest().ok();
    let requested = manifest.map(|manifest| manifest.requested.clone()).unwrap_or_default();
    let beyond =
        policy.configured_grants.iter().flatten().filter(|grant| manifest.is_some() && !requested.contains(grant));
    faults.extend(
        beyond.map(|grant| format!("the config gives it {grant}, which it does not ask for (so that has no effect)")),
    );
    let holds = policy.grants().unwrap_or_default();
    Report {
        name: policy.name.clone(),
        enabled: policy.enabled,
        module: policy.module.source.to_string(),
        digest: policy.module.digest.clone(),
        imports: manifest.map(|manifest| manifest.imports.clone()).unwrap_or_default(),
        requested,
        // The agents read skills without asking kibitz, so their use cannot be seen.
        unused: holds
            .iter()
            .filter(|grant| !usage.used.contains_key(grant) && **grant != Grant::Skills)
            .cloned()
            .collect(),
        flows: flows::of(&holds),
        holds,
        used: usage.used,
        denied: usage.denied,
        failures: usage.failures,
        faults,
    }
}
