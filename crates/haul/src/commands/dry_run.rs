//! `haul get --dry-run`.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::Result;
use haul_core::text::{excerpt, grouped};
use haul_engine::internals::{FinishedCounts, FinishedItems};
use haul_engine::{Item, JobBuilder, Place, Prediction};
use haul_fleet::{FinishedRows, Store};
use haul_lists::Items;
use parking_lot::Mutex;
use serde::Serialize;

use super::chunk_options::{destination, list_options};
use crate::exit::ExitStatus;
use crate::flags::GetFlags;
use crate::show::{self, Reporter, count, say};

/// This many lines are flushed one by one, so that a slow pipe's rows show as they come. The rest of a long list is
/// written in blocks. Chosen, not measured.
const UNBUFFERED_LINES: u64 = 1000;
/// Large enough that writing costs little beside the rest.
const OUTPUT_BLOCK: usize = 64 << 10;

#[derive(Serialize)]
struct PlannedLine {
    name: Option<String>,
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mirrors: Vec<String>,
}

/// A dry run stays offline, so it does not read the records that a bucket holds.
fn is_to_bucket(flags: &GetFlags) -> bool {
    flags.to.as_deref().is_some_and(Store::is_bucket_url)
}

/// An output's records, which tell the finished items among a list's.
enum FinishedSource {
    Ledger(Box<FinishedItems>),
    Chunks(Box<FinishedRows>),
}

impl FinishedSource {
    fn open(job: &JobBuilder, flags: &GetFlags) -> Result<Option<Self>> {
        if flags.to.is_none() && !flags.shards {
            return Ok(job.finished_items()?.map(|items| Self::Ledger(Box::new(items))));
        }
        if is_to_bucket(flags) {
            return Ok(None);
        }
        let store = Store::open(&destination(flags))?;
        let rows = FinishedRows::read(&store, &list_options(flags)?, flags.cron.failure_rules())?;
        Ok(rows.map(|rows| Self::Chunks(Box::new(rows))))
    }

    fn take(&mut self, item: Item) -> Result<()> {
        match self {
            Self::Ledger(items) => Ok(items.take(item)?),
            Self::Chunks(rows) => Ok(rows.take(item)?),
        }
    }

    fn counts(&self) -> FinishedCounts {
        match self {
            Self::Ledger(items) => items.counts(),
            Self::Chunks(rows) => rows.counts(),
        }
    }
}

/// Counts a list's finished items while it is read. It has nothing to count with if there are no records.
#[derive(Clone)]
struct FinishedCounter {
    finished: Arc<Mutex<Option<FinishedSource>>>,
    reporter: Arc<Reporter>,
}

impl FinishedCounter {
    fn new(job: &JobBuilder, flags: &GetFlags, reporter: &Arc<Reporter>) -> Self {
        let counter = Self { finished: Arc::default(), reporter: reporter.clone() };
        match FinishedSource::open(job, flags) {
            Ok(finished) => *counter.finished.lock() = finished,
            Err(error) => counter.warn(&error),
        }
        counter
    }

    /// Records that cannot be read cost only the count.
    fn warn(&self, error: &anyhow::Error) {
        self.reporter.warn(&format!("finished items are not told apart: {error}"));
    }

    fn watch(&self, items: Items) -> Items {
        if self.finished.lock().is_none() {
            return items;
        }
        let counter = self.clone();
        Box::new(items.inspect(move |item| {
            let mut finished = counter.finished.lock();
            if let (Some(matching), Ok(item)) = (&mut *finished, item)
                && let Err(error) = matching.take(item.clone())
            {
                counter.warn(&error);
                *finished = None;
            }
        }))
    }

    fn counts(&self) -> FinishedCounts {
        self.finished.lock().as_ref().map(FinishedSource::counts).unwrap_or_default()
    }
}

/// Says how many of a list's good `items` are left to download.
fn items_line(items: u64, finished: FinishedCounts, flags: &GetFlags) -> String {
    if is_to_bucket(flags) {
        return format!("{} listed (--check tells which the bucket has)", count(items, "item"));
    }
    let accepted = if flags.update { 0 } else { finished.accepted };
    let mut line = format!("{} to download", count(items.saturating_sub(finished.done + accepted), "item"));
    if finished.done > 0 {
        let state = if flags.update { "to ask about" } else { "already done" };
        line += &format!(", {} {state}", grouped(finished.done));
    }
    if accepted > 0 {
        line += &format!(", {}", count(accepted, "accepted failure"));
    }
    line
}

/// Prints what `job` would do with each item.
pub(super) fn run(job: JobBuilder, items: Items, flags: &GetFlags, reporter: &Arc<Reporter>) -> Result<ExitStatus> {
    let finished = FinishedCounter::new(&job, flags, reporter);
    let items = finished.watch(items);
    let failure_rules = flags.cron.failure_rules();
    let predictions = job.dry_run()?.keep_every_row(flags.is_picture_set()?).take_all(items)?;
    let mut output = BufWriter::with_capacity(OUTPUT_BLOCK, std::io::stdout().lock());
    let mut good_items = 0;
    let mut failed = 0;
    let mut unaccepted = 0;
    let mut repeated = 0;
    for prediction in predictions {
        match prediction? {
            Prediction::Fetched(item) => {
                let checksum = item.checksum.map(|checksum| checksum.to_string());
                let line = PlannedLine { name: item.name, url: item.url, checksum, mirrors: item.mirrors };
                output.write_all(show::json::line(&line).as_bytes())?;
                good_items += 1;
                if good_items < UNBUFFERED_LINES {
                    output.flush()?;
                }
            }
            Prediction::Failed(failure) => {
                let place = failure.place.filter(Place::has_line).map(|place| format!("{place}  ")).unwrap_or_default();
                let line = format!("{place}{}  {}", excerpt(&failure.url), failure.cause);
                if failure_rules.accepts(&failure.cause) {
                    reporter.note(&format!("warning: {line}"));
                } else {
                    say(&format!("error: {line}"));
                    unaccepted += 1;
                }
                failed += 1;
            }
            _ => repeated += 1,
        }
    }
    output.flush()?;
    reporter.close();
    let mut line = items_line(good_items, finished.counts(), flags);
    if failed > 0 {
        line += &format!(", {}", count(failed, if flags.tree.recursive { "failure" } else { "bad row" }));
    }
    if repeated > 0 {
        line += &format!(", {}", count(repeated, "repeated row"));
    }
    reporter.note(&(line + "."));
    Ok(ExitStatus::unless_failed(unaccepted))
}
