//! The command that downloads into shards, and its promises.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use haul_engine::{CauseKind, Progress};
use haul_fleet::{
    ChunkRecords, ItemResult, Layout, ListOptions, LocalMonitor, LocalOptions, Observer, Selection, Store, StoredItem,
    run_local,
};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::executor::Process;
use crate::file_system::ProcessFileSystem;
use crate::list::LIST_NAME;
use crate::random::Random;
use crate::scenario::{DONE_STAYS, Download, EVERY_ROW_ONCE, ONE_ENDING, RunPlan, WHOLE_FILES};
use crate::trace::{Situation, Violation, require};
use crate::web::{FileId, Intent};
use crate::world::{STATE_FOLDER, World};

const TRUE_RECORDS: &str = "the records can be read, and agree with the shards";
/// A tar ends with two blocks of zeros.
const END_OF_TAR: [u8; 1024] = [0; 1024];
/// How the names of unfinished files begin.
const UNFINISHED: &str = ".haul/parts-";

pub(crate) struct ShardsCommand {
    world: Arc<World>,
    chunk_size: u64,
    reported: Mutex<Reported>,
}

/// What haul has told its user, and so may not lose.
#[derive(Default)]
struct Reported {
    /// The files that the records have called done.
    files: BTreeSet<FileId>,
    /// The shards and their reports, when a run last came to its end.
    names: Vec<String>,
    /// The done items that this run counted.
    done: u64,
}

/// A sample's `json`, or a line of a shard's report.
#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct SampleJson {
    key: String,
    name: String,
    url: String,
    status: String,
}

/// Checks the cause of each failure as a run reports it.
struct FailureChecker(Arc<World>);

impl Observer for FailureChecker {
    fn failed(&self, item: &StoredItem) {
        let Some(ItemResult::Failed { code, cause }) = &item.result else { return };
        let index = item.row.as_ref().expect("every row has a line").1 as usize - 1;
        let trace = &self.0.machine.trace;
        trace.detail(format_args!("row {index} failed: {cause}"));
        trace.check(self.0.check_failure(index, CauseKind::from_code(code).expect("haul knows its own codes")));
    }
}

/// The samples in a tar, each as its `json` and its file.
fn read_tar(bytes: &[u8]) -> io::Result<Vec<(SampleJson, Vec<u8>)>> {
    let mut members = Vec::new();
    for member in tar::Archive::new(bytes).entries()? {
        let mut member = member?;
        let mut content = vec![0; member.size() as usize];
        member.read_exact(&mut content)?;
        members.push(content);
    }
    if !bytes.ends_with(&END_OF_TAR) || !members.len().is_multiple_of(2) {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    members.chunks(2).map(|pair| Ok((serde_json::from_slice(&pair[1])?, pair[0].clone()))).collect()
}

impl ShardsCommand {
    pub(crate) fn new(world: &Arc<World>, random: &mut Random) -> Self {
        let rows = world.list.rows.len();
        let chunk_size = rows.div_ceil(random.within(1..5)) as u64;
        Self { world: world.clone(), chunk_size, reported: Mutex::default() }
    }

    fn output_names(&self) -> Result<Vec<String>, Violation> {
        let mut names = self.world.written_names()?;
        names.retain(|name| !name.starts_with(STATE_FOLDER));
        Ok(names)
    }

    /// Checks every shard, and returns the name of the sample of each file.
    fn check_shards(&self) -> Result<BTreeMap<FileId, String>, Violation> {
        let mut samples = BTreeMap::new();
        for name in self.output_names()? {
            let is_shard = name.starts_with("shard-");
            if is_shard && let Some(stem) = name.strip_suffix(".tar") {
                self.check_shard(stem, &mut samples)?;
            } else {
                let tar = name.strip_suffix(".jsonl").and_then(|stem| self.world.read(&format!("{stem}.tar")));
                require!(is_shard && tar.is_some(), EVERY_ROW_ONCE, "{name} belongs to no shard");
            }
        }
        let names = BTreeSet::from_iter(samples.values().map(|name| name.to_lowercase()));
        require!(names.len() == samples.len(), EVERY_ROW_ONCE, "two samples have one name: {samples:?}");
        Ok(samples)
    }

    fn check_shard(&self, stem: &str, samples: &mut BTreeMap<FileId, String>) -> Result<(), Violation> {
        let tar = read_tar(&self.world.read(&format!("{stem}.tar")).unwrap_or_default());
        let tar = tar.map_err(|error| Violation::new(WHOLE_FILES, format!("{stem}.tar cannot be read: {error}")))?;
        for (json, content) in &tar {
            let Some((index, file)) = self.world.list.find_to_save(&json.url) else {
                return Err(Violation::new(WHOLE_FILES, format!("{stem}.tar has {json:?}, which must fail")));
            };
            let is_whole = self.world.web.file(file).version_of(content).is_some();
            require!(is_whole, WHOLE_FILES, "{stem}.tar has bytes for row {index} that no server had");
            let is_named = self.world.list.rows[index].may_be_called(&json.name);
            require!(is_named, ONE_ENDING, "row {index} is called {}", json.name);
            require!(samples.insert(file, json.name.clone()).is_none(), EVERY_ROW_ONCE, "row {index} is there twice");
        }
        let Some(report) = self.world.read(&format!("{stem}.jsonl")) else { return Ok(()) };
        let lines = serde_json::Deserializer::from_slice(&report).into_iter().collect::<Result<Vec<SampleJson>, _>>();
        let lines = lines.map_err(|error| Violation::new(WHOLE_FILES, format!("{stem}.jsonl is torn: {error}")))?;
        let done = BTreeSet::from_iter(lines.iter().filter(|line| line.status == "done"));
        let is_true = !lines.is_empty() && done == tar.iter().map(|(json, _)| json).collect();
        require!(is_true, TRUE_RECORDS, "{stem}.jsonl does not list the samples of its shard");
        Ok(())
    }

    /// The items as `haul report` would list them.
    fn read_records(&self) -> Result<Vec<StoredItem>, Violation> {
        let file_system = ProcessFileSystem { machine: self.world.machine.clone(), process: Process::new(0) };
        let read = || {
            let store = Store::folder_on(Arc::new(file_system), &self.world.folder())?;
            match ChunkRecords::open(&store)? {
                Some(records) => records.items(Selection::All)?.collect(),
                None => Ok(Vec::new()),
            }
        };
        read().map_err(|error: haul_fleet::Error| Violation::new(TRUE_RECORDS, error.to_string()))
    }

    fn check_counts(&self, progress: &Progress) -> Result<(), Violation> {
        let samples = self.check_shards()?;
        let list = &self.world.list;
        let items = list.to_save().count() + list.meant_to_fail();
        let expected = [items, samples.len(), items - samples.len(), list.rows.len() - items].map(|count| count as u64);
        let counted = [progress.total, progress.done, progress.failed, progress.repeated];
        require!(counted == expected, ONE_ENDING, "the shards come to {expected:?}, and the run to {progress:?}");
        let mut reported = self.reported.lock();
        reported.files.extend(samples.keys());
        reported.names = self.output_names()?;
        reported.done = progress.done;
        Ok(())
    }
}

impl Download for ShardsCommand {
    async fn run(&self, RunPlan { process, intent, .. }: RunPlan) -> Result<(), Violation> {
        let machine = &self.world.machine;
        let downloader = self.world.downloader(&process, intent);
        let store = Store::folder_on(downloader.file_system().clone(), &self.world.folder());
        let mut options =
            LocalOptions::new(store.expect("the path is valid"), ListOptions::new(LIST_NAME, Layout::Shards));
        options.list.chunk_size = self.chunk_size;
        options.run.fetch.per_host = self.world.limits.per_host;
        options.run.capacity = self.world.limits.in_all.into();
        options.run.started_at = SystemTime::UNIX_EPOCH;
        options.run.observer = Arc::new(FailureChecker(self.world.clone()));
        let monitor = LocalMonitor::default();
        let to_cancel = monitor.clone();
        machine.on_interrupt(&process, move || to_cancel.cancel());
        let items = self.world.list.items().into_iter().map(Ok::<_, Infallible>);
        match run_local(&downloader, options, items, &monitor).await {
            Ok(progress) => {
                machine
                    .trace
                    .headline(format_args!("{process} ends: {} done, {} failed", progress.done, progress.failed));
                self.check_counts(&progress)
            }
            Err(error) if error.is_cancelled() => machine.check_cancelled(&process),
            Err(error) => machine.check_stopped(&process, &error),
        }
    }

    fn check_output(&self) -> Result<(), Violation> {
        let samples = self.check_shards()?;
        let records = self.read_records()?;
        let mut reported = self.reported.lock();
        let mut done = BTreeSet::new();
        for item in records.iter().filter(|item| item.size().is_some()) {
            let file =
                self.world.list.find_to_save(&item.url).map(|(_, file)| file).filter(|file| samples.contains_key(file));
            let Some(file) = file else {
                return Err(Violation::new(TRUE_RECORDS, format!("{} is recorded as done, and in no shard", item.url)));
            };
            require!(done.insert(file), TRUE_RECORDS, "{} is recorded twice", item.url);
        }
        require!(done.len() as u64 >= reported.done, DONE_STAYS, "{} of {} are recorded", done.len(), reported.done);
        reported.files.extend(done);
        for file in &reported.files {
            require!(samples.contains_key(file), DONE_STAYS, "file {file} is in no shard");
        }
        for name in &reported.names {
            require!(self.world.read(name).is_some(), DONE_STAYS, "{name} is gone");
        }
        // A shard that nobody has been told of may yet be lost in a power cut, and then its rows are fetched again.
        self.world.web.set_finished(samples.into_keys().collect());
        Ok(())
    }

    fn check_complete(&self, _: Intent) -> Result<(), Violation> {
        let list = &self.world.list;
        let samples = self.check_shards()?;
        for (index, file) in list.to_save() {
            require!(samples.contains_key(&file), EVERY_ROW_ONCE, "row {index} is in no shard");
        }
        let records = self.read_records()?;
        let is_complete =
            records.len() == samples.len() + list.meant_to_fail() && records.iter().all(|item| item.result.is_some());
        require!(is_complete, TRUE_RECORDS, "they list {records:?}");
        let names = self.output_names()?;
        let shards = names.iter().filter(|name| name.ends_with(".tar")).count();
        for name in (0..shards).flat_map(|number| ["tar", "jsonl"].map(|kind| format!("shard-{number:06}.{kind}"))) {
            require!(names.contains(&name), EVERY_ROW_ONCE, "{name} is missing");
        }
        for name in self.world.written_names()? {
            require!(!name.starts_with(UNFINISHED), EVERY_ROW_ONCE, "{name} is left over");
        }
        if shards > 1 {
            self.world.machine.trace.reach(Situation::Shards);
        }
        Ok(())
    }
}
