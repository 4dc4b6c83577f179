//! One suite for the queues in SQLite, in PostgreSQL and at SQS. Each part leaves the queue empty.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use haul_db::Database;
use haul_queue::{Consumer, Delivery, Disposition, Extension, Latch, Queue, TableQueue};
use haul_testkit::{Folder, Moto, Postgres};
use parking_lot::Mutex;

use crate::{message, open_sqs};

const LONG: Duration = Duration::from_secs(600);
const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn take(queue: &dyn Queue, lease: Duration) -> Delivery {
    queue.receive(lease, 20 * SECOND).unwrap().expect("a message")
}

fn has_nothing_due(queue: &dyn Queue) -> bool {
    queue.receive(LONG, Duration::ZERO).unwrap().is_none()
}

fn a_group_goes_in_order_and_to_one_holder_at_a_time(queue: &dyn Queue) {
    queue.send(&[message("a", "a1"), message("a", "a2"), message("b", "b1")]).unwrap();
    queue.send(&[message("a", "a1")]).unwrap();
    let first = take(queue, LONG);
    let second = take(queue, LONG);
    assert_eq!((&*first.body, first.count, &*second.body), ("a1", 1, "b1"));
    assert!(has_nothing_due(queue));
    queue.acknowledge(&first.receipt).unwrap();
    let third = take(queue, LONG);
    assert_eq!(third.body, "a2");
    queue.acknowledge(&second.receipt).unwrap();
    assert!(!queue.is_empty().unwrap(), "a message under a lease counts");
    queue.acknowledge(&third.receipt).unwrap();
    queue.acknowledge(&third.receipt).unwrap();
}

fn a_lease_ends_unless_it_is_extended(queue: &dyn Queue) {
    queue.send(&[message("a", "leased")]).unwrap();
    let lost = take(queue, SECOND);
    let held = take(queue, 2 * SECOND);
    assert_eq!((&*held.body, lost.count, held.count), ("leased", 1, 2));
    assert_eq!(queue.extend(&held.receipt, LONG).unwrap(), Extension::Granted);
    assert!(queue.receive(LONG, 3 * SECOND).unwrap().is_none());
    assert_eq!(queue.extend(&held.receipt, Duration::ZERO).unwrap(), Extension::Granted);
    queue.acknowledge(&take(queue, LONG).receipt).unwrap();
    assert_eq!(queue.extend(&held.receipt, LONG).unwrap(), Extension::Lost);
}

fn consumers_share_the_work_and_keep_their_leases(queue: &Arc<dyn Queue>) {
    let ids = Vec::from_iter((0..25).map(|n| format!("m{n:02}")));
    queue.send(&Vec::from_iter(ids.iter().map(|id| message(&id[2..], id)))).unwrap();
    let done = Arc::new(Mutex::new(Vec::new()));
    let exit_when_idle = Latch::default();
    exit_when_idle.set();
    let consumer = Consumer {
        queue: queue.clone(),
        lease: 4 * SECOND,
        capacity: 3,
        stop: Latch::default(),
        exit_when_idle,
        warn: Arc::new(|why| panic!("{why}")),
    };
    let consume = || {
        let done = done.clone();
        consumer.run(move |lease| {
            lease.set_weight(1);
            match (&*lease.delivery.body, lease.delivery.count) {
                ("m03", 1) => return Disposition::RETRY_NOW,
                ("m20", _) => std::thread::sleep(6 * SECOND),
                _ => {}
            }
            done.lock().push(lease.delivery.body.clone());
            Disposition::Done
        })
    };
    std::thread::scope(|scope| {
        [scope.spawn(consume), scope.spawn(consume)].map(|thread| thread.join().unwrap().unwrap())
    });
    done.lock().sort();
    assert_eq!(*done.lock(), ids);
}

fn keeps_the_contract(queue: Arc<dyn Queue>) {
    for part in [a_group_goes_in_order_and_to_one_holder_at_a_time, a_lease_ends_unless_it_is_extended] {
        part(&*queue);
        assert!(queue.is_empty().unwrap() && has_nothing_due(&*queue));
    }
    consumers_share_the_work_and_keep_their_leases(&queue);
}

/// What a table promises beyond SQS.
fn groups_take_turns_and_a_lost_lease_has_no_say(queue: &dyn Queue) {
    let next =
        || Some(take(queue, LONG)).inspect(|delivery| queue.acknowledge(&delivery.receipt).unwrap()).unwrap().body;
    queue.send(&["x1", "x2", "x3", "y1", "y2"].map(|id| message(&id[..1], id))).unwrap();
    assert_eq!([next(), next(), next()], ["x1", "y1", "x2"]);
    queue.send(&[message("z", "z1")]).unwrap();
    assert_eq!([next(), next()], ["z1", "y2"]);
    let lost = take(queue, Duration::ZERO);
    let held = take(queue, LONG);
    queue.acknowledge(&lost.receipt).unwrap();
    assert!(
        queue.extend(&lost.receipt, Duration::ZERO).unwrap() == Extension::Lost
            && has_nothing_due(queue)
            && !queue.is_empty().unwrap()
    );
    queue.acknowledge(&held.receipt).unwrap();
}

fn a_table_keeps_the_contract(database: Database) {
    let queue = Arc::new(TableQueue::open(database.clone()).unwrap());
    groups_take_turns_and_a_lost_lease_has_no_say(&*queue);
    keeps_the_contract(queue);
    database.write(|tx| tx.execute("UPDATE haul_format SET version = version + 1", &[])).unwrap();
    assert!(TableQueue::open(database).is_err_and(|error| error.to_string().contains("newer haul")));
}

#[test]
fn sqlite() {
    let folder = Folder::new();
    a_table_keeps_the_contract(Database::sqlite(&folder.join("queue")).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn postgres() {
    let postgres = Postgres::start();
    a_table_keeps_the_contract(Database::postgres(&postgres.url()).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn of_receivers_that_race_on_postgres_one_gets_each_message_of_a_group() {
    let postgres = Postgres::start();
    let queues = [(); 6].map(|()| TableQueue::open(Database::postgres(&postgres.url()).unwrap()).unwrap());
    let ids = Vec::from_iter((0..20).map(|n| format!("m{n}")));
    queues[0].send(&Vec::from_iter(ids.iter().map(|id| message("group", id)))).unwrap();
    let all_are_ready = Barrier::new(queues.len());
    let receive = |queue: &TableQueue| {
        all_are_ready.wait();
        queue.receive(LONG, Duration::ZERO).unwrap()
    };
    for id in &ids {
        let received = std::thread::scope(|scope| {
            queues.each_ref().map(|queue| scope.spawn(|| receive(queue))).map(|thread| thread.join().unwrap())
        });
        let received = Vec::from_iter(received.into_iter().flatten());
        assert_eq!(Vec::from_iter(received.iter().map(|delivery| &delivery.body)), [id]);
        queues[0].acknowledge(&received[0].receipt).unwrap();
    }
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn sqs() {
    let moto = Moto::start();
    keeps_the_contract(Arc::new(open_sqs(&moto.queue("contract"), moto.port()).unwrap()));
}
