//! The loop that each of the server's background threads runs.

use std::sync::Arc;
use std::time::Duration;

use haul_queue::Notifier;
use tracing::debug;

use crate::app::App;
use crate::error::Result;

/// The delay before a step that has failed is retried. Chosen, not measured.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// When a background step runs next.
pub(super) enum RunAgain {
    Now,
    /// As soon as this process announces a change. Nothing announces what other processes write to the database, so
    /// the step also polls at this interval.
    OnChange {
        poll_interval: Duration,
    },
}

/// Runs `step` on a thread of its own until the server stops. Of a series of failures, the operator is told the first.
pub(super) fn spawn(
    app: &Arc<App>,
    changes: &Notifier,
    mut step: impl FnMut(&App) -> Result<RunAgain> + Send + 'static,
) {
    let app = app.clone();
    let changes = changes.clone();
    std::thread::spawn(move || {
        let mut was_failing = false;
        while !app.stop.is_set() {
            let changed = changes.listen_until(&app.stop);
            let result = step(&app);
            match &result {
                Ok(RunAgain::Now) => {}
                Ok(RunAgain::OnChange { poll_interval }) => changed.wait_timeout(*poll_interval),
                Err(error) => {
                    debug!(%error, "background work failed; will retry");
                    if !was_failing {
                        (app.warn)(format!("{error}; trying again until it works"));
                    }
                    app.stop.wait_timeout(RETRY_DELAY);
                }
            }
            was_failing = result.is_err();
        }
    });
}
