//! Gives each row of a list its name before the list is cut up, since no worker sees more than its own chunks.

use std::collections::BTreeSet;

use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_engine::{Cause, CauseKind, Item};
use rusqlite::{Connection, params};

use crate::{Entry, Error, Outcome, Result};

/// A temporary database, which SQLite keeps in this much memory and beyond that in a file that it has unlinked.
const SETUP: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -49152;
    CREATE TABLE name (folded, exact, source, bare_source, checksum, place, standing, urls, PRIMARY KEY (folded, exact))
        WITHOUT ROWID;
    CREATE TABLE renewed (place INTEGER PRIMARY KEY, urls);
    BEGIN";

const SAVED_OTHERWISE: &str = "an earlier run saved this name with another URL or checksum; --overwrite replaces it, \
                               unless it is in a shard";
const PENDING_OTHERWISE: &str = "an unfinished run has this name with another URL or checksum; finish that one first";

/// The names that have been given out.
pub struct Names {
    connection: Connection,
    keep_paths: bool,
    /// Whether a row that repeats a failed entry counts as new.
    pub(crate) retries_failed: bool,
    /// Whether a row with another URL or checksum may take a finished entry's name.
    pub(crate) replaces_done: bool,
    /// The places of the restored entries whose names have gone to new ones.
    pub(crate) superseded: Vec<u64>,
    /// The chunks of the pending entries that a row has repeated.
    pub(crate) wanted_chunks: BTreeSet<u64>,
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
    /// Set for an entry of an earlier submit, until a row of this one repeats it.
    earlier: Option<Earlier>,
}

#[derive(Clone, Copy)]
struct Earlier {
    /// Its chunk's number in the upper 32 bits, and its line there in the lower.
    place: u64,
    standing: Standing,
    /// The hash of its URLs, signatures and all.
    urls: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Pending,
    Done,
    Failed,
}

/// What a row comes to under a name that is held.
enum Meeting {
    Replaces,
    Repeats,
    Clashes(Cause),
    /// Another file has the name.
    Differs,
}

/// An entry's URL and its mirrors.
type Urls = (String, Vec<String>);

fn urls(entry: &Entry) -> String {
    serde_json::json!([entry.url, entry.mirrors]).to_string()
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
        Self { source: hashed, bare_source, checksum: checksum.map(hash), earlier: None }
    }
}

impl Names {
    /// With `keep_paths`, a row without a name gets its URL's whole path.
    pub fn new(keep_paths: bool) -> Result<Self> {
        let connection = Connection::open("").map_err(Error::scratch)?;
        connection.execute_batch(SETUP).map_err(Error::scratch)?;
        let (retries_failed, replaces_done, superseded, wanted_chunks) = Default::default();
        Ok(Self { connection, keep_paths, retries_failed, replaces_done, superseded, wanted_chunks })
    }

    /// What has `name`, or with `is_exact` false any name that differs in case only.
    fn holder(&self, name: &SafeName, is_exact: bool) -> rusqlite::Result<Option<(Holder, bool)>> {
        let (folded, sql) =
            (name.folded(), "SELECT *, exact = ?2 AS is_it FROM name WHERE folded = ?1 AND (is_it OR NOT ?3)");
        let exact = if folded == name.as_str() { "" } else { name.as_str() };
        let mut query = self.connection.prepare_cached(sql)?;
        let holders = query.query_map(params![folded, exact, is_exact], |row| {
            let standing = |number: usize| [Standing::Pending, Standing::Done, Standing::Failed][number];
            let earlier = match row.get(5)? {
                Some(place) => Some(Earlier { place, standing: standing(row.get(6)?), urls: row.get(7)? }),
                None => None,
            };
            Ok((Holder { source: row.get(2)?, bare_source: row.get(3)?, checksum: row.get(4)?, earlier }, row.get(8)?))
        })?;
        Ok(holders.collect::<rusqlite::Result<Vec<_>>>()?.into_iter().max_by_key(|holder| holder.1))
    }

    fn give(&self, name: &SafeName, holder: Holder) -> rusqlite::Result<()> {
        let (folded, Holder { source, bare_source, checksum, earlier }) = (name.folded(), holder);
        let exact = if folded == name.as_str() { "" } else { name.as_str() };
        let (place, standing, urls) =
            (earlier.map(|it| it.place), earlier.map(|it| it.standing as u8), earlier.map(|it| it.urls));
        let mut insert = self.connection.prepare_cached("REPLACE INTO name VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
        insert.execute(params![folded, exact, source, bare_source, checksum, place, standing, urls]).map(drop)
    }

    /// Takes up an entry that an earlier submit has put at `place`.
    pub(crate) fn restore(&mut self, entry: &Entry, place: u64) -> Result<()> {
        let (Ok(address), Ok(name)) = (first_address(&entry.url, &entry.mirrors), SafeName::from_list(&entry.name))
        else {
            return Ok(());
        };
        let standing = match entry.outcome {
            None => Standing::Pending,
            Some(Outcome::Done(_)) => Standing::Done,
            Some(Outcome::Failed { .. }) => Standing::Failed,
        };
        let earlier = Some(Earlier { place, standing, urls: hash(&urls(entry)) });
        // A name is there twice only if an earlier submit died before it had struck the former entry out.
        let former = self.holder(&name, true).map_err(Error::scratch)?.filter(|former| former.1);
        self.superseded.extend(former.and_then(|former| former.0.earlier).map(|former| former.place));
        self.give(&name, Holder { earlier, ..Holder::new(&address, entry.checksum.as_deref()) }).map_err(Error::scratch)
    }

    /// The pending entries of a chunk that rows have repeated with other URLs, such as fresh signatures, by line.
    pub(crate) fn renewed(&self, chunk: u64) -> Result<Vec<(usize, Urls)>> {
        let sql = "SELECT place - ?1, urls FROM renewed WHERE place >= ?1 AND place < ?2";
        let mut query = self.connection.prepare_cached(sql).map_err(Error::scratch)?;
        let rows = query.query_map([chunk << 32, (chunk + 1) << 32], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)));
        let rows = rows.and_then(Iterator::collect::<rusqlite::Result<Vec<_>>>).map_err(Error::scratch)?;
        Ok(rows.into_iter().filter_map(|(line, urls)| Some((line, serde_json::from_str(&urls).ok()?))).collect())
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
            Ok((address, name)) => self.place(&address, name, &entry).map_err(Error::scratch)?,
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
        entry: &Entry,
    ) -> rusqlite::Result<std::result::Result<(SafeName, bool), Cause>> {
        let (new, is_given) = (Holder::new(address, entry.checksum.as_deref()), given.is_some());
        let derive = if self.keep_paths { SafeName::from_url_path } else { SafeName::from_url };
        let first = given.unwrap_or_else(|| derive(address));
        let others = std::iter::once_with(|| first.alternatives(&address.identity_unnamed())).flatten();
        for name in [first.clone()].into_iter().chain(others.filter(|_| !is_given)) {
            let Some((old, is_exact)) = self.holder(&name, is_given)? else {
                return self.give(&name, new).map(|()| Ok((name, true)));
            };
            match self.meet(old, new, is_given, is_exact) {
                Meeting::Replaces => {
                    self.superseded.extend(old.earlier.map(|earlier| earlier.place));
                    return self.give(&name, new).map(|()| Ok((name, true)));
                }
                Meeting::Repeats => return self.claim(&name, old, entry).map(|()| Ok((name, false))),
                Meeting::Clashes(cause) => return Ok(Err(cause)),
                Meeting::Differs => {}
            }
        }
        Ok(Err(Cause::new(CauseKind::BadName, "an earlier row gives this name to another URL")))
    }

    fn meet(&self, old: Holder, new: Holder, is_given: bool, is_exact: bool) -> Meeting {
        let is_same = is_exact && if is_given { old.source == new.source } else { old.bare_source == new.bare_source };
        let is_repeat = is_same && (new.checksum.is_none() || new.checksum == old.checksum);
        let clash = |kind, why| Meeting::Clashes(Cause::new(kind, why));
        match old.earlier.map(|earlier| earlier.standing) {
            Some(Standing::Failed) if is_repeat && self.retries_failed => Meeting::Replaces,
            _ if is_repeat => Meeting::Repeats,
            _ if !is_same && !is_given => Meeting::Differs,
            Some(Standing::Failed) => Meeting::Replaces,
            Some(Standing::Done) if self.replaces_done => Meeting::Replaces,
            Some(Standing::Done) => clash(CauseKind::Exists, SAVED_OTHERWISE),
            Some(Standing::Pending) => clash(CauseKind::Exists, PENDING_OTHERWISE),
            None if is_same => clash(CauseKind::BadRow, "an earlier row has this file with another checksum"),
            None => Meeting::Differs,
        }
    }

    /// Makes an earlier submit's entry this list's own, so that no later row replaces it.
    fn claim(&mut self, name: &SafeName, old: Holder, entry: &Entry) -> rusqlite::Result<()> {
        let Some(earlier) = old.earlier else { return Ok(()) };
        if earlier.standing == Standing::Pending {
            self.wanted_chunks.insert(earlier.place >> 32);
            if let Some(urls) = Some(urls(entry)).filter(|urls| hash(urls) != earlier.urls) {
                self.connection.prepare_cached("REPLACE INTO renewed VALUES (?, ?)")?.execute((earlier.place, urls))?;
            }
        }
        self.give(name, Holder { earlier: None, ..old })
    }
}
