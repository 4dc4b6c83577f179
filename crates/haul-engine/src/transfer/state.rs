//! One item while it is in memory: its fetch, its part, and the name that it is heading for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::future::AbortHandle;
use haul_core::cause::Cause;
use haul_core::checksum::Checksum;
use haul_core::content::CodingGuess;
use haul_core::fetch::{Fetch, FetchOptions};
use haul_core::name::SafeName;
use haul_core::request::RequestId;
use haul_core::version::Version;
use haul_net::ItemAccess;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::context::JobContext;
use super::window::WindowPermit;
use crate::intake::row::Download;
use crate::keyed::KeyedItem;
use crate::ledger::{Checkpoint, ItemKey};
use crate::outcome::RecordedFile;
use crate::progress::Running;
use crate::sink::file::{Existing, FileInfo, Source, Validators};
use crate::write::commit::CommitRequest;
use crate::write::open_part::OpenPart;

/// A crash loses about this much of a running file.
const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// How many transfers may wait for a retry outside their hosts' windows. That is about 10 MiB of them.
const MOST_OUTSIDE_WINDOWS: usize = 8192;

/// What a transfer is made from.
pub(crate) struct NewTransfer {
    pub(crate) key: ItemKey,
    pub(crate) download: Download,
    pub(crate) source: Arc<Source>,
    /// The URL as the list has it, if the server may still name the file.
    pub(crate) unnamed_url: Option<String>,
    pub(crate) existing: Inspection,
    /// The version of the file that is under its name, if the ledger knows that.
    pub(crate) saved_version: Option<Version>,
    pub(crate) recorded: Option<RecordedFile>,
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    pub(crate) window: Option<WindowPermit>,
    pub(crate) keyed: Option<Arc<KeyedItem>>,
}

/// What is known of the file under an item's name.
#[derive(Clone)]
pub(crate) enum Inspection {
    /// The name is taken to be free. The commit finds out if it is not.
    Skipped,
    /// The sink must be asked before the first request.
    Due,
    Done(Existing),
}

/// A transfer's share of its sink's memory budget.
#[derive(Default)]
pub(crate) enum MemoryShare {
    /// It has not needed one.
    #[default]
    None,
    /// One of its requests is waiting for it.
    WaitingWithRequest,
    /// It has given up its requests to wait for it.
    WaitingWithoutRequest,
    Held(OwnedSemaphorePermit),
}

pub(crate) struct Transfer {
    pub(crate) job: Arc<JobContext>,
    pub(crate) key: ItemKey,
    pub(crate) source: Arc<Source>,
    /// The URL as the list has it, if the server may still name the file.
    pub(crate) unnamed_url: Option<String>,
    pub(crate) access: ItemAccess,
    pub(crate) keyed: Option<Arc<KeyedItem>>,
    /// How many bytes the list says that the file has.
    pub(crate) listed_size: Option<u64>,
    pub(super) knows_version: bool,
    /// The file that was under its name at the start, if the ledger needs no more than a release when that is kept.
    pub(crate) recorded: Option<RecordedFile>,
    /// Set once the end of the fetch has been acted on.
    pub(crate) is_finished: AtomicBool,
    pub(super) has_reported_fetched: AtomicBool,
    pub(crate) state: Mutex<TransferState>,
}

pub(crate) struct TransferState {
    pub(crate) fetch: Fetch,
    pub(crate) name: SafeName,
    /// In a check: the extension that the job's step would give that name.
    pub(crate) foreseen_extension: Option<&'static str>,
    pub(crate) existing: Inspection,
    /// Whether the name is settled for the version that is being received, and that version is wanted.
    pub(crate) is_accepted: bool,
    pub(crate) part: Option<Arc<OpenPart>>,
    /// Why the sink has refused the part.
    pub(crate) sink_failure: Option<Cause>,
    /// What to warn of if the part is saved.
    pub(crate) warning: Option<String>,
    pub(crate) coding_guess: CodingGuess,
    pub(crate) requests: Vec<(RequestId, AbortHandle)>,
    /// Whether the sink is being asked about the item, before which no request is made.
    pub(crate) is_preparing: bool,
    pub(crate) is_paused: bool,
    /// What it fails with, if the program has cancelled it.
    pub(crate) cancelled: Option<Cause>,
    /// Whether its next request goes before the others of its host.
    pub(crate) goes_first: bool,
    pub(crate) memory: MemoryShare,
    pub(crate) window: Option<WindowPermit>,
    is_outside_window: bool,
    /// The checkpoint of an earlier run, until it is restored.
    pub(super) earlier_checkpoint: Option<Box<Checkpoint>>,
    /// When the last checkpoint was asked for, and the bytes received by then.
    last_checkpoint: Option<(Instant, u64)>,
}

impl Inspection {
    pub(crate) fn get(&self) -> Option<&Existing> {
        if let Self::Done(existing) = self { Some(existing) } else { None }
    }
}

impl MemoryShare {
    pub(crate) fn take(&mut self) -> Option<OwnedSemaphorePermit> {
        if let Self::Held(permit) = std::mem::take(self) { Some(permit) } else { None }
    }
}

impl Transfer {
    pub(crate) fn new(job: Arc<JobContext>, new: NewTransfer) -> Arc<Self> {
        let options = FetchOptions { has_checksum: new.source.checksum.is_some(), ..job.fetch_options };
        let options = new.keyed.as_ref().map_or(options, |keyed| keyed.fetch_options(options));
        let mut fetch = Fetch::new(options, new.download.checked.sources);
        let knows_version = new.saved_version.is_some();
        if let Some(version) = new.saved_version
            && !version.may_be_left_packed(new.download.checked.name.as_str())
        {
            fetch.set_saved_version(version);
        }
        let state = TransferState {
            fetch,
            name: new.download.checked.name,
            foreseen_extension: None,
            existing: new.existing,
            is_accepted: false,
            part: None,
            sink_failure: None,
            warning: None,
            coding_guess: CodingGuess::None,
            requests: Vec::new(),
            is_preparing: false,
            is_paused: false,
            cancelled: None,
            goes_first: false,
            memory: MemoryShare::None,
            window: new.window,
            is_outside_window: false,
            // A step's file is received into memory.
            earlier_checkpoint: new.checkpoint.filter(|_| job.step.is_none()),
            last_checkpoint: None,
        };
        job.commits.expect_item();
        Arc::new(Self {
            job,
            key: new.key,
            source: new.source,
            unnamed_url: new.unnamed_url,
            access: ItemAccess::new(&new.download.headers),
            keyed: new.keyed,
            listed_size: new.download.size,
            knows_version,
            recorded: new.recorded,
            is_finished: false.into(),
            has_reported_fetched: false.into(),
            state: state.into(),
        })
    }

    /// Has the writer run `work`, after all that it was given for this item before.
    pub(crate) fn on_writer(&self, work: impl FnOnce() -> Option<CommitRequest> + Send + 'static) {
        self.job.writer.push(self.key.id, work);
    }

    /// A part for `version`, which is hashed if the list or the server has a checksum.
    pub(super) fn new_part(
        &self,
        name: SafeName,
        version: Version,
        server_checksum: Option<&Checksum>,
        content_type: Option<Arc<str>>,
    ) -> Arc<OpenPart> {
        let file = FileInfo {
            id: self.key.id,
            name,
            source: self.source.clone(),
            validators: Validators(version),
            content_type,
            processed: None,
            is_withdrawn: self.keyed.as_ref().map(|keyed| keyed.is_withdrawn.clone()),
            takes_servers_date: self.keyed.as_ref().is_none_or(|keyed| keyed.takes_servers_date),
        };
        let algorithm = self.source.checksum.as_ref().or(server_checksum).map(Checksum::algorithm);
        Arc::new(OpenPart::new(file, self.job.sink_options.order, algorithm))
    }

    /// The part for the version that is being received. It is made if there is none.
    pub(crate) fn part(&self, state: &mut TransferState) -> Option<Arc<OpenPart>> {
        if state.part.is_none() {
            let content = state.fetch.content()?;
            state.part = Some(self.new_part(
                state.name.clone(),
                content.version.clone(),
                content.offered.as_ref(),
                content.content_type.clone(),
            ));
            state.last_checkpoint = None;
        }
        state.part.clone()
    }

    pub(crate) fn discard_part(&self, state: &mut TransferState) {
        if let Some(part) = state.part.take() {
            self.on_writer(move || {
                part.discard();
                None
            });
        }
    }

    /// Suspends the part. If a later run could resume it, that is synced and recorded.
    pub(crate) fn save_checkpoint(&self, state: &TransferState) {
        let Some(part) = state.part.clone() else { return };
        let checkpoint = state.fetch.content().filter(|_| state.fetch.can_join()).map(|content| {
            let source = content.source.and_then(|index| state.fetch.sources().nth(index));
            Checkpoint {
                part_key: String::new(),
                source: source.map(|address| address.identity().into()).unwrap_or_default(),
                version: content.version.clone(),
                server_checksum: content.offered.as_ref().map(Checksum::to_string),
                extents: Vec::new(),
            }
        });
        let row = self.key.row;
        self.on_writer(move || {
            // The extents are noted before the sync, so a checkpoint never claims bytes that came after it.
            let extents = part.extents();
            let part_key = part.suspend()?;
            if extents.is_empty() {
                return None;
            }
            Some(CommitRequest::Checkpoint(row, Box::new(Checkpoint { part_key, extents, ..checkpoint? })))
        });
    }

    pub(crate) fn save_checkpoint_if_due(&self, state: &mut TransferState, now: Instant) {
        let Some(received) = state.fetch.content().map(|content| content.received()) else { return };
        let (saved_at, saved_bytes) = *state.last_checkpoint.get_or_insert((now, 0));
        if now - saved_at >= CHECKPOINT_EVERY && received != saved_bytes && state.fetch.can_join() {
            state.last_checkpoint = Some((now, received));
            self.save_checkpoint(state);
        }
    }

    /// Frees the place of a transfer that waits for a retry, so that broken items do not fill their host's window.
    pub(crate) fn leave_window(&self, state: &mut TransferState) {
        if state.window.is_some() && self.job.outside_windows.load(SeqCst) < MOST_OUTSIDE_WINDOWS {
            self.job.outside_windows.fetch_add(1, SeqCst);
            state.window = None;
            state.is_outside_window = true;
        }
    }

    pub(crate) fn running(&self) -> Option<Running> {
        let state = self.state.lock();
        let content = state.fetch.content()?;
        Some(Running {
            id: self.key.id,
            name: state.name.to_string(),
            received: content.received(),
            length: content.version.length,
            connections: state.requests.len() as u32,
        })
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        if state.is_outside_window {
            self.job.outside_windows.fetch_sub(1, SeqCst);
        }
        // This may be a network thread, on which a sink must not be called.
        if let Some(part) = state.part.take() {
            self.on_writer(move || {
                part.abandon();
                None
            });
        }
    }
}
