//! The server's import for one person at a terminal. Its catalogue stays from run to run, so a run resumes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_books::{Isbn, Service};
use haul_lists::{Input, ListSource, Options};
use haul_queue::{Latch, TableQueue};

use crate::app::App;
use crate::error::{Error, Result};
use crate::export::{self, BookLine};
use crate::store::jobs::{self, JobKind, NewRow, StoredJob};
use crate::store::rows::RowState;
use crate::store::status::{self, JobStatus};
use crate::store::{self, Location, accounts, chunks, library};
use crate::{upload, work};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A command must end. Rows that are given up fail with the reason, and the next run takes them up.
const PATIENCE: Duration = Duration::from_secs(300);

/// One import, in a folder of state that no other process is using.
pub struct Solo {
    app: Arc<App>,
    job: StoredJob,
    _lock: File,
}

/// How a row ended.
pub struct SoloRow {
    /// Its line in the list.
    pub line: u64,
    /// What the list has for an ISBN.
    pub written: String,
    /// Why it has no book, if it has none.
    pub cause: Option<String>,
    /// Its book, or what the list says about it.
    pub book: BookLine,
}

impl Solo {
    /// Reads a list, and settles the rows that the catalogue in `state` knows. With `asks_again`, books that were not
    /// found lately are looked up all the same.
    pub fn new(
        state: &Path,
        services: Vec<Box<dyn Service>>,
        (source, input): (&ListSource, Input),
        asks_again: bool,
    ) -> Result<Self> {
        let rows: Vec<NewRow> = upload::read(JobKind::Import, source, input, &Options::default())?;
        // Its own name keeps it apart from a server's data, whose jobs would be cleared away below.
        let location = Location { data: state.join("books"), database: None };
        store::private_folder(&location.data)?;
        let lock = File::create(location.data.join("lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            (source.warn)("another `haul books` is running; this one goes on after it".into());
        }
        lock.lock()?;
        let database = location.open()?;
        let queue = TableQueue::open(database.clone())?;
        queue.purge()?;
        let job = database.write(|tx| {
            chunks::clear(tx).and_then(|()| store::tidy(tx))?;
            let account = accounts::create(tx, "terminal")?.map_or(0, |account| account.id);
            let id = jobs::create(tx, &services, (account, JobKind::Import, &source.label), &[], &rows)?;
            let job = jobs::get(tx, id)?;
            job.iter().filter(|_| asks_again).try_for_each(|job| jobs::retry(tx, &services, job, (0, u64::MAX)))?;
            Ok(job)
        })?;
        // The status tells what is wrong with a service.
        let app = App::new(database, Arc::new(queue), services, Latch::default(), Arc::new(drop));
        Ok(Self { app: Arc::new(app), job: job.ok_or(Error::Missing("job"))?, _lock: lock })
    }

    /// Looks the other rows up until all have ended or `stop` is set, and shows each step to `watch`.
    pub fn run(&self, stop: &Latch, mut watch: impl FnMut(&JobStatus)) -> Result<JobStatus> {
        let app = self.app.clone();
        std::thread::spawn(move || work::run(&app, None));
        let mut moved = (Instant::now(), 0);
        let ended = loop {
            match self.app.database.read(|tx| status::of(tx, &self.app.services, &self.job)) {
                Ok(status) if !status.has_ended() && !stop.is_set() => {
                    watch(&status);
                    moved = if status.waiting == moved.1 { moved } else { (Instant::now(), status.waiting) };
                    if let Some(reason) = status.reason.filter(|_| moved.0.elapsed() > PATIENCE) {
                        let cause = format!("Not looked up: {}.", reason.split(". ").next().unwrap_or_default());
                        self.app.database.write(|tx| jobs::cancel(tx, self.job.id, &cause))?;
                    }
                }
                ended => break ended,
            }
            std::thread::sleep(LOOK_EVERY);
        };
        self.app.stop.set();
        Ok(ended?)
    }

    /// Gives `each` the rows in the list's order.
    pub fn each_row(&self, mut each: impl FnMut(SoloRow) -> std::io::Result<()>) -> Result<()> {
        export::each_row(&self.app, &self.job, None, |row| {
            let isbn =
                row.isbn13.as_ref().and_then(|isbn| isbn.parse::<Isbn>().ok()).filter(|_| row.state == RowState::Done);
            let found =
                isbn.map(|isbn| self.app.database.read(|tx| library::get(tx, self.job.account, isbn))).transpose()?;
            let book = match found.flatten() {
                Some(found) => BookLine { cover: found.book.cover_url.clone(), ..found.into() },
                None => BookLine { isbn13: row.isbn13.unwrap_or_default(), title: row.title, ..BookLine::default() },
            };
            Ok(each(SoloRow { line: row.line, written: row.value, cause: row.cause, book })?)
        })
    }
}
