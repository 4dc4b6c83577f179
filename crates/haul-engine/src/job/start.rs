//! Opens a job's destination, and starts the stages of its pipeline.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use haul_core::fetch::FetchOptions;
use haul_core::name::STATE_FOLDER;
use haul_core::naming::Naming;
use haul_net::JobAccess;
use tokio::sync::mpsc::UnboundedReceiver;

use super::handle::Handle;
use super::read_only::ReadOnlyDestination;
use super::running::{Completion, Job, Monitor};
use super::settings::{Destination, JobSettings};
use crate::coordinator::{Coordinator, CoordinatorParts, JobEnd};
use crate::error::Error;
use crate::event::{Event, EventSender, Events};
use crate::existing::{ExistingPolicy, Purpose};
use crate::failure_rules::FailureCounter;
use crate::hook::hook_key;
use crate::intake::admit::Intake;
use crate::intake::inbox::{Inbox, InboxEnd};
use crate::ledger::{Ledger, StateFolder, StateOptions};
use crate::mailbox::{DrainGuard, Mailbox, ToCoordinator};
use crate::platform::disk::{Disk, FileSystem, no_sync_warning};
use crate::platform::os_disk::OsFileSystem;
use crate::prune::failed_rows::FailedRows;
use crate::prune::{Files, Pruning};
use crate::records::finished::{FinishedCounts, FinishedItems};
use crate::shared::Shared;
use crate::sink::folder::{FolderOptions, FolderSink, Workspace};
use crate::sink::interface::Sink;
use crate::sink::options::{SinkOptions, WriteOrder};
use crate::step::Step;
use crate::transfer::context::JobContext;
use crate::write::commit::CommitQueue;
use crate::write::writer::{Writer, WriterMode};

pub(super) type Listener = Box<dyn FnMut(Event) + Send>;

/// All that a job starts from, but for its items.
pub(super) struct JobSetup {
    pub(super) shared: Arc<Shared>,
    pub(super) destination: Destination,
    pub(super) settings: JobSettings,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) messages: UnboundedReceiver<ToCoordinator>,
    pub(super) events: EventSender,
    pub(super) listener: Option<(Events, Listener)>,
}

impl JobSetup {
    pub(super) fn access(&self) -> Result<JobAccess, Error> {
        JobAccess::new(&self.settings.access, &self.shared.sites).map_err(|error| Error::Setting(error.to_string()))
    }

    /// Starts a job whose rows come through its inbox.
    pub(super) fn start(mut self, end: InboxEnd) -> Result<Job, Error> {
        let access = self.access()?;
        let mut read_only_disk = None;
        let (sink, ledger) = if self.settings.is_check {
            let destination = self.open_read_only()?;
            read_only_disk = destination.disk;
            (destination.sink, destination.ledger.map_or_else(Ledger::temporary, Ok)?)
        } else {
            self.open_destination()?
        };
        let pruning = self.pruning(&sink, read_only_disk)?;
        let context = self.start_stages(sink, access)?;
        let Self { shared, settings, mailbox, messages, events, listener, .. } = self;

        let inbox = Arc::new(Inbox::new(settings.naming(), end, mailbox.clone()));
        let completion = Arc::<Completion>::default();
        let counters = context.counters.clone();
        let monitor = Monitor { shared: shared.clone(), counters, mailbox: mailbox.clone(), completion };
        let coordinator = Coordinator::new(CoordinatorParts {
            servers_name_files: context.sink_options.has_names && settings.naming() == Naming::default(),
            job: context,
            ledger,
            inbox: inbox.clone(),
            dispatcher: shared.dispatcher.clone(),
            events,
            max_requests: shared.max_requests as usize,
            spare_requests: shared.spare_requests.unwrap_or(0) as usize,
            pruning,
            shared_names: settings.shared_names,
            hook: settings.hook,
            saved_events: settings.saved_events,
        });
        spawn(&monitor, "haul-ledger", async move { Some(coordinator.run(messages).await) })?;
        let job = Job { monitor, handle: Handle { inbox, mailbox }, waits_on_drop: true };
        if let Some((events, listener)) = listener {
            spawn(&job.monitor, "haul-events", call_listener(events, listener))?;
        }
        Ok(job)
    }

    /// Matches items with what earlier runs have left in the job's folder, if they can have left anything.
    pub(super) fn finished_items(&self) -> Result<Option<FinishedItems>, Error> {
        let ReadOnlyDestination { sink, ledger, .. } = self.open_read_only()?;
        // Only a job that keeps no ledger marks its files.
        if ledger.is_none() && self.settings.keep_ledger {
            return Ok(None);
        }
        // An update would take every finished item up again.
        let policy = ExistingPolicy { purpose: Purpose::Fetch, ..self.existing_policy(&sink.options()) };
        Ok(Some(FinishedItems {
            ledger: ledger.map_or_else(Ledger::temporary, Ok)?,
            intake: Intake::new(sink.clone(), policy, self.failure_counter()),
            sink,
            naming: self.settings.naming(),
            counts: FinishedCounts::default(),
        }))
    }

    fn open_read_only(&self) -> Result<ReadOnlyDestination, Error> {
        ReadOnlyDestination::open(&self.destination, &self.settings, &*self.shared.file_system)
    }

    fn existing_policy(&self, sink_options: &SinkOptions) -> ExistingPolicy {
        let settings = &self.settings;
        ExistingPolicy {
            purpose: settings.purpose,
            overwrite: settings.overwrite,
            archive: settings.archive,
            trusts_length: sink_options.trusts_length,
            has_step: settings.step.is_some(),
        }
    }

    fn failure_counter(&self) -> Arc<FailureCounter> {
        Arc::new(FailureCounter::new(self.settings.failure_rules.clone(), self.mailbox.clone()))
    }

    fn open_destination(&mut self) -> Result<(Arc<dyn Sink>, Ledger), Error> {
        match &self.destination {
            Destination::Sink(sink) => Ok((sink.clone(), Ledger::temporary()?)),
            Destination::SharedFolder { path, owner } => {
                let disk = self.open_folder(path)?;
                let workspace = Workspace::create_for_owner(disk.clone(), owner);
                let workspace = workspace.map_err(Error::disk("create", path.join(STATE_FOLDER)))?;
                let options = FolderOptions {
                    run: 0,
                    syncs: self.settings.sync,
                    writes_attributes: false,
                    reads_attributes: false,
                    has_other_runs: false,
                    hook: None,
                };
                Ok((Arc::new(FolderSink::new(disk, path, workspace, options)), Ledger::temporary()?))
            }
            Destination::Folder(path) => self.open_folder_with_ledger(&path.clone()),
        }
    }

    fn pruning(&self, sink: &Arc<dyn Sink>, read_only_disk: Option<Arc<dyn Disk>>) -> Result<Option<Pruning>, Error> {
        let Some(limit) = self.settings.prune else { return Ok(None) };
        let (Destination::Folder(path), Purpose::Fetch | Purpose::Update) = (&self.destination, self.settings.purpose)
        else {
            return Err(Error::Setting("only a download into a folder can prune".into()));
        };
        let disk = match read_only_disk {
            Some(disk) => disk,
            // The folder does not exist yet.
            None if self.settings.is_check => return Ok(None),
            None => self.shared.file_system.open_folder(path).map_err(Error::disk("open the folder", path))?,
        };
        Ok(Some(Pruning {
            limit,
            files: Files {
                disk,
                path: path.clone(),
                sink: sink.clone(),
                syncs: self.settings.sync,
                guard: self.settings.prune_guard.clone(),
            },
            saved_before: 0,
            failed: FailedRows::new(self.settings.naming()),
            obstructed: Vec::new(),
            survey: None,
        }))
    }

    fn open_folder(&self, path: &Path) -> Result<Arc<dyn Disk>, Error> {
        let file_system = &self.shared.file_system;
        if let Err(error) = file_system.create_folder(path) {
            let action = if path.is_dir() { "write to the folder" } else { "create the folder" };
            return Err(Error::disk(action, path)(error));
        }
        file_system.open_folder(path).map_err(Error::disk("open the folder", path))
    }

    fn open_folder_with_ledger(&mut self, path: &Path) -> Result<(Arc<dyn Sink>, Ledger), Error> {
        let settings = &self.settings;
        let disk = self.open_folder(path)?;
        // SQLite opens its own files, so the ledger is always on the real file system.
        if let Some(state) = &settings.state {
            OsFileSystem.create_folder(state).map_err(Error::disk("create the folder", state))?;
        }
        let workspace = Workspace::of_ledger(disk.clone(), settings.state.as_deref());
        let state_path = settings.state.clone().unwrap_or_else(|| path.join(STATE_FOLDER));
        let options = StateOptions {
            syncs: settings.sync,
            is_kept: settings.keep_ledger,
            has_keyed_items: self.mailbox.has_keyed_items(),
        };
        let mut state = StateFolder::open(&state_path, workspace.clone(), self.shared.file_system.clone(), options)?;
        if let Some(warning) = state.warning.take() {
            self.events.push(Event::Warning(warning));
        }
        if state.lacks_sync {
            self.events.push(Event::Warning(no_sync_warning(settings.state.as_deref().unwrap_or(path))));
        }
        let parts_path = path.join(&workspace.parts);
        workspace.create().map_err(Error::disk("create", &parts_path))?;
        // A ledger that is kept elsewhere tells nothing of this file system.
        if settings.sync && settings.state.is_some() && self.shared.file_system.lacks_sync(&parts_path) {
            self.events.push(Event::Warning(no_sync_warning(path)));
        }
        let options = FolderOptions {
            run: state.run(),
            syncs: settings.sync,
            writes_attributes: !settings.keep_ledger && settings.step.is_none(),
            reads_attributes: settings.reads_attributes(),
            has_other_runs: !state.other_runs().is_empty(),
            hook: settings.hook.as_deref().map(hook_key),
        };
        let sink = FolderSink::new(disk, path, workspace, options);
        Ok((Arc::new(sink), Ledger::open(state, settings.step.as_deref())?))
    }

    /// How the job uses `sink`. With a step, files are received into memory, whatever the sink is like.
    fn sink_options(&self, sink: &dyn Sink) -> SinkOptions {
        let mut options = sink.options();
        if self.settings.step.is_some() {
            options.memory = Some(self.shared.dispatcher.step_pool.large_files.clone());
            if options.order == WriteOrder::ByPosition {
                options.order = WriteOrder::InOrder;
            }
        }
        options
    }

    /// Starts the writer and the committer.
    fn start_stages(&self, sink: Arc<dyn Sink>, access: JobAccess) -> Result<JobContext, Error> {
        let Self { shared, settings, mailbox, .. } = self;
        let executor = &shared.dispatcher.executor;
        let sink_options = self.sink_options(&*sink);
        let drain = Arc::new(DrainGuard(mailbox.clone()));
        let commits = CommitQueue::start(sink.clone(), sink_options.commits, executor.clone(), drain.clone())?;
        let writer_mode = match sink_options.order {
            WriteOrder::Stream => WriterMode::Sequential,
            _ => WriterMode::Parallel { threads: shared.writer_threads },
        };
        let max_size = settings.max_size.or(sink_options.largest_file);
        Ok(JobContext {
            fetch_options: FetchOptions {
                retries: shared.retries,
                counts_every_failure: false,
                timeout: shared.timeout,
                max_time: shared.max_time,
                min_speed: shared.min_speed,
                fails_trickles: shared.spare_requests.is_some(),
                max_connections: if settings.is_check {
                    1
                } else {
                    shared.max_requests_per_host.min(shared.max_requests)
                },
                is_probe: settings.is_check,
                assume_unchanged: settings.assume_unchanged,
                allow_html: settings.allow_html,
                server_digests: settings.server_digests,
                has_checksum: false,
                order: sink_options.order,
                max_size: max_size.into_iter().chain(settings.step.as_deref().map(Step::largest_file)).min(),
            },
            policy: self.existing_policy(&sink_options),
            failures: self.failure_counter(),
            names_from_redirects: settings.names_from_redirects,
            access,
            request_hook: settings.request_hook.clone(),
            step: settings.step.clone(),
            sink,
            sink_options,
            writer: Writer::start(writer_mode, &commits, executor, mailbox)?,
            commits,
            mailbox: mailbox.clone(),
            counters: Arc::default(),
            outside_windows: 0.into(),
            _drain: drain,
        })
    }
}

/// Runs a task that the job's end waits for. If it panics, the job is cancelled and ends with that panic.
fn spawn(
    monitor: &Monitor,
    name: &str,
    task: impl Future<Output = Option<JobEnd>> + Send + 'static,
) -> Result<(), Error> {
    let thread = monitor.completion.add_thread();
    // The task's monitor keeps the downloader's threads alive, even if the program drops all of its own.
    let tasks_monitor = monitor.clone();
    let task = async move {
        let end = AssertUnwindSafe(task).catch_unwind().await.unwrap_or_else(|panic| {
            tasks_monitor.cancel();
            tasks_monitor.shared.dispatcher.stop_jobs();
            Some(JobEnd::Panicked(panic))
        });
        if let Some(end) = end {
            tasks_monitor.completion.set(end);
        }
        drop(thread);
    };
    monitor.shared.dispatcher.executor.spawn_thread(name, Box::pin(task)).map_err(Error::System)
}

async fn call_listener(events: Events, mut listener: Listener) -> Option<JobEnd> {
    let listening = events.listen(|event| {
        // Programs count a listener's calls as items, which a repeated row is not.
        if !matches!(event, Event::Repeated { .. }) {
            listener(event);
        }
    });
    listening.await;
    None
}
