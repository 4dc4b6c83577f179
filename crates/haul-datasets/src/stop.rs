//! A signal to stop that both threads and tasks can see.

use tokio::sync::watch;

use crate::error::{Error, Result};

/// Tells work to stop. Clones share the signal.
#[derive(Clone, Default)]
pub struct StopSignal(watch::Sender<bool>);

impl StopSignal {
    /// Gives the signal. This never blocks.
    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    /// Whether the signal has been given.
    pub fn is_stopped(&self) -> bool {
        *self.0.borrow()
    }

    /// Fails with [`Error::CANCELLED`] if the signal has been given.
    pub fn check(&self) -> Result<()> {
        if self.is_stopped() { Err(Error::CANCELLED) } else { Ok(()) }
    }

    /// Waits for the signal.
    pub async fn stopped(&self) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|is_stopped| *is_stopped).await;
    }
}
