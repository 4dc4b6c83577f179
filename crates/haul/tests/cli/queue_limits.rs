//! Workers and a server on a queue that keeps to SQS's limit on visibility, and whose counts lag.

use std::process::Child;
use std::sync::Arc;

use haul_testkit::{FakeSqs, Folder, Origin, SqsQuirks, aws_variables, books, wait_until};

use crate::run::*;
use crate::server::Server;

const SUBMIT: &[&str] = &["submit", "-i", "list.csv", "--to", "out"];
const WORKER: &[&str] = &["worker", "--exit-when-idle", "--lease", "6s"];
const AT_LIMIT: SqsQuirks = SqsQuirks { first_delivery_is_at_limit: true, lagging_polls: 0 };

fn spawn(folder: &Folder, sqs: &FakeSqs, arguments: &[&str]) -> Child {
    let mut command = folder.command(HAUL, arguments);
    command.envs(aws_variables(sqs.origin.port())).env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo")).spawn().unwrap()
}

#[test]
fn a_worker_does_not_leave_while_the_counts_may_lag() {
    let sqs = FakeSqs::start(SqsQuirks { lagging_polls: 4, ..SqsQuirks::default() });
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    finish(spawn(&folder, &sqs, SUBMIT)).succeeds();
    finish(spawn(&folder, &sqs, WORKER)).succeeds();
    assert_has_small_files(&folder, [0]);
}

#[test]
fn a_chunk_that_outlasts_the_limit_on_visibility_is_not_started_again() {
    let sqs = Arc::new(FakeSqs::start(AT_LIMIT));
    let watched = sqs.clone();
    let origin = Origin::answering(move |request| {
        // A lease is extended three times in its own length.
        wait_until("the next holder has had the message for over a lease", || watched.extensions() > 3);
        small(request)
    })
    .start();
    let folder = with_list(&origin, 1);
    finish(spawn(&folder, &sqs, SUBMIT)).succeeds();
    for worker in [(); 2].map(|()| spawn(&folder, &sqs, WORKER)) {
        finish(worker).succeeds();
    }
    assert_has_small_files(&folder, [0]);
    assert_eq!((folder.counts(), origin.requests()), ([1, 1, 0, 0], 1));
}

#[test]
fn a_chunk_whose_worker_dies_past_the_limit_is_taken_over() {
    let sqs = FakeSqs::start(AT_LIMIT);
    let origin =
        Origin::answering(|request| if request.nth == 0 { small(request).hang_after(0) } else { small(request) });
    let origin = origin.start();
    let folder = with_list(&origin, 1);
    finish(spawn(&folder, &sqs, SUBMIT)).succeeds();
    let mut killed = spawn(&folder, &sqs, WORKER);
    let heartbeat = folder.join("out/.haul/fleet/chunks/000000000/heartbeat");
    wait_until("the worker is past the limit", || origin.requests() == 1 && heartbeat.exists());
    killed.kill().and_then(|()| killed.wait()).unwrap();
    finish(spawn(&folder, &sqs, WORKER)).succeeds();
    assert_has_small_files(&folder, [0]);
}

#[test]
fn a_server_takes_a_chunk_up_again_at_the_limit() {
    let sqs = FakeSqs::start(AT_LIMIT);
    let origin =
        Origin::answering(|request| if request.nth == 0 { small(request).hang_after(0) } else { small(request) });
    let origin = origin.start();
    let flags = ["--queue", &sqs.origin.url("/1/server.fifo"), "--to", "files", "--allow-network", "127.0.0.1"];
    let library = books::open_library();
    let server = Server::start(&library, &flags, &aws_variables(sqs.origin.port()));
    let user = server.user("user");
    let download = user.upload("/downloads", [origin.url("/0")]);
    assert_eq!(user.finished(&download), [1, 1, 0, 0]);
    assert_eq!(user.bytes(&format!("{download}/rows/1/file")), small_file("/0"));
}
