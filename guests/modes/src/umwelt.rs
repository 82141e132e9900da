//! Resolving the cascade in a `policy.db` that umwelt compiled.

use std::collections::{BTreeMap, BTreeSet};

use kibitz_sdk::{Error, Result, files};

use crate::config::Pattern;
use crate::rules::{Mode, ToolRule};

pub const FILE: &str = ".kibitz/policy.db";

/// A null is read as the empty text.
fn rows<const N: usize>(table: &str, columns: [&str; N]) -> Result<Vec<[String; N]>> {
    let rows = crate::in_file(FILE, files::rows(FILE, table, &columns.map(String::from)))?;
    let cells = |mut row: Vec<Option<String>>| std::array::from_fn(|at| row[at].take().unwrap_or_default());
    Ok(rows.into_iter().map(cells).collect())
}

#[derive(Clone)]
struct Candidate {
    value: String,
    comparison: String,
    rank: (String, i64),
    /// The rule that it came from.
    source: String,
}

impl Candidate {
    fn wrong(&self, property: &str, cause: &str) -> Error {
        format!("{FILE}, from {}: `{property}` {cause}", self.source).into()
    }

    fn number(&self, property: &str) -> Result<u32> {
        self.value.trim().parse().map_err(|_| self.wrong(property, "must be a whole number"))
    }

    fn list(&self) -> impl Iterator<Item = String> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from)
    }
}

fn resolve(property: &str, mut candidates: Vec<Candidate>) -> Result<Candidate> {
    candidates.sort_by(|a, b| b.rank.cmp(&a.rank));
    let mut winner = candidates[0].clone();
    match winner.comparison.as_str() {
        "exact" => {}
        "<=" => {
            let numbers = candidates.iter().map(|candidate| candidate.number(property));
            winner.value = numbers.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or(0).to_string();
        }
        "pattern-in" => {
            let union: BTreeSet<_> = candidates.iter().flat_map(Candidate::list).collect();
            winner.value = Vec::from_iter(union).join(",");
        }
        other => return Err(winner.wrong(property, &format!("is compared by `{other}`, which is not known here"))),
    }
    Ok(winner)
}

struct Entity {
    kind: String,
    name: String,
    properties: BTreeMap<String, Candidate>,
}

/// The properties of each mode and tool while one mode is active.
pub struct Cascade(Vec<Entity>);

impl Cascade {
    pub fn read(active: &str) -> Result<Self> {
        let entities = rows("entities", ["id", "type_name", "entity_id"])?;
        let qualifiers = rows("cascade_context_qualifiers", ["candidate_rowid", "taxon", "type_name", "entity_id"])?;
        let inactive: BTreeSet<_> =
            qualifiers.iter().filter(|row| row[1..] != ["state", "mode", active]).map(|row| &row[0]).collect();
        let columns = [
            "rowid",
            "entity_id",
            "property_name",
            "property_value",
            "comparison",
            "specificity",
            "rule_index",
            "source_file",
            "source_line",
        ];
        let mut candidates: BTreeMap<String, BTreeMap<String, Vec<_>>> = BTreeMap::new();
        for [row, entity, property, value, comparison, specificity, index, file, line] in
            rows("cascade_candidates", columns)?
        {
            if !inactive.contains(&row) {
                let (rank, source) = ((specificity, index.parse().unwrap_or(0)), format!("{file}, line {line}"));
                let own = candidates.entry(entity).or_default().entry(property).or_default();
                own.push(Candidate { value, comparison, rank, source });
            }
        }
        let fixed = rows("fixed_constraints", ["entity_id", "property_name", "property_value", "selector"])?;

        let entity = |[id, kind, name]: [String; 3]| {
            let mut properties = BTreeMap::new();
            for (property, candidates) in candidates.remove(&id).unwrap_or_default() {
                let mut winner = resolve(&property, candidates)?;
                if let Some([.., value, selector]) = fixed.iter().rfind(|row| row[0] == id && row[1] == property) {
                    (winner.value, winner.source) = (value.clone(), format!("the fixed constraint on {selector}"));
                }
                properties.insert(property, winner);
            }
            Ok(Entity { kind, name, properties })
        };
        let wanted = entities.into_iter().filter(|[_, kind, _]| kind == "mode" || kind == "tool");
        wanted.map(entity).collect::<Result<_>>().map(Self)
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Entity> {
        self.0.iter().filter(move |entity| entity.kind == kind)
    }

    pub fn modes(&self) -> impl Iterator<Item = String> {
        self.of_kind("mode").map(|mode| mode.name.clone())
    }

    /// None if the policy gives the mode no property.
    pub fn mode(&self, name: &str) -> Result<Option<Mode>> {
        let found = self.of_kind("mode").find(|mode| mode.name == name && !mode.properties.is_empty());
        let Some(Entity { properties, .. }) = found else { return Ok(None) };
        let number = |property| properties.get(property).map(|found| found.number(property)).transpose();
        let writable = properties.get("writable").into_iter().flat_map(|found| {
            found.list().map(|path| {
                Pattern::try_from(path).map_err(|cause| found.wrong("writable", &format!("is wrong: {cause}")))
            })
        });
        Ok(Some(Mode {
            writable: writable.collect::<Result<_>>()?,
            strategy: properties.get("strategy").map(|found| found.value.clone()).filter(|text| !text.is_empty()),
            coaching_frequency: number("coaching-frequency")?,
            max_failures: number("max-consecutive-failures")?,
            max_turns: number("max-turns")?,
        }))
    }

    pub fn tools(&self) -> Result<BTreeMap<String, ToolRule>> {
        let mut tools = BTreeMap::new();
        for Entity { name, properties, .. } in self.of_kind("tool") {
            let allow = properties.get("allow").map_or(Ok(true), |found| {
                found
                    .value
                    .trim()
                    .to_ascii_lowercase()
                    .parse()
                    .map_err(|_| found.wrong("allow", "must be true or false"))
            })?;
            let list = |property| properties.get(property).into_iter().flat_map(Candidate::list).collect::<Vec<_>>();
            let (allow_patterns, deny_patterns) = (list("allow-pattern"), list("deny-pattern"));
            if !(allow && allow_patterns.is_empty() && deny_patterns.is_empty()) {
                tools.insert(name.clone(), ToolRule { allow, allow_patterns, deny_patterns });
            }
        }
        Ok(tools)
    }
}
