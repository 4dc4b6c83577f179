//! The command that prunes a folder after rows have left its list, and its promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use haul_engine::{CauseKind, Error, Event, Item, Progress, PruneLimit, PruneRefusal};
use parking_lot::Mutex;

use crate::disk::{FileChange, ROOT, join};
use crate::executor::Process;
use crate::fault::{DiskCall, Fault, Moment, Trap};
use crate::list::Fate;
use crate::random::Random;
use crate::scenario::{self, Download, RunPlan};
use crate::trace::{Situation, Violation, require};
use crate::web::{FileId, Intent, SizeClass, noise};
use crate::world::{Durability, FOLDER, STATE_FOLDER, World};

const LISTED_STAYS: &str = "pruning leaves the file of every row that is still listed";
const EDITED_STAYS: &str = "pruning leaves a file that was edited";
const ONLY_WHEN_SAFE: &str = "nothing is pruned after a broken list or above the limit";
const PRUNED_IS_GONE: &str = "a file that was reported pruned stays gone";
const NOTHING_IS_LEFT: &str = "in the end no file is left of a row that has left the list";

/// No file but an empty one is shorter, so an edit keeps the length.
const EDITED_BYTES: usize = 16;

/// What is wrong with a run's list or limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    None,
    MalformedRow,
    BrokenList,
    LimitOfZero,
}

struct PruneCommand {
    world: Arc<World>,
    /// The indexes of the rows that stay in the list.
    staying: Vec<usize>,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct History {
    /// The name of each row that was reported done, by its index.
    done: BTreeMap<usize, String>,
    pruned: BTreeSet<String>,
    /// What the user has made of some files, by name.
    edited: BTreeMap<String, Vec<u8>>,
    /// Whether the first run came to its end. If not, a power cut may take records that no later list brings back.
    is_all_recorded: bool,
}

/// Downloads the whole list, takes rows out of it, and then plays the usual scenario with `--prune`.
pub(crate) fn play(world: &Arc<World>, random: &mut Random) -> Result<(), Violation> {
    let percent = random.pick(&[0, 50, 50, 80]);
    // A row that repeats another, or fails for another's name, would take that one's place.
    let may_stay = |fate| matches!(fate, Fate::Saved(_) | Fate::Fails(CauseKind::Status(_)));
    let rows = world.list.rows.iter().enumerate();
    let staying = rows.filter(|(_, row)| may_stay(row.fate) && random.chance(percent)).map(|(index, _)| index);
    let command = PruneCommand { world: world.clone(), staying: staying.collect(), history: Arc::default() };
    command.download_whole_list(random)?;
    command.edit_files(random);
    scenario::play(world, command, random)
}

impl PruneCommand {
    fn download_whole_list(&self, random: &mut Random) -> Result<(), Violation> {
        let machine = &self.world.machine;
        let kill = Trap::after(DiskCall::Rename, Fault::Kill, random.within(0..self.world.list.rows.len()));
        let process = machine.start_process(Vec::from_iter(random.chance(20).then_some(kill)));
        let world = self.world.clone();
        let history = self.history.clone();
        let running = process.clone();
        let main = async move {
            let job = world.downloader(&running, Intent::Fetch).job(world.folder());
            let mut builder = job.state(world.machine.ledger_path()).sync(world.durability == Durability::Synced);
            let mut events = builder.events();
            let ended = builder.start(world.list.items()).expect("nothing is wrong with the disk").into_future();
            while let Some(event) = events.recv().await {
                if let Event::Done { id, name, .. } = event {
                    history.lock().done.insert(id.index() as usize, name);
                }
            }
            let has_ended = ended.await.is_ok();
            history.lock().is_all_recorded = has_ended;
            world.machine.exit(&running);
        };
        machine.queue.spawn(&process, main.boxed());
        machine.run().map(drop)
    }

    /// Edits some files whose rows leave. Half of the edits keep the file's time.
    fn edit_files(&self, random: &mut Random) {
        let World { machine, list, .. } = &*self.world;
        for (name, _) in self.leaving_files() {
            if list.is_foreign(&name) || !random.chance(15) {
                continue;
            }
            let mut storage = machine.storage.lock();
            let inode = storage.volume.find(ROOT, &join(FOLDER, &name)).expect("a done file is there");
            let file = storage.volume.file(inode).expect("it is no folder");
            file.change(FileChange::Write { offset: 0, bytes: noise(EDITED_BYTES, random) });
            if random.chance(50) {
                file.change(FileChange::modified(machine.clock.time_of_day()));
            }
            file.sync();
            machine.trace.headline(format_args!("the user edits {name}"));
            machine.trace.reach(Situation::EditedFile);
            self.history.lock().edited.insert(name, file.current.bytes.clone());
        }
    }

    /// The done files of the rows that leave. Empty ones are left out, since nothing tells whose they are.
    fn leaving_files(&self) -> Vec<(String, FileId)> {
        let history = self.history.lock();
        let leaves = |(index, file): &(usize, FileId)| {
            !self.staying.contains(index) && self.world.web.file(*file).size != SizeClass::Empty
        };
        let with_name = |(index, file)| Some((history.done.get(&index)?.clone(), file));
        self.world.list.to_save().filter(leaves).filter_map(with_name).collect()
    }

    fn is_there(&self, name: &str, file: FileId) -> bool {
        self.world.read(name).is_some_and(|bytes| self.world.web.file(file).version_of(&bytes).is_some())
    }

    fn items(&self, flaw: Flaw, random: &mut Random) -> Vec<Result<Item, &'static str>> {
        let mut items = Vec::from_iter(self.staying.iter().map(|&index| Ok(self.world.list.rows[index].item.clone())));
        let position = random.within(0..items.len().max(1));
        match (flaw, items.get_mut(position)) {
            (Flaw::MalformedRow, Some(Ok(item))) => item.problem = Some("the row is malformed".into()),
            (Flaw::BrokenList, _) => items.insert(position, Err("the list breaks off")),
            _ => {}
        }
        items
    }

    fn check_event(&self, process: &Process, event: Event, flaw: Flaw) -> Result<(), Violation> {
        let trace = &self.world.machine.trace;
        trace.detail(format_args!("{process}: {event:?}"));
        match event {
            Event::Done { id, name, .. } => {
                self.history.lock().done.insert(self.staying[id.index() as usize], name);
            }
            Event::Pruned { name, .. } => {
                require!(matches!(flaw, Flaw::None | Flaw::MalformedRow), ONLY_WHEN_SAFE, "{name} was, with {flaw:?}");
                trace.reach(Situation::Prune);
                self.history.lock().pruned.insert(name);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_end(&self, process: &Process, ended: Result<Progress, Error>, flaw: Flaw) -> Result<(), Violation> {
        let World { machine, web, .. } = &*self.world;
        match ended {
            Ok(_) => Ok(()),
            Err(Error::List(_)) if flaw == Flaw::BrokenList => Ok(()),
            Err(Error::NotPruned(PruneRefusal::TooMany { .. })) if flaw == Flaw::LimitOfZero => Ok(()),
            // Only a round with faults has two runs.
            Err(Error::NotPruned(PruneRefusal::OtherRun)) if web.has_faults() => Ok(()),
            Err(Error::Cancelled) => machine.check_cancelled(process),
            Err(error) => machine.check_stopped(process, &error),
        }
    }
}

impl Download for PruneCommand {
    async fn run(&self, RunPlan { process, intent, mut random }: RunPlan) -> Result<(), Violation> {
        let World { machine, web, durability, .. } = &*self.world;
        let flaws =
            [Flaw::None, Flaw::None, Flaw::MalformedRow, Flaw::MalformedRow, Flaw::BrokenList, Flaw::LimitOfZero];
        let flaw = if web.has_faults() { random.pick(&flaws) } else { Flaw::None };
        machine.trace.headline(format_args!("{process} prunes all but {:?}, with the flaw {flaw:?}", self.staying));
        let limit = if flaw == Flaw::LimitOfZero { PruneLimit::Files(0) } else { PruneLimit::Percent(100.0) };
        let mut builder = self.world.downloader(&process, intent).job(self.world.folder()).prune(limit);
        let mut events = builder.events();
        let builder = builder.state(machine.ledger_path()).sync(*durability == Durability::Synced);
        let job = match builder.update(intent == Intent::Update).try_start(self.items(flaw, &mut random)) {
            Ok(job) => job,
            Err(error) => return machine.check_stopped(&process, &error),
        };
        let monitor = job.monitor();
        // Dropping a job would block, which dropping its future does not.
        let ended = job.into_future();
        machine.on_interrupt(&process, move || monitor.cancel());
        while let Some(event) = events.recv().await {
            self.check_event(&process, event, flaw)?;
            machine.pass(&process, Moment::Ending);
        }
        self.check_end(&process, ended.await, flaw)
    }

    fn own_traps(&self, crash: Fault, random: &mut Random) -> Vec<Trap> {
        let trap = Trap::after(DiskCall::Prune, random.pick(&[crash, Fault::Kill]), random.within(0..3));
        Vec::from_iter(random.chance(50).then_some(trap))
    }

    fn check_output(&self) -> Result<(), Violation> {
        // This also finds any change to a file that haul did not write.
        self.world.written_names()?;
        let leaving = self.leaving_files();
        let history = self.history.lock();
        for (index, file) in self.world.list.to_save().filter(|(index, _)| self.staying.contains(index)) {
            if let Some(name) = history.done.get(&index) {
                require!(self.is_there(name, file), LISTED_STAYS, "{name} is gone");
            }
        }
        for (name, bytes) in &history.edited {
            require!(self.world.read(name).as_ref() == Some(bytes), EDITED_STAYS, "{name} is gone");
        }
        for (name, file) in leaving.iter().filter(|(name, _)| history.pruned.contains(name)) {
            require!(!self.is_there(name, *file), PRUNED_IS_GONE, "{name} is back");
        }
        Ok(())
    }

    fn check_complete(&self, _: Intent) -> Result<(), Violation> {
        if !self.history.lock().is_all_recorded {
            return Ok(());
        }
        for (name, file) in self.leaving_files() {
            require!(self.world.list.is_foreign(&name) || !self.is_there(&name, file), NOTHING_IS_LEFT, "{name} is");
        }
        let parts =
            Vec::from_iter(self.world.written_names()?.into_iter().filter(|name| name.starts_with(STATE_FOLDER)));
        require!(!self.staying.is_empty() || parts.is_empty(), NOTHING_IS_LEFT, "there are {parts:?}");
        Ok(())
    }
}
