//! The course of a simulation: some rounds of runs that meet faults, and then runs that meet none.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use crate::executor::Process;
use crate::fault::{DiskCall, Fault, Moment, Trap};
use crate::list::Output;
use crate::random::Random;
use crate::trace::Violation;
use crate::web::Intent;
use crate::world::{Durability, World};

pub(crate) const WHOLE_FILES: &str = "a final name holds one whole version of its file";
pub(crate) const ONE_ENDING: &str = "each item has one ending, and the counts add up";
pub(crate) const DONE_STAYS: &str = "a file that was reported done stays";
pub(crate) const EVERY_ROW_ONCE: &str = "in the end every row is there once, with no stray files";

/// About as many renames as a run makes for its records, beyond those for its files.
const RENAMES_FOR_RECORDS: usize = 4;

/// A command that downloads the world's list, and the promises that hold for its output.
pub(crate) trait Download: Send + Sync + 'static {
    /// Runs the command once, and checks what it reports.
    fn run(&self, run: RunPlan) -> impl Future<Output = Result<(), Violation>> + Send;

    /// Further traps for a run, at moments that only this command has. `crash` is the worst fault that it must bear.
    fn own_traps(&self, crash: Fault, random: &mut Random) -> Vec<Trap> {
        let _ = (crash, random);
        Vec::new()
    }

    /// Checks what must hold however the runs so far have ended.
    fn check_output(&self) -> Result<(), Violation>;

    /// Checks what must hold after a power cut, beyond that.
    fn check_after_power_cut(&self) -> Result<(), Violation> {
        Ok(())
    }

    /// Checks what must hold after a run that met no fault.
    fn check_complete(&self, intent: Intent) -> Result<(), Violation>;
}

/// One run of the command.
pub(crate) struct RunPlan {
    pub(crate) process: Arc<Process>,
    pub(crate) intent: Intent,
    pub(crate) random: Random,
}

struct Scenario<'a, D> {
    world: &'a World,
    command: Arc<D>,
    random: &'a mut Random,
    update_percent: u32,
}

pub(crate) fn play(world: &World, command: impl Download, random: &mut Random) -> Result<(), Violation> {
    let update_percent = if world.output == Output::Folder { random.pick(&[0, 50, 100]) } else { 0 };
    let mut scenario = Scenario { world, command: Arc::new(command), random, update_percent };
    for _ in 0..scenario.random.within(1..5) {
        scenario.round_with_faults()?;
        world.web.change_files();
        world.machine.clock.advance(scenario.random.millis(10..10_000));
    }
    world.web.stop_faults();
    world.machine.trace.headline(format_args!("the faults stop"));
    let intent = scenario.pick_intent();
    scenario.round_without_faults(intent)?;
    if world.durability == Durability::Synced {
        scenario.cut_power()?;
    }
    // The web fails the simulation if this run asks for anything that is finished.
    scenario.round_without_faults(Intent::Fetch)
}

impl<D: Download> Scenario<'_, D> {
    fn pick_intent(&mut self) -> Intent {
        if self.random.chance(self.update_percent) { Intent::Update } else { Intent::Fetch }
    }

    fn pick_traps(&mut self) -> Vec<Trap> {
        let crash = if self.world.durability == Durability::Synced { Fault::PowerCut } else { Fault::Kill };
        let mut traps = self.command.own_traps(crash, self.random);
        if self.random.chance(85) {
            let full_disk = Fault::FullDisk(self.random.millis(1..10_000));
            let fault = self.random.pick(&[
                crash,
                crash,
                crash,
                Fault::Kill,
                Fault::Kill,
                Fault::Kill,
                full_disk,
                Fault::Cancel,
            ]);
            traps.push(Trap::anywhere(fault, self.world.list.rows.len(), self.random));
        }
        if self.random.chance(70) {
            // Two moves make one change of places.
            let skip = self.random.within(0..2);
            let trap = Trap::after(DiskCall::Move, self.random.pick(&[crash, crash, crash, Fault::Kill]), skip);
            traps.push(self.random.pick(&[trap, trap.then_at(Moment::Ending)]));
        }
        if self.random.chance(35) {
            traps.push(Trap::after(DiskCall::RemoveJournal, crash, 0));
        }
        // The next run then finds a name that nobody has synced.
        if self.random.chance(if self.world.output == Output::Shards { 50 } else { 15 }) {
            let renames = self.world.list.rows.len() + RENAMES_FOR_RECORDS;
            traps.push(Trap::after(DiskCall::Rename, Fault::Kill, self.random.within(0..renames)));
        }
        traps
    }

    fn round_with_faults(&mut self) -> Result<(), Violation> {
        let intent = self.pick_intent();
        let traps = self.pick_traps();
        self.start(intent, traps, Duration::ZERO);
        if self.random.chance(20) {
            let traps = self.pick_traps();
            let delay = self.random.millis(1..1000);
            self.start(intent, traps, delay);
        }
        self.finish_round()
    }

    fn round_without_faults(&mut self, intent: Intent) -> Result<(), Violation> {
        self.start(intent, Vec::new(), Duration::ZERO);
        self.world.machine.run()?;
        self.command.check_output()?;
        self.command.check_complete(intent)
    }

    fn start(&mut self, intent: Intent, traps: Vec<Trap>, delay: Duration) {
        let machine = self.world.machine.clone();
        let process = machine.start_process(traps);
        let plan = RunPlan { process: process.clone(), intent, random: self.random.fork() };
        let command = self.command.clone();
        let main = async move {
            let process = plan.process.clone();
            machine.clock.sleep(delay).await;
            machine.trace.headline(format_args!("{process} starts: {intent:?}"));
            machine.trace.check(command.run(plan).await);
            machine.exit(&process);
        };
        self.world.machine.queue.spawn(&process, main.boxed());
    }

    fn finish_round(&mut self) -> Result<(), Violation> {
        if self.world.machine.run()?.contains(&Fault::PowerCut) {
            return self.cut_power();
        }
        self.command.check_output()?;
        self.perhaps_cut_power()
    }

    /// The power can also fail when no run is alive, with changes still unsynced.
    fn perhaps_cut_power(&mut self) -> Result<(), Violation> {
        if self.world.durability == Durability::Synced && self.random.chance(35) { self.cut_power() } else { Ok(()) }
    }

    fn cut_power(&self) -> Result<(), Violation> {
        self.world.machine.cut_power_to_volume();
        // The ledger may keep any of its unsynced commits, so the checks see it before one of those states is chosen.
        self.command.check_output()?;
        self.command.check_after_power_cut()?;
        self.world.machine.cut_power_to_ledger();
        Ok(())
    }
}
