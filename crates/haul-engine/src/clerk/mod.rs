//! The thread that keeps a job's ledger: rows come in, tasks go out, and endings are recorded and counted.

mod feed;
mod id_set;
pub(crate) mod intake;
mod naming;
pub(crate) mod rows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use feed::{CONTESTED, Feed};
use intake::{Admission, Intake};
use naming::Naming;
use rows::{Inbox, Plan};

use crate::Error;
use crate::disk::folder::Folder;
use crate::drive::{Dispatcher, Run};
use crate::ledger::{Entry, Ledger, Result};
use crate::progress::{Counters, Event, Failure, Tally};
use crate::task::{ItemId, Note, Occupant, Seat, Settlement, Target, Task};

/// How often the items that another run has are looked at.
const CONTEST_POLL: Duration = Duration::from_millis(250);
/// After a small batch, rows get this long to gather.
const LINGER: Duration = Duration::from_millis(1);

pub(crate) type Listener = Box<dyn FnMut(Event) + Send>;

/// What a clerk works with.
pub(crate) struct Desk {
    pub(crate) ledger: Ledger,
    pub(crate) intake: Intake,
    pub(crate) folder: Arc<Folder>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) under_way: Arc<AtomicU64>,
    pub(crate) listener: Option<Listener>,
    pub(crate) slots: usize,
    pub(crate) keep_paths: bool,
    pub(crate) keep_ledger: bool,
}

pub(crate) struct Clerk {
    desk: Desk,
    /// Given up when the job ends, which winds its threads down.
    run: Option<Arc<Run>>,
    counters: Arc<Counters>,
    /// Whether the folder was empty at the start, so that no name needs looking at.
    was_empty: bool,
    feed: Feed,
    naming: Naming,
    tally: Tally,
    tasks: Vec<Task>,
    poll_at: Instant,
    list_end: Option<std::result::Result<(), Error>>,
    stopped_by: Option<Error>,
    is_ledger_lost: bool,
}

impl Clerk {
    pub(crate) fn new(desk: Desk, run: Run) -> Self {
        Self {
            counters: run.counters.clone(),
            was_empty: desk.folder.is_empty(),
            feed: Feed::new(desk.slots, run.notes.clone()),
            naming: Naming::default(),
            tally: Tally::default(),
            tasks: Vec::new(),
            poll_at: Instant::now(),
            list_end: None,
            stopped_by: None,
            is_ledger_lost: false,
            run: Some(Arc::new(run)),
            desk,
        }
    }

    /// Works until the job has ended and all is at rest.
    pub(crate) fn work(mut self, notes: Receiver<Note>) -> std::result::Result<(), Error> {
        loop {
            let poll_at = (self.tally.elsewhere > 0 && self.run.is_some()).then_some(self.poll_at);
            let note = match self.desk.ledger.commit_due().into_iter().chain(poll_at).min() {
                Some(at) => notes.recv_timeout(at.saturating_duration_since(Instant::now())),
                None => notes.recv().map_err(RecvTimeoutError::from),
            };
            match note {
                Ok(Note::Drained) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(Note::Stop(error)) => self.stop(Some(error)),
                Ok(Note::Warning(warning)) => self.tell(|| Event::Warning(warning)),
                Ok(note) => self.in_ledger(|clerk| clerk.handle(note)),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let now = Instant::now();
            if poll_at.is_some_and(|at| at <= now) {
                self.in_ledger(Self::look_at_contested);
            }
            self.hand_out();
            if self.desk.ledger.commit_due().is_some_and(|at| at <= Instant::now()) {
                self.in_ledger(|clerk| clerk.desk.ledger.commit());
            }
            *self.counters.tally.lock() = self.tally;
            if self.list_end.is_some() && self.tally.total == self.tally.done + self.tally.failed {
                self.stop(None);
            }
        }
        self.finish()
    }

    fn finish(mut self) -> std::result::Result<(), Error> {
        self.in_ledger(|clerk| {
            clerk.naming.settle(&mut clerk.desk.ledger, &clerk.desk.folder)?;
            clerk.desk.ledger.commit()
        });
        let list_end = self.list_end.take().unwrap_or(Err(Error::Cancelled));
        let result = self.stopped_by.take().map_or(list_end, Err);
        self.desk.ledger.close(result.is_ok() && self.tally.failed == 0 && !self.desk.keep_ledger);
        result
    }

    /// Does `work` inside a transaction. A ledger that fails stops the job and is left alone from then on.
    fn in_ledger(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        if !self.is_ledger_lost
            && let Err(error) = self.desk.ledger.begin().and_then(|()| work(self))
        {
            let error = self.desk.ledger.fault(&error);
            self.is_ledger_lost = true;
            self.stop(Some(error));
        }
    }

    fn stop(&mut self, error: Option<Error>) {
        // A job that has come to its end can no longer be cancelled.
        let error = error.filter(|error| self.run.is_some() || !matches!(error, Error::Cancelled));
        self.stopped_by = self.stopped_by.take().or(error);
        if let Some(run) = self.run.take() {
            run.stop.store(true, SeqCst);
            self.desk.inbox.close();
            self.desk.dispatcher.withdraw();
        }
    }

    fn tell(&mut self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &mut self.desk.listener {
            listener(event());
        }
    }

    fn handle(&mut self, note: Note) -> Result<()> {
        match note {
            Note::Rows if self.run.is_some() => self.take_rows(),
            Note::Room(host) if self.run.is_some() => self.refill(&host),
            Note::Claim(id, name, reply) => {
                let claimed = self.naming.claim(&self.desk.ledger, (&self.desk.intake, &self.desk.folder), id, name);
                claimed.map(|claimed| drop(reply.send(claimed)))
            }
            Note::Checkpoint(id, checkpoint) => self.desk.ledger.save_checkpoint(id, &checkpoint),
            Note::Settled(settled) => settled.into_iter().try_for_each(|(id, settlement)| self.record(id, settlement)),
            _ => Ok(()),
        }
    }

    fn take_rows(&mut self) -> Result<()> {
        let (rows, end) = self.desk.inbox.take();
        let is_small = rows.len() < 256 && end.is_none();
        for row in rows {
            let admission = self.desk.intake.admit(&self.desk.ledger, row)?;
            self.tally.total += u64::from(!matches!(admission, Admission::Repeated));
            match admission {
                Admission::Repeated => self.tally.repeated += 1,
                Admission::Rejected(failure) => self.count_failure(failure),
                Admission::Kept(entry) => self.count_done(&entry.name, entry.size.unwrap_or_default(), true),
                Admission::Pending(entry, plan) => self.queue(entry, plan),
                Admission::Contested(id) => {
                    self.tally.elsewhere += 1;
                    self.feed.park(CONTESTED, id);
                }
            }
        }
        self.feed.store(&self.desk.ledger)?;
        if let Some(end) = end {
            if end.is_ok() {
                self.desk.intake.complete(&self.desk.ledger)?;
            }
            self.list_end = Some(end);
            *self.counters.tally.lock() = self.tally;
            self.counters.is_listed.store(true, SeqCst);
        }
        if is_small {
            self.hand_out();
            std::thread::sleep(LINGER);
        }
        Ok(())
    }

    fn refill(&mut self, host: &str) -> Result<()> {
        let (ids, seats): (Vec<ItemId>, Vec<Seat>) = self.feed.refill(&self.desk.ledger, host)?.into_iter().unzip();
        let mut seats = seats.into_iter();
        for neighbours in ids.chunk_by(|id, next| id + 1 == *next) {
            let entries = self.desk.ledger.entries_from(neighbours[0], neighbours.len())?;
            if !entries.iter().map(|entry| &entry.id).eq(neighbours) {
                return Err(rusqlite::Error::QueryReturnedNoRows);
            }
            for (entry, seat) in entries.into_iter().zip(&mut seats) {
                match Plan::of_entry(&entry) {
                    Ok(plan) => self.prepare(entry, plan, seat),
                    Err(cause) => self.record(entry.id, Settlement::Failed(cause))?,
                }
            }
        }
        Ok(())
    }

    fn queue(&mut self, entry: Entry, plan: Plan) {
        if let Some(seat) = self.feed.offer(plan.sources[0].host().as_str(), entry.id) {
            self.prepare(entry, plan, seat);
        }
    }

    fn prepare(&mut self, entry: Entry, plan: Plan, seat: Seat) {
        let Plan { name, sources, headers, checksum } = plan;
        let is_free = self.was_empty && entry.size.is_none();
        let occupant =
            if is_free { Occupant::Nobody } else { self.desk.folder.occupant(name.as_str(), entry.written()) };
        let is_known = match occupant {
            Occupant::Ours(_) => true,
            Occupant::Foreign(stamp) => entry.modified.is_none() && entry.size == Some(stamp.size),
            Occupant::Nobody | Occupant::NotAFile => false,
        };
        self.tasks.push(Task {
            id: entry.id,
            target: Target { name, occupant },
            is_derived: entry.is_derived && !self.desk.keep_paths,
            // A checksum says more than the server's word that nothing has changed.
            have: entry.version().filter(|_| is_known && checksum.is_none()),
            checkpoint: entry.checkpoint(),
            sources,
            headers,
            checksum,
            seat: Some(seat),
        });
    }

    fn hand_out(&mut self) {
        if let Some(run) = self.run.as_ref().filter(|_| !self.tasks.is_empty()) {
            self.desk.under_way.fetch_add(self.tasks.len() as u64, SeqCst);
            self.desk.dispatcher.take(run, self.tasks.drain(..));
        }
    }

    /// Counts what the other run has finished, and takes over what it has failed at or left.
    fn look_at_contested(&mut self) -> Result<()> {
        let (mut looked, mut has_moved) = (0, false);
        while let Some(chunk) = if looked < 2048 { self.desk.ledger.pop_chunk(CONTESTED)? } else { None } {
            looked += chunk.len();
            for id in chunk {
                let entry = self.desk.ledger.entry(id)?;
                if self.desk.ledger.is_taken(&entry) {
                    self.feed.park(CONTESTED, id);
                    continue;
                }
                (self.tally.elsewhere, self.was_empty, has_moved) = (self.tally.elsewhere - 1, false, true);
                if self.desk.intake.is_there(&entry) {
                    self.count_done(&entry.name, entry.size.unwrap_or_default(), true);
                    continue;
                }
                self.desk.ledger.take(&entry, false)?;
                match Plan::of_entry(&entry) {
                    Ok(plan) => self.queue(entry, plan),
                    Err(cause) => self.record(id, Settlement::Failed(cause))?,
                }
            }
        }
        self.poll_at = Instant::now() + if has_moved && looked >= 2048 { Duration::ZERO } else { CONTEST_POLL };
        self.feed.store(&self.desk.ledger)
    }

    fn record(&mut self, id: ItemId, settlement: Settlement) -> Result<()> {
        self.desk.ledger.settle(id, &settlement)?;
        match settlement {
            Settlement::Saved { name, stamp, .. } => self.count_done(name.as_str(), stamp.size, false),
            Settlement::Kept { target, .. } => {
                self.count_done(target.name.as_str(), target.occupant.size().unwrap_or_default(), true)
            }
            Settlement::Failed(cause) => {
                let Entry { name, is_derived, listing, .. } = self.desk.ledger.entry(id)?;
                let place = self.desk.ledger.place(&listing)?;
                self.count_failure(Failure::new(place, &listing.url, Some(name).filter(|_| !is_derived), cause));
            }
        }
        Ok(())
    }

    fn count_done(&mut self, name: &str, bytes: u64, kept: bool) {
        self.tally.done += 1;
        self.tally.kept += u64::from(kept);
        self.tally.bytes += bytes;
        self.tell(|| Event::Done { name: name.into(), bytes, kept });
    }

    fn count_failure(&mut self, failure: Failure) {
        self.tally.failed += 1;
        self.tell(|| Event::Failed(failure));
    }
}
