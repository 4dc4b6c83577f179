//! What a job would do, worked out by its own rules of naming.

use std::io;

use haul_core::address::redact;
use haul_core::cause::Cause;
use haul_core::checksum::Checksum;
use haul_core::item::Item;
use haul_core::name::SafeName;
use haul_core::naming::{Candidate, CheckedRow, ListedBy, NameHolder, NameIndex, Naming, Placement, place_row};

use crate::error::Error;
use crate::event::Failure;
use crate::intake::checked_items::{CheckedItem, CheckedItems};
use crate::item_id::ItemId;
use crate::spill::SpillMap;

/// Tells what a job in an empty folder would do with each item, without a request.
pub struct DryRun {
    names: GivenNames,
    naming: Naming,
    keeps_every_row: bool,
    items: u64,
}

/// What a job would do with an item.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Prediction {
    /// Fetch it. The item has the name that it would be saved under, unless the server suggests another.
    Fetched(Item),
    /// Count it once, with an earlier one.
    Repeated,
    /// Fail it.
    Failed(Failure),
}

/// The names given out so far. Each record is a [`NamedItem`].
#[derive(Default)]
struct GivenNames {
    by_folded_name: SpillMap<3>,
    by_source_key: SpillMap<3>,
}

struct NamedItem {
    name: String,
    url: String,
    /// Empty if there is none.
    checksum: String,
}

impl From<[String; 3]> for NamedItem {
    fn from([name, url, checksum]: [String; 3]) -> Self {
        Self { name, url, checksum }
    }
}

impl NameHolder for NamedItem {
    fn name(&self) -> &str {
        &self.name
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn checksum(&self) -> Option<&str> {
        Some(self.checksum.as_str()).filter(|checksum| !checksum.is_empty())
    }
}

impl GivenNames {
    fn insert(&mut self, name: &SafeName, source_key: Option<&str>, row: Candidate<'_>) -> io::Result<()> {
        let fields = [name.as_str(), row.url, row.checksum.unwrap_or_default()];
        self.by_folded_name.insert(&name.folded(), fields)?;
        source_key.map_or(Ok(()), |key| self.by_source_key.insert(key, fields))
    }
}

impl NameIndex for GivenNames {
    type Holder = NamedItem;
    type Error = io::Error;

    fn holders(&self, name: &SafeName) -> io::Result<Vec<NamedItem>> {
        Ok(self.by_folded_name.get(&name.folded())?.into_iter().map(NamedItem::from).collect())
    }

    fn holder_of_source(&self, key: &str) -> io::Result<Option<NamedItem>> {
        Ok(self.by_source_key.get(key)?.into_iter().next().map(NamedItem::from))
    }

    fn listed_by(&self, _: &NamedItem) -> ListedBy {
        ListedBy::ThisRun
    }

    fn has_file(&self, _: &NamedItem) -> bool {
        false
    }

    fn was_rejected(&self, _: Candidate<'_>) -> io::Result<bool> {
        Ok(false)
    }
}

fn failed(id: ItemId, item: Item, cause: Cause) -> Prediction {
    let name = item.name.filter(|name| !name.is_empty());
    Prediction::Failed(Failure { id, place: item.place, url: redact(&item.url), name, cause, earlier_file: None })
}

impl DryRun {
    pub(crate) fn new(naming: Naming) -> Self {
        Self { names: GivenNames::default(), naming, keeps_every_row: false, items: 0 }
    }

    /// Whether every row is an item, whatever URL and name other rows have, as in a sink without names.
    #[doc(hidden)]
    #[must_use]
    pub fn keep_every_row(mut self, keeps: bool) -> Self {
        self.keeps_every_row = keeps;
        self
    }

    /// Takes the next item.
    pub fn take(&mut self, item: Item) -> Result<Prediction, Error> {
        self.take_checked(CheckedItem::new(item, self.naming))
    }

    /// Takes all of a list's items, which are read and checked on another thread meanwhile.
    #[doc(hidden)]
    pub fn take_all<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
        mut self,
        items: impl Iterator<Item = Result<Item, E>> + Send + 'static,
    ) -> Result<impl Iterator<Item = Result<Prediction, Error>>, Error> {
        let items = CheckedItems::start(items, self.naming).map_err(Error::System)?;
        Ok(items.map(move |item| self.take_checked(item.map_err(|error| Error::List(error.into()))?)))
    }

    fn take_checked(&mut self, CheckedItem { item, checked }: CheckedItem) -> Result<Prediction, Error> {
        let id = ItemId::new(self.items);
        self.items += 1;
        match checked {
            Ok(checked) if self.keeps_every_row => Ok(Prediction::Fetched(item.named(checked.name))),
            Ok(checked) => self.place(id, item, &checked).map_err(Error::temporary_file),
            Err(cause) => Ok(failed(id, item, cause)),
        }
    }

    fn place(&mut self, id: ItemId, item: Item, checked: &CheckedRow) -> io::Result<Prediction> {
        let checksum = item.checksum.as_ref().map(Checksum::to_string);
        let row = Candidate { checked, url: &item.url, checksum: checksum.as_deref() };
        Ok(match place_row(&self.names, row)? {
            Placement::New { name, source_key } => {
                self.names.insert(&name, source_key.as_deref(), row)?;
                Prediction::Fetched(item.named(name))
            }
            Placement::Repeat(_) => Prediction::Repeated,
            Placement::Rejected(cause) => failed(id, item, cause),
            Placement::Known(_) | Placement::NewUrl(_) => unreachable!("a dry run has no other runs"),
        })
    }
}
