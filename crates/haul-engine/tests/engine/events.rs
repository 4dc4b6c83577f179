//! The stream of events.

use std::collections::BTreeMap;

use haul_engine::{CauseKind, Downloader, Event, Item, Records};
use haul_testkit::{Folder, KIB, Origin, Reply, content, wait_until};

use crate::{Gate, items};

/// How each item has ended, by its position.
fn endings(events: impl Iterator<Item = Event>) -> BTreeMap<u64, String> {
    let mut endings = BTreeMap::new();
    for event in events {
        let (id, ending) = match event {
            Event::Done { id, name, .. } => (id, name),
            Event::Failed(failure) => (failure.id, failure.cause.kind().code()),
            Event::Repeated { id, .. } => (id, "repeated".into()),
            other => panic!("{other:?}"),
        };
        assert_eq!(endings.insert(id.index(), ending), None, "{id:?} has ended twice");
    }
    endings
}

#[test]
fn each_item_ends_with_one_event_under_its_id() {
    let origin = Origin::answering(|request| match request.path() {
        "/gone" => Reply::status(404),
        _ => Reply::file(request, "abc"),
    })
    .start();
    let folder = Folder::new();
    let urls = [origin.url("/a"), "junk".into(), origin.url("/a"), origin.url("/gone"), origin.url("/b")];
    // The second run finds two of them done.
    for _ in 0..2 {
        let mut builder = Downloader::new().unwrap().job(folder.path());
        let events = builder.events();
        let job = builder.start(urls.clone().map(Item::new)).unwrap();
        assert!(endings(events).values().eq(["a", "bad_row", "repeated", "http_404", "b"]));
        assert_eq!(job.wait().unwrap().done, 2);
    }
}

#[test]
fn an_event_has_the_final_name_when_a_later_row_is_offered_it_first() {
    let gate = Gate::default();
    let first_row = gate.clone();
    let origin = Origin::answering(move |request| {
        if request.path() == "/0" {
            first_row.wait();
        }
        Reply::file(request, request.path().as_bytes().to_vec())
            .header("Content-Disposition", "attachment; filename=a.pdf")
    })
    .start();
    let folder = Folder::new();
    let mut builder = Downloader::new().unwrap().job(folder.path());
    let events = builder.events();
    let job = builder.start(items(&origin, 2)).unwrap();
    wait_until("the second row is done", || job.monitor().progress().done == 1);
    assert_eq!(folder.read("a.pdf"), b"/1");
    gate.open();

    let names = endings(events);
    job.wait().unwrap();
    assert_eq!(names[&0], "a.pdf");
    assert_eq!([folder.read(&names[&0]), folder.read(&names[&1])], [b"/0", b"/1"]);
    assert_eq!(folder.names("").len(), 2);
}

#[test]
fn a_listener_that_blocks_holds_no_transaction_open() {
    let origin = Origin::serving(b"abc").start();
    let folder = Folder::new();
    let path = folder.path().to_owned();
    let listener =
        move |_| wait_until("all is recorded", || Records::open(&path, None).unwrap().status().unwrap().done == 3);
    let job = Downloader::new().unwrap().job(folder.path()).on_event(listener).start(items(&origin, 3)).unwrap();
    assert_eq!(job.wait().unwrap().done, 3);
}

#[test]
#[should_panic(expected = "the listener's own panic")]
fn a_listeners_panic_ends_the_job() {
    let origin = Origin::serving(b"abc").start();
    let builder = Downloader::new().unwrap().fetch().on_event(|_| panic!("the listener's own panic"));
    // Nothing else would end this job.
    let job = builder.open().unwrap();
    job.handle().add(Item::new(origin.url("/f")));
    let _ = job.wait();
}

#[test]
fn unread_events_hold_the_job_back() {
    const ITEMS: usize = 6000;
    let origin = Origin::serving(&content("f", 16 * KIB)).start();
    let mut builder = Downloader::new().unwrap().fetch();
    let events = builder.events();
    let job = builder.start(items(&origin, ITEMS)).unwrap();
    // A job that is held back has ended all that it has asked for, and asks for no more.
    let mut requests_before = 0;
    wait_until("the job stands still", || {
        job.monitor().wait_timeout(std::time::Duration::from_millis(200));
        let done = job.monitor().progress().done as usize;
        done > 0 && std::mem::replace(&mut requests_before, origin.requests()) == done && origin.requests() == done
    });
    assert!(origin.requests() < ITEMS / 2, "{} requests", origin.requests());
    assert_eq!(endings(events).len(), ITEMS);
    assert_eq!(job.wait().unwrap().done, ITEMS as u64);
}

#[test]
fn a_task_reads_the_events_and_awaits_the_job_without_blocking_its_thread() {
    let gate = Gate::default();
    let server = gate.clone();
    let origin = Origin::answering(move |request| {
        server.wait();
        Reply::file(request, "abc")
    })
    .start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let mut builder = Downloader::new().unwrap().fetch();
        let mut events = builder.events();
        let job = builder.start(items(&origin, 1)).unwrap();
        // This runs only if the wait below leaves the runtime's one thread free.
        tokio::spawn(async move { gate.open() });
        assert!(matches!(events.recv().await, Some(Event::Done { data: Some(data), .. }) if data == "abc"));
        assert_eq!(job.await.unwrap().done, 1);
        assert!(events.recv().await.is_none());
    });
}

#[test]
fn no_item_starts_while_a_listener_runs() {
    let origin = Origin::serving(b"abc").start();
    let gate = Gate::default();
    let listener = gate.clone();
    let job = Downloader::new().unwrap().fetch().on_event(move |_| listener.wait()).open().unwrap();
    job.handle().add(Item::new("junk"));
    wait_until("the listener has its event", || job.monitor().progress().failed == 1);
    job.handle().add(Item::new(origin.url("/f")));
    job.monitor().wait_timeout(std::time::Duration::from_millis(200));
    job.monitor().cancel();
    gate.open();
    assert!(matches!(job.wait(), Err(haul_engine::Error::Cancelled)));
    assert_eq!(origin.requests(), 0);
}

#[test]
fn a_page_in_place_of_a_file_does_not_reach_memory_unless_it_is_allowed() {
    const PAGE: &str = "<html><title>Sign in</title></html>";
    let origin = Origin::serving(PAGE.as_bytes()).start();
    let fetch = |allow_html| {
        let mut builder = Downloader::new().unwrap().fetch().allow_html(allow_html);
        let events = builder.events();
        builder.start([Item::new(origin.url("/data.zip"))]).unwrap().wait().unwrap();
        Vec::from_iter(events)
    };
    assert!(matches!(&fetch(false)[..], [Event::Failed(failure)] if failure.cause.kind() == CauseKind::WrongContent));
    assert!(matches!(&fetch(true)[..], [Event::Done { data: Some(data), .. }] if data == PAGE));
}
