//! The command that downloads into a folder with `--exec`, perhaps as an inbox, and its promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use haul_engine::internals::Hook;
use haul_engine::{Cause, CauseKind, Error, Event};
use parking_lot::Mutex;

use crate::disk::{ROOT, join};
use crate::executor::Process;
use crate::fault::Moment;
use crate::list::Fate;
use crate::random::Random;
use crate::scenario::{Download, ONE_ENDING, RunPlan};
use crate::trace::{Situation, Violation, require};
use crate::web::{FileId, Intent};
use crate::world::{Durability, FOLDER, STATE_FOLDER, World};

const AT_LEAST_ONCE: &str = "each saved file gets its command at least once";
const BEFORE_REPLACED: &str = "no file is replaced before its command has had a try";
const RIGHT_FILE: &str = "a command has a whole file that haul saved, and has it to itself";
const FEW_AT_ONCE: &str = "a run has no more commands at once than allowed";
const NO_NEEDLESS_COMMAND: &str = "no command runs after a run that has finished them all";

/// A file is known by the CRC-32 of its bytes, which are random.
type Content = u32;

pub(crate) struct ExecCommand(Arc<Commands>);

/// What a command does to its file when it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Leave,
    /// The runs then have `--archive`.
    TakeAway,
}

struct Commands {
    world: Arc<World>,
    effect: Effect,
    at_once: usize,
    failure_percent: u32,
    history: Mutex<History>,
}

/// What the commands of all runs have done.
#[derive(Default)]
struct History {
    /// The process that last began a command for each name, until that command ends.
    running: BTreeMap<String, Arc<Process>>,
    begun: BTreeSet<Content>,
    succeeded: BTreeSet<Content>,
    /// The files that the folder held when it was last looked at.
    seen: BTreeMap<String, Content>,
    /// The files that were seen, and have gone since without a power cut.
    gone: Vec<(String, Content)>,
    /// The same, for the latest look.
    just_gone: Vec<(String, Content)>,
    is_complete: bool,
}

/// The commands of one run.
struct RunHook {
    commands: Arc<Commands>,
    process: Arc<Process>,
    random: Mutex<Random>,
}

impl ExecCommand {
    pub(crate) fn new(world: &Arc<World>, random: &mut Random) -> Self {
        let effect = random.pick(&[Effect::Leave, Effect::TakeAway]);
        world.machine.trace.headline(format_args!("with a command for each file: {effect:?}"));
        Self(Arc::new(Commands {
            world: world.clone(),
            effect,
            at_once: random.pick(&[1, 4]),
            failure_percent: random.pick(&[0, 20, 60]),
            history: Mutex::default(),
        }))
    }
}

impl Commands {
    fn content(&self, name: &str) -> Option<Content> {
        self.world.read(name).map(|bytes| crc32fast::hash(&bytes))
    }

    /// Each version of a file that the web has had, the latest last.
    fn versions(&self, file: FileId) -> Vec<Content> {
        self.world.web.file(file).versions.iter().map(|version| crc32fast::hash(&version.bytes)).collect()
    }

    fn begin(&self, process: &Arc<Process>, name: &str) -> Result<Content, Violation> {
        let World { list, machine, .. } = &*self.world;
        machine.trace.detail(format_args!("{process}: the command for {name} begins"));
        let Some(content) = self.content(name) else {
            return Err(Violation::new(RIGHT_FILE, format!("{name} is not there")));
        };
        let mut files = list.to_save().filter(|(index, _)| list.rows[*index].may_be_called(name));
        let is_whole = files.any(|(_, file)| self.versions(file).contains(&content));
        require!(is_whole && !list.is_foreign(name), RIGHT_FILE, "{name} is no such file");

        let mut history = self.history.lock();
        require!(!history.is_complete, NO_NEEDLESS_COMMAND, "one ran for {name}");
        if let Some(other) = history.running.insert(name.into(), process.clone()) {
            require!(!other.is_alive(), RIGHT_FILE, "{other} has a command for {name} too");
            machine.trace.reach(Situation::BrokenOffCommand);
        }
        let running = history.running.values().filter(|other| Arc::ptr_eq(other, process)).count();
        require!(running <= self.at_once, FEW_AT_ONCE, "{process} has {running}");
        history.begun.insert(content);
        Ok(content)
    }

    fn end(&self, name: &str, content: Content) -> Result<(), Violation> {
        self.history.lock().running.remove(name);
        require!(self.content(name) == Some(content), RIGHT_FILE, "{name} has changed under its command");
        Ok(())
    }

    fn succeed(&self, name: &str, content: Content) {
        self.history.lock().succeeded.insert(content);
        if self.effect == Effect::TakeAway {
            let volume = &mut self.world.machine.storage.lock().volume;
            let entry = volume.entry(ROOT, &join(FOLDER, name));
            entry.and_then(|entry| volume.remove_file(entry)).expect("the file has just been read");
            self.world.machine.trace.reach(Situation::TakenAway);
        }
    }

    fn check_event(&self, process: &Process, event: Event, ended: &mut BTreeSet<u64>) -> Result<(), Violation> {
        let World { list, machine, web, .. } = &*self.world;
        machine.trace.detail(format_args!("{process}: {event:?}"));
        let id = match event {
            Event::Done { id, name, crc32, .. } => {
                let has_succeeded = crc32.is_some_and(|crc32| self.history.lock().succeeded.contains(&crc32));
                require!(has_succeeded || list.is_foreign(&name), AT_LEAST_ONCE, "{name} is done without it");
                id
            }
            Event::Failed(failure) if failure.cause.kind() == CauseKind::Command => {
                require!(web.has_faults(), ONE_ENDING, "a command that has not failed was reported so");
                machine.trace.reach(Situation::FailedCommand);
                // From now on the web takes a request for the file amiss. But a crash may hide that a later command
                // has taken it away, and it is then fetched again.
                if let (Effect::Leave, Fate::Saved(file)) = (self.effect, list.rows[failure.id.index() as usize].fate) {
                    web.mark_finished(file);
                }
                failure.id
            }
            Event::Failed(failure) => {
                self.world.check_failure(failure.id.index() as usize, failure.cause.kind())?;
                failure.id
            }
            Event::Repeated { id, .. } => id,
            other => return Err(Violation::new(ONE_ENDING, format!("there was {other:?}"))),
        };
        require!(ended.insert(id.index()), ONE_ENDING, "{id:?} ended twice");
        Ok(())
    }
}

impl Hook for RunHook {
    fn identity(&self) -> String {
        "simulated".into()
    }

    fn at_once(&self) -> usize {
        self.commands.at_once
    }

    fn run<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), Cause>> {
        let World { machine, web, .. } = &*self.commands.world;
        let time = self.random.lock().millis(1..2000);
        let fails = self.random.lock().chance(self.commands.failure_percent) && web.has_faults();
        let checked = async move {
            let content = self.commands.begin(&self.process, name)?;
            machine.clock.sleep(time).await;
            self.commands.end(name, content)?;
            if !fails {
                self.commands.succeed(name, content);
            }
            Ok(())
        };
        Box::pin(async move {
            machine.trace.check(checked.await);
            machine.pass(&self.process, Moment::Ending);
            if fails { Err(CauseKind::Command.into()) } else { Ok(()) }
        })
    }

    fn interrupt(&self) {}
}

impl Download for ExecCommand {
    async fn run(&self, RunPlan { process, intent, random }: RunPlan) -> Result<(), Violation> {
        let commands = &self.0;
        let World { machine, list, durability, .. } = &*commands.world;
        let hook = RunHook { commands: commands.clone(), process: process.clone(), random: random.into() };
        let mut builder = commands.world.downloader(&process, intent).job(commands.world.folder());
        let mut events = builder.events();
        builder = builder.state(machine.ledger_path()).sync(*durability == Durability::Synced);
        builder = builder.hook(Arc::new(hook)).archive(commands.effect == Effect::TakeAway);
        let job = match builder.update(intent == Intent::Update).start(list.items()) {
            Ok(job) => job,
            Err(error) => return machine.check_stopped(&process, &error),
        };
        let monitor = job.monitor();
        let end = job.into_future();
        machine.on_interrupt(&process, move || monitor.cancel());
        let mut ended = BTreeSet::new();
        while let Some(event) = events.recv().await {
            commands.check_event(&process, event, &mut ended)?;
        }
        match end.await {
            Ok(progress) => {
                machine.trace.headline(format_args!("{process} ends: {} done", progress.done));
                let counted = progress.done + progress.failed + progress.repeated;
                let rows = list.rows.len();
                require!(ended.len() == rows && counted == rows as u64, ONE_ENDING, "{ended:?} and {progress:?}");
                Ok(())
            }
            Err(Error::Cancelled) => machine.check_cancelled(&process),
            Err(error) => machine.check_stopped(&process, &error),
        }
    }

    fn check_output(&self) -> Result<(), Violation> {
        let mut names = self.0.world.written_names()?;
        names.retain(|name| !name.starts_with(STATE_FOLDER));
        let present = BTreeMap::from_iter(
            names.into_iter().filter_map(|name| self.0.content(&name).map(|content| (name, content))),
        );
        let history = &mut *self.0.history.lock();
        history.gone.append(&mut history.just_gone);
        let earlier = std::mem::replace(&mut history.seen, present);
        let is_gone = |(_, content): &(String, Content)| !history.seen.values().any(|present| present == content);
        history.just_gone = earlier.into_iter().filter(is_gone).collect();
        Ok(())
    }

    /// A file whose name was never synced has not been saved, and may go.
    fn check_after_power_cut(&self) -> Result<(), Violation> {
        self.0.history.lock().just_gone.clear();
        Ok(())
    }

    fn check_complete(&self, intent: Intent) -> Result<(), Violation> {
        let World { list, web, .. } = &*self.0.world;
        let mut history = self.0.history.lock();
        for (name, content) in &history.seen {
            require!(history.succeeded.contains(content), AT_LEAST_ONCE, "{name} lies in the folder without it");
        }
        for (name, content) in history.gone.iter().chain(&history.just_gone) {
            require!(history.begun.contains(content), BEFORE_REPLACED, "an earlier {name} was");
        }
        for (index, file) in list.to_save().filter(|(index, _)| !list.is_foreign(&list.rows[*index].name)) {
            let versions = self.0.versions(file);
            let wanted = if intent == Intent::Update { &versions[versions.len() - 1..] } else { &versions[..] };
            let has_succeeded = wanted.iter().any(|content| history.succeeded.contains(content));
            require!(has_succeeded, AT_LEAST_ONCE, "the file of row {index} has not");
            web.mark_finished(file);
        }
        history.is_complete = true;
        Ok(())
    }
}
