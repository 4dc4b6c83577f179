//! What every queue offers.

use std::time::Duration;

use crate::error::Result;
use crate::latch::Latch;

/// A message to be sent.
#[derive(Clone, Debug)]
pub struct Message {
    /// A message that is sent again soon under the same ID, while the first waits, is dropped.
    pub id: String,
    /// A group's messages are handed out in order, and one at a time.
    pub group: String,
    /// What it says.
    pub body: String,
}

/// A message under a lease.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// What it says.
    pub body: String,
    /// Stands for this lease.
    pub receipt: String,
    /// How often the message has been handed out, this time included.
    pub count: u64,
}

/// What has come of a request to extend a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    /// The lease ends when it was asked to.
    Granted,
    /// The lease has ended, and the message may be someone else's.
    Lost,
    /// The queue allows no lease this long. It runs out as it was, and the message is then handed out again.
    LimitReached,
}

/// A durable queue. Times count in whole seconds.
pub trait Queue: Send + Sync {
    /// Tells this queue from others.
    fn address(&self) -> &str;

    /// Sends all of `messages`, or fails after any number of them.
    fn send(&self, messages: &[Message]) -> Result<()>;

    /// Takes a message for as long as `lease`, and waits up to `wait` for one.
    fn receive(&self, lease: Duration, wait: Duration) -> Result<Option<Delivery>>;

    /// Like [`Queue::receive`], but stops waiting when `cancel` is set, if the queue can do so without losing a message.
    fn receive_until(&self, lease: Duration, wait: Duration, _cancel: &Latch) -> Result<Option<Delivery>> {
        self.receive(lease, wait)
    }

    /// Has a lease end after `time` from now, which may be sooner.
    fn extend(&self, receipt: &str, time: Duration) -> Result<Extension>;

    /// Removes a message. With a lease that was lost, this may do nothing.
    fn acknowledge(&self, receipt: &str) -> Result<()>;

    /// Whether no message waits or is under a lease. The answer may be as old as [`Queue::count_lag`].
    fn is_empty(&self) -> Result<bool>;

    /// How long a message can take to show in [`Queue::is_empty`].
    fn count_lag(&self) -> Duration {
        Duration::ZERO
    }
}
