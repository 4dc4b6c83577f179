//! What holds for every sink, tried on all five through the engine.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use haul_core::content::BodyLabel;
use haul_datasets::shard::{ShardId, ShardSink, ShardSlot, ShardWriter};
use haul_datasets::{Bucket, BucketContents, BucketSink, IfExists, Store, StoredItem, memory_budget};
use haul_engine::internals::{Processed, Step, StepMemory, StepRecord};
use haul_engine::{Cause, CauseKind, Downloader, Error, Event, Item, Monitor};
use haul_testkit::{Folder, KIB, MIB, Origin, Reply, S3, aws_variables, content, sha256, wait_until};
use parking_lot::Mutex;

const SHARD: ShardId = ShardId { number: 0, stamp: 1 };
/// Large enough to be split, to go up in parts, and not to fit in a sample's buffer.
const BIG: usize = 40 * MIB + 1;

enum SinkKind {
    Folder,
    Pipe,
    Memory,
    Shard,
    Bucket(Box<S3>),
}

#[derive(Clone, Default)]
struct PipeEnd(Arc<Mutex<Vec<u8>>>);

impl Write for PipeEnd {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a job has left.
#[derive(Default)]
struct JobResult {
    error: Option<Error>,
    /// The size of each item that has ended, or the kind of its failure, by its position.
    ends: BTreeMap<u64, Result<u64, CauseKind>>,
    /// What is under each name. A pipe has no names, and all that it got is in `piped`.
    files: BTreeMap<String, Vec<u8>>,
    piped: Vec<u8>,
}

impl JobResult {
    fn add(&mut self, event: Event) {
        let (id, end) = match event {
            Event::Done { id, name, bytes, data, .. } => {
                self.files.extend(data.map(|data| (name, data.to_vec())));
                (id, Ok(bytes))
            }
            Event::Failed(failure) => (failure.id, Err(failure.cause.kind())),
            _ => return,
        };
        assert!(self.ends.insert(id.index(), end).is_none(), "item {} has two events", id.index());
    }
}

fn shard_sink(folder: &Folder, names: &[String]) -> Arc<ShardSink> {
    let store = Store::folder(&folder.join("out")).unwrap();
    let writer = ShardWriter::create(&store, SHARD, "test", SystemTime::now()).unwrap();
    let slot = |line: usize| ShardSlot { line, item: StoredItem { name: names[line].clone(), ..Default::default() } };
    Arc::new(ShardSink::new(writer, (0..names.len()).map(slot).collect(), &memory_budget()))
}

fn shard_files(sink: &ShardSink, folder: &Folder) -> BTreeMap<String, Vec<u8>> {
    assert!(folder.names("out").is_empty(), "the shard shows before its commit");
    sink.finish().unwrap().commit(IfExists::Keep).unwrap();
    assert!(folder.names("out/.haul").is_empty(), "a spilled sample is left behind");
    let mut members = Vec::new();
    for member in tar::Archive::new(&folder.read(&format!("out/{}", SHARD.tar_name()))[..]).entries().unwrap() {
        let mut bytes = Vec::new();
        member.unwrap().read_to_end(&mut bytes).unwrap();
        members.push(bytes);
    }
    let sample = |pair: &[Vec<u8>]| {
        let json: serde_json::Value = serde_json::from_slice(&pair[1]).unwrap();
        (json["name"].as_str().unwrap().to_owned(), pair[0].clone())
    };
    members.chunks(2).map(sample).collect()
}

impl SinkKind {
    fn is_pipe(&self) -> bool {
        matches!(self, Self::Pipe)
    }

    fn run(&self, items: Vec<Item>) -> JobResult {
        self.run_while(items, None, |_| {})
    }

    /// Runs a job on `items` into a fresh destination, and `meanwhile` beside it.
    fn run_while(
        &self,
        items: Vec<Item>,
        step: Option<Arc<dyn Step>>,
        meanwhile: impl FnOnce(Monitor) + Send,
    ) -> JobResult {
        let downloader = Downloader::builder().retries(2).build().unwrap();
        let folder = Folder::new();
        let prefix = folder.path().file_name().unwrap().to_str().unwrap().trim_start_matches('.').to_owned();
        let names = Vec::from_iter(items.iter().map(|item| item.name.clone().unwrap()));
        let pipe = PipeEnd::default();
        let mut shard = None;
        let mut job = match self {
            Self::Folder => downloader.job(folder.join("out")),
            Self::Pipe => downloader.stream(pipe.clone()),
            Self::Memory => downloader.fetch(),
            Self::Shard => downloader.job_into(shard.insert(shard_sink(&folder, &names)).clone()),
            Self::Bucket(s3) => {
                let variables = BTreeMap::from_iter(aws_variables(s3.port()));
                let bucket = Bucket::open(&format!("bucket/{prefix}"), &|name| variables.get(name).cloned()).unwrap();
                downloader.job_into(Arc::new(BucketSink::new(&bucket, BucketContents::Nothing, &memory_budget())))
            }
        };
        if let Some(step) = step {
            job = job.step(step);
        }
        let events = job.events();
        let job = job.start(items).unwrap();
        let monitor = job.monitor();
        let mut result = JobResult::default();
        std::thread::scope(|scope| {
            scope.spawn(|| meanwhile(monitor));
            events.for_each(|event| result.add(event));
        });
        result.error = job.wait().err();

        match self {
            Self::Memory => {}
            Self::Pipe => result.piped = pipe.0.lock().clone(),
            Self::Folder => {
                for name in folder.names("out") {
                    result.files.insert(name.clone(), folder.read(&format!("out/{name}")));
                }
            }
            Self::Shard => result.files = shard_files(&shard.unwrap(), &folder),
            Self::Bucket(s3) => {
                for name in names {
                    result.files.extend(s3.get(&format!("{prefix}/{name}")).map(|bytes| (name, bytes)));
                }
                assert_eq!(s3.open_uploads(), 0);
            }
        }
        result
    }

    /// Fetches one item, and checks that exactly `expected` has arrived.
    #[track_caller]
    fn assert_stores(&self, item: Item, expected: &[u8]) {
        let result = self.run(vec![item.named("f")]);
        assert!(result.error.is_none(), "{:?}", result.error);
        assert_eq!(result.ends, BTreeMap::from([(0, Ok(expected.len() as u64))]));
        if self.is_pipe() {
            assert!(result.piped == expected);
        } else {
            assert!(result.files == BTreeMap::from([("f".into(), expected.to_vec())]));
        }
    }
}

fn big(seed: &str) -> Bytes {
    content(seed, BIG).into()
}

fn with_sha256(item: Item, bytes: &[u8]) -> Item {
    item.with_checksum(format!("sha256:{}", sha256(bytes)).parse().unwrap())
}

fn empty_and_small_files_arrive(sink: &SinkKind) {
    for file in [Vec::new(), content("small", 3 * KIB)] {
        let origin = Origin::serving(&file).start();
        sink.assert_stores(with_sha256(Item::new(origin.url("/f")), &file), &file);
        assert_eq!(origin.requests(), 1);
    }
}

fn a_big_file_is_split_and_joined_in_order(sink: &SinkKind) {
    let file = big("split");
    let served = file.clone();
    let origin = Origin::answering(move |request| Reply::file(request, served.clone()).at_rate(8 * MIB)).start();
    sink.assert_stores(with_sha256(Item::new(origin.url("/f")), &file), &file);
    assert!(origin.count(206) > 1, "the file was not split");
}

fn a_file_without_a_length_takes_one_request(sink: &SinkKind) {
    let file = big("chunked");
    let served = file.clone();
    let origin = Origin::answering(move |_| Reply::new(200, served.clone()).chunked()).start();
    sink.assert_stores(Item::new(origin.url("/f")), &file);
    assert_eq!(origin.requests(), 1);
}

fn a_file_that_breaks_midway_is_resumed(sink: &SinkKind) {
    let file = Bytes::from(content("broken", 3 * MIB));
    let served = file.clone();
    let origin = Origin::answering(move |request| {
        let reply = Reply::file(request, served.clone());
        if request.nth == 0 { reply.cut_after(MIB) } else { reply }
    })
    .start();
    sink.assert_stores(Item::new(origin.url("/f")), &file);
    assert!(origin.log()[1].range().unwrap().start > 0);
}

fn two_versions_of_a_file_are_never_joined(sink: &SinkKind) {
    let old = big("old");
    let new = big("new");
    let versions = [old.clone(), new.clone()];
    let origin = Origin::answering(move |request| match request.nth {
        0 => Reply::version(request, versions[0].clone(), 1).cut_after(20 * MIB),
        _ => Reply::version(request, versions[1].clone(), 2),
    })
    .start();
    if !sink.is_pipe() {
        return sink.assert_stores(Item::new(origin.url("/f")), &new);
    }
    // A pipe cannot take the old bytes back, so its item fails where the others start again.
    let result = sink.run(vec![Item::new(origin.url("/f")).named("f")]);
    assert_eq!(result.ends[&0], Err(CauseKind::Changed));
    assert!(old.starts_with(&result.piped));
}

fn a_file_with_a_wrong_checksum_is_never_stored(sink: &SinkKind) {
    for file in [content("wrong", 3 * KIB), content("wrong", BIG)] {
        let origin = Origin::serving(&file).start();
        let result = sink.run(vec![with_sha256(Item::new(origin.url("/f")).named("f"), b"other")]);
        assert_eq!(result.ends, BTreeMap::from([(0, Err(CauseKind::Checksum))]));
        assert!(result.files.is_empty());
        // A pipe has passed the bytes on before their checksum is known. It gets them once at most.
        assert!(file.starts_with(&result.piped));
    }
}

fn each_item_has_one_event_and_a_missing_one_fails_alone(sink: &SinkKind) {
    const COUNT: u64 = 60;
    const MISSING: u64 = 40;
    let file = |number: u64| content(&format!("/{number}"), KIB);
    let origin = Origin::answering(|request| {
        if request.path() == format!("/{MISSING}") {
            Reply::status(404)
        } else {
            Reply::file(request, content(request.path(), KIB))
        }
    })
    .start();
    let result = sink.run((0..COUNT).map(|n| Item::new(origin.url(&format!("/{n}"))).named(format!("f{n}"))).collect());
    let end = |n| (n, if n == MISSING { Err(CauseKind::Status(404)) } else { Ok(KIB as u64) });
    if sink.is_pipe() {
        // A gap in a pipe would not show, so the job ends with the item that fails.
        assert_eq!(result.ends, (0..=MISSING).map(end).collect());
        assert!(result.piped == Vec::from_iter((0..MISSING).flat_map(file)));
    } else {
        assert_eq!(result.ends, (0..COUNT).map(end).collect());
        assert!(result.files == (0..COUNT).filter(|&n| n != MISSING).map(|n| (format!("f{n}"), file(n))).collect());
    }
}

fn a_cancel_leaves_nothing_under_a_name(sink: &SinkKind) {
    const SENT: usize = 20 * MIB;
    let file = big("cancelled");
    let served = file.clone();
    let origin = Origin::answering(move |_| Reply::new(200, served.clone()).hang_after(SENT)).start();
    let result = sink.run_while(vec![Item::new(origin.url("/f")).named("f")], None, |monitor| {
        wait_until("half of the file has arrived", || monitor.progress().received >= (SENT - MIB) as u64);
        monitor.cancel();
    });
    assert!(matches!(result.error, Some(Error::Cancelled)), "{:?}", result.error);
    assert!(result.ends.is_empty() && result.files.is_empty());
    // A pipe keeps what it has been given.
    assert!(file.starts_with(&result.piped));
}

/// Keeps the second half of a file, and refuses an empty one.
struct Halve;

impl Step for Halve {
    fn extensions(&self) -> &'static [&'static str] {
        &[]
    }

    fn largest_file(&self) -> u64 {
        u64::MAX
    }

    fn record(&self) -> StepRecord {
        StepRecord { settings: String::new(), description: "halves".into() }
    }

    fn may_follow(&self, _: &StepRecord) -> bool {
        false
    }

    fn screen_label(&self, _: &BodyLabel) -> Result<(), Cause> {
        Ok(())
    }

    fn screen_opening(&self, _: &[u8]) -> Result<&'static str, Cause> {
        Ok("half")
    }

    fn run(&self, file: Bytes, _: &StepMemory) -> Result<(Bytes, Processed), Cause> {
        if file.is_empty() {
            return Err(CauseKind::Filtered.into());
        }
        let half = file.slice(file.len() / 2..);
        let size = half.len() as u64;
        Ok((half, Processed { extension: "half", media_type: "text/plain", size, facts: Vec::new() }))
    }
}

fn only_the_result_of_a_step_is_stored(sink: &SinkKind) {
    let file = big("step");
    let served = file.clone();
    let origin = Origin::answering(move |request| {
        Reply::file(request, if request.path() == "/f" { served.clone() } else { Bytes::new() })
    })
    .start();
    let items =
        vec![with_sha256(Item::new(origin.url("/f")), &file).named("f"), Item::new(origin.url("/g")).named("g")];
    let result = sink.run_while(items, Some(Arc::new(Halve)), |_| {});
    let half = &file[BIG / 2..];
    assert_eq!(result.ends, BTreeMap::from([(0, Ok(half.len() as u64)), (1, Err(CauseKind::Filtered))]));
    if sink.is_pipe() {
        assert!(result.piped == half);
    } else {
        assert!(result.files == BTreeMap::from([("f".into(), half.to_vec())]));
    }
}

fn keeps_the_contract(sink: &SinkKind) {
    empty_and_small_files_arrive(sink);
    a_big_file_is_split_and_joined_in_order(sink);
    a_file_without_a_length_takes_one_request(sink);
    a_file_that_breaks_midway_is_resumed(sink);
    two_versions_of_a_file_are_never_joined(sink);
    a_file_with_a_wrong_checksum_is_never_stored(sink);
    each_item_has_one_event_and_a_missing_one_fails_alone(sink);
    a_cancel_leaves_nothing_under_a_name(sink);
    only_the_result_of_a_step_is_stored(sink);
}

#[test]
fn a_folder_keeps_the_contract() {
    keeps_the_contract(&SinkKind::Folder);
}

#[test]
fn a_pipe_keeps_the_contract() {
    keeps_the_contract(&SinkKind::Pipe);
}

#[test]
fn memory_keeps_the_contract() {
    keeps_the_contract(&SinkKind::Memory);
}

#[test]
fn a_shard_keeps_the_contract() {
    keeps_the_contract(&SinkKind::Shard);
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_bucket_keeps_the_contract() {
    keeps_the_contract(&SinkKind::Bucket(Box::new(S3::start())));
}
