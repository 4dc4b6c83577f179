//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::ending::Ending;

/// Has the first signal set `flag`. One that comes while it is set ends the process at once.
pub(crate) fn set_on_interrupt(flag: &Arc<AtomicBool>) {
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, Ending::Interrupted as i32, flag.clone());
        let _ = signal_hook::flag::register(signal, flag.clone());
    }
}
