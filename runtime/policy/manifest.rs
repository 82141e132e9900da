//! What a policy says about itself, checked and made safe to show.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::grant::{EventKind, Grant};
use crate::ids::{CommandName, PolicyName, ToolName, words};
use crate::limits;
use crate::sandbox::wit::manifest as wit;
use crate::text::{one_line, visible};

const ABOUT_CHARS: usize = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub name: PolicyName,
    pub version: String,
    pub about: String,
    pub events: Vec<(EventKind, Place)>,
    pub commands: Vec<Command>,
    pub tools: Vec<Tool>,
    pub skills: Vec<Skill>,
    pub settings: Vec<Setting>,
    /// Every grant it asks for, those implied by the lists above included.
    pub requested: Vec<Grant>,
    /// The interfaces that the binary imports, whatever it says.
    pub imports: Vec<String>,
}

words! {
    /// Where a session must sit for a subscription to apply.
    Place {
        Anywhere = "anywhere",
        Host = "host",
        Reviewer = "reviewer",
        Pair = "pair",
    }
}

words! {
    /// What the host does around a command.
    Manner {
        Plain = "plain",
        Tolerant = "tolerant",
        Launcher = "launcher",
        Query = "query",
        StatusLine = "status-line",
        Watcher = "watcher",
    }
}

impl Manner {
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Query | Self::StatusLine | Self::Watcher)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub name: CommandName,
    pub usage: String,
    pub manner: Manner,
    pub about: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: ToolName,
    pub about: String,
    pub input_schema: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub name: CommandName,
    pub about: String,
    pub body: String,
}

impl Skill {
    /// What the agents know it as.
    pub fn installed_name(&self) -> String {
        if self.name.as_str() == "kibitz" { "kibitz".into() } else { format!("kibitz-{}", self.name) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub kind: SettingKind,
    pub about: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingKind {
    Text,
    Choice(Vec<String>),
    Count,
    Switch,
    Texts,
    /// A path that one of these globs covers.
    File(Vec<String>),
}

impl SettingKind {
    /// The values it accepts, in words.
    pub fn accepts(&self) -> String {
        match self {
            Self::Text => "a string".into(),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::Count => "a whole number, zero or more".into(),
            Self::Switch => "true or false".into(),
            Self::Texts => "a list of strings".into(),
            Self::File(globs) => format!("a path in the project that matches {}", globs.join(" or ")),
        }
    }
}

impl Manifest {
    pub fn new(description: wit::Description, imports: Vec<String>) -> Result<Self> {
        let lists = [
            description.events.len(),
            description.commands.len(),
            description.tools.len(),
            description.skills.len(),
            description.settings.len(),
            description.grants.len(),
        ];
        ensure!(
            lists.iter().all(|&length| length <= limits::DESCRIPTION_ITEMS),
            "a list has more than {} items",
            limits::DESCRIPTION_ITEMS
        );
        let about = |text: &str| one_line(text, ABOUT_CHARS);
        let globs: Vec<_> =
            description.grants.iter().filter_map(|grant| grant.strip_prefix("files:")).map(about).collect();
        let mut manifest = Self {
            name: description.name.parse()?,
            version: one_line(&description.version, 32),
            about: about(&description.about),
            events: each(description.events, |subscription| {
                let kind = EventKind::from_word(&subscription.event);
                let kind = kind.with_context(|| format!("`{}` is not an event", one_line(&subscription.event, 40)))?;
                Ok((kind, [Place::Anywhere, Place::Host, Place::Reviewer, Place::Pair][subscription.place as usize]))
            })?,
            commands: each(description.commands, |command| {
                use Manner::{Launcher, Plain, Query, StatusLine, Tolerant, Watcher};
                let manners = [Plain, Tolerant, Launcher, Query, StatusLine, Watcher];
                Ok(Command {
                    name: command.name.parse()?,
                    manner: manners[command.manner as usize],
                    usage: about(&command.usage),
                    about: about(&command.about),
                })
            })?,
            tools: each(description.tools, |tool| {
                let name: ToolName = tool.name.parse()?;
                let schema = serde_json::from_str(&tool.input_schema).ok();
                let input_schema =
                    schema.with_context(|| format!("the schema of the tool {name} is not a JSON object"))?;
                Ok(Tool { name, about: one_line(&tool.about, 4 * ABOUT_CHARS), input_schema })
            })?,
            skills: each(description.skills, |skill| {
                let (name, body): (CommandName, _) = (skill.name.parse()?, visible(&skill.body));
                crate::setup::skills::check(&body).with_context(|| format!("the skill {name} is refused"))?;
                Ok(Skill { name, about: about(&skill.about), body })
            })?,
            settings: each(description.settings, |setting| {
                let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
                if !(1..=64).contains(&setting.name.len()) || !setting.name.chars().all(plain) {
                    bail!("`{}` is not a setting's name", one_line(&setting.name, 40));
                }
                let kind = match setting.kind {
                    wit::SettingKind::Text => SettingKind::Text,
                    wit::SettingKind::Choice(choices) => {
                        SettingKind::Choice(choices.iter().map(|choice| about(choice)).collect())
                    }
                    wit::SettingKind::Count => SettingKind::Count,
                    wit::SettingKind::Switch => SettingKind::Switch,
                    wit::SettingKind::Texts => SettingKind::Texts,
                    wit::SettingKind::File => SettingKind::File(globs.clone()),
                };
                Ok(Setting { name: setting.name, kind, about: about(&setting.about) })
            })?,
            requested: each(description.grants, |grant| grant.parse())?,
            imports,
        };
        manifest.requested.extend(manifest.events.iter().map(|(kind, _)| Grant::Event(*kind)));
        manifest.requested.extend((!manifest.skills.is_empty()).then_some(Grant::Skills));
        manifest.requested.extend((!manifest.tools.is_empty()).then_some(Grant::Tools));
        manifest.requested.extend(manifest.status_line().map(|_| Grant::StatusLine));
        manifest.requested.sort();
        manifest.requested.dedup();
        let size = serde_json::to_vec(&manifest)?.len();
        ensure!(
            size <= limits::DESCRIPTION_BYTES,
            "it is larger than the limit of {} bytes",
            limits::DESCRIPTION_BYTES
        );
        Ok(manifest)
    }

    pub fn status_line(&self) -> Option<&Command> {
        self.commands.iter().find(|command| command.manner == Manner::StatusLine)
    }

    pub fn is_handler(&self) -> bool {
        !(self.events.is_empty() && self.commands.is_empty() && self.tools.is_empty())
    }
}

fn each<A, B>(items: Vec<A>, check: impl Fn(A) -> Result<B>) -> Result<Vec<B>> {
    items.into_iter().map(check).collect()
}
