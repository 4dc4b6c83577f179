//! What the engine does for a program's own sink. `haul-datasets` has the contract that all built-in sinks share.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use haul_engine::sink::{
    Commit, CommitMode, Committed, FileInfo, MemoryBudget, Part, Sink, SinkError, SinkOptions, WriteOrder,
};
use haul_engine::{Cause, CauseKind, Checksum, Downloader, Error, Progress};
use haul_testkit::{MIB, Origin, Reply, content, sha256, wait_until};

use crate::{Gate, items};

type Hook = Arc<dyn Fn(&str) -> Result<(), SinkError> + Send + Sync>;

/// A sink that keeps nothing, counts its open parts, and calls a hook with the file's name at each write and commit.
#[derive(Clone)]
struct Probe {
    options: SinkOptions,
    on_write: Hook,
    on_commit: Hook,
    open: Arc<AtomicUsize>,
    most_open: Arc<AtomicUsize>,
}

struct ProbePart(Probe, String);

impl Probe {
    fn new() -> Self {
        let nothing: Hook = Arc::new(|_| Ok(()));
        let options = SinkOptions::default();
        Self { options, on_write: nothing.clone(), on_commit: nothing, open: Arc::default(), most_open: Arc::default() }
    }

    fn run(&self, origin: &Origin, count: usize) -> Result<Progress, Error> {
        Downloader::new()?.job_into(Arc::new(self.clone())).start(items(origin, count))?.wait()
    }
}

impl Sink for Probe {
    fn options(&self) -> SinkOptions {
        self.options.clone()
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        self.most_open.fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
        Ok(Box::new(ProbePart(self.clone(), file.name().into())))
    }
}

impl Part for ProbePart {
    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), SinkError> {
        (self.0.on_write)(&self.1)
    }

    fn commit(self: Box<Self>, _: &Commit) -> Result<Committed, SinkError> {
        let result = (self.0.on_commit)(&self.1);
        self.0.open.fetch_sub(1, SeqCst);
        result.map(|()| Committed::default())
    }

    fn discard(self: Box<Self>) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}

/// A probe for each place where a sink is called: the writer, the thread that syncs, and the pool.
fn probes_with(hook: impl Fn(&str) -> Result<(), SinkError> + Send + Sync + 'static) -> Vec<Probe> {
    let hook: Hook = Arc::new(hook);
    let mut probes = vec![Probe { on_write: hook.clone(), ..Probe::new() }];
    for commits in [CommitMode::Immediate, CommitMode::Synced, CommitMode::Concurrent(4)] {
        let mut probe = Probe { on_commit: hook.clone(), ..Probe::new() };
        probe.options.commits = commits;
        probes.push(probe);
    }
    probes
}

#[test]
fn a_sinks_panic_ends_the_job_and_reaches_its_caller() {
    let origin = Origin::serving(b"abc").start();
    for probe in probes_with(|_| panic!("the sink's own panic")) {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| probe.run(&origin, 20))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"the sink's own panic"));
    }
}

#[test]
fn a_sinks_fault_stops_the_job_with_its_error_and_every_part_is_ended() {
    let origin = Origin::serving(&content("f", MIB)).start();
    for probe in probes_with(|_| Err(std::io::Error::other("out of tape").into())) {
        assert!(matches!(probe.run(&origin, 20), Err(Error::Sink(error)) if error.to_string() == "out of tape"));
        assert_eq!(probe.open.load(SeqCst), 0);
    }
}

#[test]
fn an_item_that_a_sink_refuses_fails_alone() {
    let origin = Origin::serving(&content("f", MIB)).start();
    let refuse_one = |name: &str| if name == "3" { Err(Cause::from(CauseKind::BadName).into()) } else { Ok(()) };
    for probe in probes_with(refuse_one) {
        let progress = probe.run(&origin, 5).unwrap();
        assert_eq!((progress.done, progress.failed, probe.open.load(SeqCst)), (4, 1, 0));
    }
}

/// A probe that has memory for one file of a mebibyte.
fn probe_with_little_memory() -> Probe {
    let mut probe = Probe::new();
    probe.options.memory = Some(MemoryBudget::new(MIB as u64, MIB as u64));
    probe.options.expects_free_names = true;
    probe
}

#[test]
fn large_files_take_turns_at_the_memory_budget_and_are_asked_for_once() {
    let origin = Origin::serving(&content("f", MIB)).start();
    let probe = probe_with_little_memory();
    assert_eq!(probe.run(&origin, 6).unwrap().done, 6);
    assert_eq!((probe.most_open.load(SeqCst), origin.requests()), (1, 6));
}

#[test]
fn files_that_wait_for_memory_give_way_to_the_retry_of_the_file_that_holds_it() {
    let file = content("f", MIB);
    // The first file breaks off, and its retry is refused, so that the next file takes the host's only place.
    let origin = Origin::answering(move |request| match request.nth {
        0 => Reply::file(request, file.clone()).cut_after(MIB / 2),
        1 => Reply::status(500),
        _ => Reply::file(request, file.clone()),
    })
    .start();
    let probe = probe_with_little_memory();
    let builder = Downloader::builder().per_host(1).build().unwrap().job_into(Arc::new(probe.clone()));
    let job = builder.start(items(&origin, 2)).unwrap();
    wait_until("the job has ended", || job.is_finished());
    assert_eq!(job.wait().unwrap().done, 2);
    let asked = Vec::from_iter(origin.log().iter().map(|request| request.path().to_owned()));
    assert_eq!(asked, ["/0", "/0", "/1", "/0", "/1"]);
}

#[test]
fn a_write_that_fails_is_not_taken_for_a_wrong_checksum() {
    let origin = Origin::serving(b"abc").start();
    let checksum: Checksum = format!("sha256:{}", sha256(b"abc")).parse().unwrap();
    // The writer lets work gather after its first files, so that a file is complete before its write fails.
    let written = AtomicUsize::new(0);
    let on_write: Hook = Arc::new(move |_| match written.fetch_add(1, SeqCst) {
        ..200 => Ok(()),
        _ => Err(std::io::Error::other("the disk is full").into()),
    });
    let mut probe = Probe { on_write, ..Probe::new() };
    probe.options.order = WriteOrder::ByPosition;
    probe.options.expects_free_names = true;
    let mut listed = items(&origin, 400);
    for item in &mut listed[200..] {
        item.checksum = Some(checksum.clone());
    }
    let job = Downloader::builder().per_host(1).build().unwrap().job_into(Arc::new(probe)).start(listed).unwrap();
    let monitor = job.monitor();
    assert!(matches!(job.wait(), Err(Error::Sink(_))));
    assert_eq!(monitor.progress().failed, 0);
}

#[test]
fn a_streams_output_is_dropped_before_the_job_returns() {
    struct Trailer(Arc<AtomicUsize>);
    impl Write for Trailer {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    impl Drop for Trailer {
        fn drop(&mut self) {
            // A compressor takes a while to write its last block.
            std::thread::sleep(Duration::from_millis(20));
            self.0.fetch_add(1, SeqCst);
        }
    }
    let origin = Origin::serving(b"abc").start();
    let downloader = Downloader::new().unwrap();
    let dropped = Arc::<AtomicUsize>::default();
    for jobs in 1..=10 {
        downloader.stream(Trailer(dropped.clone())).start(items(&origin, 2)).unwrap().wait().unwrap();
        assert_eq!(dropped.load(SeqCst), jobs);
    }
}

#[test]
fn a_job_that_waits_for_memory_does_not_hold_up_another_on_its_host() {
    let origin = Origin::serving(&content("f", MIB)).start();
    let downloader = Downloader::builder().per_host(1).build().unwrap();
    let gate = Gate::default();
    let commits = gate.clone();
    let on_commit: Hook = Arc::new(move |_| {
        commits.wait();
        Ok(())
    });
    let stuck = Probe { on_commit, ..probe_with_little_memory() };
    let stuck = downloader.job_into(Arc::new(stuck)).start(items(&origin, 2)).unwrap();
    wait_until("the second file has the host's only permit", || origin.requests() == 2);

    let other = downloader.fetch().start(items(&origin, 1)).unwrap();
    let has_ended = other.monitor().wait_timeout(Duration::from_secs(60));
    gate.open();
    assert!(has_ended);
    assert_eq!((other.wait().unwrap().done, stuck.wait().unwrap().done), (1, 2));
}
