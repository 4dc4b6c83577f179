//! Work hears at once that its lease is lost, without polling.

use std::sync::Arc;
use std::time::Duration;

use haul_db::Database;
use haul_queue::{Consumer, Disposition, Latch, Queue, TableQueue};
use haul_testkit::Folder;

use crate::message;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// Consumes one message, calls `disturb` while it is worked on, and returns whether the work was told of the loss.
fn is_told(lease: Duration, disturb: impl FnOnce(&Consumer, &Database)) -> bool {
    let folder = Folder::new();
    let database = Database::sqlite(&folder.join("queue")).unwrap();
    let queue = Arc::new(TableQueue::open(database.clone()).unwrap());
    queue.send(&[message("a", "a1")]).unwrap();
    let consumer = Consumer {
        queue,
        lease,
        capacity: 1,
        stop: Latch::default(),
        exit_when_idle: Latch::default(),
        warn: Arc::new(|why| panic!("{why}")),
    };
    let [started, told] = std::array::from_fn(|_| Latch::default());
    let work = {
        let started = started.clone();
        let told = told.clone();
        move |lease: &haul_queue::Lease| {
            let callback_told = told.clone();
            let _subscription = lease.on_lost(move || callback_told.set());
            started.set();
            told.wait_timeout(DEADLINE);
            Disposition::RETRY_NOW
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| consumer.run(work).unwrap());
        started.wait();
        disturb(&consumer, &database);
        let was_told = told.wait_timeout(DEADLINE);
        consumer.stop.set();
        was_told
    })
}

#[test]
fn work_is_told_when_the_consumer_stops() {
    assert!(is_told(10 * DEADLINE, |consumer, _| consumer.stop.set()));
}

#[test]
fn work_is_told_when_its_message_has_gone_to_someone_else() {
    assert!(is_told(Duration::from_secs(3), |_, database| {
        database.write(|tx| tx.execute("UPDATE queue_message SET deliveries = deliveries + 1", &[])).unwrap();
    }));
}
