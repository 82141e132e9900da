//! WASI for the guests that import it: clocks, random numbers and a captured stderr. No files, environment
//! or network.

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::{self, Host};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::{Guest, Spent};

const STDERR_BYTES: usize = 64 << 10;
const RANDOM_BYTES: u64 = 1 << 20;
const RESOURCES: usize = 1000;
/// The timer rounds each sleep up to its tick, so many tiny ones would otherwise be nearly free.
const OVERSLEEP: Duration = Duration::from_millis(2);

pub struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    stderr: MemoryOutputPipe,
}

impl Wasi {
    pub fn new() -> Self {
        let stderr = MemoryOutputPipe::new(STDERR_BYTES);
        let mut builder = WasiCtx::builder();
        builder.stdout(stderr.clone()).stderr(stderr.clone()).max_random_size(RANDOM_BYTES);
        builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(RESOURCES);
        Self { context: builder.build(), table, stderr }
    }

    pub fn stderr(self) -> String {
        String::from_utf8_lossy(&self.stderr.contents()).into_owned()
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.as_mut().expect("WASI is linked only for a guest that has it");
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    monotonic_clock::add_to_linker::<Guest, HasSelf<Guest>>(linker.allow_shadowing(true), |guest| guest)
}

/// Nothing can interrupt a sleeping guest, so one that asks to sleep past its deadline is stopped at once.
impl Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let now = self.now()?;
        self.subscribe_duration(when.saturating_sub(now))
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> wasmtime::Result<Resource<DynPollable>> {
        if Duration::from_nanos(nanoseconds) >= self.access.clock.left() {
            return Err(Spent::time().into());
        }
        self.access.clock.charge(Duration::from_nanos(nanoseconds) + OVERSLEEP);
        self.clocks().subscribe_duration(nanoseconds)
    }
}
