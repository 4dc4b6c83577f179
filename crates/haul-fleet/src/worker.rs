//! Takes chunks from a queue, fetches their files, and stores their reports.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use haul_engine::{Cause, CauseKind, Progress};
use parking_lot::Mutex;

use crate::names::first_address;
use crate::order::Order;
use crate::records::id_of;
use crate::{Carrier, Entry, Error, Fetcher, Outcome, Output, Records, Result, Submitted, Tally, Terms, Watcher};
use haul_queue::{Consumer, Disposition, Lease};

/// A chunk whose workers have died or failed on it this often is taken to be the cause.
const MOST_TRIES: u64 = 10;
const AFTER_TROUBLE: Duration = Duration::from_secs(5);
/// Each chunk has threads and files of its own, so even the smallest counts for this share of the room.
const MOST_CHUNKS: u64 = 32;

/// Follows a submit or a worker.
pub trait Observer: Send + Sync {
    /// Takes what a person should know.
    fn warn(&self, warning: String);
    /// Whether a submit should stop.
    fn is_stopped(&self) -> bool {
        false
    }
    /// A submit has come this far.
    fn submitted(&self, _so_far: &Submitted) {}
    /// A submit has met a row that cannot be fetched.
    fn refused(&self, _entry: &Entry) {}
    /// An item has ended. It may end again if its chunk is not finished.
    fn settled(&self, _chunk: u64, _entry: &Entry, _outcome: &Outcome) {}
    /// A chunk's job has received so many more bytes, and stands as `progress` says.
    fn received(&self, _chunk: u64, _bytes: u64, _progress: &Progress) {}
    /// The work on a chunk is over, with these counts if it was finished.
    fn left(&self, _to: &str, _chunk: u64, _tally: Option<Tally>) {}
}

/// Makes a fetcher that keeps to some terms.
type Equip = Box<dyn Fn(&Terms) -> Result<Fetcher> + Send + Sync>;

/// A member of the fleet.
pub struct Worker {
    equip: Equip,
    observer: Arc<dyn Observer>,
    /// Chunks with the same terms share a fetcher, and so what it has learned about their hosts.
    fetchers: Mutex<Vec<(Terms, Fetcher)>>,
    outputs: Mutex<HashMap<String, Output>>,
    /// What has stopped the worker.
    fault: Mutex<Option<Error>>,
}

/// A chunk that is being worked on.
struct Held<'a> {
    number: u64,
    entries: &'a [Entry],
    outcomes: Mutex<(Vec<Option<Outcome>>, u64)>,
    /// The requests that it can have running at once, and the least that it counts for.
    width: (u64, u64),
    lease: &'a Lease,
    observer: &'a dyn Observer,
}

impl Watcher for Held<'_> {
    fn settled(&self, outcomes: Vec<(usize, Outcome)>) -> Result<()> {
        let (known, left) = &mut *self.outcomes.lock();
        for (place, outcome) in outcomes {
            self.observer.settled(self.number, &self.entries[place], &outcome);
            *left -= u64::from(known[place].replace(outcome).is_none());
        }
        // The next chunk starts while this one's last items run.
        self.lease.set_weight(self.width.0.min(*left).max(self.width.1));
        Ok(())
    }

    fn progress(&self, progress: &Progress, received: u64) -> Result<()> {
        self.observer.received(self.number, received, progress);
        if self.lease.is_held() { Ok(()) } else { Err(Error::CANCELLED) }
    }

    fn warn(&self, warning: String) {
        self.observer.warn(warning);
    }
}

fn width(entries: &[Entry], per_host: u32) -> u64 {
    let mut hosts = HashMap::<_, u64>::new();
    for address in entries.iter().filter_map(|entry| first_address(&entry.url, &entry.mirrors).ok()) {
        *hosts.entry(address.host().clone()).or_default() += 1;
    }
    hosts.values().map(|&items| items.min(per_host.into())).sum()
}

/// Runs `work` as a try that counts against its chunk, unless it is called off or this machine is at fault.
fn counting_try<T>(records: &Records, id: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let attempt = fastrand::u32(..);
    records.store_try(id, "begun", attempt)?;
    work().inspect_err(|error| {
        if !matches!(error, Error::Service(_)) {
            let _ = records.store_try(id, "returned", attempt);
        }
    })
}

impl Worker {
    /// A worker that gets its fetchers from `equip`.
    pub fn new(equip: impl Fn(&Terms) -> Result<Fetcher> + Send + Sync + 'static, observer: Arc<dyn Observer>) -> Self {
        let (fetchers, outputs, fault) = Default::default();
        Self { equip: Box::new(equip), observer, fetchers, outputs, fault }
    }

    /// Works until `consumer` ends. A fault of this machine or its settings hands all chunks back and is an error.
    pub fn run(self, consumer: &Consumer) -> Result<()> {
        let (worker, stop, room) = (Arc::new(self), consumer.stop.clone(), consumer.capacity);
        let this = worker.clone();
        consumer.run(move |lease| match this.work(lease, room) {
            Ok(()) => Disposition::Done,
            Err(Error::Engine(haul_engine::Error::Cancelled)) => Disposition::RETRY_NOW,
            // The chunk's new holder may have swept this one's unfinished files away.
            Err(_) if !lease.is_held() => Disposition::RETRY_NOW,
            Err(Error::Service(why)) => {
                this.observer.warn(format!("{why}; the chunk goes back on the queue"));
                Disposition::RetryAfter(AFTER_TROUBLE)
            }
            Err(fault) => {
                this.fault.lock().get_or_insert(fault);
                stop.set();
                Disposition::RETRY_NOW
            }
        })?;
        worker.fault.lock().take().map_or(Ok(()), Err)
    }

    /// Waits for a store that is away.
    fn output(&self, to: &str, lease: &Lease) -> Result<Output> {
        let (known, mut has_warned) = (self.outputs.lock().get(to).cloned(), false);
        let output = loop {
            match known.clone().map_or_else(|| Output::reach(to), Ok) {
                Err(Error::Service(why)) if lease.is_held() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        self.observer.warn(format!("{why}; trying again until it is back"));
                    }
                    lease.sleep(Duration::from_secs(1));
                }
                output => break output?,
            }
        };
        self.outputs.lock().insert(to.into(), output.clone());
        Ok(output)
    }

    /// The records that an order belongs to, or none if it is to be dropped.
    fn records(&self, order: &Order, lease: &Lease) -> Result<Option<Records>> {
        let to = &order.to;
        let why = match Records::open(&self.output(to, lease)?)? {
            Some(records) if records.stamp == order.stamp => return Ok(Some(records)),
            Some(_) => format!("{to} has been started anew"),
            // Otherwise the messages of an output that was deleted would stop every worker for ever.
            None if lease.delivery.count > MOST_TRIES => format!("{to} is gone"),
            None => {
                let advice = "every worker must see it at that path. If it was deleted, purge the queue";
                return Err(Error::Setting(format!("nothing has been submitted to {to}; {advice}")));
            }
        };
        self.observer.warn(format!("{why}; its old chunk {} was taken off the queue", order.chunk));
        Ok(None)
    }

    fn fetcher(&self, terms: &Terms) -> Result<Fetcher> {
        let mut fetchers = self.fetchers.lock();
        if let Some((_, fetcher)) = fetchers.iter().find(|known| known.0 == *terms) {
            return Ok(fetcher.clone());
        }
        let fetcher = (self.equip)(terms)?;
        let surplus = fetchers.len().saturating_sub(MOST_CHUNKS as usize);
        fetchers.drain(..surplus);
        fetchers.push((terms.clone(), fetcher.clone()));
        Ok(fetcher)
    }

    fn work(&self, lease: &Lease, room: u64) -> Result<()> {
        let Some(order) = Order::parse(&lease.delivery.body)? else {
            self.observer.warn("a message that is not haul's was taken off the queue".into());
            return Ok(());
        };
        let Some(records) = self.records(&order, lease)? else { return Ok(()) };
        let id = id_of(order.chunk);
        let chunk = records.chunk(&id)?;
        if chunk.report.is_some() {
            return Ok(());
        }
        let give_up = |entries: Vec<Entry>, why: String| {
            let outcome = Outcome::from(Cause::new(CauseKind::Abandoned, why));
            entries.iter().for_each(|entry| self.observer.settled(order.chunk, entry, &outcome));
            Vec::from_iter(entries.into_iter().map(|entry| Entry { outcome: Some(outcome.clone()), ..entry }))
        };
        let entries = match records.entries(&id, &chunk) {
            Ok(entries) if entries.len() as u64 != order.items => Err(format!("chunk {} has lost rows", order.chunk)),
            Ok(entries) => Ok(entries),
            Err(Error::Damaged(why)) => Err(why),
            Err(error) => return Err(error),
        };
        let entries = match entries {
            Err(why) => Ok(give_up(vec![Entry::default(); order.items.min(1 << 20) as usize], why)),
            // The first try leaves no mark, so that a chunk that goes well costs no more requests.
            Ok(entries) if chunk.lost_tries + 1 >= MOST_TRIES as i64 => {
                Ok(give_up(entries, format!("no worker finished its chunk in {MOST_TRIES} tries")))
            }
            Ok(entries) if lease.delivery.count > 1 => {
                counting_try(&records, &id, || self.fetch(&order, &records, entries, lease, room))
            }
            Ok(entries) => self.fetch(&order, &records, entries, lease, room),
        };
        let tally = entries.and_then(|entries| records.store_report(&id, 0, &entries));
        self.observer.left(&order.to, order.chunk, tally.as_ref().ok().copied());
        tally?;
        if order.is_resumed || lease.delivery.count > 1 {
            records.output.sweep(&format!("chunk-{id}"));
        }
        Ok(())
    }

    /// Gives each entry its outcome.
    fn fetch(
        &self,
        order: &Order,
        records: &Records,
        entries: Vec<Entry>,
        lease: &Lease,
        room: u64,
    ) -> Result<Vec<Entry>> {
        let held = Held {
            number: order.chunk,
            entries: &entries,
            outcomes: Mutex::new((vec![None; entries.len()], entries.len() as u64)),
            width: (width(&entries, order.terms.per_host), room.div_ceil(MOST_CHUNKS)),
            lease,
            observer: &*self.observer,
        };
        held.settled(Vec::new())?;
        let scratch = tempfile::Builder::new().prefix("haul-").tempdir().map_err(Error::scratch)?;
        let carrier = Carrier {
            fetcher: &self.fetcher(&order.terms)?,
            terms: &order.terms,
            scratch: &scratch.path().join(format!("chunk-{}", id_of(order.chunk))),
            is_resumed: order.is_resumed || lease.delivery.count > 1,
            watcher: &held,
        };
        match records.has_shards {
            true => carrier.pack(&entries, order.chunk, records, || lease.is_held())?,
            false => carrier.carry(&entries, &records.output)?,
        }
        let outcomes = held.outcomes.into_inner().0;
        Ok(entries.into_iter().zip(outcomes).map(|(entry, outcome)| Entry { outcome, ..entry }).collect())
    }
}
