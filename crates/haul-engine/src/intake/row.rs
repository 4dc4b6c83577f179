//! An item once its URLs, name and headers have been checked.

use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::item::{Item, Place};
use haul_core::name::SafeName;
use haul_core::naming::{CheckedRow, Naming, check_row, usable_sources};

use crate::event::Failure;
use crate::item_id::ItemId;
use crate::keyed::KeyedItem;
use crate::ledger::{Details, LedgerItem, ListRow};
use crate::sink::file::Source;

/// An item on its way to the ledger.
pub(crate) struct IncomingRow {
    pub(crate) origin: RowOrigin,
    pub(crate) download: Result<Download, Cause>,
    pub(crate) start: Start,
    pub(crate) keyed: Option<Arc<KeyedItem>>,
}

/// Where a row comes from, and what the list says in it.
pub(crate) struct RowOrigin {
    pub(crate) id: ItemId,
    pub(crate) place: Option<Place>,
    pub(super) given_name: Option<String>,
    pub(super) listed: ListRow,
}

/// When a pending item should start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    InTurn,
    First,
    WhenResumed,
    /// Never: it fails as soon as it is admitted.
    Cancelled,
}

/// What to fetch for an item, and under which name.
pub(crate) struct Download {
    pub(crate) checked: CheckedRow,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) checksum: Option<Checksum>,
    pub(crate) size: Option<u64>,
}

/// Checks an item as every job does: its URLs, its name and its headers.
pub(super) fn check_item(item: &Item, naming: Naming) -> Result<CheckedRow, Cause> {
    let checked = check_row(item, naming)?;
    for (name, value) in &item.headers {
        haul_net::check_header(name, value).map_err(|why| Cause::new(CauseKind::BadRow, why.to_string()))?;
    }
    Ok(checked)
}

impl IncomingRow {
    pub(crate) fn new(id: ItemId, item: Item, naming: Naming) -> Self {
        let checked = check_item(&item, naming);
        let columns = item.columns.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
        let details =
            Details { mirrors: item.mirrors, headers: item.headers, columns, size: item.size, asked_name: None };
        let listed = ListRow {
            url: item.url,
            checksum: item.checksum.as_ref().map(Checksum::to_string),
            details: details.encode(),
            list: 0,
            line: item.place.as_ref().map_or(0, |place| place.line),
        };
        Self {
            origin: RowOrigin { id, place: item.place, given_name: item.name.filter(|name| !name.is_empty()), listed },
            download: checked.map(|checked| Download {
                checked,
                headers: details.headers,
                checksum: item.checksum,
                size: item.size,
            }),
            start: Start::InTurn,
            keyed: None,
        }
    }

    /// Roughly the memory that it takes beyond a short row's.
    pub(super) fn bytes(&self) -> usize {
        let listed = &self.origin.listed;
        listed.url.len() + listed.details.as_ref().map_or(0, String::len)
    }
}

impl RowOrigin {
    pub(crate) fn into_url(self) -> String {
        self.listed.url
    }

    pub(crate) fn into_failure(self, cause: Cause) -> Failure {
        let url = haul_core::address::redact(&self.listed.url);
        Failure { id: self.id, place: self.place, url, name: self.given_name, cause, earlier_file: None }
    }
}

impl Download {
    pub(crate) fn source(&self) -> Source {
        Source {
            address: self.checked.sources[0].clone(),
            checksum: self.checksum.clone(),
            is_derived: self.checked.is_derived,
            key: None,
        }
    }

    /// The source of a keyed item. It counts as derived, since even a given name may have got a number.
    pub(crate) fn source_with_key(&self, key: &str) -> Source {
        Source { is_derived: true, key: Some(key.into()), ..self.source() }
    }

    /// The download of an item that has waited in the ledger. It fails only if the ledger is damaged.
    pub(crate) fn of_item(item: &LedgerItem) -> Result<Self, Cause> {
        let checksum = item.listed.checksum.as_deref().map(str::parse::<Checksum>).transpose();
        let checksum = checksum.map_err(|error| Cause::new(CauseKind::BadRow, error.to_string()))?;
        let details = Details::decode(item.listed.details.as_deref());
        let checked = CheckedRow {
            sources: usable_sources(&item.listed.url, &details.mirrors)?,
            name: SafeName::from_list(&item.name)?,
            is_derived: item.is_derived,
            extensions: &[],
        };
        Ok(Self { checked, headers: details.headers, checksum, size: details.size })
    }
}
