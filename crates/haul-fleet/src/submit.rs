//! Cuts a list into chunks, stores them beside the output, and sends a message for each.

use std::collections::BTreeMap;
use std::time::SystemTime;

use haul_engine::Item;

use crate::names::first_address;
use crate::order::Order;
use crate::queue::{Message, Queue};
use crate::records::{Chunk, fingerprint, id_of};
use crate::spool::{Cut, Spool};
use crate::{Entry, Error, Named, Names, Observer, Output, Records, Result, Tally, Terms, shard};

/// As many chunks as one request to SQS takes are stored side by side.
const BATCH: usize = 10;
const BATCH_BYTES: usize = 32 << 20;
const BAD_ROWS_A_CHUNK: usize = 10_000;
const NOT_STORED: &str = "the list has logins or headers, which are not stored; give them with --netrc or a settings \
                          file where the files are fetched";

/// What to submit, and where to.
pub struct Submission<'a> {
    /// Where the files and records go.
    pub output: &'a Output,
    /// Where the messages go.
    pub queue: &'a dyn Queue,
    /// What the list is called. Its bad rows take the place of those that an earlier list of that name had.
    pub list: &'a str,
    /// The most items in a chunk.
    pub chunk: u64,
    /// How many groups the hosts are hashed into. With none, chunks follow the list and any worker takes any.
    pub groups: Option<u64>,
    /// How many groups each host is spread over. They share its limits.
    pub host_workers: u32,
    /// Whether each chunk becomes a shard.
    pub shards: bool,
    /// Whether a row without a name gets its URL's whole path.
    pub keep_paths: bool,
    /// Whether rows whose items have failed are sent again.
    pub retry_failed: bool,
    /// How the items are to be fetched, with the limits on a host for the whole fleet.
    pub terms: Terms,
    /// Is told of bad rows and of progress, and may stop the submit.
    pub observer: &'a dyn Observer,
}

/// What a submit has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Submitted {
    /// The items that were sent.
    pub items: u64,
    /// The chunks that hold them.
    pub chunks: u64,
    /// Rows that repeat an earlier one, or an item that the output has already.
    pub known: u64,
    /// Rows that cannot be fetched.
    pub bad: u64,
    /// What had ended in the output before this submit.
    pub earlier: Tally,
}

/// A chunk on its way to the queue.
struct Parcel {
    number: u64,
    /// Its lines are empty if it is stored already.
    cut: Cut,
    was_sent: bool,
}

struct Post<'a> {
    submission: &'a Submission<'a>,
    records: Records,
    parcels: Vec<Parcel>,
    next_number: u64,
    submitted: Submitted,
}

impl Submission<'_> {
    /// Sends what the output does not have yet. A list that breaks is submitted up to the break, and is then an error.
    pub fn run<E>(&self, items: impl Iterator<Item = std::result::Result<Item, E>>) -> Result<Submitted>
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let records = self.records()?;
        records.set_submitting(self.list, true)?;
        let chunks = records.chunks()?;
        let next_number = chunks.keys().filter_map(|id| id.parse::<u64>().ok()).max().map_or(0, |last| last + 1);
        let mut post =
            Post { submission: self, records, parcels: Vec::new(), next_number, submitted: Submitted::default() };
        let mut names = Names::new(self.keep_paths)?.retrying_failed(self.retry_failed);
        post.take_up(&chunks, &mut names)?;

        let bad_prefix = format!("bad-{}-", fingerprint(self.list));
        let mut stale_bad = BTreeMap::from_iter(chunks.iter().filter(|(id, _)| id.starts_with(&bad_prefix)));
        let (records, mut bad_chunks) = (post.records.clone(), 0..);
        let mut store_bad = |bad: Vec<Entry>| {
            let id = format!("{bad_prefix}{:06}", bad_chunks.next().unwrap_or_default());
            let round = stale_bad.remove(&id).and_then(|chunk| chunk.report).map_or(0, |(round, _)| round + 1);
            records.store_report(&id, round, &bad).map(drop)
        };
        let (mut spool, mut bad) = (Spool::new(self.chunk).map_err(Error::scratch)?, Vec::new());
        let (mut broken, mut has_warned) = (None, false);
        for item in items.map_while(|item| item.map_err(|error| broken = Some(error.into())).ok()) {
            if self.observer.is_stopped() {
                return Err(Error::CANCELLED);
            }
            let (Named::New(mut entry) | Named::Bad(mut entry)) = names.admit(item)? else {
                post.submitted.known += 1;
                continue;
            };
            if entry.strip_credentials() && !std::mem::replace(&mut has_warned, true) {
                self.observer.warn(NOT_STORED.into());
            }
            if entry.has_failed() {
                post.submitted.bad += 1;
                self.observer.refused(&entry);
                bad.push(entry);
                if bad.len() == BAD_ROWS_A_CHUNK {
                    store_bad(std::mem::take(&mut bad))?;
                }
            } else if let Some(cut) = spool.add(self.group_of(&entry), &entry).map_err(Error::scratch)? {
                post.add_new(cut)?;
            }
        }
        while let Some(cut) = spool.rest().map_err(Error::scratch)? {
            post.add_new(cut)?;
        }
        post.send()?;
        if !bad.is_empty() {
            store_bad(bad)?;
        }
        post.strike_out(&chunks, names.superseded)?;
        if let Some(error) = broken {
            return Err(haul_engine::Error::List(error).into());
        }
        stale_bad.keys().try_for_each(|id| records.remove_chunk(id))?;
        records.set_submitting(self.list, false)?;
        Ok(post.submitted)
    }

    fn records(&self) -> Result<Records> {
        let output = self.output;
        match Records::open(output)? {
            Some(records) if records.has_shards == self.shards => Ok(records),
            Some(_) if self.shards => {
                Err(Error::Setting(format!("{output} holds plain files; choose another place for shards")))
            }
            Some(_) => Err(Error::Setting(format!("{output} holds shards; add --shards, or choose another place"))),
            None if self.shards && !self.terms.overwrite && output.read(&shard::name(0, "tar"))?.is_some() => {
                Err(Error::Setting(format!(
                    "{output} has shards that haul has no records of; use --overwrite to replace them"
                )))
            }
            None => Records::create(output, self.shards),
        }
    }

    /// The scheme does not count, since the same machine is behind `http` and `https`.
    fn group_of(&self, entry: &Entry) -> u64 {
        let Some(groups) = self.groups else { return 0 };
        let hash = |text: &str| u64::from_str_radix(&fingerprint(text), 16).unwrap_or_default();
        let host = first_address(&entry.url, &entry.mirrors).map_or(0, |address| hash(address.host().authority()));
        let share = if self.host_workers > 1 { hash(&entry.name) % u64::from(self.host_workers) } else { 0 };
        host % groups + share * groups
    }
}

impl Post<'_> {
    /// Learns the names that earlier submits gave out, and sends the chunks that never reached the queue.
    fn take_up(&mut self, chunks: &BTreeMap<String, Chunk>, names: &mut Names) -> Result<()> {
        let Submission { queue, observer, .. } = *self.submission;
        // If the queue is empty, an unfinished chunk's message has expired or been purged.
        let (this_queue, is_lost) = (fingerprint(queue.address()), !chunks.is_empty() && queue.is_empty()?);
        for (id, chunk) in chunks {
            let Ok(number) = id.parse::<u64>() else { continue };
            if observer.is_stopped() {
                return Err(Error::CANCELLED);
            }
            let entries = self.records.entries(id, chunk)?;
            entries.iter().zip(number << 32..).try_for_each(|(entry, place)| names.restore(entry, place))?;
            entries.iter().flat_map(|entry| &entry.outcome).for_each(|outcome| self.submitted.earlier.add(outcome));
            let was_sent = chunk.sent_to.contains(&this_queue);
            if let (None, [first, ..], true) = (chunk.report, &entries[..], is_lost || !was_sent) {
                let cut =
                    Cut { group: self.submission.group_of(first), items: entries.len() as u64, lines: Vec::new() };
                self.add(Parcel { number, cut, was_sent })?;
            }
        }
        self.send()
    }

    fn add_new(&mut self, cut: Cut) -> Result<()> {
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
        let Submission { output, terms, host_workers, groups, .. } = self.submission;
        let (per_host, rate) = (terms.per_host / host_workers, terms.rate.map(|rate| rate / f64::from(*host_workers)));
        let terms = Terms { per_host: per_host.max(1), rate, ..terms.clone() };
        let order = Order::new(output.to_string(), parcel.number, parcel.cut.items, parcel.cut.lines.is_empty(), terms);
        // SQS drops a message whose ID it has seen in the last five minutes, even if that one is gone.
        let nonce = if parcel.was_sent { SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() } else { 0 };
        Message {
            id: format!("{}-{}-{}-{nonce}", fingerprint(&order.to), self.records.stamp, parcel.number),
            group: groups.map_or(parcel.number, |_| parcel.cut.group).to_string(),
            body: order.body(),
        }
    }

    /// A chunk is stored before it is sent, and marked after, so a crash between the two loses nothing.
    fn send(&mut self) -> Result<()> {
        let (parcels, records, queue) = (std::mem::take(&mut self.parcels), &self.records, self.submission.queue);
        let messages = Vec::from_iter(parcels.iter().map(|parcel| self.message(parcel)));
        side_by_side(&parcels, |Parcel { number, cut, .. }| {
            match cut.lines.is_empty() || records.store_items(&id_of(*number), cut.lines.clone())? {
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

    /// Takes the failed items that have been sent again out of their old reports, so that each is counted once.
    fn strike_out(&mut self, chunks: &BTreeMap<String, Chunk>, mut places: Vec<u64>) -> Result<()> {
        places.sort_unstable();
        for places in places.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (id, first_place) = (id_of(places[0] >> 32), places[0] >> 32 << 32);
            let entries = self.records.entries(&id, &chunks[&id])?.into_iter().zip(first_place..);
            let kept =
                Vec::from_iter(entries.filter(|(_, place)| places.binary_search(place).is_err()).map(|entry| entry.0));
            self.records.store_report(&id, chunks[&id].report.map_or(0, |(round, _)| round + 1), &kept)?;
        }
        self.submitted.earlier.failed -= places.len() as u64;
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
