//! The import of one list in one process. Only the catalogue outlives it, which is all that a later run needs to go on.

mod backlog;
mod catalogue_folder;
mod workers;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_lists::{Input, ListSource};
use haul_queue::Latch;
use tracing::debug;

use self::backlog::Backlog;
use self::catalogue_folder::CatalogueFolder;
use self::workers::ImportWorkers;
use crate::error::Error;
use crate::export::ExportedBook;
use crate::isbn::Isbn;
use crate::list::{BookRow, read_book_rows};
use crate::progress::{ImportProgress, describe_outage};
use crate::reading::Reading;
use crate::route::{LookupStep, Route};
use crate::services::Service;
use crate::{catalogue, list_limits};

/// Progress is reported at each change, and this often besides, since it has countdowns in whole seconds.
const COUNTDOWN_INTERVAL: Duration = Duration::from_millis(500);
/// A command must end. If a service is away and no row ends for this long, the rest fail. Chosen, not measured.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// One list on its way to books.
pub struct Import {
    rows: Vec<BookRow>,
    workers: Arc<ImportWorkers>,
    state: CatalogueFolder,
}

/// How a row ended.
pub struct ImportedRow {
    /// Its line in the list.
    pub line: u64,
    /// What the list has for an ISBN.
    pub written: String,
    /// Why it has no book, if it has none.
    pub cause: Option<String>,
    /// Its book, or what the list says about it.
    pub book: ExportedBook,
}

impl Import {
    /// Reads a list, and settles the rows that the catalogue in the folder `state` knows. This waits for any other
    /// import that uses the folder. The services are tried in the order given, and there must be at least one.
    pub fn open(
        state: &Path,
        services: Vec<Box<dyn Service>>,
        source: &ListSource,
        input: Input,
    ) -> Result<Self, Error> {
        let rows = read_book_rows(source, input)?.map(|row| row.map_err(Error::from));
        let rows = list_limits::collect(&source.label, rows, Error::Refused)?;
        let state = CatalogueFolder::open(state, &*source.warn)?;
        state.database.write(catalogue::remove_expired)?;
        let backlog = Backlog::new(&rows, Route::start(&services));
        let isbns = backlog.isbns().to_vec();
        let workers = ImportWorkers::new(state.database.clone(), services, backlog);
        workers.advance(&isbns)?;
        Ok(Self { rows, workers: Arc::new(workers), state })
    }

    /// Has the books that the catalogue knows as not found looked up again. Call this before [`Import::run`].
    pub fn retry_failed(&self) -> Result<(), Error> {
        let backlog = self.workers.backlog.lock();
        let has_failed = |isbn: &Isbn| matches!(backlog.step(*isbn), LookupStep::Fail(_));
        let failed = Vec::from_iter(backlog.isbns().iter().copied().filter(has_failed));
        drop(backlog);
        self.state.database.write(|tx| catalogue::forget_misses(tx, &failed))?;
        let start = Route::start(self.workers.lookups.services());
        Ok(self.workers.reroute(&Vec::from_iter(failed.iter().map(|&isbn| (isbn, start))))?)
    }

    /// Looks the waiting rows up until all have ended or `stop` is set, and reports the progress on the way.
    pub fn run(&self, stop: &Latch, on_progress: impl FnMut(&ImportProgress)) -> Result<ImportProgress, Error> {
        self.workers.backlog.lock().start_clock();
        self.workers.start();
        let result = self.follow(stop, on_progress);
        self.workers.stop.set();
        result
    }

    fn follow(&self, stop: &Latch, mut on_progress: impl FnMut(&ImportProgress)) -> Result<ImportProgress, Error> {
        let mut last_waiting = 0;
        let mut moved_at = Instant::now();
        loop {
            let changed = self.workers.changes.listen_until(stop);
            self.workers.check()?;
            let progress = self.progress()?;
            if progress.has_ended() || stop.is_set() {
                return Ok(progress);
            }
            on_progress(&progress);
            if progress.waiting != last_waiting {
                last_waiting = progress.waiting;
                moved_at = Instant::now();
            }
            match progress.reason {
                Some(reason) if moved_at.elapsed() > STALL_TIMEOUT => self.give_up(&reason),
                _ => changed.wait_timeout(COUNTDOWN_INTERVAL),
            }
        }
    }

    /// Fails the waiting rows. The catalogue does not keep this, so the next run takes them up.
    fn give_up(&self, reason: &str) {
        debug!(reason, "no row has ended before the timeout; giving up");
        self.workers.stop.set();
        let first_sentence = reason.split(". ").next().unwrap_or_default();
        self.workers.backlog.lock().fail_waiting(&format!("Not looked up: {first_sentence}."));
    }

    fn progress(&self) -> Result<ImportProgress, Error> {
        let mut progress = self.workers.backlog.lock().progress();
        for service in self.workers.lookups.services() {
            let is_needed = self.workers.backlog.lock().waits_for(service.key());
            if is_needed && let Some(outage) = self.state.database.read(|tx| describe_outage(tx, &**service))? {
                progress.reason = Some(outage);
                progress.eta_seconds = None;
                break;
            }
        }
        Ok(progress)
    }

    /// The rows in the list's order, once the import has ended.
    pub fn rows(&self) -> impl Iterator<Item = Result<ImportedRow, Error>> {
        let readings = readings_by_isbn(&self.rows);
        self.rows.iter().map(move |row| {
            let mut imported = self.without_book(row);
            if let Ok(isbn) = row.isbn
                && imported.cause.is_none()
                && let Some(book) = self.state.database.read(|tx| catalogue::get(tx, isbn))?
            {
                imported.book = ExportedBook::new(isbn, book, readings[&isbn].clone());
            }
            Ok(imported)
        })
    }

    /// The rows that have failed, in the list's order.
    pub fn failed_rows(&self) -> impl Iterator<Item = ImportedRow> {
        self.rows.iter().map(|row| self.without_book(row)).filter(|row| row.cause.is_some())
    }

    /// A row with only what the list says about its book.
    fn without_book(&self, row: &BookRow) -> ImportedRow {
        let cause = match &row.isbn {
            Ok(isbn) => match self.workers.backlog.lock().step(*isbn) {
                LookupStep::Fail(cause) => Some(cause.clone()),
                LookupStep::Found | LookupStep::Ask(_) => None,
            },
            Err(cause) => Some(cause.clone()),
        };
        let book = ExportedBook::unmatched(row.isbn.clone().ok(), row.title.clone(), row.reading.clone());
        ImportedRow { line: row.line, written: row.written.clone(), cause, book }
    }
}

/// What all the rows of each book say together.
fn readings_by_isbn(rows: &[BookRow]) -> HashMap<Isbn, Reading> {
    let mut readings = HashMap::<Isbn, Vec<&Reading>>::new();
    for row in rows {
        if let Ok(isbn) = row.isbn {
            readings.entry(isbn).or_default().push(&row.reading);
        }
    }
    readings.into_iter().map(|(isbn, readings)| (isbn, Reading::of_rows(&readings))).collect()
}
