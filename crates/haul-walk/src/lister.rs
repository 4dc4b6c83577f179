//! Fetches listings as a job of the downloader. Each is whole before it is read, so a retry repeats no entry.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::listing::ListingRequest;
use haul_core::request::FetchRequest;
use haul_engine::internals::RequestHook;
use haul_engine::sink::{Commit, Committed, FileInfo, Part, Sink, SinkError, SinkOptions};
use haul_engine::{Cause, CauseKind, Downloader, Error, Event, Events, Item, ItemId, Job, JobBuilder};
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

/// Room for five million entries in Apache's longest form. docs/trees.md gives it as a limit.
const LARGEST_LISTING: u64 = 1 << 30;
/// A listing above this size waits in a temporary file. Most have a few hundred entries, and stay below it.
const LARGEST_IN_MEMORY: usize = 64 << 10;

pub(crate) fn new_spool() -> SpooledTempFile {
    SpooledTempFile::new(LARGEST_IN_MEMORY)
}

/// A whole reply.
pub(crate) struct Reply {
    /// Where it has come from, after any redirects.
    pub(crate) address: Address,
    pub(crate) content_type: Option<String>,
    pub(crate) body: SpooledTempFile,
}

/// What the engine's threads know of one request.
#[derive(Default)]
struct Exchange {
    listing: Option<ListingRequest>,
    last_address: Option<Address>,
    reply: Option<Reply>,
}

#[derive(Clone, Default)]
struct Exchanges(Arc<Mutex<HashMap<ItemId, Exchange>>>);

impl RequestHook for Exchanges {
    fn prepare(&self, id: ItemId, request: &mut FetchRequest) {
        if let Some(exchange) = self.0.lock().get_mut(&id) {
            request.listing.clone_from(&exchange.listing);
            exchange.last_address = Some(request.address.clone());
        }
    }
}

impl Sink for Exchanges {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.memory = None;
        options.has_names = false;
        options.expects_free_names = true;
        options.is_remote = false;
        options.largest_file = Some(LARGEST_LISTING);
        options
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        let exchanges = self.0.lock();
        let exchange = exchanges.get(&file.id()).ok_or(Cause::from(CauseKind::Abandoned))?;
        let address = exchange.last_address.clone().ok_or(Cause::from(CauseKind::Abandoned))?;
        let is_typed_as_page = file.content_type().is_some_and(|kind| kind.to_ascii_lowercase().contains("html"));
        Ok(Box::new(ReplyPart {
            must_begin_with_tag: exchange.listing.is_some() && address.scheme().is_http() && !is_typed_as_page,
            reply: Reply { address, content_type: file.content_type().map(Into::into), body: new_spool() },
            exchanges: self.clone(),
        }))
    }
}

struct ReplyPart {
    exchanges: Exchanges,
    reply: Reply,
    /// Ends the download of a file that was taken for a folder.
    must_begin_with_tag: bool,
}

impl Part for ReplyPart {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        let first_letter = bytes.iter().find(|byte| byte.is_ascii_graphic());
        if offset == 0 && self.must_begin_with_tag && first_letter != Some(&b'<') {
            return Err(Cause::new(CauseKind::BadReply, "the server sends a file, and no directory page").into());
        }
        Ok(self.reply.body.write_all(bytes).map_err(Error::temporary_file)?)
    }

    fn commit(mut self: Box<Self>, commit: &Commit) -> Result<Committed, SinkError> {
        self.reply.body.rewind().map_err(Error::temporary_file)?;
        if let Some(exchange) = self.exchanges.0.lock().get_mut(&commit.file.id()) {
            exchange.reply = Some(self.reply);
        }
        Ok(Committed::default())
    }
}

/// Requests in flight, each with the `Task` that waits for its reply.
pub(crate) struct Lister<Task> {
    exchanges: Exchanges,
    tasks: HashMap<ItemId, Task>,
    /// Dropped before the job, which would otherwise wait for them to be read.
    events: Events,
    job: Option<Job>,
}

impl<Task> Lister<Task> {
    pub(crate) fn start(
        downloader: &Downloader,
        authorize: impl FnOnce(JobBuilder) -> JobBuilder,
    ) -> Result<Self, Error> {
        let exchanges = Exchanges::default();
        let job = authorize(downloader.job_into(Arc::new(exchanges.clone())));
        let mut job = job.server_digests(false).request_hook(Arc::new(exchanges.clone()));
        let events = job.events();
        Ok(Self { exchanges, tasks: HashMap::new(), events, job: Some(job.open()?) })
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.tasks.len()
    }

    /// Asks for the listing of the folder at `url`.
    pub(crate) fn list(&mut self, url: &str, listing: ListingRequest, task: Task) -> Result<(), Error> {
        // By this name the engine expects a web page, whatever the folder is called.
        self.add(Item::new(url).named("index.html"), Some(listing), task)
    }

    /// Asks for the file at `url`.
    pub(crate) fn fetch(&mut self, url: &str, task: Task) -> Result<(), Error> {
        self.add(Item::new(url), None, task)
    }

    fn add(&mut self, item: Item, listing: Option<ListingRequest>, task: Task) -> Result<(), Error> {
        // The lock keeps the request from starting before its exchange is there.
        let mut exchanges = self.exchanges.0.lock();
        let Some(id) = self.job.as_ref().and_then(|job| job.handle().add(item)) else {
            drop(exchanges);
            return Err(self.why_stopped());
        };
        exchanges.insert(id, Exchange { listing, ..Exchange::default() });
        self.tasks.insert(id, task);
        Ok(())
    }

    fn why_stopped(&mut self) -> Error {
        self.job.take().and_then(|job| job.wait().err()).unwrap_or(Error::Cancelled)
    }

    /// Waits for any request in flight to end.
    pub(crate) fn next_reply(&mut self) -> Result<(Task, Result<Reply, Cause>), Error> {
        loop {
            let (id, failure) = match self.events.next() {
                Some(Event::Done { id, .. }) => (id, None),
                Some(Event::Failed(failure)) => (failure.id, Some(failure.cause)),
                Some(_) => continue,
                None => return Err(self.why_stopped()),
            };
            let reply = self.exchanges.0.lock().remove(&id).and_then(|exchange| exchange.reply);
            let result = match failure {
                Some(cause) if cause.kind() == CauseKind::TooLarge => Err(Cause::new(
                    cause.kind(),
                    format!("it is longer than the limit of {} GiB", LARGEST_LISTING >> 30),
                )),
                Some(cause) => Err(cause),
                None => reply.ok_or(CauseKind::BadReply.into()),
            };
            if let Some(task) = self.tasks.remove(&id) {
                return Ok((task, result));
            }
        }
    }
}
