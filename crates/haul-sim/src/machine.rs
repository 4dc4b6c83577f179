//! The simulated machine: its processes, its storage, and the faults that strike them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rustix::io::Errno;
use tempfile::TempDir;

use crate::clock::Clock;
use crate::disk::{InodeId, LedgerFolder, Volume};
use crate::executor::{EVERY_RUN_ENDS, Process, TaskQueue};
use crate::fault::{DiskCall, Fault, Moment, Trap};
use crate::random::Random;
use crate::trace::{Situation, Trace, Violation, require};

const TRUE_ENDING: &str = "a run stops early only if it is cancelled or the disk is full";
/// Far more than the three minutes for which haul waits for a host that fails.
const LONGEST_RUN: Duration = Duration::from_secs(3600);
/// Far more than any run has needed. It ends a busy loop before the time limit would.
const MOST_STEPS: u32 = 1_000_000;
/// How many moments in a hundred the ledger's unsynced commits are written back at. Each costs a copy of its files.
const WRITE_BACK_PERCENT: u32 = 1;

pub(crate) struct Machine {
    pub(crate) clock: Arc<Clock>,
    pub(crate) trace: Arc<Trace>,
    pub(crate) queue: Arc<TaskQueue>,
    pub(crate) storage: Mutex<Storage>,
    /// Whether the file system can be synced in one call, as on Linux.
    pub(crate) has_sync_all: bool,
    pub(crate) has_attributes: bool,
    /// The real folder of the ledger. The volume seems to be mounted here too.
    scratch: TempDir,
    state: Mutex<MachineState>,
}

pub(crate) struct Storage {
    pub(crate) volume: Volume,
    pub(crate) ledger: LedgerFolder,
    /// The process that has locked each file.
    pub(crate) locks: BTreeMap<InodeId, Arc<Process>>,
    /// The paths whose files a run has renamed or removed.
    pub(crate) vacated: BTreeSet<String>,
    pub(crate) random: Random,
    full_until: Duration,
}

#[derive(Default)]
struct MachineState {
    /// The processes whose tasks have not been dropped yet.
    processes: Vec<Arc<Process>>,
    /// By the number of the process.
    traps: BTreeMap<u32, Vec<Trap>>,
    struck: Vec<Fault>,
}

impl Machine {
    pub(crate) fn new(random: &mut Random) -> Arc<Self> {
        let builder = tempfile::Builder::new().prefix("haul-sim").clone();
        let scratch = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir()).expect("a scratch folder");
        let clock = Clock::new();
        let storage = Storage {
            volume: Volume::new(),
            ledger: LedgerFolder::create(scratch.path().join("state")),
            locks: BTreeMap::new(),
            vacated: BTreeSet::new(),
            random: random.fork(),
            full_until: Duration::ZERO,
        };
        Arc::new(Self {
            trace: Trace::new(clock.clone()),
            queue: TaskQueue::new(clock.clone(), random.fork()),
            clock,
            storage: Mutex::new(storage),
            has_sync_all: random.chance(70),
            has_attributes: random.chance(70),
            scratch,
            state: Mutex::default(),
        })
    }

    /// Where the volume is mounted.
    pub(crate) fn mount(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn ledger_path(&self) -> PathBuf {
        self.storage.lock().ledger.path().into()
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        self.clock.elapsed() < self.storage.lock().full_until
    }

    /// Makes a process, which lives until it [exits](Self::exit) or one of the `traps` ends it.
    pub(crate) fn start_process(self: &Arc<Self>, traps: Vec<Trap>) -> Arc<Process> {
        let process = self.queue.new_process();
        let mut state = self.state.lock();
        state.processes.push(process.clone());
        for trap in &traps {
            if let moment @ Moment::Elapsed(time) = trap.moment {
                let machine = self.clone();
                let victim = process.clone();
                self.queue.spawn(&process, self.clock.sleep(time).map(move |()| machine.pass(&victim, moment)).boxed());
            }
        }
        state.traps.insert(process.number, traps);
        process
    }

    pub(crate) fn exit(&self, process: &Process) {
        process.end();
        self.storage.lock().ledger.handle_exit();
    }

    /// Has `cancel` called if the process is interrupted.
    pub(crate) fn on_interrupt(&self, process: &Arc<Process>, cancel: impl FnOnce() + Send + 'static) {
        let interrupted = process.clone();
        let handler = async move {
            interrupted.interrupt.notified().await;
            cancel();
        };
        self.queue.spawn(process, handler.boxed());
    }

    /// Checks that a run which ended as cancelled may have been.
    pub(crate) fn check_cancelled(&self, process: &Process) -> Result<(), Violation> {
        self.trace.headline(format_args!("{process} ends as cancelled"));
        self.trace.reach(Situation::Cancel);
        require!(self.state.lock().struck.contains(&Fault::Cancel), TRUE_ENDING, "{process} was not cancelled");
        Ok(())
    }

    /// Checks that a run which ended with an error has met a full disk, and says so.
    pub(crate) fn check_stopped(&self, process: &Process, error: &dyn fmt::Display) -> Result<(), Violation> {
        let error = error.to_string();
        self.trace.headline(format_args!("{process} stops: {error}"));
        self.trace.reach(Situation::FullDisk);
        let was_full = self.state.lock().struck.iter().any(|fault| matches!(fault, Fault::FullDisk(_)));
        let says_full = error.contains(&io::Error::from(Errno::NOSPC).to_string());
        require!(was_full && says_full, TRUE_ENDING, "{process} stopped with `{error}`");
        Ok(())
    }

    /// Notes that a process has come to a moment. If that kills it, this does not return.
    pub(crate) fn pass(&self, process: &Process, moment: Moment) {
        process.die_if_caught();
        // Unwinding out of a destructor during a panic would abort the test.
        if !process.is_alive() || std::thread::panicking() {
            return;
        }
        let mut storage = self.storage.lock();
        // A move is when an old record can come to point at the wrong file.
        if storage.random.chance(WRITE_BACK_PERCENT) || moment == Moment::Before(DiskCall::Move) {
            storage.ledger.write_back();
        }
        drop(storage);
        if let Some(fault) = self.spring_trap(process, moment) {
            self.trace.headline(format_args!("{fault:?} strikes {process} at {moment:?}"));
            if moment == Moment::After(DiskCall::Prune) {
                self.trace.reach(Situation::CrashInPruning);
            }
            self.strike(process, fault);
        }
    }

    fn spring_trap(&self, process: &Process, moment: Moment) -> Option<Fault> {
        let mut state = self.state.lock();
        let traps = state.traps.get_mut(&process.number)?;
        let position = traps.iter_mut().position(|trap| trap.springs_at(moment))?;
        let fault = traps.remove(position).fault;
        state.struck.push(fault);
        Some(fault)
    }

    fn strike(&self, process: &Process, fault: Fault) {
        match fault {
            Fault::Cancel => return process.interrupt.notify_one(),
            Fault::FullDisk(time) => {
                self.storage.lock().full_until = self.clock.elapsed() + time;
                return;
            }
            Fault::Kill => {
                self.trace.reach(Situation::Kill);
                process.end();
            }
            Fault::PowerCut => {
                self.trace.reach(Situation::PowerCut);
                self.end_all();
            }
        }
        if !self.state.lock().processes.iter().any(|process| process.is_alive()) {
            self.storage.lock().ledger.handle_crash();
        }
        process.die()
    }

    fn end_all(&self) {
        for process in &self.state.lock().processes {
            process.end();
        }
    }

    /// Runs all processes to their ends, and returns the faults that struck. The disk has room again afterwards.
    pub(crate) fn run(&self) -> Result<Vec<Fault>, Violation> {
        let result = self.run_processes();
        self.end_all();
        self.reap();
        self.storage.lock().full_until = Duration::ZERO;
        let struck = std::mem::take(&mut self.state.lock().struck);
        result.map(|()| struck)
    }

    fn run_processes(&self) -> Result<(), Violation> {
        let deadline = self.clock.elapsed() + LONGEST_RUN;
        for _ in 0..MOST_STEPS {
            self.queue.step()?;
            self.trace.result()?;
            if self.reap() == 0 {
                return Ok(());
            }
            require!(self.clock.elapsed() < deadline, EVERY_RUN_ENDS, "one still goes after {LONGEST_RUN:?}");
        }
        Err(Violation::new(EVERY_RUN_ENDS, format!("one still goes after {MOST_STEPS} steps")))
    }

    /// Clears away the processes that have ended, and returns the number of the others.
    fn reap(&self) -> usize {
        let mut state = self.state.lock();
        let before = state.processes.len();
        state.processes.retain(|process| process.is_alive());
        let alive = state.processes.len();
        drop(state);
        if alive < before {
            self.queue.reap();
            self.storage.lock().ledger.return_to_crash();
        }
        alive
    }

    /// Takes back what a power cut would of the files. No process may be alive.
    pub(crate) fn cut_power_to_volume(&self) {
        let Storage { volume, random, .. } = &mut *self.storage.lock();
        self.trace.headline(format_args!("the power is back after a cut"));
        if volume.cut_power(random) {
            self.trace.headline(format_args!("the disk has lost changes"));
            self.trace.reach(Situation::LostChange);
        }
        for (path, bytes) in volume.files() {
            self.trace.detail(format_args!("the disk has {path}, {} bytes", bytes.len()));
        }
    }

    /// The same for the ledger.
    pub(crate) fn cut_power_to_ledger(&self) {
        let Storage { ledger, random, .. } = &mut *self.storage.lock();
        if ledger.cut_power(random) {
            self.trace.headline(format_args!("the ledger has lost commits"));
            self.trace.reach(Situation::LostCommit);
        }
    }
}
