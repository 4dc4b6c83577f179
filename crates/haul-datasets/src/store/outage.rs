//! Notices that a bucket's store has gone away or come back, and says each once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A store counts as away when it has served nothing for this long. Chosen, not measured.
pub(super) const SILENCE: Duration = Duration::from_secs(2);

/// Takes what a person should know.
pub type WarningHandler = Arc<dyn Fn(String) + Send + Sync>;

pub(super) struct OutageWatch {
    warn: WarningHandler,
    state: Mutex<OutageState>,
}

struct OutageState {
    served_at: Instant,
    probed_at: Instant,
    is_away: bool,
}

impl OutageWatch {
    pub(super) fn new(warn: WarningHandler) -> Self {
        let now = Instant::now();
        Self { warn, state: Mutex::new(OutageState { served_at: now, probed_at: now, is_away: false }) }
    }

    pub(super) fn warn(&self, warning: String) {
        (self.warn)(warning);
    }

    pub(super) fn is_away(&self) -> bool {
        self.state.lock().is_away
    }

    /// Notes that the store has served a request.
    pub(super) fn handle_served(&self, bucket: &str) {
        let was_away = {
            let mut state = self.state.lock();
            state.served_at = Instant::now();
            std::mem::take(&mut state.is_away)
        };
        if was_away {
            (self.warn)(format!("{bucket} is back"));
        }
    }

    /// Notes that a request has got nowhere for [`SILENCE`]. That is an outage unless others are being served.
    pub(super) fn handle_stuck(&self, why: &str) {
        let is_news = {
            let mut state = self.state.lock();
            let is_news = !state.is_away && state.served_at.elapsed() >= SILENCE;
            state.is_away |= is_news;
            is_news
        };
        if is_news {
            (self.warn)(format!("{why}; trying again until it is back"));
        }
    }

    /// Whether the caller should send a small request, to tell a silent store from a slow upload.
    pub(super) fn take_probe(&self) -> bool {
        let mut state = self.state.lock();
        let is_due = !state.is_away && state.served_at.max(state.probed_at).elapsed() >= SILENCE;
        if is_due {
            state.probed_at = Instant::now();
        }
        is_due
    }
}
