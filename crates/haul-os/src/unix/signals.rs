//! Interrupts, which are SIGINT and SIGTERM.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::{Handle, Signals};

const INTERRUPTS: [i32; 2] = [SIGINT, SIGTERM];

/// Makes a write past `ulimit -f` an error like that of a full disk, and not the end of the process.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

/// Has an interrupt set `flag`. One that comes while it is set ends the process at once, with `status`.
pub fn set_on_interrupt(flag: &Arc<AtomicBool>, status: u8) {
    for signal in INTERRUPTS {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, status.into(), flag.clone());
        let _ = signal_hook::flag::register(signal, flag.clone());
    }
}

/// The interrupts from now on, which no longer end the process.
pub struct Interrupts(Signals);

/// One interrupt.
pub struct Interrupt(i32);

/// Ends the wait for an interrupt when it is dropped.
pub struct CloseOnDrop(Handle);

impl Interrupts {
    /// Starts to catch them.
    pub fn catch() -> io::Result<Self> {
        Signals::new(INTERRUPTS).map(Self)
    }

    /// What ends [`wait`](Self::wait) without an interrupt.
    pub fn closer(&self) -> CloseOnDrop {
        CloseOnDrop(self.0.handle())
    }

    /// Waits for the next one.
    pub fn wait(&mut self) -> Option<Interrupt> {
        self.0.forever().next().map(Interrupt)
    }
}

impl Interrupt {
    /// Ends the process as if the interrupt had not been caught.
    pub fn end_process(self) {
        let _ = signal_hook::low_level::emulate_default_handler(self.0);
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
