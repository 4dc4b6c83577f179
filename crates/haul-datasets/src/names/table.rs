//! Applies the rules of [`haul_core::naming`] to a list, and decides what becomes of the items of earlier runs.

use std::collections::BTreeSet;
use std::io;

use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_core::naming::{self, Candidate, CheckedRow, DerivedName, NameIndex, Naming, Placement};
use haul_engine::internals::{CheckedItem, FailureRules};
use haul_engine::{Cause, CauseKind, Item, Place};
use tracing::debug;

use super::credentials::{self, Credentials};
use super::index::{IndexedItem, ItemIndex, ItemPosition, StoredState};
use super::row_id::next_row_id;
use crate::error::{Error, Result};
use crate::item::StoredItem;

const SAVED_OTHERWISE: &str = "an earlier run saved this name with another URL or checksum; --update or --overwrite \
                               replaces it, unless it is in a shard";
const PENDING_OTHERWISE: &str = "an unfinished run has this name with another URL or checksum; finish that one first";

/// Whether a row with another URL or checksum may take the name of a done item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplaceDone {
    /// The row fails.
    #[default]
    Never,
    /// The row is fetched in its place.
    Allowed,
    /// It is, and also in the place of a pending item whose chunk is not [pinned](NameTable::pin).
    AlsoPending,
}

/// How a destination treats rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct NamingPolicy {
    /// How rows are named.
    pub naming: Naming,
    /// Whether logins and private headers are stored.
    pub credentials: Credentials,
    /// Whether a row that repeats a failed item is fetched again.
    pub retries_failed: bool,
    /// Whether a done item can be replaced.
    pub replace_done: ReplaceDone,
    /// Whether every row is an item, as in a picture set, whatever URL and name other rows have.
    pub keeps_every_row: bool,
}

/// What becomes of a row.
#[derive(Debug)]
pub enum NamedRow {
    /// It is to be fetched, from this address first.
    New(StoredItem, Address),
    /// An earlier row of this list is the same item.
    Repeated(StoredItem),
    /// An earlier run has the same item, and this is what has become of it.
    Known(StoredItem),
    /// It has failed already.
    Rejected(StoredItem),
}

/// What this run's list says of an earlier run's item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relisted {
    /// It does not have the item.
    No,
    /// It has the item as it is stored.
    Unchanged,
    /// It has the item with other URLs, such as fresh signatures.
    WithNewUrls,
}

/// The names that have been given out in one destination.
pub struct NameTable {
    index: ItemIndex,
    policy: NamingPolicy,
    accepted: FailureRules,
    pinned_chunks: BTreeSet<u64>,
    relisted_chunks: BTreeSet<u64>,
    has_replaced: bool,
    has_stripped: bool,
    shortened_url: Option<Place>,
    /// How many rows of a picture set have other columns than an earlier run stored for them.
    changed_rows: u64,
}

/// The source key of an item that was stored without one, as all were by the first release. An item has one if its name
/// is the one that its URL gives, with a suffix.
fn implied_source_key(item: &StoredItem, name: &SafeName) -> Option<String> {
    if !name.as_str().contains('-') {
        return None;
    }
    let address = naming::usable_sources(&item.url, &item.mirrors).ok()?.swap_remove(0);
    let key = address.identity_unnamed();
    let plain_names = [SafeName::from_url(&address), SafeName::from_url_path(&address)];
    let has_suffix = plain_names.iter().any(|plain| plain != name && plain.alternatives(&key).contains(name));
    if has_suffix { Some(key.into()) } else { None }
}

impl NameTable {
    /// An empty table.
    pub fn new(policy: NamingPolicy) -> Self {
        Self {
            index: ItemIndex::default(),
            policy,
            accepted: FailureRules::default(),
            pinned_chunks: BTreeSet::new(),
            relisted_chunks: BTreeSet::new(),
            has_replaced: false,
            has_stripped: false,
            shortened_url: None,
            changed_rows: 0,
        }
    }

    /// Has the failures that `rules` accept stand, so that their items are not retried.
    pub fn accept_failures(&mut self, rules: FailureRules) {
        self.accepted = rules;
    }

    /// Whether `item` has failed for such a cause.
    pub fn has_accepted_failure(&self, item: &StoredItem) -> bool {
        item.cause().is_some_and(|cause| self.accepted.accepts(&cause))
    }

    /// Keeps rows from replacing the pending items of a chunk, since a worker may be fetching them.
    pub fn pin(&mut self, chunk: u64) {
        self.pinned_chunks.insert(chunk);
    }

    fn is_pinned(&self, holder: &IndexedItem) -> bool {
        holder.details.position.is_none_or(|position| self.pinned_chunks.contains(&position.chunk))
    }

    /// Takes up an item of an earlier run. Items must come in the order in which they were stored.
    pub fn restore(&mut self, item: StoredItem, position: ItemPosition) -> Result<()> {
        self.restore_in_index(item, position).map_err(Error::temporary_file)
    }

    fn restore_in_index(&mut self, mut item: StoredItem, position: ItemPosition) -> io::Result<()> {
        self.index.add_unlisted(position);
        let Ok(name) = SafeName::from_list(item.unique_name()) else { return Ok(()) };
        // An item is stored twice if the run that retried it died before it had taken it out of its old report.
        if let Some(former) = self.index.find(&name)? {
            self.index.supersede(&former);
        }
        if let Some(Ok(listed_name)) = item.listed_name.as_deref().map(SafeName::from_list)
            && let Some(former) = self.index.find(&listed_name)?
            && former.details.state == StoredState::Failed
            && former.details.position.is_some_and(|former| former.chunk != position.chunk)
            && naming::source_key(&former.url) == naming::source_key(&item.url)
        {
            self.index.supersede(&former);
        }
        if item.source_key.is_none() {
            item.source_key = implied_source_key(&item, &name);
        }
        self.index.insert(&name, &item, Some(position))
    }

    /// Takes up a row that was rejected in another list.
    pub fn restore_rejected(&mut self, item: &StoredItem) -> Result<()> {
        if item.cause().is_some_and(|cause| cause.kind() == CauseKind::BadName) {
            self.index.insert_rejected(item).map_err(Error::temporary_file)?;
        }
        Ok(())
    }

    /// Names the next row of the list.
    pub fn add(&mut self, item: Item) -> Result<NamedRow> {
        self.add_checked(CheckedItem::new(item, self.policy.naming))
    }

    /// How rows are named.
    pub fn naming(&self) -> Naming {
        self.policy.naming
    }

    /// Names the next row, which has been checked with the table's [`naming`](Self::naming).
    pub fn add_checked(&mut self, CheckedItem { mut item, mut checked }: CheckedItem) -> Result<NamedRow> {
        if self.policy.credentials == Credentials::Strip && credentials::strip(&mut item) {
            self.has_stripped = true;
            // Stored URLs have no logins, so the row is compared with them without its own.
            checked = checked.and_then(|_| naming::check_row(&item, self.policy.naming));
        }
        let given_name = item.name.take().unwrap_or_default();
        if self.policy.keeps_every_row && checked.as_ref().is_err_and(|cause| cause.kind() == CauseKind::BadName) {
            // A sample is named by its key, so the row's name need not be one for a file.
            checked = naming::check_row(&item, self.policy.naming);
        }
        let row = StoredItem::new(item, given_name);
        match checked {
            Ok(checked) => self.place(row, checked).map_err(Error::temporary_file),
            Err(cause) => Ok(reject(row, cause)),
        }
    }

    fn place(&mut self, mut row: StoredItem, mut checked: CheckedRow) -> io::Result<NamedRow> {
        if self.policy.keeps_every_row {
            let id = next_row_id(&self.index, &checked.sources[0], row.caption().unwrap_or_default())?;
            row.row_id = Some(id.to_string());
            let safe_name = std::mem::replace(&mut checked.name, id);
            if row.name.is_empty() {
                row.name = safe_name.into();
            }
            checked.is_derived = false;
        }
        let candidate = Candidate { checked: &checked, url: &row.url, checksum: row.checksum.as_deref() };
        match naming::place_row(&self.index, candidate)? {
            Placement::New { name, source_key } => {
                row.source_key = source_key;
                self.insert_new(&name, row, checked)
            }
            Placement::Repeat(holder) => {
                debug!(name = holder.name, "skipping a row that repeats an earlier one");
                Ok(NamedRow::Repeated(StoredItem { name: holder.name, ..row }))
            }
            Placement::Known(holder) if row.checksum.is_none() || row.checksum == holder.details.checksum => {
                let earlier = holder.to_stored();
                if earlier.has_failed() && self.policy.retries_failed && !self.has_accepted_failure(&earlier) {
                    debug!(name = holder.name, "retrying an item that failed in an earlier run");
                    return self.replace(&holder, row, checked);
                }
                debug!(name = holder.name, state = ?holder.details.state, "an earlier run has this item");
                self.changed_rows +=
                    u64::from(holder.details.columns.as_ref().is_some_and(|old| old.differ_from(&row)));
                self.index.relist(&holder, &row)?;
                self.relisted_chunks.extend(holder.details.position.map(|position| position.chunk));
                let mut row = row.with_history(&earlier);
                row.take_unique_name(holder.name);
                Ok(NamedRow::Known(StoredItem { checksum: earlier.checksum, ..row }))
            }
            Placement::Known(holder) | Placement::NewUrl(holder) => {
                if holder.url != row.url && holder.url.starts_with(&row.url) {
                    self.shortened_url = row.place();
                }
                if let Some(why) = self.why_it_stays(&holder) {
                    return Ok(reject(row, Cause::new(CauseKind::Exists, why)));
                }
                debug!(name = holder.name, "a row with another URL or checksum replaces an earlier run's item");
                self.replace(&holder, row, checked)
            }
            Placement::Rejected(cause) => Ok(reject(row, cause)),
        }
    }

    /// Why a row with another URL or checksum may not replace `holder`, unless it may.
    fn why_it_stays(&self, holder: &IndexedItem) -> Option<&'static str> {
        match (holder.details.state, self.policy.replace_done) {
            (StoredState::Done, ReplaceDone::Never) => Some(SAVED_OTHERWISE),
            (StoredState::Failed | StoredState::Done, _) => None,
            (StoredState::Pending, ReplaceDone::AlsoPending) if !self.is_pinned(holder) => None,
            (StoredState::Pending, _) => Some(PENDING_OTHERWISE),
        }
    }

    /// Gives `row` the name of an earlier run's item.
    fn replace(&mut self, old: &IndexedItem, row: StoredItem, checked: CheckedRow) -> io::Result<NamedRow> {
        let mut row = row.succeeding(&old.to_stored());
        if let Some(columns) = &old.details.columns {
            columns.restore(&mut row);
        }
        let name = SafeName::from_list(&old.name).unwrap_or_else(|_| checked.name.clone());
        self.index.supersede(old);
        self.has_replaced = true;
        if naming::source_key(&old.url) == naming::source_key(&row.url) {
            row.source_key = old.details.source_key.clone();
        }
        self.insert_new(&name, row, checked)
    }

    fn insert_new(&mut self, name: &SafeName, mut row: StoredItem, mut checked: CheckedRow) -> io::Result<NamedRow> {
        row.take_unique_name(name.as_str().into());
        row.is_derived = checked.is_derived && self.policy.naming.derived == DerivedName::FileName;
        self.index.insert(name, &row, None)?;
        Ok(NamedRow::New(row, checked.sources.swap_remove(0)))
    }

    /// Takes a name that a server has suggested. Returns false if an item has it, in any letter case.
    pub fn reserve(&mut self, name: &SafeName) -> Result<bool> {
        if !self.index.holders(name).map_err(Error::temporary_file)?.is_empty() {
            return Ok(false);
        }
        self.index.insert(name, &StoredItem::default(), None).map_err(Error::temporary_file)?;
        Ok(true)
    }

    /// Tells whether this run's list has an earlier run's item, and gives the item the list's URLs.
    pub fn renew(&self, item: &mut StoredItem) -> Result<Relisted> {
        let Ok(name) = SafeName::from_list(item.unique_name()) else { return Ok(Relisted::No) };
        let holder = self.index.find(&name).map_err(Error::temporary_file)?;
        let Some(holder) = holder.filter(|holder| holder.is_listed && holder.details.position.is_some()) else {
            return Ok(Relisted::No);
        };
        if !holder.details.has_new_urls {
            return Ok(Relisted::Unchanged);
        }
        let former_source = item.source_fingerprint();
        item.url = holder.url;
        item.mirrors = holder.details.mirrors;
        if item.stored_size().is_some() && item.source_fingerprint() != former_source {
            item.former_sources.extend(former_source);
        }
        Ok(Relisted::WithNewUrls)
    }

    /// Whether this run has an item under `name`, be it a new one or an earlier run's.
    pub fn is_listed(&self, name: &str) -> Result<bool> {
        let Ok(name) = SafeName::from_list(name) else { return Ok(false) };
        Ok(self.index.find(&name).map_err(Error::temporary_file)?.is_some_and(|holder| holder.is_listed))
    }

    /// The last row that gave a name the mere beginning of its earlier URL, as in a list that is cut off.
    pub fn shortened_url(&self) -> Option<&Place> {
        self.shortened_url.as_ref()
    }

    /// How many rows of a picture set have other columns than an earlier run stored for them, which stay.
    pub fn changed_rows(&self) -> u64 {
        self.changed_rows
    }

    /// The chunks of earlier runs that have an item which this run's list has not.
    pub fn chunks_with_unlisted(&self) -> Vec<u64> {
        self.index.chunks_with_unlisted()
    }

    /// The chunks of earlier runs that have an item of this run's list.
    pub fn relisted_chunks(&self) -> &BTreeSet<u64> {
        &self.relisted_chunks
    }

    /// The lines of a chunk whose items have been replaced by later ones, in order.
    pub fn superseded_lines(&self, chunk: u64) -> Vec<u32> {
        self.index.superseded_lines(chunk)
    }

    /// Whether any row so far has replaced an earlier run's item, and so may find a file under its name.
    pub fn has_replaced(&self) -> bool {
        self.has_replaced
    }

    /// Whether credentials have been taken out of any row so far.
    pub fn has_stripped(&self) -> bool {
        self.has_stripped
    }
}

fn reject(mut row: StoredItem, cause: Cause) -> NamedRow {
    row.fail(cause);
    NamedRow::Rejected(row)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: NamingPolicy = NamingPolicy {
        naming: Naming { derived: DerivedName::FileName, extensions: &[] },
        credentials: Credentials::Strip,
        retries_failed: true,
        replace_done: ReplaceDone::Never,
        keeps_every_row: false,
    };

    fn table_after(earlier: &[StoredItem]) -> NameTable {
        let mut table = NameTable::new(POLICY);
        for (chunk, item) in (0..).zip(earlier) {
            table.restore(item.clone(), ItemPosition { chunk, line: 0 }).unwrap();
        }
        table
    }

    fn added(table: &mut NameTable, url: &str) -> StoredItem {
        match table.add(Item::new(url)).unwrap() {
            NamedRow::New(item, _) => item,
            other => panic!("{url} is not new: {other:?}"),
        }
    }

    #[track_caller]
    fn assert_known(table: &mut NameTable, url: &str, name: &str) {
        match table.add(Item::new(url)).unwrap() {
            NamedRow::Known(item) => assert_eq!(item.name, name),
            other => panic!("{url} is not known: {other:?}"),
        }
    }

    #[test]
    fn rows_are_found_again_in_any_order_with_their_tokens_and_logins() {
        let urls = [
            "http://a.test/p.jpg?token=A",
            "http://a.test/p.jpg?token=B",
            "http://me:hunter2@a.test/get?id=1",
            "http://me:hunter2@a.test/get?id=2",
        ];
        let mut first = table_after(&[]);
        let items = urls.map(|url| added(&mut first, url));
        assert!(!String::from_utf8(StoredItem::to_lines(&items)).unwrap().contains("hunter2"));

        let mut second = table_after(&items);
        for (url, item) in urls.iter().zip(&items).rev() {
            assert_known(&mut second, url, &item.name);
            assert!(matches!(second.add(Item::new(*url)).unwrap(), NamedRow::Repeated(_)));
        }
    }

    #[test]
    fn a_suffixed_name_that_was_stored_without_a_source_key_is_found_again() {
        let urls = ["http://a.test/a/x.csv", "http://a.test/b/x.csv"];
        let mut first = table_after(&[]);
        let items = urls.map(|url| StoredItem { source_key: None, is_derived: false, ..added(&mut first, url) });
        assert_known(&mut table_after(&items), urls[1], &items[1].name);
    }

    #[test]
    fn a_retry_that_its_server_renamed_supersedes_the_failed_item() {
        let url = "http://a.test/get?id=1";
        let mut failed = added(&mut table_after(&[]), url);
        let mut retried = failed.clone();
        failed.fail(CauseKind::Broken.into());
        retried.set_final_name("paper.pdf");

        let mut table = table_after(&[failed, retried]);
        assert_eq!(table.superseded_lines(0), [0]);
        assert_known(&mut table, url, "paper.pdf");
    }

    #[test]
    fn a_bad_header_fails_its_row_although_it_would_not_be_stored() {
        let mut item = Item::new("http://a.test/f");
        item.headers.push(("Range".into(), "bytes=0-1".into()));
        let NamedRow::Rejected(row) = table_after(&[]).add(item).unwrap() else { panic!("the row was taken") };
        assert_eq!(row.cause().unwrap().kind(), CauseKind::BadRow);
    }
}
