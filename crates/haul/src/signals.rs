//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_queue::Latch;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::ending::Ending;

/// Has the first signal set `flag`. One that comes while it is set ends the process at once.
pub(crate) fn set_on_interrupt(flag: &Arc<AtomicBool>) {
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, Ending::Interrupted as i32, flag.clone());
        let _ = signal_hook::flag::register(signal, flag.clone());
    }
}

/// Has the first signal set `stop`. One that comes while it is set ends the process at once.
pub(crate) fn stop_on_interrupt(stop: &Latch) {
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]) else { return };
    let is_stopping = Arc::default();
    set_on_interrupt(&is_stopping);
    stop.on_set(move || is_stopping.store(true, SeqCst)).detach();
    let stop = stop.clone();
    std::thread::spawn(move || {
        signals.forever().next();
        stop.set();
    });
}
