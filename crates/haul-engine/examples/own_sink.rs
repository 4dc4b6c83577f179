//! Adds a destination of its own: the URLs on standard input become rows of a SQLite table. `own_sink DATABASE`

#![allow(clippy::print_stdout)]

use std::io::{self, BufRead, BufReader};
use std::sync::{Arc, Mutex};

use haul_engine::sink::{Commit, Committed, Existing, FileInfo, Part, Receipt, Sink, SinkError, Source, Stamp};
use haul_engine::{Downloader, Item};
use rusqlite::{Connection, OptionalExtension};

#[derive(Clone)]
struct Table(Arc<Mutex<Connection>>);

/// A file on its way. The engine writes it in order, and commits it only if it is whole and has the right checksum.
struct PendingRow {
    table: Table,
    bytes: Vec<u8>,
}

impl Table {
    /// An error of the database stops the job, and fails no item.
    fn run<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        query(&self.0.lock().expect("no query panics")).map_err(io::Error::other)
    }
}

impl Sink for Table {
    fn open(&self, _: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Ok(Box::new(PendingRow { table: self.clone(), bytes: Vec::new() }))
    }

    /// This is optional. It lets a second run skip what the first has saved.
    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        let sql = "SELECT length(bytes), source FROM file WHERE name = ?";
        let found = self.run(|database| database.query_row(sql, [name], |row| row.try_into()).optional())?;
        let Some((size, stored)): Option<(u64, String)> = found else { return Ok(Existing::Nothing) };
        let stamp = Stamp::new(size, 0);
        let is_own = source.is_some_and(|source| source.fingerprint() == stored);
        Ok(if is_own { Existing::Own(Receipt::new(stamp)) } else { Existing::OtherSource(stamp) })
    }
}

impl Part for PendingRow {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn commit(self: Box<Self>, commit: &Commit) -> Result<Committed, SinkError> {
        let row = (commit.file.name(), commit.file.source().fingerprint(), &self.bytes);
        match self.table.run(|database| database.execute("INSERT OR IGNORE INTO file VALUES (?, ?, ?)", row))? {
            0 => Err(SinkError::NameTaken),
            _ => Ok(Committed::default()),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = Connection::open(std::env::args().nth(1).ok_or("usage: own_sink DATABASE")?)?;
    database.execute_batch("CREATE TABLE IF NOT EXISTS file (name TEXT PRIMARY KEY, source TEXT, bytes BLOB)")?;
    let table = Table(Arc::new(Mutex::new(database)));

    let items = BufReader::new(io::stdin()).lines().map(|line| line.map(Item::new));
    let progress = Downloader::new()?.job_into(Arc::new(table)).try_start(items)?.wait()?;
    println!("{} saved, {} there already, {} failed", progress.done - progress.kept, progress.kept, progress.failed);
    Ok(())
}
