//! Interrupts, which are Ctrl-C and Ctrl-Break. Closing the console ends the process, as a kill does.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT};
use windows_sys::core::BOOL;

use super::calls;

/// What an interrupt does, in order.
static ACTIONS: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

extern "system" fn on_console_event(event: u32) -> BOOL {
    let is_interrupt = matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT);
    if is_interrupt {
        ACTIONS.lock().iter().for_each(|action| action());
    }
    is_interrupt.into()
}

fn on_interrupt(action: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut actions = ACTIONS.lock();
    if actions.is_empty() {
        calls::add_console_handler(on_console_event)?;
    }
    actions.push(Box::new(action));
    Ok(())
}

/// Windows has no limit on the size of a process's files.
pub fn survive_file_size_limit() {}

/// Has an interrupt set `flag`. One that comes while it is set ends the process at once, with `status`.
pub fn set_on_interrupt(flag: &Arc<AtomicBool>, status: u8) {
    let flag = flag.clone();
    let _ = on_interrupt(move || {
        if flag.swap(true, SeqCst) {
            std::process::exit(status.into());
        }
    });
}

/// The interrupts from now on, which no longer end the process.
pub struct Interrupts {
    sender: Sender<Option<Interrupt>>,
    receiver: Receiver<Option<Interrupt>>,
}

/// One interrupt.
pub struct Interrupt(());

/// Ends the wait for an interrupt when it is dropped.
pub struct CloseOnDrop(Sender<Option<Interrupt>>);

impl Interrupts {
    /// Starts to catch them.
    pub fn catch() -> io::Result<Self> {
        let (sender, receiver) = channel();
        let handlers_sender = sender.clone();
        on_interrupt(move || _ = handlers_sender.send(Some(Interrupt(()))))?;
        Ok(Self { sender, receiver })
    }

    /// What ends [`wait`](Self::wait) without an interrupt.
    pub fn closer(&self) -> CloseOnDrop {
        CloseOnDrop(self.sender.clone())
    }

    /// Waits for the next one.
    pub fn wait(&mut self) -> Option<Interrupt> {
        self.receiver.recv().ok()?
    }
}

impl Interrupt {
    /// Ends the process as if the interrupt had not been caught.
    pub fn end_process(self) {
        std::process::exit(STATUS_CONTROL_C_EXIT);
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(None);
    }
}
