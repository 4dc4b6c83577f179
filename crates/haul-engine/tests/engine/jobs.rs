//! Jobs into a folder, through the API as it was first released.

use std::time::Duration;

use haul_engine::{CauseKind, Downloader, Error, Item, Prospect, Records, Rehearsal, download};
use haul_testkit::{Folder, MIB, Origin, Reply, content, wait_until};

use crate::items;

#[test]
fn one_call_gives_a_file_or_the_cause() {
    let origin =
        Origin::answering(
            |request| if request.path() == "/f" { Reply::file(request, "abc") } else { Reply::status(404) },
        )
        .start();
    let folder = Folder::new();
    assert!(
        matches!(download(&origin.url("/gone"), folder.join("a/f")), Err(Error::Failed(cause)) if cause.kind() == CauseKind::Status(404))
    );
    assert_eq!(download(&origin.url("/f"), folder.join("a/f")).unwrap(), 3);
    assert_eq!((folder.read("a/f"), folder.join("a/.haul").exists()), (b"abc".into(), false));
}

#[test]
fn jobs_of_one_downloader_share_a_hosts_budget() {
    let origin = Origin::answering(|request| Reply::file(request, "abc").after(Duration::from_millis(10))).start();
    let downloader = Downloader::builder().per_host(3).build().unwrap();
    let folders = [Folder::new(), Folder::new()];
    for job in folders.each_ref().map(|folder| downloader.job(folder.path()).start(items(&origin, 40)).unwrap()) {
        assert_eq!(job.wait().unwrap().done, 40);
    }
    assert_eq!(origin.peak(), 3);
}

#[test]
fn a_job_shows_its_running_file_and_a_dropped_one_saves_its_place() {
    let file = content("f", 2 * MIB);
    let served = file.clone();
    let origin = Origin::answering(move |request| {
        Reply::file(request, served.clone()).hang_after(if request.nth == 0 { MIB } else { usize::MAX })
    })
    .start();
    let downloader = Downloader::builder().per_host(1).build().unwrap();
    let folder = Folder::new();
    let job = downloader.job(folder.path()).start(items(&origin, 1)).unwrap();
    wait_until("half has come", || {
        job.monitor().progress().running.iter().any(|file| file.received == MIB as u64 && file.name == "0")
    });
    assert!(Records::open(folder.path(), None).unwrap().status().unwrap().is_running);
    drop(job);
    let progress = downloader.job(folder.path()).start(items(&origin, 1)).unwrap().wait().unwrap();
    assert!(progress.received == MIB as u64 && folder.read("0") == file);
}

#[test]
fn a_job_can_be_cancelled_while_its_items_block() {
    let (folder, (_sender, never)) = (Folder::new(), std::sync::mpsc::channel());
    let job = Downloader::new().unwrap().job(folder.path()).start(never).unwrap();
    job.monitor().cancel();
    assert!(matches!(job.wait(), Err(Error::Cancelled)));
}

#[test]
fn items_before_a_break_are_finished_and_the_break_is_the_result() {
    let origin = Origin::serving(b"abc").start();
    let folder = Folder::new();
    let broken = items(&origin, 5).into_iter().map(Ok).chain([Err("torn")]);
    let result = Downloader::new().unwrap().job(folder.path()).try_start(broken).unwrap().wait();
    assert!(matches!(result, Err(Error::List(error)) if error.to_string() == "torn"));
    assert_eq!(folder.names("").len(), 5);
}

#[test]
fn a_dry_run_keeps_the_names_under_which_it_was_released() {
    let mut rehearsal: Rehearsal = Downloader::new().unwrap().job("unused").rehearse().unwrap();
    let item = Item::new("http://a.test/x.csv");
    assert!(
        matches!(rehearsal.take(item.clone()), Ok(Prospect::Fetched(item)) if item.name.as_deref() == Some("x.csv"))
    );
    assert!(matches!(rehearsal.take(item), Ok(Prospect::Repeated)));
    assert!(matches!(rehearsal.take(Item::new("junk")), Ok(Prospect::Failed(_))));
}
