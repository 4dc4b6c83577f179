//! How one thread tells others that something has happened, so that none of them polls.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A flag that is set once and wakes whoever waits for it, such as a signal to stop. Clones share the flag.
#[derive(Clone, Default)]
pub struct Latch(Arc<LatchInner>);

#[derive(Default)]
struct LatchInner {
    state: Mutex<LatchState>,
    was_set: Condvar,
}

#[derive(Default)]
struct LatchState {
    is_set: bool,
    next_key: u64,
    callbacks: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

impl Latch {
    /// Sets the flag, wakes the waiters and runs the callbacks on this thread.
    pub fn set(&self) {
        let mut state = self.0.state.lock();
        state.is_set = true;
        let callbacks = std::mem::take(&mut state.callbacks);
        drop(state);
        self.0.was_set.notify_all();
        for callback in callbacks.into_values() {
            callback();
        }
    }

    /// Whether it has been set.
    pub fn is_set(&self) -> bool {
        self.0.state.lock().is_set
    }

    /// Waits until it is set.
    pub fn wait(&self) {
        self.0.was_set.wait_while(&mut self.0.state.lock(), |state| !state.is_set);
    }

    /// Waits until it is set or `timeout` has passed, and returns whether it is set.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let mut state = self.0.state.lock();
        self.0.was_set.wait_while_for(&mut state, |state| !state.is_set, timeout);
        state.is_set
    }

    /// Runs `callback` when the latch is set, or at once if it is set already. The callback must not block.
    pub fn on_set(&self, callback: impl FnOnce() + Send + 'static) -> Subscription {
        let mut state = self.0.state.lock();
        let key = state.next_key;
        state.next_key += 1;
        if state.is_set {
            drop(state);
            callback();
        } else {
            state.callbacks.insert(key, Box::new(callback));
        }
        Subscription { latch: Arc::downgrade(&self.0), key }
    }

    /// Sets `other` when this latch is set.
    pub fn forward_to(&self, other: &Latch) -> Subscription {
        let other = other.clone();
        self.on_set(move || other.set())
    }
}

/// A callback's registration with a [`Latch`].
#[must_use = "dropping it removes the callback"]
pub struct Subscription {
    latch: Weak<LatchInner>,
    key: u64,
}

impl Subscription {
    /// Leaves the callback in place for as long as the latch lives.
    pub fn detach(mut self) {
        self.latch = Weak::new();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(latch) = self.latch.upgrade() {
            // The callback is dropped after the lock is released, since it may own other subscriptions.
            let _callback = latch.state.lock().callbacks.remove(&self.key);
        }
    }
}

/// Announces something that happens again and again. Clones share their listeners.
///
/// To miss nothing, call [`Notifier::listen`] first, then check the condition, and then wait on the latch.
#[derive(Clone, Default)]
pub struct Notifier(Arc<Mutex<Latch>>);

impl Notifier {
    /// A latch that the next [`Notifier::notify`] sets. Listeners share it, so none of them may set it.
    pub fn listen(&self) -> Latch {
        self.0.lock().clone()
    }

    /// Wakes everyone who listens.
    pub fn notify(&self) {
        let latch = std::mem::take(&mut *self.0.lock());
        latch.set();
    }

    /// Like [`Notifier::listen`], but the wait also ends when `cancel` is set.
    pub fn listen_until(&self, cancel: &Latch) -> CancellableWait {
        let woken = Latch::default();
        CancellableWait { _subscriptions: [self.listen().forward_to(&woken), cancel.forward_to(&woken)], woken }
    }
}

/// One wait for a [`Notifier`], which can be cancelled.
pub struct CancellableWait {
    woken: Latch,
    _subscriptions: [Subscription; 2],
}

impl CancellableWait {
    /// Waits for the notification, the cancellation or the timeout, whichever comes first.
    pub fn wait_timeout(self, timeout: Duration) {
        self.woken.wait_timeout(timeout);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callback_runs_unless_its_subscription_was_dropped() {
        let [latch, kept, dropped, late] = std::array::from_fn(|_| Latch::default());
        latch.forward_to(&kept).detach();
        drop(latch.forward_to(&dropped));
        assert!(!kept.is_set());
        latch.set();
        drop(latch.forward_to(&late));
        assert!(kept.is_set() && !dropped.is_set() && late.is_set());
    }

    #[test]
    fn a_notification_reaches_only_those_who_listened_before_it() {
        let notifier = Notifier::default();
        let before = notifier.listen();
        notifier.notify();
        assert!(before.is_set() && !notifier.listen().is_set());
    }
}
