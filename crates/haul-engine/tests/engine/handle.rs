//! Adding, pausing, resuming, reordering and cancelling items while a job runs.

use std::collections::BTreeSet;

use haul_engine::{CauseKind, Downloader, Event, Events, Item, ItemId, Job};
use haul_testkit::{Folder, MIB, Origin, Reply, content, wait_until};

use crate::{Gate, items};

/// A job into `folder` that makes one request at a time, and takes its items through its handle.
fn open(folder: &Folder) -> (Job, Events) {
    let mut builder = Downloader::builder().per_host(1).build().unwrap().job(folder.path()).sync(false);
    let events = builder.events();
    (builder.open().unwrap(), events)
}

/// An origin whose first reply falls silent halfway through `file`.
fn stalling_once(file: &[u8]) -> Origin {
    let file = file.to_vec();
    let stalls_at = |nth| if nth == 0 { MIB } else { usize::MAX };
    Origin::answering(move |request| Reply::file(request, file.clone()).hang_after(stalls_at(request.nth))).start()
}

fn wait_for_half(job: &Job, id: ItemId) {
    let is_half = || job.monitor().progress().running.iter().any(|file| file.id == id && file.received == MIB as u64);
    wait_until("half has come", is_half);
}

fn next_done(events: &mut Events) -> ItemId {
    match events.next() {
        Some(Event::Done { id, .. }) => id,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_open_job_takes_items_until_it_is_closed() {
    let origin = Origin::serving(b"abc").start();
    let folder = Folder::new();
    let (job, mut events) = open(&folder);
    let handle = job.handle();
    for item in items(&origin, 3) {
        let id = handle.add(item).unwrap();
        assert_eq!(next_done(&mut events), id);
        assert!(!job.is_finished());
    }
    handle.close();
    assert_eq!(job.wait().unwrap().done, 3);
    assert_eq!(handle.add(Item::new(origin.url("/late"))), None);
}

#[test]
fn a_paused_file_gives_way_and_goes_on_from_its_bytes() {
    let file = content("f", 2 * MIB);
    let origin = stalling_once(&file);
    let folder = Folder::new();
    let (job, mut events) = open(&folder);
    let handle = job.handle();
    let paused = handle.add(Item::new(origin.url("/paused"))).unwrap();
    wait_for_half(&job, paused);
    let other = handle.add(Item::new(origin.url("/other"))).unwrap();

    handle.pause(paused);
    assert_eq!(next_done(&mut events), other);
    assert_eq!((origin.requests(), folder.names("")), (2, vec!["other".into()]));

    handle.resume(paused);
    handle.close();
    assert_eq!(next_done(&mut events), paused);
    assert_eq!(job.wait().unwrap().received, 4 * MIB as u64);
    assert!(folder.read("paused") == file);
}

#[test]
fn a_cancelled_file_fails_alone_and_leaves_nothing() {
    let origin = stalling_once(&content("f", 2 * MIB));
    let folder = Folder::new();
    let (job, mut events) = open(&folder);
    let handle = job.handle();
    let cancelled = handle.add(Item::new(origin.url("/cancelled"))).unwrap();
    let other = handle.add(Item::new(origin.url("/other"))).unwrap();
    wait_for_half(&job, cancelled);

    handle.cancel(cancelled);
    handle.close();
    let is_cancelled = |event: &Event| matches!(event, Event::Failed(failure) if failure.id == cancelled && failure.cause.kind() == CauseKind::Abandoned);
    let events = Vec::from_iter(&mut events);
    assert!(events.len() == 2 && events.iter().any(is_cancelled), "{events:?}");
    assert!(events.iter().any(|event| matches!(event, Event::Done { id, .. } if *id == other)));
    job.wait().unwrap();
    assert_eq!(folder.names(""), ["other"]);
    assert!(!folder.join(".haul/parts").exists());
}

#[test]
fn commands_reach_items_in_memory_and_in_the_backlog() {
    // More than a host's window, so that the last ones wait in the ledger.
    const ITEMS: usize = 1500;
    let gate = Gate::default();
    let server = gate.clone();
    let origin = Origin::answering(move |request| {
        server.wait();
        Reply::file(request, "abc")
    })
    .start();
    let folder = Folder::new();
    let (job, mut events) = open(&folder);
    let handle = job.handle();
    let ids = Vec::from_iter(items(&origin, ITEMS).into_iter().map(|item| handle.add(item).unwrap()));
    wait_until("all are listed", || job.monitor().progress().total == ITEMS as u64);

    for first in [10, 1400] {
        handle.move_to_front(ids[first]);
        handle.pause(ids[first + 1]);
        handle.cancel(ids[first + 2]);
    }
    // Commands take effect in their order, so these events show that all have.
    let failed = events.by_ref().take(2).map(|event| match event {
        Event::Failed(failure) => failure.id,
        other => panic!("{other:?}"),
    });
    assert_eq!(BTreeSet::from_iter(failed), [ids[12], ids[1402]].into());
    gate.open();
    for _ in 0..ITEMS - 4 {
        next_done(&mut events);
    }
    let asked = Vec::from_iter(origin.log().iter().map(|request| request.path().to_owned()));
    assert_eq!(asked[..4], ["/0", "/1400", "/10", "/1"]);
    assert_eq!(asked.len(), ITEMS - 4);

    handle.resume(ids[11]);
    handle.resume(ids[1401]);
    handle.close();
    let progress = job.wait().unwrap();
    assert_eq!((progress.done, progress.failed), (ITEMS as u64 - 2, 2));
}
