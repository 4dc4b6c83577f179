//! What writers on PostgreSQL can count on. Barriers force each interleaving, so nothing depends on timing.

#![allow(clippy::unwrap_used)]

use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use haul_db::{Database, Error, Value, params};
use haul_testkit::{Folder, Postgres};

/// Only a failing test waits this long. It is shorter than the timeout that would end an idle transaction.
const DEADLINE: Duration = Duration::from_secs(8);
const SCHEMA: &str = "CREATE TABLE counter (id BIGINT PRIMARY KEY, value BIGINT NOT NULL);
                      INSERT INTO counter VALUES (0, 0), (1, 0)";
const TOTAL: &str = "SELECT CAST(sum(value) AS BIGINT) FROM counter";
const INCREMENT: &str = "UPDATE counter SET value = value + 1 WHERE id = $1";

fn open(postgres: &Postgres) -> Database {
    let database = Database::postgres(&postgres.url()).unwrap();
    database.migrate("test", &[SCHEMA]).unwrap();
    database
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_write_commits_while_one_to_another_row_is_open() {
    let postgres = Postgres::start();
    let database = open(&postgres);
    let runs = AtomicU32::new(0);
    let committed = database.write(|tx| {
        runs.fetch_add(1, SeqCst);
        tx.execute(INCREMENT, params![0_i64])?;
        let (sender, receiver) = channel();
        let database = database.clone();
        thread::spawn(move || sender.send(database.write(|tx| tx.execute(INCREMENT, params![1_i64]))));
        receiver.recv_timeout(DEADLINE).expect("the second writer does not wait for the first")
    });
    assert_eq!(committed.unwrap(), 1);
    assert_eq!(runs.into_inner(), 1);
    assert_eq!(database.read(|tx| tx.one::<i64>(TOTAL, &[])).unwrap(), 2);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn two_writers_that_both_saw_room_do_not_both_take_it() {
    let postgres = Postgres::start();
    let both_have_read = Barrier::new(2);
    let take_if_free = |id: i64| {
        let runs = AtomicU32::new(0);
        open(&postgres).write(|tx| {
            let is_free = tx.one::<i64>(TOTAL, &[])? == 0;
            if runs.fetch_add(1, SeqCst) == 0 {
                both_have_read.wait();
            }
            if is_free { tx.execute(INCREMENT, params![id]) } else { Ok(0) }
        })
    };
    let taken = thread::scope(|scope| {
        [0, 1].map(|id| scope.spawn(move || take_if_free(id))).map(|writer| writer.join().unwrap().unwrap())
    });
    assert_eq!(taken[0] + taken[1], 1);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_write_that_always_loses_is_run_alone_in_the_end() {
    let postgres = Postgres::start();
    let database = open(&postgres);
    let losses = AtomicU32::new(0);
    let is_alone =
        "SELECT EXISTS (SELECT 1 FROM pg_locks WHERE relation = 'haul_format'::regclass AND mode = 'ExclusiveLock')";
    let result = database.write(|tx| {
        if !tx.one::<bool>(is_alone, &[])? {
            losses.fetch_add(1, SeqCst);
            database.write(|rival| rival.execute(INCREMENT, params![0_i64]))?;
        }
        tx.execute(INCREMENT, params![0_i64])
    });
    result.unwrap();
    let losses = losses.into_inner();
    assert!(losses > 0);
    assert_eq!(database.read(|tx| tx.one::<u64>(TOTAL, &[])).unwrap(), u64::from(losses) + 1);
}

#[test]
fn many_rows_go_in_and_come_out_and_errors_say_their_kind() {
    let folder = Folder::new();
    let database = Database::sqlite(&folder.join("database")).unwrap();
    database.migrate("test", &[SCHEMA]).unwrap();
    database.write(|tx| tx.insert_all("counter", (2..1000_i64).map(|id| [id.into(), id.into()]))).unwrap();
    let keys = Vec::from_iter((400..1100_i64).map(Value::from));
    let found = database.read(|tx| tx.all_in::<i64>("SELECT value FROM counter WHERE id IN", &keys)).unwrap();
    assert_eq!(found, Vec::from_iter(400..1000));

    assert!(matches!(database.migrate("test", &[]), Err(Error::NewerFormat)));
    assert!(matches!(database.read(|tx| tx.one::<String>(TOTAL, &[])), Err(Error::UnexpectedValue { .. })));
    assert!(matches!(Database::sqlite(&folder.join("missing/database")), Err(Error::Open { .. })));
    assert!(matches!(Database::postgres("mysql://host"), Err(Error::Setting(_))));
}
