//! Matches each row of a list with the ledger: is it new, repeated, finished, or in the way of another?

use std::collections::HashMap;
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;

use super::id_set::IdSet;
use super::rows::{Plan, Row};
use crate::disk::folder::Folder;
use crate::disk::mark;
use crate::disk::part::BIG;
use crate::ledger::{Entry, ItemState, Ledger, ListId, Listing, Result};
use crate::progress::Failure;
use crate::task::{ItemId, Occupant};

/// What a job does about items that are done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Nothing, while their files are there.
    #[default]
    Fetch,
    /// It asks whether they have changed.
    Update,
    /// It fetches them again. Its rows are the ledger's own, and no list.
    Repair,
}

/// What became of a row.
pub(crate) enum Admission {
    /// An earlier row of this run was the same.
    Repeated,
    Rejected(Failure),
    /// Its file is there.
    Kept(Entry),
    /// Another run is working on it.
    Contested(ItemId),
    /// It is this run's to fetch.
    Pending(Entry, Plan),
}

/// Where a row belongs in the ledger.
enum Match {
    /// In a new item, with this name and source.
    New(SafeName, Option<String>),
    /// In this item, which has its URL or a fresh form of it.
    Same(Entry),
    /// In this item, which had another URL.
    Moved(Entry),
    Clash(&'static str),
}

struct List {
    id: ListId,
    /// Whether it has an item that the ledger knew, and so is a later state of the same list and not just a namesake.
    is_known: bool,
}

pub(crate) struct Intake {
    folder: Arc<Folder>,
    purpose: Purpose,
    overwrite: bool,
    keep_ledger: bool,
    /// The items that this run has met.
    seen: IdSet,
    lists: HashMap<Arc<str>, List>,
    /// The list of the last row.
    current: Option<(Arc<str>, ListId)>,
    unlisted: Arc<str>,
}

fn address_of(entry: &Entry) -> Option<Address> {
    Address::parse(&entry.listing.url).ok()
}

fn has_url(entry: &Entry, listing: &Listing, plan: &Plan) -> bool {
    entry.listing.url == listing.url || address_of(entry).as_ref() == plan.sources.first()
}

impl Intake {
    pub(crate) fn new(folder: Arc<Folder>, purpose: Purpose, overwrite: bool, keep_ledger: bool) -> Self {
        Self {
            folder,
            purpose,
            overwrite,
            keep_ledger,
            seen: IdSet::default(),
            lists: HashMap::new(),
            current: None,
            unlisted: "".into(),
        }
    }

    pub(crate) fn admit(&mut self, ledger: &Ledger, row: Row) -> Result<Admission> {
        if self.purpose == Purpose::Repair {
            return self.readmit(ledger, row);
        }
        let Row { place, given_name, mut listing, plan } = row;
        let label = place.as_ref().map_or(&self.unlisted, |place| &place.list).clone();
        (listing.list, listing.line) = (self.list_of(ledger, &label)?, place.as_ref().map_or(0, |place| place.line));
        let reject = |listing: Listing, cause: Cause| {
            ledger.reject(given_name.as_deref(), &listing, &cause)?;
            Ok(Admission::Rejected(Failure::new(place, &listing.url, given_name.clone(), cause)))
        };
        let mut plan = match plan {
            Ok(plan) => plan,
            Err(cause) => return reject(listing, cause),
        };
        let is_this_row = |entry: &Entry| {
            let is_named_alike = entry.name == plan.name.as_str() && entry.is_derived == given_name.is_none();
            is_named_alike && entry.listing.url == listing.url && !self.seen.contains(entry.id)
        };
        let found = match (ledger.next_if(is_this_row), &given_name) {
            (Some(entry), _) => Match::Same(entry),
            (None, Some(name)) => self.match_named(ledger, name, &listing, &plan)?,
            (None, None) => self.match_unnamed(ledger, &listing, &plan)?,
        };
        let (mut entry, is_same) = match found {
            Match::Clash(why) => return reject(listing, Cause::new(CauseKind::BadName, why)),
            Match::New(name, source) => {
                let mut entry = ledger.insert(&name, given_name.is_none(), source.as_deref(), listing)?;
                self.seen.insert(entry.id);
                if let Some(saved) = (self.purpose == Purpose::Update)
                    .then(|| mark::get(&self.folder, &name, &plan.sources[0]))
                    .flatten()
                {
                    entry = ledger.settle(entry.id, &saved).and_then(|()| ledger.entry(entry.id))?;
                    ledger.take(&entry, true)?;
                }
                return Ok(Admission::Pending(entry, Plan { name, ..plan }));
            }
            Match::Same(entry) => (entry, true),
            // Its length could match by chance, and the ledger knows better.
            Match::Moved(entry) if listing.checksum.is_none() && self.is_anothers(&entry, &listing, &plan) => {
                let why = "another list saved a different URL under this name; use --overwrite to replace it";
                return reject(listing, Cause::new(CauseKind::Exists, why));
            }
            Match::Moved(entry) => (entry, false),
        };

        let is_same_sum = listing.checksum.is_none() || listing.checksum == entry.listing.checksum;
        let is_seen = self.seen.contains(entry.id);
        if !is_same_sum && (is_seen || ledger.is_taken(&entry)) {
            return reject(
                listing,
                Cause::new(CauseKind::BadRow, "an earlier row has this file with another checksum"),
            );
        }
        if is_seen {
            return Ok(Admission::Repeated);
        }
        self.seen.insert(entry.id);
        ledger.met(entry.id)?;
        if let Some(list) = self.lists.get_mut(&label) {
            list.is_known = true;
        }
        if ledger.is_taken(&entry) {
            return Ok(Admission::Contested(entry.id));
        }
        let is_done = is_same && is_same_sum && self.is_there(&entry);
        if is_done && self.purpose == Purpose::Fetch {
            if listing.url != entry.listing.url || listing.details.is_some() && listing.details != entry.listing.details
            {
                ledger.relist(entry.id, &Listing { checksum: entry.listing.checksum.clone(), ..listing })?;
            }
            return Ok(Admission::Kept(entry));
        }
        if !is_same {
            entry.modified = entry.modified.filter(|_| !self.is_anothers(&entry, &listing, &plan));
            forget_version(&mut entry, &plan);
        }
        entry.is_derived &= given_name.is_none();
        entry.listing = listing;
        ledger.relist(entry.id, &entry.listing)?;
        ledger.take(&entry, is_done)?;
        if entry.name != plan.name.as_str() {
            plan.name = SafeName::from_list(&entry.name).unwrap_or(plan.name);
        }
        Ok(Admission::Pending(entry, plan))
    }

    fn readmit(&mut self, ledger: &Ledger, row: Row) -> Result<Admission> {
        let holders = row.plan.as_ref().map_or(Ok(Vec::new()), |plan| ledger.holders(&plan.name))?;
        let entry = holders.into_iter().find(|holder| Some(&holder.name) == row.given_name.as_ref());
        Ok(match (entry, row.plan) {
            (Some(entry), _) if self.seen.contains(entry.id) => Admission::Repeated,
            (Some(entry), _) if ledger.is_taken(&entry) => Admission::Contested(entry.id),
            (Some(entry), Ok(plan)) => {
                let entry = Entry { version: None, ..entry };
                self.seen.insert(entry.id);
                ledger.take(&entry, false)?;
                Admission::Pending(entry, plan)
            }
            (_, plan) => {
                let cause = plan
                    .err()
                    .unwrap_or_else(|| Cause::new(CauseKind::BadRow, "the folder has no record of this file"));
                Admission::Rejected(Failure::new(row.place, &row.listing.url, row.given_name, cause))
            }
        })
    }

    /// Whether a row would replace the file of another list. A list may replace only its own.
    fn is_anothers(&self, entry: &Entry, listing: &Listing, plan: &Plan) -> bool {
        !self.overwrite
            && entry.listing.list != listing.list
            && !address_of(entry).is_some_and(|earlier| earlier.may_be_resigned(&plan.sources[0]))
            && entry.size.is_some()
            && self.folder.occupant(&entry.name, None) != Occupant::Nobody
    }

    /// Whether an item is done and its file still there. One that was touched is not trusted to have its checksum.
    pub(super) fn is_there(&self, entry: &Entry) -> bool {
        entry.state == ItemState::Done
            && match self.folder.occupant(&entry.name, entry.written()) {
                Occupant::Ours(_) => true,
                Occupant::Foreign(stamp) => {
                    entry.size == Some(stamp.size)
                        && (entry.listing.checksum.is_none() || entry.found == Some(stamp.modified))
                }
                Occupant::Nobody | Occupant::NotAFile => false,
            }
    }

    fn list_of(&mut self, ledger: &Ledger, label: &Arc<str>) -> Result<ListId> {
        if let Some((_, id)) = self.current.as_ref().filter(|current| current.0 == *label) {
            return Ok(*id);
        }
        let id = match self.lists.get(label) {
            Some(list) => list.id,
            None => ledger.begin_list(label, self.keep_ledger)?,
        };
        self.lists.entry(label.clone()).or_insert(List { id, is_known: false });
        self.current = Some((label.clone(), id));
        Ok(id)
    }

    fn match_named(&self, ledger: &Ledger, given: &str, listing: &Listing, plan: &Plan) -> Result<Match> {
        let holder = ledger.holders(&plan.name)?.into_iter().find(|holder| holder.name == plan.name.as_str());
        let Some(entry) = holder else { return Ok(Match::New(plan.name.clone(), None)) };
        Ok(if has_url(&entry, listing, plan) {
            Match::Same(entry)
        } else if self.seen.contains(entry.id) || ledger.was_rejected_elsewhere(Some(given), listing)? {
            Match::Clash("an earlier row gives this name to another URL")
        } else if address_of(&entry).is_some_and(|earlier| earlier.identity() == plan.sources[0].identity()) {
            Match::Same(entry)
        } else if ledger.is_taken(&entry) {
            Match::Clash("another run in this folder is saving another URL under this name")
        } else {
            Match::Moved(entry)
        })
    }

    fn match_unnamed(&self, ledger: &Ledger, listing: &Listing, plan: &Plan) -> Result<Match> {
        let (exact, identity) = (plan.sources[0].url().as_str(), plan.sources[0].identity_unnamed());
        let is_same = |entry: &Entry| {
            entry.listing.url == listing.url
                || address_of(entry).is_some_and(|earlier| earlier.identity_unnamed() == identity)
        };
        let mut holders = ledger.holders(&plan.name)?;
        let mut found = if identity == exact { None } else { ledger.entry_of_source(exact)? };
        if found.is_none() {
            found = match holders.iter().position(is_same) {
                Some(at) => Some(holders[at].clone()),
                None => ledger.entry_of_source(&identity)?,
            };
        }
        let source = match found {
            // Two rows of one run that differ in a token are not shown to be one file.
            Some(entry) if self.seen.contains(entry.id) && !has_url(&entry, listing, plan) => exact,
            Some(entry) if SafeName::from_list(&entry.name).is_ok() => return Ok(Match::Same(entry)),
            Some(damaged) => ledger.delete(damaged.id).map(|()| &*identity)?,
            None => &identity,
        };
        if holders.is_empty() {
            return Ok(Match::New(plan.name.clone(), (source != identity).then(|| source.into())));
        }
        // A mistyped URL that failed must not push its corrected form off the name.
        if let [holder] = &holders[..]
            && holder.name == plan.name.as_str()
            && self.is_stale(ledger, holder)
            && ledger
                .entry_of_source(
                    &address_of(holder).map(|url| url.identity_unnamed().into_owned()).unwrap_or_default(),
                )?
                .is_none()
        {
            return Ok(Match::Moved(holders.swap_remove(0)));
        }
        for name in plan.name.alternatives(source) {
            if ledger.holders(&name)?.is_empty() {
                return Ok(Match::New(name, Some(source.into())));
            }
        }
        Ok(Match::Clash("other URLs have this name and its variants"))
    }

    /// Whether an item holds a name that nobody is using.
    pub(super) fn is_stale(&self, ledger: &Ledger, entry: &Entry) -> bool {
        !self.seen.contains(entry.id)
            && !ledger.is_taken(entry)
            && self.folder.occupant(&entry.name, None) == Occupant::Nobody
    }

    /// Notes that the lists have been read to their ends, and forgets unfinished items that have left them.
    pub(super) fn complete(&self, ledger: &Ledger) -> Result<()> {
        for list in self.lists.values() {
            ledger.complete_list(list.id)?;
            let mut after = 0;
            while let (true, entries @ [.., last]) = (list.is_known, &ledger.unfinished(list.id, after)?[..]) {
                for entry in entries.iter().filter(|entry| !self.seen.contains(entry.id) && !ledger.is_taken(entry)) {
                    ledger.delete(entry.id)?;
                }
                after = last.id;
            }
        }
        Ok(())
    }
}

/// Drops the version of an item's file, unless that may hold for its new URL.
fn forget_version(entry: &mut Entry, plan: &Plan) {
    // The URL may be signed in a way that haul does not know. For a big file, that is worth asking with its ETag.
    let may_be_resigned = address_of(entry).is_some_and(|earlier| earlier.may_be_resigned(&plan.sources[0]));
    if !(may_be_resigned && entry.size > Some(BIG) && entry.version().is_some_and(|version| version.etag.is_some())) {
        entry.version = None;
    }
}
