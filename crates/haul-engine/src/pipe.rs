//! Bytes that leave in order for a writer, although their ranges arrive side by side.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::Item;
use parking_lot::Mutex;

use crate::Error;
use crate::clerk::Listener;
use crate::clerk::rows::Row;
use crate::disk::commit::Commit;
use crate::disk::hash::Hasher;
use crate::drive::{Dispatcher, Run};
use crate::progress::{Event, Failure};
use crate::task::{Note, Occupant, Settlement, Target, Task};

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Only the writer's thread uses it.
pub(crate) struct Pipe(Mutex<State>);

struct State {
    output: Box<dyn Write + Send>,
    written: u64,
    /// Bytes that came before their turn. The range plan keeps them within its look-ahead.
    early: BTreeMap<u64, Vec<u8>>,
    hasher: Option<Hasher>,
}

impl Pipe {
    pub(crate) fn new(output: Box<dyn Write + Send>) -> Self {
        Self(Mutex::new(State { output, written: 0, early: BTreeMap::new(), hasher: None }))
    }

    pub(crate) fn fault(cause: io::Error) -> Error {
        Error::disk("write to", "the output")(cause)
    }

    /// Starts a file.
    pub(crate) fn begin(&self, algorithm: Option<Algorithm>) {
        let mut state = self.0.lock();
        (state.written, state.hasher) = (0, algorithm.map(Hasher::new));
        state.early.clear();
    }

    pub(crate) fn write(&self, offset: u64, data: Bytes) -> io::Result<()> {
        let mut state = self.0.lock();
        if offset != state.written {
            // A copy, since the piece may be a small part of a large buffer.
            state.early.insert(offset, data.to_vec());
            return Ok(());
        }
        let mut next = Some(data);
        while let Some(data) = next {
            state.output.write_all(&data)?;
            state.hasher.iter_mut().for_each(|hasher| hasher.update(&data));
            let written = state.written + data.len() as u64;
            (state.written, next) = (written, state.early.remove(&written).map(Bytes::from));
        }
        state.output.flush()
    }

    /// Ends a file that should have had `size` bytes, and returns its checksum.
    pub(crate) fn end(&self, size: u64) -> io::Result<Option<Checksum>> {
        let state = self.0.lock();
        if state.written != size {
            return Err(io::Error::other("not all that was received has been written"));
        }
        Ok(state.hasher.as_ref().map(Hasher::checksum))
    }
}

/// Sends a job's items down its pipe one after another, in place of a clerk.
pub(crate) struct Pump {
    pub(crate) run: Arc<Run>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) endings: Receiver<Commit>,
    pub(crate) notes: Receiver<Note>,
    pub(crate) listener: Option<Listener>,
}

impl Pump {
    /// It does not wait for the writer when it stops, since that may be stuck behind a reader that has paused.
    pub(crate) fn work(mut self, items: Receiver<Result<Item, Error>>) -> Result<(), Error> {
        let mut result = Ok(true);
        // After a failure the output has a hole, so nothing more may follow.
        while let Ok(true) = result {
            result = match items.recv_timeout(LOOK_EVERY) {
                Ok(item) => item.and_then(|item| self.send(item)),
                Err(RecvTimeoutError::Timeout) => self.read_notes().map(|()| true),
                Err(RecvTimeoutError::Disconnected) => break,
            };
        }
        self.run.counters.is_listed.store(true, SeqCst);
        self.run.stop.store(true, SeqCst);
        self.dispatcher.withdraw();
        result.map(drop)
    }

    fn tell(&mut self, event: Event) {
        self.listener.iter_mut().for_each(|listener| listener(event.clone()));
    }

    /// Returns whether the item came through whole.
    fn send(&mut self, item: Item) -> Result<bool, Error> {
        let Row { place, given_name, listing, plan } = Row::check(item, false);
        self.run.counters.tally.lock().total += 1;
        let settlement = match plan {
            Ok(plan) => {
                let target = Target { name: plan.name, occupant: Occupant::Nobody };
                let (sources, headers, checksum) = (plan.sources, plan.headers, plan.checksum);
                let task = Task {
                    id: 0,
                    target,
                    is_derived: false,
                    sources,
                    headers,
                    checksum,
                    have: None,
                    checkpoint: None,
                    seat: None,
                };
                self.dispatcher.take(&self.run, [task].into_iter());
                self.wait()?
            }
            Err(cause) => Settlement::Failed(cause),
        };
        let mut tally = self.run.counters.tally.lock();
        let event = match settlement {
            Settlement::Failed(cause) => Event::Failed(Failure::new(place, &listing.url, given_name, cause)),
            Settlement::Saved { name, stamp, .. } => {
                Event::Done { name: name.to_string(), bytes: stamp.size, kept: false }
            }
            Settlement::Kept { target, .. } => Event::Done { name: target.name.to_string(), bytes: 0, kept: true },
        };
        let is_whole = !matches!(event, Event::Failed(_));
        match event {
            Event::Done { bytes, .. } => (tally.done, tally.bytes) = (tally.done + 1, tally.bytes + bytes),
            _ => tally.failed += 1,
        }
        drop(tally);
        self.tell(event);
        Ok(is_whole)
    }

    fn read_notes(&mut self) -> Result<(), Error> {
        while let Ok(note) = self.notes.try_recv() {
            match note {
                Note::Stop(error) => return Err(error),
                Note::Warning(warning) => self.tell(Event::Warning(warning)),
                _ => {}
            }
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<Settlement, Error> {
        loop {
            let ending = self.endings.recv_timeout(LOOK_EVERY);
            self.read_notes()?;
            if let Ok(Commit::Settle(_, settlement)) = ending {
                return Ok(*settlement);
            }
        }
    }
}
