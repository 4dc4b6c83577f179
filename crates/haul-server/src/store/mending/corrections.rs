//! Checks a failed row's new ISBN, URL, name or checksum, and stores it. The row stays failed until it is retried.

use haul_books::Isbn;
use haul_core::address::Address;
use haul_core::checksum::Checksum;
use haul_core::item::Item;
use haul_core::name::SafeName;
use haul_core::naming::usable_sources;
use haul_core::text::excerpt;
use haul_datasets::StoredItem;
use haul_db::{Result, Tx, params};
use serde::Deserialize;
use utoipa::ToSchema;

use super::fields::{Refusals, RowField};
use super::names::TakenNames;
use crate::store::jobs::{JobKind, StoredJob};
use crate::store::rows::{JobRow, malformed_checksum_column};

/// What to change in a failed row. What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, ToSchema)]
pub(crate) struct Correction {
    /// The row's ISBN or URL.
    pub(crate) value: Option<String>,
    /// For a download, the name of its file. If it is empty, the URL names the file.
    pub(crate) name: Option<String>,
    /// For a download, what its file must hash to, as in `sha256:HEX`. If it is empty, the file is not checked. A row
    /// whose checksum is malformed is refused without this.
    pub(crate) checksum: Option<String>,
}

/// Whether a correction was stored, or else why not.
pub(crate) type Verdict = std::result::Result<(), Refusals>;

/// A field's value, or the sentence that refuses it.
type Checked<T> = std::result::Result<T, String>;

/// Corrects any number of one job's rows within a transaction.
pub(crate) struct Corrector<'a> {
    job: &'a StoredJob,
    /// Read when a download's row first needs it.
    names: Option<TakenNames>,
}

/// What a download's row has been given as its URL.
struct Source {
    url: String,
    /// The URL, or else the first mirror that can be fetched.
    address: Address,
    /// A checksum that was typed in the URL's fragment.
    checksum: Option<String>,
}

impl<'a> Corrector<'a> {
    pub(crate) fn new(job: &'a StoredJob) -> Self {
        Self { job, names: None }
    }

    pub(crate) fn correct(&mut self, tx: &mut Tx, row: &JobRow, correction: &Correction) -> Result<Verdict> {
        match self.job.kind {
            JobKind::Import => self.correct_book(tx, row, correction),
            JobKind::Download => self.correct_file(tx, row, correction),
        }
    }

    fn correct_book(&self, tx: &mut Tx, row: &JobRow, correction: &Correction) -> Result<Verdict> {
        let text = correction.value.as_ref().or(row.isbn13.as_ref()).unwrap_or(&row.value);
        let isbn = match check_isbn(text.trim()) {
            Ok(isbn) => isbn,
            Err(why) => return Ok(Err(Refusals::from([(RowField::Value, why)]))),
        };
        let sql = "UPDATE job_row SET isbn = $3, written = $4 WHERE job_id = $1 AND number = $2";
        tx.execute(sql, params![self.job.id, row.number, isbn.number(), &*isbn.to_string()])?;
        Ok(Ok(()))
    }

    fn correct_file(&mut self, tx: &mut Tx, row: &JobRow, correction: &Correction) -> Result<Verdict> {
        let names = match &mut self.names {
            Some(names) => names,
            unread => unread.insert(TakenNames::read(tx, self.job.id)?),
        };
        let mut entry = row.entry.clone().unwrap_or_default();
        let source = check_source(row, &entry, correction.value.as_deref().map(str::trim));
        let in_url = source.as_ref().ok().and_then(|source| source.checksum.as_ref());
        let checksum = check_checksum(correction.checksum.as_ref().or(in_url).or(row.checksum.as_ref()));
        // A program may send back the name that it has read, which is then no choice of its own.
        let new_name = correction.name.as_deref().map(str::trim).filter(|name| Some(*name) != row.name.as_deref());
        let chosen_name = new_name.filter(|name| !name.is_empty()).map(|name| check_name(name, row, names));

        let (source, checksum, chosen_name) = match (source, checksum, chosen_name.transpose()) {
            (Ok(source), Ok(checksum), Ok(chosen_name)) => (source, checksum, chosen_name),
            (source, checksum, name) => {
                let faults = [
                    (RowField::Value, source.err()),
                    (RowField::Name, name.err()),
                    (RowField::Checksum, checksum.err()),
                ];
                return Ok(Err(faults.into_iter().filter_map(|(field, why)| Some((field, why?))).collect()));
            }
        };
        // An unchanged row keeps its name, even one that it shares with a row that repeats it.
        if row.name.is_some() && source.url == row.value && checksum == entry.checksum && new_name.is_none() {
            return Ok(Ok(()));
        }
        let name = match (chosen_name, listed_name(&entry).filter(|_| new_name.is_none())) {
            (Some(name), _) => {
                entry.is_derived = false;
                name
            }
            (None, Some(name)) => names.free_variant(name, &source.address.identity(), row),
            (None, None) => {
                entry.is_derived = true;
                names.free_variant(SafeName::from_url(&source.address), &source.address.identity(), row)
            }
        };
        names.rename(row, &name);
        if let Some(position) = malformed_checksum_column(&entry) {
            entry.columns.remove(position);
        }
        entry.name = name.into();
        entry.url = source.url;
        entry.checksum = checksum;
        entry.result = None;
        let json = serde_json::to_string(&entry).unwrap_or_default();
        let sql = "UPDATE job_row SET written = $3, name = $4, entry = $5 WHERE job_id = $1 AND number = $2";
        tx.execute(sql, params![self.job.id, row.number, &*entry.url, &*entry.name, &*json])?;
        Ok(Ok(()))
    }
}

fn check_isbn(text: &str) -> Checked<Isbn> {
    if text.is_empty() {
        return Err("Enter an ISBN.".into());
    }
    text.parse().map_err(|why| format!("{} {why}.", excerpt(text)))
}

fn check_source(row: &JobRow, entry: &StoredItem, typed: Option<&str>) -> Checked<Source> {
    let text = typed.unwrap_or(&row.value);
    if row.name.is_some() && text == row.value {
        let address = usable_sources(text, &entry.mirrors).map_err(|why| why.to_string())?.swap_remove(0);
        return Ok(Source { url: text.into(), address, checksum: None });
    }
    let mut item = Item::new(text);
    haul_lists::take_fragment_checksum(&mut item);
    if let Some(problem) = item.problem {
        return Err(problem);
    }
    let address = Address::parse(&item.url).map_err(|why| why.to_string())?;
    Ok(Source { url: address.as_sent(), address, checksum: item.checksum.map(|checksum| checksum.to_string()) })
}

/// The checksum as it is stored. Empty text is none.
fn check_checksum(text: Option<&String>) -> Checked<Option<String>> {
    let Some(text) = text.map(|text| text.trim()).filter(|text| !text.is_empty()) else { return Ok(None) };
    text.parse::<Checksum>().map(|checksum| Some(checksum.to_string())).map_err(|why| why.to_string())
}

fn check_name(text: &str, row: &JobRow, names: &TakenNames) -> Checked<SafeName> {
    let name = SafeName::from_list(text).map_err(|why| why.to_string())?;
    match names.clashing_line(&name, row) {
        Some(line) => Err(format!("This name clashes with the one on line {line}.")),
        None => Ok(name),
    }
}

/// The name that a row keeps when its URL changes. One that came from the old URL goes with that.
fn listed_name(entry: &StoredItem) -> Option<SafeName> {
    let is_from_url = |name: &SafeName| Address::parse(&entry.url).is_ok_and(|old| SafeName::from_url(&old) == *name);
    SafeName::from_list(&entry.name).ok().filter(|name| !is_from_url(name))
}
