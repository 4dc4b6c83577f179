//! Which unlisted files a run's failed rows may stand for.
//!
//! A row that is malformed, or that has a new name or URL, does not meet its old record. If such a row fails, its old
//! file must stay all the same, so it is looked for by every name and URL in the row.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use haul_core::address::{Address, redact};
use haul_core::item::Place;
use haul_core::name::SafeName;
use haul_core::naming::{DerivedName, Naming, source_key};
use haul_core::text::{NUL_SYMBOL, excerpt};

use super::limit::PruneRefusal;
use crate::event::Failure;
use crate::intake::row_set::RowSet;
use crate::spill::SpillMap;

/// What stands between the cells of a row that could not be taken apart.
const SEPARATORS: [char; 7] = [',', ';', '\t', '|', '"', ' ', '\n'];
/// A malformed row may be a whole file without line ends, so no more than this many of its cells are looked at.
const MOST_CELLS: usize = 64;

/// A row that has failed, for any cause.
#[derive(Clone, Copy)]
pub struct FailedRow<'a> {
    /// Where in a list it is.
    pub place: Option<&'a Place>,
    /// The name that the list gives it.
    pub name: Option<&'a str>,
    /// Its URL, or all of its text if it is malformed.
    pub url: &'a str,
}

impl<'a> From<&'a Failure> for FailedRow<'a> {
    fn from(failure: &'a Failure) -> Self {
        Self { place: failure.place.as_ref(), name: failure.name.as_deref(), url: &failure.url }
    }
}

/// The failed rows of one run. They take a few bytes of memory each.
pub struct FailedRows {
    naming: Naming,
    count: i64,
    /// From a name or a URL to the number of the first row that has it.
    by_key: SpillMap<1>,
    /// The rows that have no usable name or URL, and that have not been matched with a record.
    unknown: RowSet,
    /// What to call those rows, by number.
    labels: SpillMap<1>,
    list_ends: BTreeMap<Arc<str>, ListEnd>,
    cut_at: Option<Place>,
    /// A row with NUL bytes, which a crash may have left in place of any number of rows.
    damaged_at: Option<Place>,
}

#[derive(Default)]
struct ListEnd {
    last_line: u64,
    /// The row in that line, if it has failed.
    failure: Option<LastRow>,
}

struct LastRow {
    name: String,
    url: String,
    /// Whether it has a URL or the name of a record. If not, it may be the last words of what was writing the list.
    is_recognised: bool,
}

impl LastRow {
    fn is_beginning_of(&self, name: &str, url: &str) -> bool {
        let (part, whole) = if self.url.is_empty() { (&self.name, name) } else { (&self.url, url) };
        !part.is_empty() && part.len() < whole.len() && whole.starts_with(part)
    }
}

/// A failure shows its URL without secrets, so a record's is compared without them too.
fn url_key(url: &str) -> String {
    format!("url {}", source_key(&redact(url)))
}

impl FailedRows {
    /// For a run that names its rows in this way.
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            count: 0,
            by_key: SpillMap::default(),
            unknown: RowSet::default(),
            labels: SpillMap::default(),
            list_ends: BTreeMap::new(),
            cut_at: None,
            damaged_at: None,
        }
    }

    /// Notes how far a list has been read. It is called for every row, before that can fail.
    pub fn handle_row(&mut self, place: &Place) {
        let end = self.list_ends.entry(place.list.clone()).or_default();
        if place.line > end.last_line {
            *end = ListEnd { last_line: place.line, failure: None };
        }
    }

    /// Notes that a row has failed.
    pub fn add(&mut self, row: FailedRow<'_>) -> io::Result<()> {
        self.count += 1;
        let number = self.count.to_string();
        let name = row.name.and_then(|name| SafeName::from_list(name).ok());
        for key in self.keys(name.as_ref(), row.url) {
            if self.by_key.get(&key)?.is_empty() {
                self.by_key.insert(&key, [&number])?;
            }
        }
        let is_file_url = |cell: &str| Address::parse(cell).is_ok_and(|address| address.url().path() != "/");
        let has_url = Address::parse(row.url).is_ok() || row.url.split(SEPARATORS).any(is_file_url);
        if name.is_none() && !has_url {
            let label = row.place.map_or_else(|| format!("`{}`", excerpt(&redact(row.url))), Place::to_string);
            self.labels.insert(&number, [&label])?;
            self.unknown.insert(self.count);
        }
        if row.url.contains(NUL_SYMBOL) || row.name.is_some_and(|name| name.contains(NUL_SYMBOL)) {
            self.damaged_at = row.place.cloned();
        }
        if let Some(place) = row.place.filter(|place| place.has_line())
            && let Some(end) = self.list_ends.get_mut(&place.list).filter(|end| end.last_line == place.line)
        {
            // A row without a name is among the unknown ones already.
            let is_recognised = has_url || name.is_none();
            let name = name.as_ref().map_or(row.name.unwrap_or_default(), SafeName::as_str).into();
            end.failure = Some(LastRow { name, url: redact(row.url), is_recognised });
        }
        Ok(())
    }

    /// A file that is named for its content may have another extension than its row gives it.
    fn name_key(&self, name: &SafeName) -> String {
        match self.naming.extensions.first() {
            Some(extension) => format!("name {}", name.with_extension(extension).folded()),
            None => format!("name {}", name.folded()),
        }
    }

    /// The names and URLs under which a row's old file may be recorded.
    fn keys(&self, name: Option<&SafeName>, text: &str) -> Vec<String> {
        let mut keys = vec![url_key(text)];
        keys.extend(name.map(|name| self.name_key(name)));
        if name.is_none() {
            keys.extend(self.name_from(text).as_ref().map(|name| self.name_key(name)));
        }
        if text.contains(SEPARATORS) {
            for cell in text.split(SEPARATORS).filter(|cell| !cell.is_empty()).take(MOST_CELLS) {
                keys.push(url_key(cell));
                keys.extend(self.name_from(cell).as_ref().map(|name| self.name_key(name)));
            }
        }
        keys
    }

    /// The name that a cell stands for: that of a URL, also of one with a mistyped scheme, or else the cell itself.
    fn name_from(&self, cell: &str) -> Option<SafeName> {
        let mend = |(_, rest)| Address::parse(&format!("http://{rest}")).ok();
        let Some(address) = Address::parse(cell).ok().or_else(|| cell.split_once("//").and_then(mend)) else {
            return SafeName::from_list(cell).ok();
        };
        Some(match self.naming.derived {
            DerivedName::FileName => SafeName::from_url(&address),
            DerivedName::WholePath => SafeName::from_url_path(&address),
        })
    }

    /// Notes, once all rows have ended, that the row at `place` gave a name the mere beginning of its earlier URL.
    pub fn handle_shortened_url(&mut self, place: &Place) {
        if self.list_ends.get(&place.list).is_some_and(|end| end.last_line == place.line && end.failure.is_some()) {
            self.cut_at = Some(place.clone());
        }
    }

    /// Whether a row with this URL has failed.
    pub fn has_url(&self, url: &str) -> io::Result<bool> {
        Ok(!self.by_key.get(&url_key(url))?.is_empty())
    }

    /// Whether an unlisted record may be that of a failed row, so that it must stay with its file.
    pub fn spares(&mut self, name: &str, url: &str) -> io::Result<bool> {
        if self.count == 0 {
            return Ok(false);
        }
        let redacted = redact(url);
        for (list, end) in &mut self.list_ends {
            let Some(last) = &mut end.failure else { continue };
            last.is_recognised |= last.name == name;
            if last.is_beginning_of(name, &redacted) {
                self.cut_at = Some(Place::new(list.clone(), end.last_line));
            }
        }
        let mut rows = self.by_key.get(&url_key(url))?;
        if let Ok(name) = SafeName::from_list(name) {
            rows.extend(self.by_key.get(&self.name_key(&name))?);
        }
        for number in rows.iter().filter_map(|[number]| number.parse().ok()) {
            self.unknown.remove(number);
        }
        Ok(!rows.is_empty())
    }

    /// Whether the other unlisted files may go, once [`spares`](Self::spares) has been asked about them all.
    pub fn check(&self) -> Result<(), PruneRefusal> {
        if let Some(place) = self.cut_at.clone() {
            return Err(PruneRefusal::CutShort { place });
        }
        if let Some(place) = &self.damaged_at {
            return Err(PruneRefusal::UnknownRow { row: place.to_string() });
        }
        for (list, end) in &self.list_ends {
            if end.failure.as_ref().is_some_and(|last| !last.is_recognised) {
                return Err(PruneRefusal::CutShort { place: Place::new(list.clone(), end.last_line) });
            }
        }
        let Some(number) = self.unknown.first() else { return Ok(()) };
        let label = self.labels.get(&number.to_string()).ok().and_then(|mut labels| labels.pop());
        Err(PruneRefusal::UnknownRow { row: label.map_or_else(|| "a row".into(), |[label]| label) })
    }
}
