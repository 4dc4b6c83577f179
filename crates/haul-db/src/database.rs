//! A pool of connections, and the retry of writes that collide.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::debug;

use crate::connection::{Opener, TxMode};
use crate::error::{Error, Result};
use crate::postgres::PostgresConfig;
use crate::tx::Tx;
use crate::{params, sqlite};

/// PostgreSQL allows 100 connections by default, so about ten servers fit.
const CONNECTIONS: u32 = 8;
/// Leaves three connections to readers, however many writers wait. Chosen, not measured.
const POSTGRES_WRITERS: u32 = 5;
/// SQLite has one writer at a time. A second would only poll for its lock.
const SQLITE_WRITERS: u32 = 1;
/// How long a transaction waits for a connection. Chosen, not measured.
const POOL_TIMEOUT: Duration = Duration::from_secs(10);
/// A write that has collided this often runs alone next, so that it cannot lose for ever. Chosen, not measured.
const MAX_CONFLICTS: u32 = 8;
/// So does one whose lost tries have taken this long, since a long transaction loses to every short one. Chosen, not
/// measured.
const MAX_CONFLICT_TIME: Duration = Duration::from_secs(3);
/// The longest delay before the first retry, about the time of a short transaction. It doubles with each retry.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(2);

/// A pool of connections. Its calls block, and it is cheap to clone.
#[derive(Clone)]
pub struct Database {
    pool: r2d2::Pool<Opener>,
    writers: Arc<WriterLimit>,
}

impl Database {
    /// Opens a SQLite file, which is made if it is missing.
    pub fn sqlite(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        Self::open(Opener(Box::new(move || sqlite::open(&path))), SQLITE_WRITERS)
    }

    /// Connects to a `postgres://` URL.
    pub fn postgres(url: &str) -> Result<Self> {
        let config = PostgresConfig::parse(url)?;
        Self::open(Opener(Box::new(move || config.connect())), POSTGRES_WRITERS)
    }

    fn open(opener: Opener, writers: u32) -> Result<Self> {
        // The pool would retry, but a wrong address should be reported at once.
        (opener.0)()?;
        let pool = r2d2::Pool::builder()
            .max_size(CONNECTIONS)
            .min_idle(Some(1))
            .connection_timeout(POOL_TIMEOUT)
            .error_handler(Box::new(r2d2::NopErrorHandler))
            .build_unchecked(opener);
        Ok(Self { pool, writers: Arc::new(WriterLimit { free: Mutex::new(writers), freed: Condvar::new() }) })
    }

    /// Brings one part of the schema up to date. A part that has been through more migrations than these is refused.
    /// Call this before any write.
    pub fn migrate(&self, part: &str, migrations: &[&str]) -> Result<()> {
        self.transaction(TxMode::Migrate, |tx| {
            tx.run_script("CREATE TABLE IF NOT EXISTS haul_format (part TEXT PRIMARY KEY, version BIGINT NOT NULL)")?;
            let version = tx.first::<i64>("SELECT version FROM haul_format WHERE part = $1", params![part])?;
            for migration in migrations.get(version.unwrap_or(0) as usize..).ok_or(Error::NewerFormat)? {
                debug!(part, "migrating the database");
                tx.run_script(migration)?;
            }
            let record = "INSERT INTO haul_format VALUES ($1, $2) ON CONFLICT (part) DO UPDATE SET version = $2";
            tx.execute(record, params![part, migrations.len() as u64]).map(drop)
        })
    }

    /// Runs `work` on a snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        self.transaction(TxMode::Read, work)
    }

    /// Runs `work` as if it were the only writer, and commits unless it fails.
    ///
    /// If it collides with another writer, it is rolled back and run again. So `work` must have no effect outside the
    /// transaction: let it return what is to be done, and do that afterwards.
    pub fn write<T>(&self, work: impl Fn(&mut Tx) -> Result<T>) -> Result<T> {
        let mut time_spent = Duration::ZERO;
        for conflicts in 0..MAX_CONFLICTS {
            // Waiting for a connection, or for a write that runs alone, does not count as time spent.
            let timed_work = |tx: &mut Tx| {
                let started_at = Instant::now();
                let result = work(tx);
                time_spent += started_at.elapsed();
                result
            };
            match self.transaction(TxMode::Write, timed_work) {
                Err(Error::Conflict(reason)) => debug!(%reason, "a write collided with another; will retry"),
                result => return result,
            }
            if time_spent > MAX_CONFLICT_TIME {
                break;
            }
            std::thread::sleep((FIRST_RETRY_DELAY * (1 << conflicts)).mul_f64(fastrand::f64()));
        }
        debug!(?time_spent, "a write keeps colliding, so it runs alone");
        self.write_alone(work)
    }

    /// Runs `work` once, while all other writers wait. This is for a write so long that it would be sure to collide.
    pub fn write_alone<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        self.transaction(TxMode::WriteAlone, work)
    }

    fn transaction<T>(&self, mode: TxMode, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let _permit = if mode == TxMode::Read { None } else { Some(self.writers.acquire()) };
        let connection = self.pool.get().map_err(|error| Error::Unreachable(error.to_string()))?;
        let mut tx = Tx::begin(connection, mode)?;
        let result = work(&mut tx)?;
        tx.commit()?;
        Ok(result)
    }
}

/// A semaphore for this process's writers, so that they do not take the readers' connections.
struct WriterLimit {
    free: Mutex<u32>,
    freed: Condvar,
}

struct WriterPermit<'a>(&'a WriterLimit);

impl WriterLimit {
    fn acquire(&self) -> WriterPermit<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        WriterPermit(self)
    }
}

impl Drop for WriterPermit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
