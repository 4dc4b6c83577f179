//! Kills, interruptions, full disks and damaged state.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use haul_testkit::{Folder, KIB, MIB, Origin, Reply, content, wait_until};
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::big_files::{NEW, OLD};
use crate::run::*;

#[test]
fn random_faults_and_kills_never_leave_a_wrong_file_and_a_rerun_finishes() {
    for seed in 1..=3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes = [0, 1, KIB, 30 * KIB, 300 * KIB, 2 * MIB];
        let files: Arc<Vec<Bytes>> = Arc::new(
            (0..80).map(|n| content(&format!("{seed}/{n}"), sizes[random.usize(..sizes.len())]).into()).collect(),
        );
        let served = files.clone();
        let faults = Mutex::new(random.fork());
        let origin = Origin::answering(move |request| {
            let file = served[request.path()[1..].parse::<usize>().unwrap()].clone();
            let mut random = faults.lock();
            let somewhere = random.usize(..=file.len());
            let reply = Reply::file(request, file.clone()).at_rate(4 * MIB);
            match random.u8(..40) {
                0 => Reply::status(500),
                1 => Reply::status(503),
                2 => Reply::redirect(&format!("{}?moved", request.path())),
                3..7 => reply.cut_after(somewhere),
                7 => reply.hang_after(somewhere),
                8 => reply.chunked(),
                9 => Reply::new(200, file).header("ETag", "\"v1\""),
                _ => reply,
            }
        })
        .start();
        let folder = with_list(&origin, files.len());
        let command = [GET_LIST, &["--timeout", "500ms", "--retries", "20", "-j", "12"]].concat();
        let assert_all_whole = || {
            for name in folder.names("out") {
                assert!(
                    folder.read(&format!("out/{name}")) == files[name[1..].parse::<usize>().unwrap()],
                    "seed {seed}: {name} is wrong"
                );
            }
        };
        for _ in 0..6 {
            let mut run = folder.spawn(&command);
            std::thread::sleep(Duration::from_millis(random.u64(..700)));
            run.kill().and_then(|()| run.wait()).unwrap();
            assert_all_whole();
        }
        folder.haul(&command).succeeds();
        assert_all_whole();
        assert_eq!((folder.names("out").len(), folder.counts()), (80, [80, 80, 0, 0]));
        assert!(!folder.join("out/.haul/parts").exists());
    }
}

/// Which file the origin has after the interruption.
#[derive(Clone, Copy)]
enum Afterwards {
    Old,
    New,
}

/// A run that is interrupted after some of `OLD` has come.
fn interrupted(afterwards: Afterwards) -> (Origin, Folder) {
    let is_later = Arc::new(AtomicBool::new(false));
    let later = is_later.clone();
    let origin = Origin::answering(move |request| {
        let old = Reply::file(request, OLD.clone());
        if !later.load(SeqCst) {
            return if request.first_byte() == 0 { old.cut_after(4 * MIB) } else { old.hang_after(0) };
        }
        match afterwards {
            Afterwards::Old => old,
            Afterwards::New => Reply::version(request, NEW.clone(), 2),
        }
    })
    .start();
    let folder = with_rows([format!("f,{},", origin.url("/f?X-Amz-Signature=first"))]);
    let run = folder.spawn(&[GET_LIST, &["--per-host", "1"]].concat());
    wait_until("the first part has come", || origin.log().len() > 1);
    signal(&run, Signal::INT);
    finish(run).exits(130).says("Run the same command to go on");
    assert_eq!((folder.names("out").len(), folder.counts()), (0, [1, 0, 0, 1]));
    is_later.store(true, SeqCst);
    (origin, folder)
}

#[test]
fn ctrl_c_saves_the_place_and_a_freshly_signed_url_takes_it_up() {
    let (origin, folder) = interrupted(Afterwards::Old);
    folder.write("list.csv", format!("name,url\nf,{}\n", origin.url("/f?X-Amz-Signature=second")));
    folder.get_list(&[]).succeeds();
    assert!(folder.read("out/f") == *OLD);
    assert_eq!(origin.sent(), OLD.len());
}

#[test]
fn a_file_replaced_between_runs_is_not_joined_with_the_old_part() {
    let (_origin, folder) = interrupted(Afterwards::New);
    folder.get_list(&[]).succeeds();
    assert!(folder.read("out/f") == *NEW);
}

#[test]
fn a_part_that_was_damaged_cut_or_deleted_is_fetched_again() {
    let damages: [fn(&mut Vec<u8>); 3] = [|part| part[MIB] ^= 1, |part| part.truncate(MIB), Vec::clear];
    for damage in damages {
        let (_origin, folder) = interrupted(Afterwards::Old);
        let name = format!("out/.haul/parts/{}", folder.names("out/.haul/parts")[0]);
        let mut part = folder.read(&name);
        damage(&mut part);
        if part.is_empty() {
            fs::remove_file(folder.join(&name)).unwrap()
        } else {
            folder.write(&name, part)
        }
        folder.get_list(&[]).succeeds();
        assert!(folder.read("out/f") == *OLD);
    }
}

#[test]
fn a_damaged_ledger_costs_requests_and_no_file() {
    type Damage = fn(&mut Vec<u8>);
    // Each with the exit status and the words of `haul status`, where SQLite is certain to come upon the damage.
    let damages: [(Damage, Option<(i32, &str)>); 5] = [
        (|ledger| *ledger = content("noise", ledger.len()), Some((3, "it is damaged"))),
        (|ledger| ledger.truncate(ledger.len() / 2), Some((3, "it is damaged"))),
        (|ledger| ledger[8192..].fill(0), Some((3, "it is damaged"))),
        (|ledger| ledger.iter_mut().skip(200).step_by(997).for_each(|byte| *byte ^= 0x55), None),
        (Vec::clear, Some((2, "has no records"))),
    ];
    for (damage, expected) in damages {
        let origin = Origin::answering(small).start();
        let folder = with_list(&origin, 300);
        folder.get_list(&[]).succeeds();
        let mut ledger = folder.read("out/.haul/ledger.sqlite");
        damage(&mut ledger);
        folder.write("out/.haul/ledger.sqlite", &ledger);
        fs::remove_file(folder.join("out/f7")).unwrap();
        let inodes = || {
            let kept = (0..300).filter(|&n| n != 7);
            Vec::from_iter(kept.map(|n| folder.join(&format!("out/f{n}")).metadata().unwrap().ino()))
        };
        let inodes_before = inodes();

        let status = folder.haul(&["status", "-d", "out"]);
        match expected {
            Some((code, words)) => status.exits(code).says(words),
            // Flipped bits may all miss what `status` reads.
            None if status.code == Some(0) => status.succeeds(),
            None => status.exits(3).says("it is damaged"),
        };

        let rerun = folder.get_list(&[]).succeeds().says("Saved 1 file").says("299 already there");
        if !ledger.is_empty() {
            rerun.says("the ledger was damaged");
            assert!(folder.join("out/.haul/ledger.damaged").exists());
        }
        assert_eq!(origin.requests(), 600, "each file is asked about once more");
        assert!(inodes() == inodes_before, "a whole file was replaced");
        assert_has_small_files(&folder, 0..300);
        assert_eq!(folder.counts(), [300, 300, 0, 0]);
    }
}

#[test]
fn a_ledger_from_a_later_haul_is_left_alone() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.get_list(&[]).succeeds();
    let mut ledger = folder.read("out/.haul/ledger.sqlite");
    // The last byte of SQLite's user version.
    ledger[63] = 99;
    folder.write("out/.haul/ledger.sqlite", &ledger);
    folder.get_list(&[]).exits(3).says("upgrade haul");
    assert!(folder.read("out/.haul/ledger.sqlite") == ledger);
}

#[test]
fn a_write_that_is_refused_stops_the_run_and_fails_no_item() {
    let origin =
        Origin::answering(
            |request| if request.path() == "/5" { Reply::file(request, OLD.clone()) } else { small(request) },
        )
        .start();
    let folder = with_list(&origin, 10);
    folder.shell("ulimit -f 2048; haul get -i list.csv -d out").exits(3).says("Make room");
    assert_eq!(folder.counts()[2], 0);
    folder.get_list(&[]).succeeds();
    assert!(folder.read("out/f5") == *OLD);
}

#[test]
#[ignore = "mounts a small file system, which takes Linux's user namespaces; scripts/test runs it"]
fn a_full_disk_stops_the_run_and_the_same_command_goes_on_when_there_is_room() {
    let origin = Origin::answering(|request| Reply::file(request, content(request.path(), 100 * KIB))).start();
    let folder = with_list(&origin, 100);
    let script = "mkdir out; mount -t tmpfs -o size=3m none out; \"$1\" get -i list.csv -d out; echo first $?; cp -r out full;
                  mount -o remount,size=30m out; \"$1\" status -d out --json; \"$1\" get -i list.csv -d out; echo second $?; cp -r out whole";
    let ended = finish(folder.command("unshare", &["-rm", "sh", "-c", script, "-", HAUL]).spawn().unwrap())
        .says("No space left")
        .says("Make room");
    assert!(["first 3", "\"failed\":0", "second 0"].iter().all(|line| ended.text().contains(line)), "{}", ended.text());
    assert_eq!(folder.names("whole").len(), 100);
    for (copy, name) in
        ["full", "whole"].into_iter().flat_map(|copy| folder.names(copy).into_iter().map(move |name| (copy, name)))
    {
        assert!(folder.read(&format!("{copy}/{name}")) == content(&format!("/{}", &name[1..]), 100 * KIB));
    }
}

#[test]
fn two_runs_share_a_folder_and_fetch_each_item_once() {
    let origin = Origin::answering(|request| small(request).after(Duration::from_millis(20))).start();
    let folder = with_list(&origin, 400);
    for run in [folder.spawn(GET_LIST), folder.spawn(GET_LIST)] {
        finish(run).succeeds();
    }
    assert_has_small_files(&folder, 0..400);
    assert_eq!(origin.requests(), 400);
}

#[test]
fn a_run_takes_over_the_items_of_one_that_was_killed() {
    let origin =
        Origin::answering(|request| if request.nth == 0 { small(request).hang_after(0) } else { small(request) })
            .start();
    let folder = with_list(&origin, 20);
    let mut first = folder.spawn(&[GET_LIST, &["-j", "1", "--timeout", "1h"]].concat());
    wait_until("the first run has the items", || {
        folder.haul(&["status", "-d", "out", "--json"]).text().contains("\"pending\":20")
    });
    wait_until("the first run's request hangs", || origin.requests() == 1);
    let second = folder.spawn_with_events(GET_LIST);
    folder.wait_until_held_up("another run in this folder is working on 20 items");
    assert_eq!(origin.requests(), 1, "the second run took an item of the first");
    first.kill().and_then(|()| first.wait()).unwrap();
    finish(second).succeeds();
    assert_has_small_files(&folder, 0..20);
    assert_eq!(origin.requests(), 21);
}
