//! What Ctrl-C and SIGTERM do to a command.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_os::signals::Interrupts;

use crate::exit::ExitStatus;

/// Has the first signal set `flag`. One that comes while it is set ends the process at once.
fn set_on_interrupt(flag: &Arc<AtomicBool>) {
    haul_os::signals::set_on_interrupt(flag, ExitStatus::Interrupted as u8);
}

/// Has the first signal set `stop`. One that comes while it is set ends the process at once.
#[cfg(any(feature = "fleet", feature = "server"))]
pub(crate) fn stop_on_interrupt(stop: &haul_queue::Latch) {
    // A signal's actions run in this order. If the thread below were woken first, it could set the flag before the
    // handler looks at it, and the first signal would count as the second.
    let is_stopping = Arc::default();
    set_on_interrupt(&is_stopping);
    let Ok(mut signals) = Interrupts::catch() else { return };
    if is_stopping.load(SeqCst) {
        stop.set();
    }
    stop.on_set(move || is_stopping.store(true, SeqCst)).detach();
    let stop = stop.clone();
    std::thread::spawn(move || {
        signals.wait();
        stop.set();
    });
}

/// Runs `work`, and calls `stop` from another thread at the first signal. A second signal ends the process at once, and
/// so does any signal after `work` has returned, since there is then no progress left to save.
pub(crate) fn interruptible<T>(stop: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    // If the handlers cannot be installed, a signal ends the process, which the next run recovers from as from a kill.
    let Ok(mut signals) = Interrupts::catch() else { return work() };
    let exits_at_once = Arc::default();
    set_on_interrupt(&exits_at_once);
    let result = std::thread::scope(|scope| {
        let _closer = signals.closer();
        scope.spawn(|| {
            if signals.wait().is_some() {
                stop();
            }
        });
        work()
    });
    exits_at_once.store(true, SeqCst);
    result
}

/// Runs `work`, which has no progress to save. A signal meanwhile ends the process as usual, but only after `tidy`.
pub(crate) fn tidy_on_interrupt<T>(tidy: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    let Ok(mut signals) = Interrupts::catch() else { return work() };
    std::thread::scope(|scope| {
        let _closer = signals.closer();
        scope.spawn(|| {
            if let Some(signal) = signals.wait() {
                tidy();
                signal.end_process();
            }
        });
        work()
    })
}
