//! A queue in a database's tables. Its groups take turns.

use std::time::{Duration, Instant};

use haul_db::{Database, Tx, params};
use parking_lot::{Condvar, Mutex};

use super::{Delivery, Message, Queue};
use crate::Result;

/// How soon another process's message, or the end of a lease, is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Groups that have never been served come before all others, in the order of their first messages.
const NEWCOMERS: i64 = i64::MIN / 2;
const NEXT_GROUP: &str = "SELECT name FROM queue_group WHERE due IS NOT NULL AND due <= $1 ORDER BY turn LIMIT 1";

/// A queue in SQLite or PostgreSQL.
pub struct Table {
    database: Database,
    has_news: Mutex<bool>,
    news: Condvar,
}

impl Table {
    /// Opens the database's queue, and makes its tables if they are missing.
    pub fn open(database: Database) -> Result<Self> {
        database.migrate("queue", &[include_str!("001-queue.sql")])?;
        Ok(Self { database, has_news: Mutex::new(false), news: Condvar::new() })
    }

    /// Removes every message. This is for a process that knows that it is the only one.
    pub fn purge(&self) -> Result<()> {
        self.change(|tx| tx.execute("DELETE FROM queue_message", &[]).and(tx.execute("DELETE FROM queue_group", &[])))
            .map(drop)
    }

    fn change<T>(&self, work: impl FnOnce(&mut Tx) -> haul_db::Result<T>) -> Result<T> {
        let result = self.database.write(work)?;
        *self.has_news.lock() = true;
        self.news.notify_all();
        Ok(result)
    }
}

fn take(tx: &mut Tx, lease: Duration) -> haul_db::Result<Option<Delivery>> {
    let Some(group) = tx.first::<String>(NEXT_GROUP, params![tx.now()])? else { return Ok(None) };
    let last_turn: i64 = tx.one("SELECT max(turn) FROM queue_group", &[])?;
    tx.execute(
        "UPDATE queue_group SET turn = $2, due = $3 WHERE name = $1",
        params![&*group, last_turn.max(0) + 1, tx.now() + lease.as_millis() as i64],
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
    let mut parts = receipt.split('.').map(|part| part.parse::<i64>().ok());
    let sql = "SELECT number, group_name FROM queue_message WHERE number = $1 AND deliveries = $2";
    tx.first(sql, params![parts.next().flatten(), parts.next().flatten()])
}

impl Queue for Table {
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
                        params![&**group, NEWCOMERS + number],
                    )?;
                }
            }
            Ok(())
        })
    }

    fn receive(&self, lease: Duration, wait: Duration) -> Result<Option<Delivery>> {
        let began = Instant::now();
        loop {
            // A queue with nothing to hand out is only read.
            if self.database.read(|tx| tx.first::<String>(NEXT_GROUP, params![tx.now()]))?.is_some()
                && let Some(delivery) = self.database.write(|tx| take(tx, lease))?
            {
                return Ok(Some(delivery));
            }
            let Some(left) = wait.checked_sub(began.elapsed()) else { return Ok(None) };
            let mut has_news = self.has_news.lock();
            self.news.wait_while_for(&mut has_news, |has_news| !*has_news, left.min(LOOK_EVERY));
            *has_news = false;
        }
    }

    fn extend(&self, receipt: &str, time: Duration) -> Result<bool> {
        self.change(|tx| {
            let Some((_, group)) = leased(tx, receipt)? else { return Ok(false) };
            let due = tx.now() + time.as_millis() as i64;
            tx.execute("UPDATE queue_group SET due = $2 WHERE name = $1", params![&*group, due]).map(|_| true)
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
