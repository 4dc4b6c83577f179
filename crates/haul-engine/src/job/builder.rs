//! The settings of a job, and the ways to start it.

use std::path::PathBuf;
use std::sync::Arc;

use haul_core::item::Item;
use haul_core::naming::DerivedName;

use super::running::Job;
use super::settings::{Destination, JobSettings};
use super::start::JobSetup;
use crate::coordinator::SharedNames;
use crate::error::Error;
use crate::event::{Event, EventReader, EventSender, Events, event_stream};
use crate::existing::Purpose;
use crate::failure_rules::FailureRules;
use crate::hook::Hook;
use crate::intake::inbox::InboxEnd;
use crate::mailbox::{Mailbox, ToCoordinator};
use crate::prune::guard::PruneGuard;
use crate::prune::limit::PruneLimit;
use crate::records::dry_run::DryRun;
use crate::records::finished::FinishedItems;
use crate::records::status::Record;
use crate::shared::Shared;
use crate::sink::read_only::EmptySink;
use crate::step::Step;
use crate::transfer::request_hook::RequestHook;

/// The settings of a [`Job`].
#[must_use]
pub struct JobBuilder(JobSetup);

impl JobBuilder {
    pub(crate) fn new(shared: Arc<Shared>, destination: Destination) -> Self {
        let (mailbox, messages) = Mailbox::new();
        let settings = JobSettings::default();
        Self(JobSetup {
            shared,
            destination,
            settings,
            mailbox,
            messages,
            events: EventSender::without_reader(),
            listener: None,
        })
    }

    fn with(mut self, change: impl FnOnce(&mut JobSettings)) -> Self {
        change(&mut self.0.settings);
        self
    }

    /// Sends a header to the listed hosts. Only harmless ones, such as `Accept`, follow a redirect to another origin.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|settings| settings.access.headers.push((name.into(), value.into())))
    }

    /// Signs in to the listed hosts with Basic or Digest authentication.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.with(|settings| settings.access.login = Some((user.into(), password.into())))
    }

    /// Takes each host's login from a `.netrc` file.
    pub fn netrc(self, file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.access.netrc = Some(file.into()))
    }

    /// Sends the cookies of a `cookies.txt` file in Netscape's format. The file is not changed.
    pub fn cookies(self, file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.access.cookies = Some(file.into()))
    }

    /// Replaces files that haul did not write. Without this, their items fail unless the file is the right one.
    pub fn overwrite(self, overwrite: bool) -> Self {
        self.with(|settings| settings.overwrite = overwrite)
    }

    /// Asks the server about finished items too, and replaces the files that have changed.
    pub fn update(self, update: bool) -> Self {
        self.with(|settings| settings.purpose = if update { Purpose::Update } else { Purpose::Fetch })
    }

    /// Has a job into a folder end by removing and forgetting the files that earlier jobs saved and its own items do not
    /// name. A file that was edited stays, and so does one that a failed item may stand for.
    ///
    /// Nothing is pruned if the job stops early or its items cannot be read to their end. If more than `limit` would go,
    /// or for another [reason](crate::PruneRefusal), the job ends with [`Error::NotPruned`].
    pub fn prune(self, limit: PruneLimit) -> Self {
        self.with(|settings| settings.prune = Some(limit))
    }

    /// Lets the length alone show that two replies hold the same file, where the server gives nothing better.
    pub fn assume_unchanged(self, assume_unchanged: bool) -> Self {
        self.with(|settings| settings.assume_unchanged = assume_unchanged)
    }

    /// Saves a web page even where the item's name promises another kind of file. Without this, such an item fails with
    /// [`CauseKind::WrongContent`](crate::CauseKind::WrongContent).
    pub fn allow_html(self, allow_html: bool) -> Self {
        self.with(|settings| settings.allow_html = allow_html)
    }

    /// Whether an item without a checksum is checked against one in the server's headers, as it is by default.
    pub fn server_digests(self, server_digests: bool) -> Self {
        self.with(|settings| settings.server_digests = server_digests)
    }

    /// Saves an item that has no name under its URL's whole path.
    pub fn keep_paths(self, keep_paths: bool) -> Self {
        let derived_name = if keep_paths { DerivedName::WholePath } else { DerivedName::FileName };
        self.with(|settings| settings.derived_name = derived_name)
    }

    /// Names an item that has no name after the URL that it is redirected to, unless the server suggests another.
    pub fn names_from_redirects(self, names_from_redirects: bool) -> Self {
        self.with(|settings| settings.names_from_redirects = names_from_redirects)
    }

    /// Fails an item whose file is larger than this.
    pub fn max_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.max_size = Some(bytes))
    }

    /// Keeps the ledger in `folder` and not in `.haul`, as it must be when the files go to a network file system.
    pub fn state(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.state = Some(folder.into()))
    }

    /// Whether files are synced before they get their names, as they are by default. Without that a killed process
    /// still leaves no partial file under a final name, but a power cut can.
    pub fn sync(self, sync: bool) -> Self {
        self.with(|settings| settings.sync = sync)
    }

    /// Whether the ledger stays after a job in which nothing failed, as it does by default.
    pub fn keep_ledger(self, keep_ledger: bool) -> Self {
        self.with(|settings| settings.keep_ledger = keep_ledger)
    }

    /// Takes a finished item for done although its file is no longer in the folder.
    pub fn archive(self, archive: bool) -> Self {
        self.with(|settings| settings.archive = archive)
    }

    /// Adds [`Event::Saved`] to the job's events.
    #[doc(hidden)]
    pub fn saved_events(self, saved_events: bool) -> Self {
        self.with(|settings| settings.saved_events = saved_events)
    }

    /// Runs `hook` for each file that the job saves, and for those that earlier jobs have left waiting for theirs.
    #[doc(hidden)]
    pub fn hook(self, hook: Arc<dyn Hook>) -> Self {
        self.with(|settings| settings.hook = Some(hook))
    }

    /// Takes each file through `step` before it is saved. A folder whose files have been through another is refused.
    #[doc(hidden)]
    pub fn step(self, step: Arc<dyn Step>) -> Self {
        self.with(|settings| settings.step = Some(step))
    }

    /// Keeps the [pruning](Self::prune) from the files that `guard` speaks for.
    #[doc(hidden)]
    pub fn prune_guard(self, guard: Arc<dyn PruneGuard>) -> Self {
        self.with(|settings| settings.prune_guard = Some(guard))
    }

    /// Shows `hook` each request before it is sent.
    #[doc(hidden)]
    pub fn request_hook(self, hook: Arc<dyn RequestHook>) -> Self {
        self.with(|settings| settings.request_hook = Some(hook))
    }

    /// Makes the job one chunk of a longer list, with which it shares its names.
    #[doc(hidden)]
    pub fn shared_names(self, names: Arc<dyn SharedNames>) -> Self {
        self.with(|settings| settings.shared_names = Some(names))
    }

    /// Makes it a job for [keyed items](crate::Handle::add_keyed), which needs a [ledger](Self::state) of its own. A
    /// fault of the disk then fails only the item that has met it.
    #[doc(hidden)]
    pub fn keyed(self) -> Self {
        self.0.mailbox.expect_keyed_items();
        self
    }

    /// Fetches and replaces every item, without a look at what is there.
    #[doc(hidden)]
    pub fn refetch(self) -> Self {
        self.overwrite(true).with(|settings| settings.purpose = Purpose::Refetch)
    }

    /// Accepts some failures, and stops the job after too many others.
    #[doc(hidden)]
    pub fn failure_rules(self, rules: FailureRules) -> Self {
        self.with(|settings| settings.failure_rules = rules)
    }

    /// Has the job ask the servers and change nothing. [`Event::Planned`] tells what it would have done with each item.
    /// It drops any hook, so it must be the last setting.
    #[doc(hidden)]
    pub fn check(self) -> Self {
        self.with(|settings| {
            settings.is_check = true;
            settings.hook = None;
            settings.saved_events = false;
        })
    }

    /// Makes the job a [check](Self::check) that takes its destination to be empty.
    #[doc(hidden)]
    pub fn check_links(mut self) -> Self {
        self.0.destination = Destination::Sink(Arc::new(EmptySink));
        self.check()
    }

    /// Counts the items that earlier runs have finished in the job's folder, unless none can have.
    #[doc(hidden)]
    pub fn finished_items(&self) -> Result<Option<FinishedItems>, Error> {
        self.0.finished_items()
    }

    /// The stream of the job's events. A job has one, so this takes the place of any earlier stream or listener.
    pub fn events(&mut self) -> Events {
        self.events_for(EventReader::Stream)
    }

    fn events_for(&mut self, reader: EventReader) -> Events {
        let mailbox = self.0.mailbox.clone();
        let (sender, events) = event_stream(reader, move || mailbox.send(ToCoordinator::EventsRead));
        self.0.events = sender;
        self.0.listener = None;
        events
    }

    /// Calls `listener` for each of the job's [events](Self::events) but [`Event::Repeated`], on a thread of its own.
    /// No item starts while it runs, so it should be quick. The job does not end before its last call has.
    pub fn on_event(mut self, listener: impl FnMut(Event) + Send + 'static) -> Self {
        let events = self.events_for(EventReader::Listener);
        self.0.listener = Some((events, Box::new(listener)));
        self
    }

    /// Tries items out in place of starting the job.
    pub fn dry_run(self) -> Result<DryRun, Error> {
        self.0.access()?;
        Ok(DryRun::new(self.0.settings.naming()))
    }

    /// The name under which [`dry_run`](Self::dry_run) was first released.
    #[doc(hidden)]
    pub fn rehearse(self) -> Result<DryRun, Error> {
        self.dry_run()
    }

    /// Starts the job with no items. They come through its [handle](Job::handle), until that is
    /// [closed](crate::Handle::close).
    pub fn open(self) -> Result<Job, Error> {
        self.0.start(InboxEnd::WhenClosed)
    }

    /// Starts the job. `items` is read on a thread of its own while the downloads run, so it may be slow or huge.
    pub fn start(self, items: impl IntoIterator<Item = Item, IntoIter: Send + 'static>) -> Result<Job, Error> {
        self.try_start(items.into_iter().map(Ok::<_, std::convert::Infallible>))
    }

    /// Starts a job that fetches done items again and replaces their files, as for those that
    /// [`Records::verify`](crate::Records::verify) finds damaged.
    pub fn repair(self, records: impl IntoIterator<Item = Record, IntoIter: Send + 'static>) -> Result<Job, Error> {
        // With paths kept, no server can give a file another name.
        let job = self.overwrite(true).keep_paths(true).keep_ledger(true);
        job.with(|settings| settings.purpose = Purpose::Repair).start(records.into_iter().map(|record| record.item))
    }

    /// Like [`start`](Self::start), for items whose reading can fail. The job then finishes those before the break,
    /// and ends with [`Error::List`].
    pub fn try_start<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        self,
        items: impl IntoIterator<Item = Result<Item, E>, IntoIter: Send + 'static>,
    ) -> Result<Job, Error> {
        let items = items.into_iter().map(|item| item.map_err(|error| Error::List(error.into())));
        let executor = self.0.shared.dispatcher.executor.clone();
        let job = self.0.start(InboxEnd::WithList)?;
        // The job's end does not wait for this thread, which may be waiting on a pipe for ever.
        executor.spawn_thread("haul-list", Box::pin(job.handle.inbox.clone().fill(items))).map_err(Error::System)?;
        Ok(job)
    }
}
