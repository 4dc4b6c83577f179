//! Which column of a table holds the URL, the name and the checksum: by header, else by content.

use std::sync::Arc;

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::text::excerpt;

use crate::cells::{is_file_name, is_url, is_url_or_url_array};
use crate::key_column::{LOWEST_URL_RANK, url_rank};
use crate::options::Options;
use crate::row::{Header, TableRow, find_column, heading_key};

/// The first columns of haul's report. Those from `status` on describe one run, and are dropped when it is read back.
pub const REPORT_HEADER: [&str; 9] =
    ["name", "url", "checksum", "mirrors", "status", "bytes", "cause_code", "cause", "row"];

/// Best first.
const NAME_HEADINGS: &[&str] = &[
    "filename",
    "saveas",
    "outputfile",
    "outputpath",
    "outfile",
    "localpath",
    "filepath",
    "destination",
    "dest",
    "output",
    "out",
    "file",
    "path",
    "target",
    "name",
];
/// A heading with one of these words holds no names, although its values (`example.org`) may end like one.
const NOT_NAME_WORDS: &[&str] = &[
    "domain",
    "host",
    "site",
    "source",
    "caption",
    "text",
    "title",
    "alt",
    "note",
    "description",
    "comment",
    "author",
    "user",
];
const CHECKSUM_HEADINGS: &[&str] = &["checksum", "hash", "digest", "sum"];

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChecksumColumn {
    pub(crate) column: usize,
    /// The algorithm that its heading names.
    pub(crate) algorithm: Option<Algorithm>,
}

/// What each column of a table is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnRoles {
    pub(crate) url: Option<usize>,
    pub(crate) name: Option<usize>,
    /// Best first.
    pub(crate) checksums: Vec<ChecksumColumn>,
    pub(crate) mirrors: Option<usize>,
    /// The number of cells that a row should have.
    pub(crate) width: usize,
    is_report: bool,
    pub(crate) warning: Option<String>,
}

/// A header and the first rows under it, from which the roles are inferred.
pub(crate) struct ColumnSample<'a> {
    header: Option<&'a Header>,
    /// Each heading's `heading_key`.
    keys: Vec<String>,
    rows: &'a [&'a TableRow],
    options: &'a Options,
    /// The number of columns in the header or in the widest row.
    pub(crate) width: usize,
}

impl ColumnRoles {
    /// The error is a message for the user.
    pub(crate) fn infer(sample: &ColumnSample<'_>) -> Result<Self, String> {
        let options = sample.options;
        let mut roles = Self {
            url: sample.given_column(options.url_column.as_deref())?,
            name: sample.given_column(options.name_column.as_deref())?,
            mirrors: sample.keys.iter().position(|key| key == "mirrors" || key == "mirror"),
            is_report: sample.headings().iter().map(|name| &**name).take(REPORT_HEADER.len()).eq(REPORT_HEADER),
            ..Self::default()
        };
        if roles.is_report {
            roles.name = roles.name.or(Some(0));
        }
        if roles.url.is_none() && options.template.is_none() {
            roles.url = Some(sample.url_column(roles.mirrors)?);
        }
        if let Some(given) = &options.url_column
            && sample.rows.len() > 1
            && roles.url.is_none_or(|column| sample.count_urls(column) == 0)
        {
            return Err(format!("the column `{}` holds no URL", excerpt(given)));
        }
        if roles.mirrors == roles.url {
            roles.mirrors = None;
        }
        roles.width = sample.expected_width(roles.url);

        for column in (0..sample.width).filter(|&column| Some(column) != roles.url && Some(column) != roles.name) {
            roles.checksums.extend(sample.as_checksum_column(column));
        }
        // The algorithms are declared best first.
        roles.checksums.sort_by_key(|checksum| checksum.algorithm.map(|algorithm| algorithm as usize));

        if roles.name.is_none() && options.name.is_none() {
            roles.infer_name(sample);
        }
        Ok(roles)
    }

    /// Takes a column with a heading for names, else one that holds file names, else the only other one.
    fn infer_name(&mut self, sample: &ColumnSample<'_>) {
        let mut unused: Vec<usize> = (0..sample.width)
            .filter(|&column| {
                !self.has_role(column) && !sample.is_in_template(column) && !sample.mostly(column, is_url)
            })
            .collect();
        self.name =
            NAME_HEADINGS.iter().find_map(|known| unused.iter().copied().find(|&column| sample.key(column) == *known));
        if self.name.is_some() {
            return;
        }

        unused.retain(|&column| sample.rows.iter().any(|row| !row.cell(column).is_empty()));
        self.name = unused.iter().copied().find(|&column| {
            sample.mostly(column, is_file_name) && !NOT_NAME_WORDS.iter().any(|word| sample.key(column).contains(word))
        });

        // A header that haul understands would have called a column of names so.
        let is_header_understood =
            sample.options.template.is_some() || self.url.is_some_and(|url| sample.url_rank(url).is_some());
        if self.name.is_some() || is_header_understood {
            return;
        }
        match unused[..] {
            [] => {}
            [only] => self.name = Some(only),
            _ => self.warning = Some("no column was taken for the names; pick one with --name-column".into()),
        }
    }

    pub(crate) fn is_checksum(&self, column: usize) -> bool {
        self.checksums.iter().any(|checksum| checksum.column == column)
    }

    /// Whether `column` has a role. The other columns are carried through to the report.
    pub(crate) fn has_role(&self, column: usize) -> bool {
        [self.url, self.name, self.mirrors].contains(&Some(column))
            || self.is_checksum(column)
            || (self.is_report && column < REPORT_HEADER.len())
    }
}

impl<'a> ColumnSample<'a> {
    pub(crate) fn new(header: Option<&'a Header>, rows: &'a [&'a TableRow], options: &'a Options) -> Self {
        let keys: Vec<String> = header.iter().flat_map(|header| header.iter()).map(|name| heading_key(name)).collect();
        let width = rows.iter().map(|row| row.width()).max().unwrap_or_default().max(keys.len());
        Self { header, keys, rows, options, width }
    }

    fn headings(&self) -> &[Arc<str>] {
        self.header.map_or(&[], |header| header)
    }

    fn key(&self, column: usize) -> &str {
        self.keys.get(column).map_or("", String::as_str)
    }

    fn url_rank(&self, column: usize) -> Option<usize> {
        url_rank(self.headings().get(column)?)
    }

    fn given_column(&self, given: Option<&str>) -> Result<Option<usize>, String> {
        given.map(|given| find_column(given, self.header, self.width)).transpose()
    }

    fn count_urls(&self, column: usize) -> usize {
        self.rows.iter().filter(|row| is_url_or_url_array(row.cell(column))).count()
    }

    /// Whether more than half of the column's filled cells pass `test`.
    fn mostly(&self, column: usize, test: fn(&str) -> bool) -> bool {
        let filled = self.rows.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
        filled.clone().filter(|cell| test(cell)).count() * 2 > filled.count()
    }

    fn is_in_template(&self, column: usize) -> bool {
        let mut templates = self.options.template.iter().chain(&self.options.name);
        templates.any(|template| template.columns(self.header, self.width).is_ok_and(|used| used.contains(&column)))
    }

    /// The header's width, or without one that of the narrowest row with a URL, since a URL that holds the separator
    /// makes its row wider.
    fn expected_width(&self, url: Option<usize>) -> usize {
        if let Some(header) = self.header {
            return header.len();
        }
        let with_url = self.rows.iter().filter(|row| url.is_none_or(|url| is_url(row.cell(url))));
        with_url.map(|row| row.cells.len()).min().unwrap_or(self.width)
    }

    fn as_checksum_column(&self, column: usize) -> Option<ChecksumColumn> {
        let key = self.key(column);
        let algorithm = Algorithm::from_name(key.trim_start_matches("checksum").trim_start_matches("file"));
        let is_checksum = algorithm.is_some() || key == "checksum" || self.holds_checksums(column);
        is_checksum.then_some(ChecksumColumn { column, algorithm })
    }

    /// A column called `hash` may be an ID or a picture's fingerprint, so its content decides.
    fn holds_checksums(&self, column: usize) -> bool {
        let is_candidate = match self.header {
            Some(_) => CHECKSUM_HEADINGS.contains(&self.key(column)) && !self.is_in_template(column),
            None => self.options.template.is_none(),
        };
        is_candidate
            && self.rows.iter().any(|row| is_checksum(row.cell(column)))
            && self.mostly(column, is_nearly_checksum)
    }

    fn url_column(&self, mirrors: Option<usize>) -> Result<usize, String> {
        let counts: Vec<usize> = (0..self.width).map(|column| self.count_urls(column)).collect();
        let most = counts.iter().copied().max().unwrap_or_default();
        let is_candidate = |&column: &usize| {
            let has_heading = self.url_rank(column).is_some();
            if most == 0 { has_heading } else { counts[column] > 0 && (has_heading || counts[column] * 2 > most) }
        };
        let mut candidates: Vec<usize> = (0..self.width).filter(is_candidate).collect();
        if candidates.len() > 1 {
            candidates.retain(|&column| Some(column) != mirrors);
        }
        // A heading such as `license_url` is no better than an unknown one such as `image`.
        let rank = |column| self.url_rank(column).unwrap_or(LOWEST_URL_RANK);
        let best = candidates.iter().map(|&column| rank(column)).min();
        candidates.retain(|&column| Some(rank(column)) == best);
        match candidates[..] {
            [] => Err("the row has no URL".into()),
            [only] => Ok(only),
            _ => {
                let names: Vec<String> = candidates.iter().map(|&column| self.heading_or_number(column)).collect();
                Err(format!("several columns hold URLs ({}); pick one with --url-column", names.join(", ")))
            }
        }
    }

    fn heading_or_number(&self, column: usize) -> String {
        match self.headings().get(column) {
            Some(heading) => excerpt(heading),
            None => (column + 1).to_string(),
        }
    }
}

fn is_checksum(cell: &str) -> bool {
    cell.parse::<Checksum>().is_ok()
}

/// Whether a cell is a checksum, or a mistyped one: at least seven of eight characters are hex digits.
fn is_nearly_checksum(cell: &str) -> bool {
    let hex_digits = cell.bytes().filter(u8::is_ascii_hexdigit).count();
    is_checksum(cell) || (!is_file_name(cell) && hex_digits * 8 >= cell.len() * 7)
}
