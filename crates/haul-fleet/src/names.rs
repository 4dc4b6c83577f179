//! Gives each row of a list its name before the list is cut up, since no worker sees more than its own chunks.

use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_engine::{Cause, CauseKind, Item};
use rusqlite::{Connection, params};

use crate::{Entry, Error, Result};

/// A temporary database, which SQLite keeps in this much memory and beyond that in a file that it has unlinked.
const SETUP: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -49152;
    CREATE TABLE name (folded, exact, source, bare_source, checksum, failed_at, PRIMARY KEY (folded, exact)) WITHOUT ROWID;
    BEGIN";

/// The names that have been given out.
pub struct Names {
    connection: Connection,
    keep_paths: bool,
    retries_failed: bool,
    /// The places of the restored entries that had failed, and whose names have gone to new ones.
    pub(crate) superseded: Vec<u64>,
}

/// What becomes of a row.
pub enum Named {
    /// It is to be fetched.
    New(Entry),
    /// An earlier row has the same file under this name.
    Repeated(Entry),
    /// It has failed already.
    Bad(Entry),
}

/// What tells one file from another under a name.
#[derive(Clone, Copy)]
struct Holder {
    source: i64,
    /// The source of a row without a name, in which a token may be all that names the file.
    bare_source: i64,
    checksum: Option<i64>,
    failed_at: Option<u64>,
}

fn hash(text: &str) -> i64 {
    let [a, b, c, d, e, f, g, h, ..] = *blake3::hash(text.as_bytes()).as_bytes();
    i64::from_le_bytes([a, b, c, d, e, f, g, h])
}

/// The URL that haul would try first.
pub(crate) fn first_address<'a>(
    url: &str,
    mirrors: impl IntoIterator<Item = &'a String>,
) -> std::result::Result<Address, Cause> {
    Address::parse(url).or_else(|cause| mirrors.into_iter().find_map(|mirror| Address::parse(mirror).ok()).ok_or(cause))
}

impl Holder {
    fn new(address: &Address, checksum: Option<&str>) -> Self {
        let (source, bare_source) = (address.identity(), address.identity_unnamed());
        let hashed = hash(&source);
        let bare_source = if bare_source == source { hashed } else { hash(&bare_source) };
        Self { source: hashed, bare_source, checksum: checksum.map(hash), failed_at: None }
    }
}

impl Names {
    /// With `keep_paths`, a row without a name gets its URL's whole path.
    pub fn new(keep_paths: bool) -> Result<Self> {
        let connection = Connection::open("").map_err(Error::scratch)?;
        connection.execute_batch(SETUP).map_err(Error::scratch)?;
        Ok(Self { connection, keep_paths, retries_failed: false, superseded: Vec::new() })
    }

    /// Has a row that repeats a failed entry count as new.
    pub(crate) fn retrying_failed(self, retries_failed: bool) -> Self {
        Self { retries_failed, ..self }
    }

    /// What has `name`, or with `is_exact` false any name that differs in case only.
    fn holder(&self, name: &SafeName, is_exact: bool) -> rusqlite::Result<Option<(Holder, bool)>> {
        let (folded, sql) =
            (name.folded(), "SELECT *, exact = ?2 AS is_it FROM name WHERE folded = ?1 AND (is_it OR NOT ?3)");
        let exact = if folded == name.as_str() { "" } else { name.as_str() };
        let mut query = self.connection.prepare_cached(sql)?;
        let holders = query.query_map(params![folded, exact, is_exact], |row| {
            let holder =
                Holder { source: row.get(2)?, bare_source: row.get(3)?, checksum: row.get(4)?, failed_at: row.get(5)? };
            Ok((holder, row.get(6)?))
        })?;
        Ok(holders.collect::<rusqlite::Result<Vec<_>>>()?.into_iter().max_by_key(|holder| holder.1))
    }

    fn give(&mut self, name: &SafeName, holder: Holder, former: Option<Holder>) -> rusqlite::Result<()> {
        self.superseded.extend(former.and_then(|former| former.failed_at));
        let (folded, Holder { source, bare_source, checksum, failed_at }) = (name.folded(), holder);
        let exact = if folded == name.as_str() { "" } else { name.as_str() };
        let mut insert = self.connection.prepare_cached("REPLACE INTO name VALUES (?, ?, ?, ?, ?, ?)")?;
        insert.execute(params![folded, exact, source, bare_source, checksum, failed_at]).map(drop)
    }

    /// Takes up an entry that was named earlier. If that has failed, `place` is how to find it again.
    pub fn restore(&mut self, entry: &Entry, place: u64) -> Result<()> {
        let (Ok(address), Ok(name)) = (first_address(&entry.url, &entry.mirrors), SafeName::from_list(&entry.name))
        else {
            return Ok(());
        };
        let failed_at = entry.has_failed().then_some(place);
        let holder = Holder { failed_at, ..Holder::new(&address, entry.checksum.as_deref()) };
        // A name is there twice only if an earlier submit died before it had struck the failed entry out.
        let former = self.holder(&name, true).map_err(Error::scratch)?;
        self.give(&name, holder, former.map(|former| former.0)).map_err(Error::scratch)
    }

    /// Names the next row.
    pub fn admit(&mut self, mut item: Item) -> Result<Named> {
        let given = item.name.take().filter(|name| !name.is_empty());
        let address = match item.problem.take() {
            Some(problem) => Err(Cause::new(CauseKind::BadRow, problem)),
            None => first_address(&item.url, &item.mirrors),
        };
        let checked = address.and_then(|address| Ok((address, given.as_deref().map(SafeName::from_list).transpose()?)));
        let mut entry = Entry::new(item, given.unwrap_or_default(), None);
        let placed = match checked {
            Ok((address, name)) => self.place(&address, name, entry.checksum.as_deref()).map_err(Error::scratch)?,
            Err(cause) => Err(cause),
        };
        Ok(match placed {
            Ok((name, is_new)) => {
                entry.name = name.to_string();
                if is_new { Named::New(entry) } else { Named::Repeated(entry) }
            }
            Err(cause) => Named::Bad(Entry { outcome: Some(cause.into()), ..entry }),
        })
    }

    /// A row's name, and whether the row is new.
    fn place(
        &mut self,
        address: &Address,
        given: Option<SafeName>,
        checksum: Option<&str>,
    ) -> rusqlite::Result<std::result::Result<(SafeName, bool), Cause>> {
        let (new, is_given) = (Holder::new(address, checksum), given.is_some());
        let derive = if self.keep_paths { SafeName::from_url_path } else { SafeName::from_url };
        let first = given.unwrap_or_else(|| derive(address));
        let others = std::iter::once_with(|| first.alternatives(&address.identity_unnamed())).flatten();
        for name in [first.clone()].into_iter().chain(others.filter(|_| !is_given)) {
            let Some((old, is_exact)) = self.holder(&name, is_given)? else {
                return self.give(&name, new, None).map(|()| Ok((name, true)));
            };
            let is_same =
                is_exact && if is_given { old.source == new.source } else { old.bare_source == new.bare_source };
            let is_same_sum = new.checksum.is_none() || new.checksum == old.checksum;
            let is_corrected = is_given && !is_same || is_same && !is_same_sum;
            if old.failed_at.is_some() && (is_corrected || is_same && self.retries_failed) {
                return self.give(&name, new, Some(old)).map(|()| Ok((name, true)));
            }
            match (is_same, is_same_sum) {
                (true, true) => return Ok(Ok((name, false))),
                (true, false) => {
                    return Ok(Err(Cause::new(
                        CauseKind::BadRow,
                        "an earlier row has this file with another checksum",
                    )));
                }
                (false, _) => {}
            }
        }
        Ok(Err(Cause::new(CauseKind::BadName, "an earlier row gives this name to another URL")))
    }
}
