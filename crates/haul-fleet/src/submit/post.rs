//! Stores chunks and sends their messages, and mends what earlier submits have left.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::{Submission, Submitted};
use crate::order::Order;
use crate::records::{Chunk, fingerprint, id_of};
use crate::spool::Cut;
use crate::{Entry, Error, Names, Records, Result, Tally, Terms};
use haul_queue::Message;

/// As many chunks as one request to SQS takes are stored side by side.
const BATCH: usize = 10;
const BATCH_BYTES: usize = 32 << 20;

/// A chunk on its way to the queue.
struct Parcel {
    number: u64,
    /// Its lines are empty if it is stored already.
    cut: Cut,
    was_sent: bool,
}

pub(super) struct Post<'a> {
    submission: &'a Submission<'a>,
    records: Records,
    /// What was there before this submit.
    chunks: &'a BTreeMap<String, Chunk>,
    /// If so, an unfinished chunk's message has expired or been purged.
    was_queue_empty: bool,
    parcels: Vec<Parcel>,
    next_number: u64,
    pub(super) submitted: Submitted,
}

impl<'a> Post<'a> {
    pub(super) fn new(
        submission: &'a Submission<'a>,
        records: Records,
        chunks: &'a BTreeMap<String, Chunk>,
    ) -> Result<Self> {
        let next_number = chunks.keys().filter_map(|id| id.parse::<u64>().ok()).max().map_or(0, |last| last + 1);
        let was_queue_empty = !chunks.is_empty() && submission.queue.is_empty()?;
        let (parcels, submitted) = Default::default();
        Ok(Self { submission, records, chunks, was_queue_empty, parcels, next_number, submitted })
    }

    fn entries(&self, number: u64) -> Result<Vec<Entry>> {
        if self.submission.observer.is_stopped() {
            return Err(Error::CANCELLED);
        }
        self.records.entries(&id_of(number), &self.chunks[&id_of(number)])
    }

    /// Learns the names that earlier submits gave out.
    pub(super) fn take_up(&mut self, names: &mut Names) -> Result<()> {
        for number in self.chunks.keys().filter_map(|id| id.parse::<u64>().ok().filter(|&it| id_of(it) == *id)) {
            let entries = self.entries(number)?;
            entries.iter().zip(number << 32..).try_for_each(|(entry, place)| names.restore(entry, place))?;
            entries.iter().flat_map(|entry| &entry.outcome).for_each(|outcome| self.submitted.earlier.add(outcome));
        }
        Ok(())
    }

    /// Gives the unfinished chunks that hold rows of this list their present URLs, and sends those that are not on
    /// the queue.
    pub(super) fn resume(&mut self, names: &Names) -> Result<()> {
        let this_queue = fingerprint(self.submission.queue.address());
        for &number in &names.wanted_chunks {
            let (renewed, was_sent) =
                (names.renewed(number)?, self.chunks[&id_of(number)].sent_to.contains(&this_queue));
            let is_queued = was_sent && !self.was_queue_empty;
            if is_queued && renewed.is_empty() {
                continue;
            }
            let (mut entries, is_renewed) = (self.entries(number)?, !renewed.is_empty());
            for (line, urls) in renewed {
                let Some(entry) = entries.get_mut(line) else { continue };
                (entry.url, entry.mirrors) = urls;
                entry.strip_credentials();
            }
            if is_renewed {
                self.records.store_items(&id_of(number), Entry::lines(&entries), true)?;
            }
            if let Some(first) = entries.first().filter(|_| !is_queued) {
                let (group, items) = (self.submission.group_of(first), entries.len() as u64);
                self.add(Parcel { number, cut: Cut { group, items, lines: Vec::new() }, was_sent })?;
            }
        }
        Ok(())
    }

    pub(super) fn add_new(&mut self, cut: Cut) -> Result<()> {
        self.next_number += 1;
        self.add(Parcel { number: self.next_number - 1, cut, was_sent: false })
    }

    fn add(&mut self, parcel: Parcel) -> Result<()> {
        self.parcels.push(parcel);
        let bytes: usize = self.parcels.iter().map(|parcel| parcel.cut.lines.len()).sum();
        // Without groups the workers are in this process, and should not wait for a slow list.
        let is_due = self.parcels.len() == BATCH || bytes >= BATCH_BYTES || self.submission.groups.is_none();
        if is_due { self.send() } else { Ok(()) }
    }

    fn message(&self, parcel: &Parcel) -> Message {
        let Submission { terms, host_workers, groups, .. } = self.submission;
        let (per_host, rate) = (terms.per_host / host_workers, terms.rate.map(|rate| rate / f64::from(*host_workers)));
        let terms = Terms { per_host: per_host.max(1), rate, ..terms.clone() };
        let order = Order::new(&self.records, parcel.number, parcel.cut.items, parcel.cut.lines.is_empty(), terms);
        // SQS drops a message whose ID it has seen in the last five minutes, even if that one is gone.
        let nonce = if parcel.was_sent { SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() } else { 0 };
        Message {
            id: format!("{}-{}-{}-{nonce}", fingerprint(&order.to), self.records.stamp, parcel.number),
            group: groups.map_or(parcel.number, |_| parcel.cut.group).to_string(),
            body: order.body(),
        }
    }

    /// A chunk is stored before it is sent, and marked after, so a crash between the two loses nothing.
    pub(super) fn send(&mut self) -> Result<()> {
        let (parcels, records, queue) = (std::mem::take(&mut self.parcels), &self.records, self.submission.queue);
        let messages = Vec::from_iter(parcels.iter().map(|parcel| self.message(parcel)));
        side_by_side(&parcels, |Parcel { number, cut, .. }| {
            match cut.lines.is_empty() || records.store_items(&id_of(*number), cut.lines.clone(), false)? {
                true => Ok(()),
                false => Err(Error::Setting(format!(
                    "another submit is writing to {}; run this one after it",
                    records.output
                ))),
            }
        })?;
        for parcel in &parcels {
            (self.submitted.items, self.submitted.chunks) =
                (self.submitted.items + parcel.cut.items, self.submitted.chunks + 1);
        }
        self.submission.observer.submitted(&self.submitted);
        queue.send(&messages)?;
        let this_queue = fingerprint(queue.address());
        side_by_side(&parcels, |parcel| records.store_sent(&id_of(parcel.number), parcel.cut.items, &this_queue))
    }

    /// Takes the items that have been sent again out of their old reports, so that each is counted once.
    pub(super) fn strike_out(&mut self, mut places: Vec<u64>) -> Result<()> {
        places.sort_unstable();
        for places in places.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (number, mut kept, mut struck) = (places[0] >> 32, Vec::new(), Tally::default());
            let Some((round, _)) = self.chunks[&id_of(number)].report else { continue };
            for (entry, place) in self.entries(number)?.into_iter().zip(number << 32..) {
                match &entry.outcome {
                    Some(outcome) if places.binary_search(&place).is_ok() => struck.add(outcome),
                    _ => kept.push(entry),
                }
            }
            self.records.store_report(&id_of(number), round + 1, &kept)?;
            let Tally { done, failed, bytes } = &mut self.submitted.earlier;
            (*done, *failed, *bytes) = (*done - struck.done, *failed - struck.failed, *bytes - struck.bytes);
        }
        Ok(())
    }
}

fn side_by_side(parcels: &[Parcel], work: impl Fn(&Parcel) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(parcels.iter().map(|parcel| scope.spawn(|| work(parcel))));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
