//! The column that a list is read for, such as its URLs or its ISBNs.

use haul_core::address::SCHEMES_IN_WORDS;

use crate::cells::{is_file_name, is_url_or_url_array, is_url_without_scheme};
use crate::numbered_columns::NumberedColumns;
use crate::row::{TableRow, heading_key};

/// Recognises the column that a list is read for. That tells the rows from the header and from any title above it.
pub trait KeyColumn: Send + Sync {
    /// What the column holds, for messages: `URL`.
    fn name(&self) -> &str;
    /// Whether `cell` could head the column.
    fn is_heading(&self, cell: &str) -> bool;
    /// Whether `cell` could be a value in the column.
    fn is_value(&self, cell: &str) -> bool;
    /// Whether `cell` is a value thanks to its heading, although it would not pass for one by itself.
    fn is_value_under(&self, _heading: &str, _cell: &str) -> bool {
        false
    }
    /// The headings by which the user has asked for the column.
    fn given_headings(&self) -> Vec<&str> {
        Vec::new()
    }
    /// The columns that the user has asked for by number.
    fn numbered_columns(&self) -> NumberedColumns {
        NumberedColumns::default()
    }
    /// What to do about a list that has no value at all.
    fn advice(&self) -> Option<&str> {
        None
    }
    /// Whether `cell` looks like a mistyped value, so that its row is a bad one and no title.
    fn is_bad_value(&self, cell: &str) -> bool;
    /// What is wrong with a bad value, as the end of a sentence that begins with it.
    fn fault(&self, _cell: &str) -> Option<String> {
        None
    }
    /// Whether any text can be a value, as with IDs.
    fn accepts_any_text(&self) -> bool {
        false
    }
}

/// Whether any cell of `row` is a value for the key column.
pub(crate) fn has_value(row: &TableRow, key: &dyn KeyColumn) -> bool {
    // A URL needs no scheme in the column that the user has picked.
    row.cells.iter().any(|cell| key.is_value(cell))
        || key.numbered_columns().url.is_some_and(|column| is_url_without_scheme(row.cell(column)))
}

/// Best first.
const URL_HEADINGS: &[&str] = &[
    "url",
    "downloadurl",
    "downloadlink",
    "fileurl",
    "link",
    "uri",
    "href",
    "urls",
    "links",
    "src",
    "address",
    "download",
];
/// The rank of a heading such as `image_url`: after all the plain ones.
pub(crate) const LOWEST_URL_RANK: usize = URL_HEADINGS.len();
/// Text of this length that ends in "url" or "link" is a sentence, and no heading. Chosen, not measured.
const SENTENCE_LENGTH: usize = 32;

/// The rank of a heading for URLs, where 0 is best.
pub(crate) fn url_rank(heading: &str) -> Option<usize> {
    let key = heading_key(heading);
    if let Some(rank) = URL_HEADINGS.iter().position(|known| *known == key) {
        return Some(rank);
    }
    let has_url_word = (key.ends_with("url") && key != "curl")
        || key.ends_with("link")
        || key.starts_with("url")
        || is_ftp_heading(heading);
    (has_url_word && key.len() < SENTENCE_LENGTH && !is_file_name(heading)).then_some(LOWEST_URL_RANK)
}

/// Whether a heading is like `fastq_ftp`, under which archives write URLs without a scheme.
pub(crate) fn is_ftp_heading(heading: &str) -> bool {
    let mut words = heading.rsplit(['_', '-', ' ']);
    words.next().is_some_and(|last| last.eq_ignore_ascii_case("ftp")) && heading.matches(' ').count() < 2
}

/// URLs, under a usual heading or the one that the user gave.
pub(crate) struct UrlColumn {
    pub(crate) heading: Option<String>,
    pub(crate) numbered: NumberedColumns,
}

impl KeyColumn for UrlColumn {
    fn name(&self) -> &str {
        "URL"
    }

    fn is_heading(&self, cell: &str) -> bool {
        self.heading.as_ref().is_some_and(|given| heading_key(given) == heading_key(cell)) || url_rank(cell).is_some()
    }

    fn is_value(&self, cell: &str) -> bool {
        is_url_or_url_array(cell)
    }

    fn is_value_under(&self, heading: &str, cell: &str) -> bool {
        let is_given = self.heading.as_ref().is_some_and(|given| heading_key(given) == heading_key(heading));
        (is_given || is_ftp_heading(heading)) && is_url_without_scheme(cell)
    }

    fn given_headings(&self) -> Vec<&str> {
        self.heading.as_deref().into_iter().filter(|given| given.parse::<usize>().is_err()).collect()
    }

    fn numbered_columns(&self) -> NumberedColumns {
        self.numbered
    }

    fn advice(&self) -> Option<&str> {
        Some("to make URLs from IDs or names, use --template")
    }

    fn fault(&self, _cell: &str) -> Option<String> {
        Some(format!("does not start with {SCHEMES_IN_WORDS}"))
    }

    fn is_bad_value(&self, cell: &str) -> bool {
        !cell.trim().contains(' ')
            && (cell.contains('/') || cell.contains(":\\") || cell.starts_with("www.") || cell.starts_with("magnet:"))
    }
}
