//! Running a guest: a fresh instance for each call, inside fixed budgets.

mod budget;
pub mod cache;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod ticker;
mod wasi;

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use wasmtime::component::{Component, ComponentNamedList, HasSelf, InstancePre, Lift, Linker, Lower};
use wasmtime::{Config, Engine, Store, Trap};

use crate::capabilities::Access;
use crate::limits;
use crate::policy::grant::{Grant, Role};
use crate::policy::manifest::Manifest;
use crate::text::one_line;
pub use budget::{Clock, Spent};

mod bindings {
    wasmtime::component::bindgen!({ world: "policy", imports: { default: trappable } });
}

/// The types of `wit/`, by interface.
pub mod wit {
    pub use super::bindings::exports::kibitz::policy::{classifier, handler, manifest};
    pub use super::bindings::kibitz::policy::{
        actions, facts, files, guard, log, panes, records, send, settings, stash, timer, transcript, types,
    };
}

const PACKAGE: &str = "kibitz:policy/";
/// Any release of the WIT with this start is compatible.
const VERSION: &str = "0.1.";

/// A function that guests export: its interface and its name.
#[derive(Clone, Copy)]
pub struct Export(&'static str, &'static str);

impl Export {
    const DESCRIBE: Self = Self("manifest", "describe");
    pub const CLASSIFY: Self = Self("classifier", "classify");
    pub const FILTER: Self = Self("filter", "filter");
    pub const HANDLE: Self = Self("handler", "handle");
}

fn engine() -> &'static Engine {
    static ENGINE: OnceLock<Engine> = OnceLock::new();
    ENGINE.get_or_init(|| {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        heap::prepare();
        let mut config = Config::new();
        config.consume_fuel(true).epoch_interruption(true).max_wasm_stack(limits::STACK_BYTES);
        // Nothing here shows a guest's backtrace, and each of these costs every hook some loading.
        config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
        Engine::new(&config).expect("the engine's configuration is fixed, and valid")
    })
}

/// What a store holds.
struct Guest {
    access: Access,
    allocator: budget::Allocator,
    wasi: Option<wasi::Wasi>,
}

/// A component that is mapped and linked, and ready to be instantiated.
pub struct Loaded {
    instance: InstancePre<Guest>,
    uses_wasi: bool,
}

/// How a call ended, and the guest's access with all that it did through it.
pub struct Called<R> {
    pub result: Result<R>,
    pub access: Access,
    /// What a guest that imports WASI printed.
    pub stderr: String,
}

impl<R> Called<R> {
    /// Looks further into what the guest returned.
    pub fn and_then<S>(self, check: impl FnOnce(R) -> Result<S>) -> Called<S> {
        Called { result: self.result.and_then(check), access: self.access, stderr: self.stderr }
    }
}

fn imports(component: &Component) -> Vec<String> {
    let is_interface = |item: &wasmtime::component::types::ComponentItem| {
        !matches!(item, wasmtime::component::types::ComponentItem::Type(_))
    };
    component
        .component_type()
        .imports(engine())
        .filter(|(_, item)| is_interface(&item.ty))
        .map(|(name, _)| name.to_owned())
        .collect()
}

fn check_version(name: &str) -> Result<()> {
    let version = name.split_once('@').map_or("none", |(_, version)| version);
    ensure!(
        !name.starts_with(PACKAGE) || version.starts_with(VERSION),
        "it was built for version {} of kibitz:policy, and this kibitz has {VERSION}x",
        one_line(version, 20)
    );
    Ok(())
}

impl Loaded {
    pub fn new(component: Component) -> Result<Self> {
        static LINKERS: [OnceLock<Linker<Guest>>; 2] = [const { OnceLock::new() }; 2];
        let imports = imports(&component);
        for name in &imports {
            check_version(name)?;
            ensure!(
                name.starts_with(PACKAGE) || name.starts_with("wasi:"),
                "it imports {}, which kibitz does not offer",
                one_line(name, 80)
            );
        }
        let uses_wasi = imports.iter().any(|name| name.starts_with("wasi:"));
        let linker = LINKERS[usize::from(uses_wasi)].get_or_init(|| {
            let mut linker = Linker::new(engine());
            bindings::Policy::add_to_linker::<Guest, HasSelf<Access>>(&mut linker, |guest| &mut guest.access)
                .and_then(|()| if uses_wasi { wasi::link(&mut linker) } else { Ok(()) })
                .expect("the host's interfaces have distinct names");
            linker
        });
        let instance = linker.instantiate_pre(&component);
        let instance = instance.map_err(|error| {
            anyhow!("it imports what kibitz does not offer: {}", one_line(&format!("{error:#}"), 200))
        })?;
        Ok(Self { instance, uses_wasi })
    }

    fn find(&self, Export(interface, function): Export) -> Result<wasmtime::component::ComponentExportIndex> {
        let component = self.instance.component();
        let exported = component.get_export_index(None, format!("{PACKAGE}{interface}@{VERSION}0").as_str());
        let found = exported.and_then(|interface| component.get_export_index(Some(&interface), function));
        found.with_context(|| format!("it does not export {PACKAGE}{interface}"))
    }

    /// Asks the guest about itself, with nothing granted.
    fn describe(&self) -> Result<Manifest> {
        let component = self.instance.component();
        component.component_type().exports(engine()).try_for_each(|(name, _)| check_version(name))?;
        let called = self.call::<_, (wit::manifest::Description,)>(Export::DESCRIBE, Access::none(), 0, [()]);
        let (description,) = called.result.context("it cannot describe itself")?.remove(0);
        let manifest = Manifest::new(description, imports(component)).context("its description is invalid")?;
        let asks = |role| manifest.requested.contains(&Grant::Role(role));
        let roles = [
            (manifest.is_handler(), Export::HANDLE),
            (asks(Role::Classifier), Export::CLASSIFY),
            (asks(Role::Filter), Export::FILTER),
        ];
        if !roles.iter().any(|(has, _)| *has) {
            bail!("its description has no event, command, tool or role, so it would never run");
        }
        roles.into_iter().filter(|(has, _)| *has).try_for_each(|(_, export)| self.find(export).map(drop))?;
        Ok(manifest)
    }

    /// Calls `export` once for each of `inputs`, on one fresh instance. `input_bytes` is how much conversation
    /// the guest has to work through, which earns it fuel.
    pub fn call<P, R>(
        &self,
        export: Export,
        access: Access,
        input_bytes: usize,
        inputs: impl IntoIterator<Item = P>,
    ) -> Called<Vec<R>>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let wasi = self.uses_wasi.then(wasi::Wasi::new);
        let mut store = Store::new(engine(), Guest { access, allocator: budget::Allocator::default(), wasi });
        let result = self.find(export).and_then(|index| {
            let run = || {
                budget::impose(&mut store, input_bytes)?;
                let instance = self.instance.instantiate(&mut store)?;
                let function = instance.get_typed_func::<P, R>(&mut store, index)?;
                inputs.into_iter().map(|input| function.call(&mut store, input)).collect::<wasmtime::Result<_>>()
            };
            run().map_err(explain)
        });
        let Guest { access, wasi, .. } = store.into_data();
        Called { result, access, stderr: wasi.map(wasi::Wasi::stderr).unwrap_or_default() }
    }
}

/// Says which budget a guest spent, or how else it failed.
fn explain(error: wasmtime::Error) -> anyhow::Error {
    if let Some(spent) = error.downcast_ref::<Spent>() {
        return spent.clone().into();
    }
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => Spent("fuel".into()).into(),
        Some(Trap::StackOverflow) => Spent(format!("stack ({} bytes)", limits::STACK_BYTES)).into(),
        Some(trap) => anyhow!("it crashed ({trap})"),
        None => match error.root_cause().to_string() {
            cause if cause.contains("fuel allocated for hostcalls") => {
                Spent(format!("data passed to the host ({} bytes)", limits::TRANSFER_BYTES)).into()
            }
            cause => anyhow!("it crashed ({})", one_line(&cause, 200)),
        },
    }
}
