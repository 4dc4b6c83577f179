//! Matches each row of a list with the ledger. [`place_row`] says which item a row is; this says whether that is done.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::item::Place;
use haul_core::name::SafeName;
use haul_core::naming::{Candidate, CheckedRow, ListedBy, NameIndex, Placement, place_row};
use rusqlite::Result;

use super::lists::Lists;
use super::read_ahead::ReadAhead;
use super::row::{Download, IncomingRow, RowOrigin};
use super::row_set::RowSet;
use crate::event::Failure;
use crate::existing::{ExistingPolicy, Purpose};
use crate::failure_rules::FailureCounter;
use crate::ledger::{Details, ItemState, Ledger, LedgerItem, ListId, ListRow, RowId};
use crate::sink::file::Existing;
use crate::sink::interface::Sink;

/// A file above this size is worth a conditional request when its URL may only have been signed anew.
const WORTH_ASKING_ABOUT: u64 = 1 << 20;

/// Up to this many items are taken with one statement, past which its own cost no longer shows.
const MOST_TAKEN_TOGETHER: usize = 128;

/// What became of a row.
pub(crate) enum Admission {
    /// An earlier row of this run was the same item.
    Repeated(LedgerItem),
    Rejected(Failure),
    /// Its file is there.
    Kept(LedgerItem),
    /// An earlier run has failed it for this cause, which is accepted.
    StillFailed(RowId, Cause),
    /// Another run is working on it.
    WithOtherRun(RowId),
    /// It is this run's to fetch.
    Pending(LedgerItem, Download),
}

pub(crate) struct Intake {
    sink: Arc<dyn Sink>,
    policy: ExistingPolicy,
    failures: Arc<FailureCounter>,
    /// The items that this run has met.
    seen: RowSet,
    pub(crate) lists: Lists,
    read_ahead: ReadAhead,
    /// The last row that gave a name the mere beginning of its earlier URL.
    pub(crate) shortened_url: Option<Place>,
}

/// The ledger as an index of names, for one row of a list.
struct LedgerNames<'a> {
    intake: &'a Intake,
    ledger: &'a Ledger,
    origin: &'a RowOrigin,
}

impl NameIndex for LedgerNames<'_> {
    type Holder = LedgerItem;
    type Error = rusqlite::Error;

    fn holders(&self, name: &SafeName) -> Result<Vec<LedgerItem>> {
        self.ledger.holders(name)
    }

    fn holder_of_source(&self, key: &str) -> Result<Option<LedgerItem>> {
        match self.ledger.holder_of_source(key)? {
            Some(damaged) if SafeName::from_list(&damaged.name).is_err() => {
                self.ledger.delete(damaged.row).map(|()| None)
            }
            found => Ok(found),
        }
    }

    fn listed_by(&self, holder: &LedgerItem) -> ListedBy {
        self.intake.listed_by(self.ledger, holder)
    }

    fn has_file(&self, holder: &LedgerItem) -> bool {
        self.intake.holds_name(holder)
    }

    fn was_rejected(&self, _: Candidate<'_>) -> Result<bool> {
        let name = self.origin.given_name.as_deref();
        // An update may give a name a new URL, so what a plain run had against that no longer stands.
        if self.intake.policy.purpose == Purpose::Update {
            self.ledger.forget_name_in_use(name, &self.origin.listed)?;
        }
        self.ledger.was_rejected_elsewhere(name, &self.origin.listed)
    }
}

fn may_be_resigned(item: &LedgerItem, download: &Download) -> bool {
    Address::parse(&item.listed.url).is_ok_and(|earlier| earlier.may_be_resigned(&download.checked.sources[0]))
}

/// Whether a list gives an item the same checksum, size, mirrors and headers as before.
fn is_same_request(before: &ListRow, now: &ListRow) -> bool {
    let [earlier, later] = [before, now].map(|row| Details::decode(row.details.as_deref()));
    before.checksum == now.checksum
        && earlier.size == later.size
        && earlier.mirrors == later.mirrors
        && earlier.headers == later.headers
}

/// Whether an earlier run made `item` from a row with this URL and this name.
fn is_made_from(item: &LedgerItem, listed: &ListRow, checked: &CheckedRow) -> bool {
    item.name == checked.name.as_str() && item.is_derived == checked.is_derived && item.listed.url == listed.url
}

/// Whether `item` is on record as done, and a row of `list` says just what was said of it before.
fn is_relisted(item: &LedgerItem, list: ListId, listed: &ListRow, download: &Download) -> bool {
    item.state == ItemState::Done
        && item.cause.is_none()
        && is_made_from(item, listed, &download.checked)
        && item.listed.list == list
        && item.listed.checksum == listed.checksum
        && item.listed.details == listed.details
        && (download.size.is_none() || download.size == item.size)
}

fn reject(ledger: &Ledger, origin: RowOrigin, cause: Cause) -> Result<Admission> {
    ledger.reject(origin.given_name.as_deref(), &origin.listed, &cause)?;
    Ok(Admission::Rejected(origin.into_failure(cause)))
}

fn insert(ledger: &Ledger, listed: ListRow, download: &Download, source_key: Option<&str>) -> Result<LedgerItem> {
    let mut item = LedgerItem::new(&download.checked, listed);
    ledger.insert(&mut item, &download.checked.name, source_key)?;
    Ok(item)
}

/// Makes an item of an earlier run this run's own, in `state`, with what the list now says about it.
fn take_over(
    ledger: &Ledger,
    mut item: LedgerItem,
    listed: ListRow,
    mut download: Download,
    state: ItemState,
) -> Result<Admission> {
    item.is_derived &= download.checked.is_derived;
    if item.listed != listed {
        ledger.update_listed(item.row, &listed)?;
        item.listed = listed;
    }
    item.state = state;
    item.cause = None;
    ledger.take(&item, state)?;
    if item.name != download.checked.name.as_str() {
        download.checked.name = SafeName::from_list(&item.name).unwrap_or(download.checked.name);
    }
    Ok(Admission::Pending(item, download))
}

impl Intake {
    pub(crate) fn new(sink: Arc<dyn Sink>, policy: ExistingPolicy, failures: Arc<FailureCounter>) -> Self {
        Self {
            sink,
            policy,
            failures,
            seen: RowSet::default(),
            lists: Lists::default(),
            read_ahead: ReadAhead::default(),
            shortened_url: None,
        }
    }

    /// Admits a row for a sink that stores files under their names.
    pub(crate) fn admit(&mut self, ledger: &Ledger, row: IncomingRow) -> Result<Admission> {
        if self.policy.purpose == Purpose::Repair {
            return self.admit_for_repair(ledger, row);
        }
        let mut origin = row.origin;
        origin.listed.list = self.lists.id_of(ledger, &origin)?;
        let mut download = match row.download {
            Ok(download) => download,
            Err(cause) => return reject(ledger, origin, cause),
        };
        match self.place(ledger, &origin, &download)? {
            Placement::New { name, source_key } => {
                download.checked.name = name;
                let item = insert(ledger, origin.listed, &download, source_key.as_deref())?;
                self.seen.insert(item.row);
                Ok(Admission::Pending(item, download))
            }
            Placement::Repeat(item) => Ok(Admission::Repeated(item)),
            Placement::Known(item) => self.admit_known(ledger, origin, download, item),
            Placement::NewUrl(item) => self.admit_new_url(ledger, origin, download, item),
            Placement::Rejected(cause) => reject(ledger, origin, cause),
        }
    }

    /// Takes the items of the first `rows` together, as far as an update meets them done, unchanged and in their
    /// order. Those rows need no [`admit`](Self::admit). Their files are not looked at before their transfers start.
    pub(crate) fn take_relisted(&mut self, ledger: &Ledger, rows: &VecDeque<IncomingRow>) -> Result<Vec<LedgerItem>> {
        let mut items = Vec::new();
        if !self.policy.takes_items_unseen() {
            return Ok(items);
        }
        // The rows that are taken so far, and how far they have all moved in their list.
        let mut taken: Option<(RangeInclusive<RowId>, i64)> = None;
        for IncomingRow { origin, download, .. } in rows.iter().take(MOST_TAKEN_TOGETHER) {
            let Ok(download) = download else { break };
            let list = self.lists.id_of(ledger, origin)?;
            let lines_moved = |item: &LedgerItem| origin.listed.line.wrapping_sub(item.listed.line).cast_signed();
            let fits = |item: &LedgerItem| {
                let is_free = !self.seen.contains(item.row) && !ledger.is_taken(item);
                let follows = taken
                    .as_ref()
                    .is_none_or(|(rows, moved)| item.row == rows.end() + 1 && lines_moved(item) == *moved);
                is_free && follows && is_relisted(item, list, &origin.listed, download)
            };
            let Some(mut item) = self.read_ahead.next_if(ledger, fits) else { break };
            self.handle_match(ledger, origin, &item)?;
            let first = taken.map_or(item.row, |(rows, _)| *rows.start());
            taken = Some((first..=item.row, lines_moved(&item)));
            item.listed.line = origin.listed.line;
            items.push(item);
        }
        if let Some((rows, lines_moved)) = taken {
            ledger.take_for_update(rows, lines_moved)?;
        }
        Ok(items)
    }

    /// Admits a row for a sink without names, where every row is an item of its own.
    pub(crate) fn admit_as_new(&mut self, ledger: &Ledger, row: IncomingRow) -> Result<Admission> {
        let mut origin = row.origin;
        origin.listed.list = self.lists.id_of(ledger, &origin)?;
        match row.download {
            Ok(download) => Ok(Admission::Pending(insert(ledger, origin.listed, &download, None)?, download)),
            Err(cause) => Ok(Admission::Rejected(origin.into_failure(cause))),
        }
    }

    fn place(&mut self, ledger: &Ledger, origin: &RowOrigin, download: &Download) -> Result<Placement<LedgerItem>> {
        let checked = &download.checked;
        let listed = &origin.listed;
        // An item that an earlier run made from this very row needs no search.
        let is_this_row = |item: &LedgerItem| {
            is_made_from(item, listed, checked) && !self.seen.contains(item.row) && !ledger.is_taken(item)
        };
        if let Some(item) = self.read_ahead.next_if(ledger, is_this_row) {
            return Ok(Placement::Known(item));
        }
        let candidate = Candidate { checked, url: &listed.url, checksum: listed.checksum.as_deref() };
        place_row(&LedgerNames { intake: self, ledger, origin }, candidate)
    }

    /// Notes that a row has matched an item that the ledger had before this run.
    fn handle_match(&mut self, ledger: &Ledger, origin: &RowOrigin, item: &LedgerItem) -> Result<()> {
        self.seen.insert(item.row);
        if item.cause.is_some() {
            self.failures.exempt(origin.id);
        }
        self.lists.mark_known(ledger, origin)?;
        self.read_ahead.handle_match(ledger, item.row)
    }

    fn admit_known(
        &mut self,
        ledger: &Ledger,
        origin: RowOrigin,
        download: Download,
        item: LedgerItem,
    ) -> Result<Admission> {
        self.handle_match(ledger, &origin, &item)?;
        if ledger.is_taken(&item) {
            return Ok(Admission::WithOtherRun(item.row));
        }
        let listed = origin.listed;
        if let Some(cause) = self.accepted_failure(&item).filter(|_| is_same_request(&item.listed, &listed)) {
            ledger.update_listed(item.row, &listed)?;
            return Ok(Admission::StillFailed(item.row, cause.clone()));
        }
        let has_same_checksum = listed.checksum.is_none() || listed.checksum == item.listed.checksum;
        let has_listed_size = self.policy.has_listed_size(&item, download.size);
        if !has_same_checksum || !has_listed_size || !self.is_done(&item) {
            return take_over(ledger, item, listed, download, ItemState::Pending);
        }
        if self.policy.purpose == Purpose::Update {
            return take_over(ledger, item, listed, download, ItemState::Done);
        }
        let has_new_details = listed.details.is_some() && listed.details != item.listed.details;
        if listed.url != item.listed.url || has_new_details {
            ledger.update_listed(item.row, &ListRow { checksum: item.listed.checksum.clone(), ..listed })?;
        }
        Ok(Admission::Kept(item))
    }

    /// The cause for which an earlier run has failed an item, if this one is not to ask again.
    fn accepted_failure<'a>(&self, item: &'a LedgerItem) -> Option<&'a Cause> {
        let may_stay_failed = item.state == ItemState::Failed && self.policy.purpose == Purpose::Fetch;
        item.cause.as_ref().filter(|cause| may_stay_failed && self.failures.rules.accepts(cause))
    }

    /// A list may replace its own file with that of a new URL. Another list's it may replace only in an update, and
    /// only if haul wrote it and nobody has edited it.
    fn admit_new_url(
        &mut self,
        ledger: &Ledger,
        origin: RowOrigin,
        download: Download,
        mut item: LedgerItem,
    ) -> Result<Admission> {
        if item.listed.url.starts_with(&origin.listed.url) {
            self.shortened_url.clone_from(&origin.place);
        }
        let may_be_resigned = may_be_resigned(&item, &download);
        let is_other_lists = !self.policy.overwrite
            && item.listed.list != origin.listed.list
            && !may_be_resigned
            && item.size.is_some()
            && self.existing(&item.name) != Existing::Nothing;
        let is_untouched = || item.saved_stamp().is_some() && item.saved_stamp() == self.existing(&item.name).stamp();
        if is_other_lists && !(self.policy.purpose == Purpose::Update && is_untouched()) {
            // Only a checksum can show that the file is the right one. Its length could match by chance.
            if download.checksum.is_none() {
                let flags = if is_untouched() { "--update or --overwrite" } else { "--overwrite" };
                let why = format!("another list saved a different URL under this name; use {flags} to replace it");
                return reject(ledger, origin, Cause::new(CauseKind::Exists, why));
            }
            item.modified = None;
        }
        self.handle_match(ledger, &origin, &item)?;
        let has_etag = item.version().is_some_and(|version| version.etag.is_some());
        if !(may_be_resigned && has_etag && item.size > Some(WORTH_ASKING_ABOUT)) {
            item.version = None;
        }
        take_over(ledger, item, origin.listed, download, ItemState::Pending)
    }

    fn admit_for_repair(&mut self, ledger: &Ledger, row: IncomingRow) -> Result<Admission> {
        let download = match row.download {
            Ok(download) => download,
            Err(cause) => return Ok(Admission::Rejected(row.origin.into_failure(cause))),
        };
        let holders = ledger.holders(&download.checked.name)?;
        let Some(mut item) = holders.into_iter().find(|holder| Some(&holder.name) == row.origin.given_name.as_ref())
        else {
            let cause = Cause::new(CauseKind::BadRow, "the folder has no record of this file");
            return Ok(Admission::Rejected(row.origin.into_failure(cause)));
        };
        match self.listed_by(ledger, &item) {
            ListedBy::ThisRun => Ok(Admission::Repeated(item)),
            ListedBy::OtherRun => Ok(Admission::WithOtherRun(item.row)),
            ListedBy::EarlierRun => {
                self.seen.insert(item.row);
                item.version = None;
                ledger.take(&item, ItemState::Pending)?;
                Ok(Admission::Pending(item, download))
            }
        }
    }

    fn listed_by(&self, ledger: &Ledger, item: &LedgerItem) -> ListedBy {
        if self.seen.contains(item.row) {
            ListedBy::ThisRun
        } else if ledger.is_taken(item) {
            ListedBy::OtherRun
        } else {
            ListedBy::EarlierRun
        }
    }

    /// What is under the name of an earlier run's item. Only a folder has such items, and it is cheap to inspect.
    fn existing(&self, name: &str) -> Existing {
        self.sink.inspect(name, None).unwrap_or(Existing::Nothing)
    }

    /// Whether an item is done and its file still there. One that was touched is not trusted to have its checksum.
    pub(crate) fn is_done(&self, item: &LedgerItem) -> bool {
        if item.state != ItemState::Done {
            return false;
        }
        let existing = self.existing(&item.name);
        if existing == Existing::Nothing {
            return self.policy.may_be_taken_away(item) && !self.was_moved(item);
        }
        let Some(stamp) = existing.stamp() else { return false };
        let is_untouched = item.saved_stamp() == Some(stamp) || item.found_modified == Some(stamp.modified);
        if item.size != Some(stamp.size) {
            return false;
        }
        is_untouched || (item.listed.checksum.is_none() && !self.is_unrecorded(item))
    }

    /// Whether the file under an item's name was put there by a run that died before it could record that.
    fn is_unrecorded(&self, item: &LedgerItem) -> bool {
        let Ok(download) = Download::of_item(item) else { return false };
        matches!(
            self.sink.inspect(&item.name, Some(&download.source())),
            Ok(Existing::Own(_) | Existing::OtherSource(_))
        )
    }

    /// Whether a run has given an item's file another name, and died before it could record that.
    fn was_moved(&self, item: &LedgerItem) -> bool {
        item.is_updating && Download::of_item(item).is_ok_and(|moved| self.sink.find_name(&moved.source()).is_some())
    }

    /// Whether an earlier run's item still has a right to its name.
    fn holds_name(&self, item: &LedgerItem) -> bool {
        self.policy.may_be_taken_away(item) || self.existing(&item.name) != Existing::Nothing
    }

    /// Whether this run's lists have not named an item so far, and no other run is working on it.
    pub(crate) fn is_unlisted(&self, ledger: &Ledger, item: &LedgerItem) -> bool {
        self.listed_by(ledger, item) == ListedBy::EarlierRun
    }

    /// Whether a row of this run is the item in `row`.
    pub(crate) fn has_met(&self, row: RowId) -> bool {
        self.seen.contains(row)
    }

    /// Whether an item holds a name that nobody is using.
    pub(crate) fn is_stale(&self, ledger: &Ledger, item: &LedgerItem) -> bool {
        self.is_unlisted(ledger, item) && !self.holds_name(item)
    }

    /// Forgets the unfinished items that have left the lists, which have been read to their ends.
    pub(crate) fn forget_unfinished(&self, ledger: &Ledger) -> Result<()> {
        self.lists.known().try_for_each(|list| self.forget_unlisted(ledger, list))
    }

    fn forget_unlisted(&self, ledger: &Ledger, list: ListId) -> Result<()> {
        let mut after = 0;
        loop {
            let page = ledger.unfinished(list, after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.row;
            for item in page.iter().filter(|item| self.is_unlisted(ledger, item)) {
                ledger.delete(item.row)?;
            }
        }
    }
}
