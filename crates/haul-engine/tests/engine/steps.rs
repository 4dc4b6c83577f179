//! The pool that steps run on. `haul-datasets` has their contract with the sinks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use haul_core::content::BodyLabel;
use haul_engine::internals::{Processed, Step, StepMemory, StepRecord};
use haul_engine::{Cause, Downloader, Error, Event};
use haul_testkit::{KIB, MIB, Origin, content, wait_until};

use crate::{Gate, items};

/// Makes one byte of each file once its gate is open, and counts how many it works on at once.
#[derive(Default)]
struct Probe {
    gate: Gate,
    memory: u64,
    running: AtomicUsize,
    most_running: AtomicUsize,
}

impl Step for Probe {
    fn extensions(&self) -> &'static [&'static str] {
        &["one"]
    }

    fn largest_file(&self) -> u64 {
        MIB as u64
    }

    fn record(&self) -> StepRecord {
        StepRecord { settings: String::new(), description: "a probe".into() }
    }

    fn may_follow(&self, _: &StepRecord) -> bool {
        false
    }

    fn screen_label(&self, _: &BodyLabel) -> Result<(), Cause> {
        Ok(())
    }

    fn screen_opening(&self, _: &[u8]) -> Result<&'static str, Cause> {
        Ok("one")
    }

    fn run(&self, file: Bytes, memory: &StepMemory) -> Result<(Bytes, Processed), Cause> {
        let _reservation = memory.reserve(self.memory);
        self.most_running.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        self.gate.wait();
        self.running.fetch_sub(1, SeqCst);
        let facts = vec![("length", file.len().into())];
        Ok((Bytes::from_static(b"1"), Processed { extension: "one", media_type: "text/plain", size: 1, facts }))
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Waits until `origin` has had no new request for a while.
fn wait_for_standstill(origin: &Origin) {
    wait_until("the requests have stopped", || {
        let before = origin.requests();
        std::thread::sleep(Duration::from_millis(300));
        before > 0 && origin.requests() == before
    });
}

#[test]
fn jobs_share_one_pool_and_its_backlog_holds_their_requests_up() {
    const SIZE: usize = 200 * KIB;
    const PER_HOST: usize = 4;
    // The backlog, what the two writers may hold, the files on the threads, and the replies that wait or are being read.
    let most_requests = (4 * MIB * cores() + 2 * 8 * MIB) / SIZE + cores() + 3 * PER_HOST;
    let origin = Origin::serving(&content("file", SIZE)).start();
    let step = Arc::new(Probe::default());
    let downloader = Downloader::builder().per_host(PER_HOST as u32).build().unwrap();
    let jobs = [(); 2].map(|()| downloader.fetch().step(step.clone()).start(items(&origin, most_requests)).unwrap());
    wait_until("every thread has a file", || step.running.load(SeqCst) == cores());
    wait_for_standstill(&origin);
    let requests = origin.requests();
    step.gate.open();
    assert!(requests <= most_requests, "{requests} requests");
    for job in jobs {
        assert_eq!(job.wait().unwrap().done, most_requests as u64);
    }
    assert_eq!(step.most_running.load(SeqCst), cores());
}

#[test]
fn work_that_needs_more_memory_than_there_is_runs_alone() {
    let origin = Origin::serving(b"abc").start();
    let step = Arc::new(Probe { memory: u64::MAX, ..Probe::default() });
    let mut builder = Downloader::new().unwrap().fetch().step(step.clone());
    let events = builder.events();
    let job = builder.start(items(&origin, 8)).unwrap();
    wait_for_standstill(&origin);
    step.gate.open();
    for event in events {
        let Event::Done { id, name, data, processed, .. } = event else { panic!("{event:?}") };
        assert_eq!((name, &data.unwrap()[..]), (format!("{}.one", id.index()), &b"1"[..]));
        assert_eq!(processed.unwrap().facts, [("length", 3.into())]);
    }
    assert_eq!((job.wait().unwrap().done, step.most_running.load(SeqCst)), (8, 1));
}

#[test]
fn a_cancel_leaves_the_files_that_wait_for_the_step_pending() {
    let origin = Origin::serving(b"abc").start();
    let step = Arc::new(Probe::default());
    let job = Downloader::new().unwrap().fetch().step(step.clone()).start(items(&origin, 50)).unwrap();
    let monitor = job.monitor();
    wait_for_standstill(&origin);
    monitor.cancel();
    step.gate.open();
    assert!(matches!(job.wait(), Err(Error::Cancelled)));
    assert_eq!((monitor.progress().done, monitor.progress().failed), (0, 0));
}
