//! File systems that lack a call, as SMB shares and FUSE drivers do. strace makes the calls fail.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use haul_testkit::{Folder, MIB, Moto, Origin, Postgres, aws_variables, books, content};

use crate::downloads::LOOPBACK;
use crate::run::*;
use crate::server::Server;

const SYNCS: &str = "fsync,fdatasync,syncfs";
const NO_SYNC: &str = "cannot sync, so a power cut may leave files";

/// The usual temporary folder may be in memory, where nothing is synced.
fn folder_on_disk() -> Folder {
    Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref())
}

/// The command for a haul in which each of `calls` fails with `error`.
fn haul_without(calls: &str, error: &str, folder: &Folder) -> Command {
    folder.command("strace", &["--follow-forks", "--output=calls", &format!("--inject={calls}:error={error}"), HAUL])
}

/// Runs that haul, and checks that it made one of the calls.
fn run_without(calls: &str, error: &str, folder: &Folder, arguments: &[&str]) -> Ended {
    let ended = finish(haul_without(calls, error, folder).args(arguments).spawn().unwrap());
    assert!(String::from_utf8_lossy(&folder.read("calls")).contains("(INJECTED)"), "haul made none of {calls}");
    ended
}

/// Downloads a file while each of `calls` fails with `error`, and says whether the file is there and whole.
fn get_without(calls: &str, error: &str) -> (Ended, bool) {
    // Large enough for its room to be reserved.
    let bytes = content("f", 2 * MIB);
    let origin = Origin::serving(&bytes).start();
    let folder = folder_on_disk();
    let ended = run_without(calls, error, &folder, &[&origin.url("/f")]);
    (ended, std::fs::read(folder.join("f")).is_ok_and(|saved| saved == bytes))
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn a_download_does_without_preallocation_attributes_dates_and_an_exclusive_rename() {
    for (calls, error) in [("fallocate,fsetxattr,utimensat", "EOPNOTSUPP"), ("renameat2", "EINVAL")] {
        let (ended, is_saved) = get_without(calls, error);
        ended.succeeds().never_says("warning");
        assert!(is_saved, "{calls}");
    }
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn without_a_sync_haul_says_what_it_cannot_promise() {
    let (ended, is_saved) = get_without(SYNCS, "EINVAL");
    ended.succeeds().says(NO_SYNC);
    assert!(is_saved);
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn without_a_sync_a_list_is_saved_with_one_warning_for_each_folder() {
    let origin = Origin::answering(small).start();
    // Enough for a sync of the whole file system.
    let rows = String::from_iter((0..200).map(|row| format!("{}\n", origin.url(&format!("/{row}")))));
    // Linux answers `syncfs` with success even for a file system that cannot sync a file.
    for calls in [SYNCS, "fsync,fdatasync"] {
        for (flags, folders) in [(&[][..], 1), (&["--shards", "--chunk", "100"], 1), (&["--state", "state"], 2)] {
            let folder = folder_on_disk();
            folder.write("list.csv", &rows);
            let ended = run_without(calls, "EINVAL", &folder, &[GET_LIST, flags].concat()).succeeds();
            assert_eq!(ended.stderr.matches(NO_SYNC).count(), folders, "{calls}: {}", ended.stderr);
        }
    }
}

#[test]
#[ignore = "needs strace and moto; scripts/test runs it"]
fn a_worker_without_a_sync_warns_once_for_all_its_chunks() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    let moto = Moto::start();
    let queue = moto.queue("work");
    let run = |mut command: Command| {
        finish(command.args(["--queue", &queue]).envs(aws_variables(moto.port())).spawn().unwrap()).succeeds()
    };
    run(folder.command(HAUL, &["submit", "-i", "list.csv", "--to", "out", "--chunk", "1"])).never_says(NO_SYNC);

    let mut worker = haul_without(SYNCS, "EINVAL", &folder);
    worker.args(["worker", "--exit-when-idle"]);
    let ended = run(worker);
    assert_eq!(ended.stderr.matches(NO_SYNC).count(), 1, "{}", ended.stderr);
    assert_has_small_files(&folder, 0..3);
}

#[test]
#[ignore = "needs strace and PostgreSQL; scripts/test runs it"]
fn a_server_without_a_sync_warns_its_operator_and_not_its_users() {
    let scripts = Folder::new();
    // With --daemonize, haul stays the test's own child, which can be killed.
    let strace = format!("strace --daemonize --follow-forks --output=calls --inject={SYNCS}:error=EINVAL");
    scripts.write("haul", format!("#!/bin/sh\nexec {strace} '{HAUL}' \"$@\"\n"));
    let program = scripts.join("haul");
    std::fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let postgres = Postgres::start();
    let origin = Origin::answering(small).start();
    let library = books::open_library();
    let database = [("HAUL_DATABASE", postgres.url())];
    let mut server = Server::start_program(program.to_str().unwrap(), &library, &LOOPBACK, &database);

    let user = server.user("user");
    let job = user.upload("/downloads", [origin.url("/f")]);
    assert_eq!(user.finished(&job), [1, 1, 0, 0]);
    let status = user.get(&job).to_string();
    assert!(!status.contains(NO_SYNC), "{status}");
    // One warning is of the ledger's folder, and one of the output's.
    let log = server.kill().stderr;
    assert_eq!(log.matches(NO_SYNC).count(), 2, "{log}");
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn a_sync_that_fails_stops_the_run() {
    let (ended, is_saved) = get_without(SYNCS, "EIO");
    ended.exits(3).never_says(NO_SYNC);
    assert!(!is_saved);
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn without_locks_haul_asks_for_another_place_for_its_records() {
    let (ended, is_saved) = get_without("flock", "ENOLCK");
    ended.exits(3).says("files cannot be locked there").says("--state");
    assert!(!is_saved);
}
