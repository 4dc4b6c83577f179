//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_queue::Latch;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};

use crate::exit::ExitStatus;

const INTERRUPTS: [i32; 2] = [SIGINT, SIGTERM];

/// Has the first signal set `flag`. One that comes while it is set ends the process at once.
fn set_on_interrupt(flag: &Arc<AtomicBool>) {
    for signal in INTERRUPTS {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, ExitStatus::Interrupted as i32, flag.clone());
        let _ = signal_hook::flag::register(signal, flag.clone());
    }
}

/// Has the first signal set `stop`. One that comes while it is set ends the process at once.
pub(crate) fn stop_on_interrupt(stop: &Latch) {
    // A signal's actions run in this order. If the thread below were woken first, it could set the flag before the
    // handler looks at it, and the first signal would count as the second.
    let is_stopping = Arc::default();
    set_on_interrupt(&is_stopping);
    let Ok(mut signals) = Signals::new(INTERRUPTS) else { return };
    if is_stopping.load(SeqCst) {
        stop.set();
    }
    stop.on_set(move || is_stopping.store(true, SeqCst)).detach();
    let stop = stop.clone();
    std::thread::spawn(move || {
        signals.forever().next();
        stop.set();
    });
}

/// Runs `work`, and calls `stop` from another thread at the first signal. A second signal ends the process at once, and
/// so does any signal after `work` has returned, since there is then no progress left to save.
pub(crate) fn interruptible<T>(stop: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    // If the handlers cannot be installed, a signal ends the process, which the next run recovers from as from a kill.
    let Ok(mut signals) = Signals::new(INTERRUPTS) else { return work() };
    let exits_at_once = Arc::default();
    set_on_interrupt(&exits_at_once);
    let result = std::thread::scope(|scope| {
        let _closer = CloseOnDrop(signals.handle());
        scope.spawn(|| {
            if signals.forever().next().is_some() {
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
    let Ok(mut signals) = Signals::new(INTERRUPTS) else { return work() };
    std::thread::scope(|scope| {
        let _closer = CloseOnDrop(signals.handle());
        scope.spawn(|| {
            if let Some(signal) = signals.forever().next() {
                tidy();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        work()
    })
}

/// Ends the thread that waits for signals, also when `work` panics.
struct CloseOnDrop(Handle);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
