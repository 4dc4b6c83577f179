//! A queue in a database's tables. Its groups are served round-robin.

use std::time::{Duration, Instant};

use haul_db::{Database, Tx, params};

use crate::error::Result;
use crate::latch::{Latch, Notifier};
use crate::queue::{Delivery, Extension, Message, Queue};

/// How often the table is polled for what other processes have changed. This process's own changes wake a receiver at
/// once. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The column `turn` is a group's position in the round-robin order. Groups that have never been served count up from
/// here, so they come before all others, in the order of their first messages.
const FIRST_POSITION: i64 = i64::MIN / 2;
const NEXT_GROUP: &str = "SELECT name FROM queue_group WHERE due IS NOT NULL AND due <= $1 ORDER BY turn LIMIT 1";

/// A queue in SQLite or PostgreSQL.
pub struct TableQueue {
    database: Database,
    changes: Notifier,
}

impl TableQueue {
    /// Opens the database's queue, and makes its tables if they are missing.
    pub fn open(database: Database) -> Result<Self> {
        database.migrate("queue", &[include_str!("001-queue.sql")])?;
        Ok(Self { database, changes: Notifier::default() })
    }

    fn change<T>(&self, work: impl Fn(&mut Tx) -> haul_db::Result<T>) -> Result<T> {
        let result = self.database.write(work)?;
        self.changes.notify();
        Ok(result)
    }
}

/// None if the queue is empty.
fn time_until_next_due(tx: &mut Tx) -> haul_db::Result<Option<Duration>> {
    let due: Option<i64> = tx.one("SELECT min(due) FROM queue_group WHERE due IS NOT NULL", &[])?;
    Ok(due.map(|due| Duration::from_millis((due - tx.now()).max(0) as u64)))
}

fn take(tx: &mut Tx, lease: Duration) -> haul_db::Result<Option<Delivery>> {
    let Some(group) = tx.first::<String>(NEXT_GROUP, params![tx.now()])? else { return Ok(None) };
    let last_position: i64 = tx.one("SELECT max(turn) FROM queue_group", &[])?;
    tx.execute(
        "UPDATE queue_group SET turn = $2, due = $3 WHERE name = $1",
        params![&*group, last_position.max(0) + 1, tx.now() + lease.as_millis() as i64],
    )?;
    let (number, body, count): (i64, String, u64) = tx.one(
        "UPDATE queue_message SET deliveries = deliveries + 1
         WHERE number = (SELECT min(number) FROM queue_message WHERE group_name = $1) RETURNING number, body, deliveries",
        params![&*group],
    )?;
    Ok(Some(Delivery { body, receipt: format!("{number}.{count}"), count }))
}

/// The number and group of a receipt's message, unless it has been handed out again since.
fn leased(tx: &mut Tx, receipt: &str) -> haul_db::Result<Option<(i64, String)>> {
    let Some((number, deliveries)) = receipt.split_once('.') else { return Ok(None) };
    let sql = "SELECT number, group_name FROM queue_message WHERE number = $1 AND deliveries = $2";
    tx.first(sql, params![number.parse::<i64>().ok(), deliveries.parse::<i64>().ok()])
}

impl Queue for TableQueue {
    fn address(&self) -> &str {
        "table"
    }

    fn send(&self, messages: &[Message]) -> Result<()> {
        self.change(|tx| {
            for Message { id, group, body } in messages {
                let number: Option<i64> = tx.first(
                    "INSERT INTO queue_message (id, group_name, body) VALUES ($1, $2, $3)
                     ON CONFLICT (id) DO NOTHING RETURNING number",
                    params![&**id, &**group, &**body],
                )?;
                if let Some(number) = number {
                    tx.execute(
                        "INSERT INTO queue_group VALUES ($1, $2, 0)
                         ON CONFLICT (name) DO UPDATE SET due = coalesce(queue_group.due, 0)",
                        params![&**group, FIRST_POSITION + number],
                    )?;
                }
            }
            Ok(())
        })
    }

    fn receive(&self, lease: Duration, wait: Duration) -> Result<Option<Delivery>> {
        self.receive_until(lease, wait, &Latch::default())
    }

    fn receive_until(&self, lease: Duration, wait: Duration, cancel: &Latch) -> Result<Option<Delivery>> {
        let deadline = Instant::now() + wait;
        loop {
            let changed = self.changes.listen_until(cancel);
            // A queue with nothing to hand out is only read.
            let next_due = self.database.read(time_until_next_due)?;
            if next_due == Some(Duration::ZERO)
                && let Some(delivery) = self.database.write(|tx| take(tx, lease))?
            {
                return Ok(Some(delivery));
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || cancel.is_set() {
                return Ok(None);
            }
            changed.wait_timeout(next_due.unwrap_or(POLL_INTERVAL).min(POLL_INTERVAL).min(left));
        }
    }

    fn extend(&self, receipt: &str, time: Duration) -> Result<Extension> {
        self.change(|tx| {
            let Some((_, group)) = leased(tx, receipt)? else { return Ok(Extension::Lost) };
            let due = tx.now() + time.as_millis() as i64;
            tx.execute("UPDATE queue_group SET due = $2 WHERE name = $1", params![&*group, due])?;
            Ok(Extension::Granted)
        })
    }

    fn acknowledge(&self, receipt: &str) -> Result<()> {
        self.change(|tx| {
            let Some((number, group)) = leased(tx, receipt)? else { return Ok(()) };
            tx.execute("DELETE FROM queue_message WHERE number = $1", params![number])?;
            let sql = "UPDATE queue_group SET due = (SELECT 0 FROM queue_message WHERE group_name = $1 LIMIT 1)
                       WHERE name = $1";
            tx.execute(sql, params![&*group]).map(drop)
        })
    }

    fn is_empty(&self) -> Result<bool> {
        Ok(self.database.read(|tx| tx.first::<i64>("SELECT number FROM queue_message LIMIT 1", &[]))?.is_none())
    }
}
