//! What one call into a guest may spend.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};

use super::{Guest, ticker};
use crate::limits;

/// A budget that a guest has used up. It ends the call.
#[derive(Clone, Debug)]
pub struct Spent(pub String);

impl Spent {
    pub fn time() -> Self {
        Self(format!("time ({:?})", limits::CALL_TIME))
    }

    /// Traps if `used` of something is over its `limit`.
    pub fn check(what: &str, used: usize, limit: usize) -> wasmtime::Result<()> {
        if used > limit { Err(Self(format!("{what} ({limit})")).into()) } else { Ok(()) }
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it went over its limit on {}", self.0)
    }
}

impl std::error::Error for Spent {}

/// The time that a call has left. What counts is the time it computes and the time it makes the host wait, so that
/// a busy or sleeping machine does not make a sound policy fail.
pub struct Clock {
    /// Until then it cannot have run out, which spares asking for the thread's time.
    deadline: Cell<Instant>,
    /// The thread's time at the start, and all that has been excused since.
    free: Duration,
    waited: Duration,
}

fn thread_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

impl Clock {
    pub fn start() -> Self {
        Self { deadline: Cell::new(Instant::now() + limits::CALL_TIME), free: thread_time(), waited: Duration::ZERO }
    }

    pub fn left(&self) -> Duration {
        let now = Instant::now();
        if now + limits::CALL_TIME / 2 < self.deadline.get() {
            return self.deadline.get() - now;
        }
        let left = limits::CALL_TIME.saturating_sub((thread_time() + self.waited).saturating_sub(self.free));
        self.deadline.set(now + left);
        left
    }

    /// Counts time spent in a call to the host, or asleep.
    pub fn charge(&mut self, waited: Duration) {
        self.waited += waited;
    }

    /// Within a call to the host, does work that has a deadline of its own off the guest's time.
    pub fn excusing<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (start, before) = (Instant::now(), thread_time());
        let done = work();
        self.free += start.elapsed() + (thread_time() - before);
        done
    }
}

pub(super) fn impose(store: &mut Store<Guest>, input_bytes: usize) -> wasmtime::Result<()> {
    // Fuel alone would let a guest stall in instructions that are slow for their price, or in WASI calls.
    store.data_mut().access.clock = Clock::start();
    ticker::start();
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| match store.data().access.clock.left() {
        Duration::ZERO => Err(Spent::time().into()),
        _ => Ok(UpdateDeadline::Continue(1)),
    });
    store.limiter(|guest| &mut guest.allocator);
    store.set_hostcall_fuel(limits::TRANSFER_BYTES);
    store.set_fuel(limits::FUEL + limits::FUEL_PER_BYTE * input_bytes.min(limits::MESSAGE_BYTES) as u64)
}

/// Counts all of an instance's memories together, and all its tables.
#[derive(Default)]
pub(super) struct Allocator {
    bytes: usize,
    elements: usize,
}

impl ResourceLimiter for Allocator {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.bytes = self.bytes.saturating_add(desired.saturating_sub(current));
        Spent::check("bytes of memory", self.bytes, limits::MEMORY_BYTES).map(|()| true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.elements = self.elements.saturating_add(desired.saturating_sub(current));
        Spent::check("table elements", self.elements, limits::TABLE_ELEMENTS).map(|()| true)
    }

    fn instances(&self) -> usize {
        limits::INSTANCES
    }

    fn tables(&self) -> usize {
        limits::INSTANCES
    }

    fn memories(&self) -> usize {
        limits::INSTANCES
    }
}
