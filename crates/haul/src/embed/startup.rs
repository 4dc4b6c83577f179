//! The thread on which a program's run does what may block, such as opening a list at a URL.

use std::sync::mpsc;
use std::task::Waker;

use anyhow::Result;

/// Wakes the program when the thread ends, also in a panic.
struct WakeOnDrop(Waker);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}

/// Runs `work` on a new thread, and wakes `waker` once its result can be received.
pub(super) fn spawn<T: Send + 'static>(
    waker: Waker,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<mpsc::Receiver<T>> {
    let (sender, result) = mpsc::channel();
    std::thread::Builder::new().name("haul-run".into()).spawn(move || {
        let _wake = WakeOnDrop(waker);
        let _ = sender.send(work());
    })?;
    Ok(result)
}
