//! A job's settings, and the threads that are started from them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use haul_core::fetch::{FetchOptions, WriteOrder};
use haul_core::item::Item;
use haul_net::{AccessOptions, JobAccess};

use crate::clerk::intake::{Intake, Purpose};
use crate::clerk::rows::Inbox;
use crate::clerk::{Clerk, Desk, Listener};
use crate::disk::commit::{Commit, Committer, LARGEST_GROUP};
use crate::disk::folder::{Folder, Parts};
use crate::disk::writer::Writer;
use crate::downloader::cores;
use crate::drive::{Run, Store};
use crate::ledger::{Ledger, Places};
use crate::pipe::{Pipe, Pump};
use crate::task::Note;
use crate::{Downloader, Error, Event, Job, Monitor, Record, Rehearsal};

pub(crate) enum Destination {
    Folder(PathBuf),
    Stream(Box<dyn Write + Send>),
}

/// The settings of a [`Job`].
#[must_use]
pub struct JobBuilder {
    downloader: Downloader,
    destination: Destination,
    settings: Settings,
    listener: Option<Listener>,
}

#[derive(Default)]
struct Settings {
    state: Option<PathBuf>,
    headers: Vec<(String, String)>,
    login: Option<(String, String)>,
    netrc: Option<PathBuf>,
    cookies: Option<PathBuf>,
    purpose: Purpose,
    overwrite: bool,
    assume_unchanged: bool,
    keep_paths: bool,
    max_size: Option<u64>,
    skips_sync: bool,
    drops_ledger: bool,
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>, Error> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::System)
}

impl JobBuilder {
    pub(crate) fn new(downloader: Downloader, destination: Destination) -> Self {
        Self { downloader, destination, settings: Settings::default(), listener: None }
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Sends a header to the listed hosts. Only harmless ones, such as `Accept`, follow a redirect to another origin.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|settings| settings.headers.push((name.into(), value.into())))
    }

    /// Signs in to the listed hosts with Basic authentication.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.with(|settings| settings.login = Some((user.into(), password.into())))
    }

    /// Takes each host's login from a `.netrc` file.
    pub fn netrc(self, file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.netrc = Some(file.into()))
    }

    /// Sends the cookies of a `cookies.txt` file in Netscape's format. The file is not changed.
    pub fn cookies(self, file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.cookies = Some(file.into()))
    }

    /// Replaces files that haul did not write. Without this, their items fail unless the file is the right one.
    pub fn overwrite(self, overwrite: bool) -> Self {
        self.with(|settings| settings.overwrite = overwrite)
    }

    /// Asks the server about finished items too, and replaces the files that have changed.
    pub fn update(self, update: bool) -> Self {
        self.with(|settings| settings.purpose = if update { Purpose::Update } else { Purpose::Fetch })
    }

    /// Lets the length alone show that two replies hold the same file, where the server gives nothing better.
    pub fn assume_unchanged(self, assume_unchanged: bool) -> Self {
        self.with(|settings| settings.assume_unchanged = assume_unchanged)
    }

    /// Saves an item that has no name under its URL's whole path.
    pub fn keep_paths(self, keep_paths: bool) -> Self {
        self.with(|settings| settings.keep_paths = keep_paths)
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
        self.with(|settings| settings.skips_sync = !sync)
    }

    /// Whether the ledger stays after a job in which nothing failed, as it does by default.
    pub fn keep_ledger(self, keep_ledger: bool) -> Self {
        self.with(|settings| settings.drops_ledger = !keep_ledger)
    }

    /// Calls `listener` for each event. The job waits while it runs, so it should be quick.
    pub fn on_event(self, listener: impl FnMut(Event) + Send + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Tries items out in place of starting the job.
    pub fn rehearse(self) -> Result<Rehearsal, Error> {
        self.settings.asking(&self.downloader)?;
        Rehearsal::new(self.settings.keep_paths)
    }

    /// Starts the job. `items` is read on a thread of its own while the downloads run, so it may be slow or huge.
    pub fn start(self, items: impl IntoIterator<Item = Item, IntoIter: Send + 'static>) -> Result<Job, Error> {
        self.try_start(items.into_iter().map(Ok::<_, std::convert::Infallible>))
    }

    /// Starts a job that fetches done items again and replaces their files, as for those that
    /// [`Records::verify`](crate::Records::verify) finds damaged.
    pub fn repair(self, records: impl IntoIterator<Item = Record, IntoIter: Send + 'static>) -> Result<Job, Error> {
        // With paths kept, no server can give a file another name.
        let job =
            self.overwrite(true).keep_paths(true).keep_ledger(true).with(|settings| settings.purpose = Purpose::Repair);
        job.start(records.into_iter().map(|record| record.item))
    }

    /// Like [`start`](Self::start), for items whose reading can fail. The job then finishes those before the break,
    /// and ends with [`Error::List`].
    pub fn try_start<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        self,
        items: impl IntoIterator<Item = Result<Item, E>, IntoIter: Send + 'static>,
    ) -> Result<Job, Error> {
        let items = items.into_iter().map(|item| item.map_err(|error| Error::List(error.into())));
        let Self { downloader, destination, settings, listener } = self;
        let ((notes, noted), (commits, committed)) = (channel(), sync_channel(LARGEST_GROUP));
        let asking = settings.asking(&downloader)?;
        let monitor = Monitor { downloader, counters: Arc::default(), stop: Arc::default(), notes };
        let launch = Launch { settings, monitor, listener, noted, committed };
        match destination {
            Destination::Folder(folder) => launch.into_folder(&folder, (asking, commits), items),
            Destination::Stream(output) => {
                let run = Arc::new(launch.run(0, Store::Pipe(Pipe::new(output)), (asking, commits))?);
                let Launch { monitor, listener, noted: notes, committed: endings, .. } = launch;
                let pump = Pump { run, dispatcher: monitor.downloader.0.dispatcher.clone(), endings, notes, listener };
                let ((listed, to_send), counters) = (sync_channel(1), monitor.counters.clone());
                spawn("haul-list", move || {
                    let _ = items.map(|item| listed.send(item).is_ok()).find(|is_taken| !is_taken);
                    counters.is_listed.store(true, std::sync::atomic::Ordering::SeqCst);
                })?;
                Ok(Job { monitor, thread: Some(spawn("haul-pump", move || pump.work(to_send))?) })
            }
        }
    }
}

impl Settings {
    fn asking(&self, downloader: &Downloader) -> Result<JobAccess, Error> {
        let options = AccessOptions {
            headers: self.headers.clone(),
            login: self.login.clone(),
            netrc: self.netrc.clone(),
            cookies: self.cookies.clone(),
        };
        JobAccess::new(&options, &downloader.0.settings.sites).map_err(|error| Error::Setting(error.to_string()))
    }
}

/// A job that is about to start.
struct Launch {
    settings: Settings,
    monitor: Monitor,
    listener: Option<Listener>,
    noted: Receiver<Note>,
    committed: Receiver<Commit>,
}

impl Launch {
    fn run(&self, number: i64, store: Store, (asking, commits): (JobAccess, SyncSender<Commit>)) -> Result<Run, Error> {
        let (shared, in_order) = (&self.monitor.downloader.0, matches!(store, Store::Pipe(_)));
        let most_at_a_host = shared.settings.all_host_options().map(|host| host.max_requests).fold(0, u32::max);
        let largest = if let Store::Disk { parts, .. } = &store { Some(parts.largest_file()) } else { None };
        Ok(Run {
            number,
            rules: FetchOptions {
                retries: shared.settings.retries,
                timeout: shared.settings.timeout,
                max_connections: most_at_a_host.min(shared.slots),
                assume_unchanged: self.settings.assume_unchanged,
                has_checksum: false,
                order: if in_order { WriteOrder::Stream } else { WriteOrder::ByPosition },
                max_size: self.settings.max_size.or(largest),
            },
            overwrite: self.settings.overwrite,
            update: self.settings.purpose == Purpose::Update,
            marks_files: self.settings.drops_ledger,
            asking,
            store,
            writer: Writer::start(if in_order { 1 } else { (cores() / 2).clamp(1, 4) })?,
            commits,
            notes: self.monitor.notes.clone(),
            counters: self.monitor.counters.clone(),
            stop: self.monitor.stop.clone(),
            part_serial: 0.into(),
            standing: 0.into(),
        })
    }

    fn into_folder(
        mut self,
        path: &Path,
        wiring: (JobAccess, SyncSender<Commit>),
        items: impl Iterator<Item = Result<Item, Error>> + Send + 'static,
    ) -> Result<Job, Error> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let Settings { purpose, overwrite, keep_paths, skips_sync, drops_ledger, .. } = self.settings;
        let folder = Arc::new(Folder::create(path)?);
        if let Some(state) = &self.settings.state {
            std::fs::create_dir_all(state).map_err(Error::disk("create the folder", state))?;
        }
        let places = Places::new(path, self.settings.state.as_deref());
        let (ledger, warning) = Ledger::open(places.clone(), !skips_sync)?;
        let parts = Arc::new(Parts::open(places.parts)?);
        if let (Some(listener), Some(warning)) = (&mut self.listener, warning) {
            listener(Event::Warning(warning));
        }

        let sync = !skips_sync && !parts.is_in_memory;
        let run = self.run(ledger.run(), Store::Disk { folder: folder.clone(), parts: parts.clone(), sync }, wiring)?;
        let Self { monitor, listener, noted, committed, .. } = self;
        let (under_way, inbox, notes) =
            (Arc::new(AtomicU64::new(0)), Arc::new(Inbox::default()), monitor.notes.clone());
        let committer = Committer {
            folder: folder.clone(),
            sync,
            parts,
            under_way: under_way.clone(),
            stop: monitor.stop.clone(),
            notes: notes.clone(),
        };
        let desk = Desk {
            ledger,
            intake: Intake::new(folder.clone(), purpose, overwrite, !drops_ledger),
            folder,
            inbox: inbox.clone(),
            dispatcher: monitor.downloader.0.dispatcher.clone(),
            under_way,
            listener,
            slots: monitor.downloader.0.slots as usize,
            keep_paths,
            keep_ledger: !drops_ledger,
        };
        let clerk = Clerk::new(desk, run);
        spawn("haul-commit", move || committer.run(committed))?;
        let job = Job { monitor, thread: Some(spawn("haul-ledger", move || clerk.work(noted))?) };
        // Never joined: it may be waiting on a pipe for ever.
        spawn("haul-list", move || inbox.fill(items, keep_paths, notes))?;
        Ok(job)
    }
}
