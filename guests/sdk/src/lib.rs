//! Write a kibitz policy in Rust: implement [`Policy`] and name the type in [`export!`].
//!
//! The files in `wit/` document each type and call. Built for WebAssembly, the capability modules call the
//! host. Built natively they call [`fake::Host`], so a policy's tests are ordinary `cargo test`.

mod build;
#[cfg(not(target_arch = "wasm32"))]
pub mod fake;
#[cfg(not(target_arch = "wasm32"))]
pub mod machine;
#[cfg(not(target_arch = "wasm32"))]
pub mod project;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "policy",
        additional_derives: [Clone, PartialEq],
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "kibitz_sdk::bindings",
    });
}

use bindings::exports::kibitz::policy as roles;
use bindings::kibitz::policy as host;

#[cfg(not(target_arch = "wasm32"))]
pub use fake::{facts, log, send, settings, stash, timer, transcript};
#[cfg(target_arch = "wasm32")]
pub use host::{facts, log, send, settings, stash, timer, transcript};

pub use host::facts::{Composer, Folders, Glance, OwnPane, Publication, Standing};
#[cfg(target_arch = "wasm32")]
pub use host::{files, guard, panes};
#[cfg(not(target_arch = "wasm32"))]
pub use machine::{files, guard, panes};

pub use host::files::{Places, Resolved};
pub use host::guard::Reach;
pub use host::panes::{Occupant, Pane};
#[cfg(target_arch = "wasm32")]
pub use host::{actions, records};
#[cfg(not(target_arch = "wasm32"))]
pub use project::{actions, records};

pub use build::{SHELL_TOOLS, kibitz_words};
pub use host::actions::{Account, Errand, Step, StepKind};
pub use host::records::{Draft, Entry, Page, Text};
pub use host::send::{Heading, Message, Section};
pub use host::settings::Value;
pub use host::stash::Scope;
pub use host::transcript::{ContextUse, Origin, Prompt, Reading, State, Turn};
pub use host::types::{Agent, Refusal};
pub use roles::classifier::Classification;
pub use roles::handler::{Context, Event, Invocation, Notice, Outcome, Output, Seat, ToolCall};
pub use roles::manifest::{Command, Description, Manner, Place, Setting, SettingKind, Skill, Subscription, Tool};

/// Why a handler or a filter gave up. `?` makes one from a [`Refusal`] or a string.
#[derive(Debug, PartialEq)]
pub enum Error {
    Refused(Refusal),
    Other(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self::Other(text)
    }
}

impl From<&str> for Error {
    fn from(text: &str) -> Self {
        Self::Other(text.to_owned())
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(Refusal::NotGranted(grant)) => format!("it does not hold the grant {grant}"),
            Error::Refused(Refusal::Muted) => "the turn is muted".to_owned(),
            Error::Refused(Refusal::Unavailable(why) | Refusal::Invalid(why)) | Error::Other(why) => why,
        }
    }
}

/// A policy. Implement the roles that its description asks for.
pub trait Policy {
    /// Its name, what it subscribes to, and the grants it asks for.
    fn describe() -> Description;

    /// Acts on an event. Passing on [`Refusal::Muted`] with `?` ends a hook's call quietly.
    fn handle(_context: Context, _event: Event) -> Result<Outcome> {
        Err("it has no handler".into())
    }

    /// Reads a prompt. Needs `role:classifier`.
    fn classify(prompt: String) -> Classification {
        Classification { text: prompt, muted: true, tag: None }
    }

    /// Changes a text that is about to leave the session. Needs `role:filter`.
    fn filter(_text: String) -> Result<String> {
        Err("it has no filter".into())
    }
}

/// Makes a [`Policy`] the one that this crate builds.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        const _: () = {
            type Exported = $crate::Exports<$policy>;
            #[cfg(target_arch = "wasm32")]
            $crate::bindings::export_bindings!(Exported);
            // Keeps a native build, which exports nothing, from calling the policy dead code.
            let _ = <Exported as $crate::bindings::exports::kibitz::policy::manifest::Guest>::describe;
        };
    };
}

#[doc(hidden)]
pub struct Exports<P>(std::marker::PhantomData<P>);

impl<P: Policy> roles::manifest::Guest for Exports<P> {
    fn describe() -> Description {
        P::describe()
    }
}

impl<P: Policy> roles::handler::Guest for Exports<P> {
    fn handle(context: Context, event: Event) -> std::result::Result<Outcome, String> {
        let command = matches!(event, Event::Command(_));
        match P::handle(context, event) {
            Err(Error::Refused(Refusal::Muted)) if !command => Ok(Outcome::Nothing),
            other => other.map_err(String::from),
        }
    }
}

impl<P: Policy> roles::classifier::Guest for Exports<P> {
    fn classify(prompt: String) -> Classification {
        P::classify(prompt)
    }
}

impl<P: Policy> roles::filter::Guest for Exports<P> {
    fn filter(text: String) -> std::result::Result<String, String> {
        P::filter(text).map_err(String::from)
    }
}
