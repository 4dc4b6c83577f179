//! What the transfers of one job share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use haul_core::fetch::FetchOptions;
use haul_net::JobAccess;

use super::request_hook::RequestHook;
use crate::existing::ExistingPolicy;
use crate::failure_rules::FailureCounter;
use crate::mailbox::{DrainGuard, Mailbox};
use crate::progress::Counters;
use crate::sink::interface::Sink;
use crate::sink::memory::MemorySink;
use crate::sink::options::SinkOptions;
use crate::step::Step;
use crate::write::commit::CommitQueue;
use crate::write::writer::Writer;

/// When the coordinator and the last transfer have dropped it, the job's writer and committer wind down.
pub(crate) struct JobContext {
    pub(crate) fetch_options: FetchOptions,
    pub(crate) policy: ExistingPolicy,
    pub(crate) failures: Arc<FailureCounter>,
    /// Whether the target of a redirect may name a file that the list does not.
    pub(crate) names_from_redirects: bool,
    pub(crate) access: JobAccess,
    pub(crate) request_hook: Option<Arc<dyn RequestHook>>,
    pub(crate) step: Option<Arc<dyn Step>>,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) sink_options: SinkOptions,
    pub(crate) writer: Writer,
    pub(crate) commits: CommitQueue,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) counters: Arc<Counters>,
    /// The transfers that have left their windows to wait for a retry.
    pub(crate) outside_windows: AtomicUsize,
    /// The last field, so that the sink is dropped before the job is told that all has ended.
    pub(crate) _drain: Arc<DrainGuard>,
}

impl JobContext {
    /// Whether the job only finds out what a run would do.
    pub(crate) fn is_check(&self) -> bool {
        self.fetch_options.is_probe
    }

    /// Where a file's bytes go as they come.
    pub(crate) fn receiving_sink(&self) -> &dyn Sink {
        if self.step.is_some() { &MemorySink } else { &*self.sink }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.mailbox.is_stopping()
    }
}
