//! Advancing the engine's epoch, which makes running guests check their time.

use std::sync::Once;
use std::time::Duration;

use super::engine;

const TICK: Duration = Duration::from_millis(20);

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        #[cfg(target_os = "linux")]
        if by_signal().is_ok() {
            return;
        }
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                engine().increment_epoch();
            }
        });
    });
}

/// A thread would cost a tenth of a hook. This timer runs only while the process computes, and no child or later
/// program inherits it. Its signal is one that is otherwise ignored.
#[cfg(target_os = "linux")]
fn by_signal() -> nix::Result<()> {
    use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction};
    use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
    use nix::time::ClockId;

    extern "C" fn tick(_: std::ffi::c_int) {
        engine().increment_epoch();
    }

    let signal = Signal::SIGURG;
    engine();
    #[allow(unsafe_code)]
    // SAFETY: the engine exists by now, so `tick` only reads one atomic and adds to another, which wasmtime documents
    // as safe in a signal handler.
    unsafe { sigaction(signal, &SigAction::new(SigHandler::Handler(tick), SaFlags::SA_RESTART, SigSet::empty())) }?;
    // Whoever started this process may have left it blocked.
    SigSet::from(signal).thread_unblock()?;
    let event = SigEvent::new(SigevNotify::SigevSignal { signal, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_PROCESS_CPUTIME_ID, event)?;
    timer.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?;
    std::mem::forget(timer);
    Ok(())
}
