//! The command that downloads into a folder, and its promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::FutureExt;
use haul_engine::{CauseKind, Error, Event, Handle, ItemId, Progress};
use parking_lot::Mutex;

use crate::disk::{StoredCheckpoint, join};
use crate::executor::Process;
use crate::fault::Moment;
use crate::list::Fate;
use crate::random::Random;
use crate::scenario::{DONE_STAYS, Download, EVERY_ROW_ONCE, ONE_ENDING, RunPlan, WHOLE_FILES};
use crate::trace::{Situation, Violation, require};
use crate::web::{FileId, Intent};
use crate::world::{Durability, FOLDER, STATE_FOLDER, World};

const OWN_FILE: &str = "no record that may survive a power cut points at another item's file";
const CHECKPOINT_HOLDS: &str = "the bytes that a checkpoint names survive a power cut";

pub(crate) struct FolderCommand {
    world: Arc<World>,
    /// What runs have reported as done, by row.
    done: Mutex<BTreeMap<usize, DoneFile>>,
    has_updated: AtomicBool,
}

struct DoneFile {
    name: String,
    file: FileId,
    /// The earliest version that fits the report.
    version: usize,
}

/// What the events of one run add up to.
#[derive(Default)]
struct EventCounts {
    ended: BTreeSet<usize>,
    /// The done rows whose files haul did not write.
    found: Vec<usize>,
    done: u64,
    kept: u64,
    bytes: u64,
    failed: u64,
    repeated: u64,
}

impl FolderCommand {
    pub(crate) fn new(world: &Arc<World>) -> Self {
        Self { world: world.clone(), done: Mutex::default(), has_updated: false.into() }
    }

    /// Pauses, resumes and reorders some items while the job runs.
    fn steer(&self, process: &Arc<Process>, handle: &Handle, random: &mut Random) {
        for _ in 0..random.within(1..6) {
            let machine = self.world.machine.clone();
            let handle = handle.clone();
            let paused = ItemId::new(random.within(0..self.world.list.rows.len()) as u64);
            let hurried = ItemId::new(random.within(0..self.world.list.rows.len()) as u64);
            let wait = random.millis(1..2000);
            let pause = random.millis(1..8000);
            let steps = async move {
                machine.clock.sleep(wait).await;
                machine.trace.detail(format_args!("pause {paused:?}, and move {hurried:?} to the front"));
                handle.pause(paused);
                handle.move_to_front(hurried);
                machine.clock.sleep(pause).await;
                machine.trace.detail(format_args!("resume {paused:?}"));
                machine.trace.reach(Situation::Pause);
                handle.resume(paused);
            };
            self.world.machine.queue.spawn(process, steps.boxed());
        }
    }

    fn check_event(&self, process: &Process, event: Event, counts: &mut EventCounts) -> Result<(), Violation> {
        let trace = &self.world.machine.trace;
        let index = match event {
            Event::Done { id, name, bytes, kept, crc32, .. } => {
                let index = id.index() as usize;
                trace.detail(format_args!("{process}: row {index} is done as {name}, {bytes} bytes, kept: {kept}"));
                if self.world.list.is_foreign(&name) {
                    counts.found.push(index);
                }
                self.check_done(index, name, bytes, crc32)?;
                counts.done += 1;
                counts.kept += u64::from(kept);
                counts.bytes += bytes;
                index
            }
            Event::Failed(failure) => {
                let index = failure.id.index() as usize;
                trace.detail(format_args!("{process}: row {index} failed: {}", failure.cause));
                self.world.check_failure(index, failure.cause.kind())?;
                if failure.cause.kind() == CauseKind::Exists {
                    trace.reach(Situation::ForeignFile);
                }
                counts.failed += 1;
                index
            }
            Event::Repeated { id, .. } => {
                let index = id.index() as usize;
                let fate = self.world.list.rows[index].fate;
                require!(matches!(fate, Fate::Repeats(_)), ONE_ENDING, "row {index}, {fate:?}, counted as a repeat");
                counts.repeated += 1;
                index
            }
            other => return Err(Violation::new("no run has cause for a warning", format!("there was {other:?}"))),
        };
        require!(counts.ended.insert(index), ONE_ENDING, "row {index} ended twice");
        Ok(())
    }

    fn check_done(&self, index: usize, name: String, size: u64, crc32: Option<u32>) -> Result<(), Violation> {
        let row = &self.world.list.rows[index];
        let Fate::Saved(file) = row.fate else {
            return Err(Violation::new(ONE_ENDING, format!("row {index}, {:?}, was reported done", row.fate)));
        };
        require!(row.may_be_called(&name), ONE_ENDING, "row {index} was saved as {name}, not as {}", row.name);
        let is_reported =
            |bytes: &[u8]| bytes.len() as u64 == size && crc32.is_none_or(|crc| crc == crc32fast::hash(bytes));
        let Some(version) = self.world.web.file(file).versions.iter().position(|version| is_reported(&version.bytes))
        else {
            return Err(Violation::new(WHOLE_FILES, format!("{name} was reported with a size and CRC that none has")));
        };
        if name != row.name && row.item.url.ends_with("/download") {
            self.world.machine.trace.reach(Situation::ContestedName);
        }
        let mut done = self.done.lock();
        if let Some(earlier) = done.get(&index) {
            require!(earlier.name == name, DONE_STAYS, "row {index} moved from {} to {name}", earlier.name);
        }
        let version = done.get(&index).map_or(version, |earlier| earlier.version.max(version));
        let reported = DoneFile { name, file, version };
        self.check_still_there(&reported)?;
        done.insert(index, reported);
        if !self.world.list.is_foreign(&row.name) {
            self.world.web.mark_finished(file);
        }
        Ok(())
    }

    fn version_on_disk(&self, name: &str, file: FileId) -> Option<usize> {
        self.world.web.file(file).version_of(&self.world.read(name)?)
    }

    fn check_still_there(&self, DoneFile { name, file, version }: &DoneFile) -> Result<(), Violation> {
        let found = self.version_on_disk(name, *file);
        require!(found >= Some(*version), DONE_STAYS, "{name} had version {version} and now has {found:?}");
        Ok(())
    }

    fn check_counts(&self, progress: &Progress, counts: &EventCounts) -> Result<(), Violation> {
        let rows = self.world.list.rows.len();
        require!(counts.ended.len() == rows, ONE_ENDING, "of {rows} rows only {:?} ended", counts.ended);
        let EventCounts { done, kept, bytes, failed, repeated, .. } = *counts;
        let told = [done + failed, done, kept, bytes, failed, repeated];
        let counted =
            [progress.total, progress.done, progress.kept, progress.bytes, progress.failed, progress.repeated];
        require!(told == counted, ONE_ENDING, "the events come to {told:?}, and the job to {progress:?}");
        // Only the ledger knows that a file which haul found in the folder is done, and it is synced when a run ends.
        for index in &counts.found {
            self.world.web.mark_finished(self.done.lock()[index].file);
        }
        Ok(())
    }

    /// Whether this is the part of an update that was broken off, which a run that is no update must leave for the next.
    fn is_left_for_update(&self, name: &str) -> bool {
        let checkpoints = self.world.machine.storage.lock().ledger.checkpoints().unwrap_or_default();
        let is_part = |checkpoint: &StoredCheckpoint| name.rsplit('/').next() == Some(&checkpoint.file);
        self.has_updated.load(Relaxed) && checkpoints.iter().any(is_part)
    }

    fn check_records(&self) -> Result<(), Violation> {
        let items = self.world.machine.storage.lock().ledger.done_items();
        for (name, url) in items.map_err(|error| Violation::new(OWN_FILE, error.to_string()))? {
            let is_own = |(_, file)| self.version_on_disk(&name, file).is_some();
            let holds = self.world.read(&name).is_none() || self.world.list.find_to_save(&url).is_some_and(is_own);
            require!(holds, OWN_FILE, "{url} is recorded under {name}");
        }
        Ok(())
    }

    fn check_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), Violation> {
        let storage = self.world.machine.storage.lock();
        let parts = join(FOLDER, STATE_FOLDER);
        let is_part = |path: &str| path.starts_with(&parts) && path.rsplit('/').next() == Some(&checkpoint.file);
        // The part may have been finished or discarded since the checkpoint.
        if storage.vacated.iter().any(|path| is_part(path)) {
            return Ok(());
        }
        let files = storage.volume.files();
        let Some((path, bytes)) = files.iter().find(|(path, _)| is_part(path)) else {
            return Err(Violation::new(CHECKPOINT_HOLDS, format!("the part {} is gone", checkpoint.file)));
        };
        for extent in &checkpoint.extents {
            let found = bytes.get(extent.range.clone()).map(crc32fast::hash);
            require!(found == Some(extent.crc), CHECKPOINT_HOLDS, "{path} has lost {:?}", extent.range);
        }
        self.world.machine.trace.reach(Situation::SurvivingCheckpoint);
        Ok(())
    }
}

impl Download for FolderCommand {
    async fn run(&self, RunPlan { process, intent, mut random }: RunPlan) -> Result<(), Violation> {
        let World { machine, list, durability, .. } = &*self.world;
        self.has_updated.fetch_or(intent == Intent::Update, Relaxed);
        let mut builder = self.world.downloader(&process, intent).job(self.world.folder());
        let mut events = builder.events();
        let builder = builder.state(machine.ledger_path()).sync(*durability == Durability::Synced);
        let mut counts = EventCounts::default();
        let ended = match builder.update(intent == Intent::Update).start(list.items()) {
            Ok(job) => {
                let monitor = job.monitor();
                let handle = job.handle();
                // Dropping a job would block, which dropping its future does not.
                let ended = job.into_future();
                machine.on_interrupt(&process, move || monitor.cancel());
                if random.chance(20) {
                    self.steer(&process, &handle, &mut random);
                }
                drop(handle);
                while let Some(event) = events.recv().await {
                    self.check_event(&process, event, &mut counts)?;
                    machine.pass(&process, Moment::Ending);
                }
                ended.await
            }
            Err(error) => Err(error),
        };
        match ended {
            Ok(progress) => {
                machine
                    .trace
                    .headline(format_args!("{process} ends: {} done, {} failed", progress.done, progress.failed));
                self.check_counts(&progress, &counts)
            }
            Err(Error::Cancelled) => machine.check_cancelled(&process),
            Err(error) => machine.check_stopped(&process, &error),
        }
    }

    fn check_output(&self) -> Result<(), Violation> {
        for name in self.world.written_names()?.iter().filter(|name| !name.starts_with(STATE_FOLDER)) {
            let list = &self.world.list;
            let mut candidates = list.to_save().filter(|(index, _)| list.rows[*index].may_be_called(name));
            let is_whole = candidates.any(|(_, file)| self.version_on_disk(name, file).is_some());
            require!(is_whole, WHOLE_FILES, "{name} holds bytes that no server had for that name");
        }
        // Reading the ledger is slow, and only a move gives one item's name to another's file.
        if self.world.durability == Durability::Synced && self.world.machine.trace.has_reached(Situation::Move) {
            self.check_records()?;
        }
        self.done.lock().values().try_for_each(|done| self.check_still_there(done))
    }

    fn check_after_power_cut(&self) -> Result<(), Violation> {
        let checkpoints = self.world.machine.storage.lock().ledger.checkpoints();
        let checkpoints = checkpoints.map_err(|error| Violation::new(CHECKPOINT_HOLDS, error.to_string()))?;
        checkpoints.iter().try_for_each(|checkpoint| self.check_checkpoint(checkpoint))
    }

    fn check_complete(&self, intent: Intent) -> Result<(), Violation> {
        let done = self.done.lock();
        let mut names = BTreeSet::new();
        for (index, file) in self.world.list.to_save() {
            let Some(DoneFile { name, .. }) = done.get(&index) else {
                return Err(Violation::new(EVERY_ROW_ONCE, format!("row {index} is not done")));
            };
            require!(names.insert(name.to_lowercase()), EVERY_ROW_ONCE, "two rows are called {name}");
            let latest = self.world.web.file(file).versions.len() - 1;
            let found = self.version_on_disk(name, file);
            require!(
                intent == Intent::Fetch || found == Some(latest),
                "an update leaves the latest version of every file",
                "{name} has version {found:?}, not {latest}"
            );
        }
        for name in self.world.written_names()? {
            let is_row = done.values().any(|done| done.name == name);
            require!(
                is_row || intent == Intent::Fetch && self.is_left_for_update(&name),
                EVERY_ROW_ONCE,
                "{name} is left over"
            );
        }
        Ok(())
    }
}
