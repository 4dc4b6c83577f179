//! Runs haul's real pipeline on a made-up web, disk and clock, and checks the promises of its README.
//!
//! A seed decides everything: the list, the hosts and their faults, the order in which tasks run, and the kills, power
//! cuts, full disks and cancellations that end the runs. So a seed that fails does so again. `docs/simulation.md` says
//! how to run it, and what it leaves out.

mod clock;
mod disk;
mod exec;
mod executor;
mod fault;
mod file_system;
mod folder;
mod list;
mod machine;
mod prune;
mod random;
mod scenario;
mod shards;
mod trace;
mod web;
mod world;

pub use trace::{Report, Situation, Violation};

use crate::exec::ExecCommand;
use crate::folder::FolderCommand;
use crate::list::Output;
use crate::random::Random;
use crate::shards::ShardsCommand;
use crate::world::World;

/// Of the seeds that download into a folder, one in this many has `--exec`.
const EXEC_EVERY: u64 = 4;
/// One in this many of them has `--prune`.
const PRUNE_EVERY: u64 = 4;

/// Runs the simulation that `seed` stands for, on this thread.
pub fn simulate(seed: u64) -> Report {
    // haul takes its own random numbers, such as the jitter of its retries, from this thread's generator.
    fastrand::seed(seed);
    let mut random = Random::new(seed).fork();
    let output = random.pick(&[Output::Folder, Output::Folder, Output::Folder, Output::Shards]);
    let world = World::new(output, &mut random);
    let result = match output {
        Output::Folder if seed.is_multiple_of(EXEC_EVERY) => {
            scenario::play(&world, ExecCommand::new(&world, &mut random), &mut random)
        }
        Output::Folder if seed % PRUNE_EVERY == 1 => prune::play(&world, &mut random),
        Output::Folder => scenario::play(&world, FolderCommand::new(&world), &mut random),
        Output::Shards => scenario::play(&world, ShardsCommand::new(&world, &mut random), &mut random),
    };
    world.machine.trace.check(result);
    world.machine.trace.take_report()
}
