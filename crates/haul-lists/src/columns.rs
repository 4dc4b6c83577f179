//! Which column of a table holds the URL, the name and the checksum: by header, else by content.

use std::sync::Arc;

use haul_core::checksum::Algorithm;
use haul_core::text::excerpt;

use crate::cells::{
    has_extension, is_blank, is_checksum, is_file_name, is_http_url, is_sentence, is_url, is_url_or_url_array,
    is_url_without_scheme,
};
use crate::checksum_cell::{is_checksum_heading, nested_checksum};
use crate::key_column::{LOWEST_URL_RANK, is_ftp_heading, url_rank};
use crate::options::Options;
use crate::row::{Header, TableRow, find_column, heading_key};

/// The first columns of haul's report. Those from `status` on describe one run, and are dropped when it is read back.
pub const REPORT_HEADER: [&str; 9] =
    ["name", "url", "checksum", "mirrors", "status", "bytes", "cause_code", "cause", "row"];

/// What the JSON report of a picture set has after those. They too are dropped when it is read back.
pub const SAMPLE_REPORT_HEADER: [&str; 2] = ["shard", "key"];

/// The headings of a picture set's captions, best first. The second is LAION's.
const CAPTION_HEADINGS: &[&str] = &["caption", "text"];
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
/// These may well hold something else, so they are not taken for captions unasked.
const CAPTION_LIKE_HEADINGS: &[&str] = &["alt", "alttext", "description", "title", "prompt"];
/// The problem of a row in which no column can be that of URLs.
pub(crate) const NO_URL: &str = "the row has no URL";

/// What is left of a heading without one of these is shared by the headings of one file, as in `fastq_ftp` and
/// `fastq_md5`.
const URL_ENDINGS: &[&str] = &["url", "urls", "link", "ftp"];

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChecksumColumn {
    pub(crate) column: usize,
    /// The algorithm that its heading names.
    pub(crate) algorithm: Option<Algorithm>,
    /// Whether its heading leaves no doubt that it holds checksums.
    is_certain: bool,
}

impl ChecksumColumn {
    /// Whether a cell of it is meant as a checksum. An object under `hashes` may have only other kinds of hash.
    pub(crate) fn is_filled(&self, cell: &str) -> bool {
        if cell.starts_with(['{', '[']) {
            return !["{}", "[]"].contains(&cell) && (self.is_certain || nested_checksum(cell).is_some());
        }
        !is_blank(cell)
    }
}

/// What each column of a table is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnRoles {
    pub(crate) url: Option<usize>,
    pub(crate) name: Option<usize>,
    /// Only ever the one that the user has given. It is carried through to the report as well.
    pub(crate) size: Option<usize>,
    /// Best first.
    pub(crate) checksums: Vec<ChecksumColumn>,
    pub(crate) mirrors: Option<usize>,
    /// The number of cells that a row should have.
    pub(crate) width: usize,
    /// How many columns at the start are those of haul's own report.
    report_columns: usize,
    /// The one that the user has given, a picture set's by its heading, or else one that holds sentences.
    pub(crate) caption: Option<usize>,
    /// Whether the URLs are written as `host/path`.
    pub(crate) lacks_scheme: bool,
    /// The other ways in which the table could be read.
    pub(crate) warnings: Vec<String>,
}

/// A header and the first rows under it, from which the roles are inferred.
pub(crate) struct ColumnSample<'a> {
    header: Option<&'a Header>,
    /// Each heading's `heading_key`.
    keys: Vec<String>,
    rows: &'a [&'a TableRow],
    options: &'a Options,
    /// Whether the header stood behind a `#`.
    pub(crate) has_commented_header: bool,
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
            // In JSON a row may leave its size out.
            size: sample.given_column(options.size_column.as_deref()).unwrap_or_default(),
            mirrors: sample.keys.iter().position(|key| key == "mirrors" || key == "mirror"),
            report_columns: sample.report_columns(),
            caption: sample.caption_column(),
            ..Self::default()
        };
        if roles.report_columns > 0 {
            roles.name = roles.name.or(Some(0));
        }
        if roles.url.is_none() && options.template.is_none() {
            let url = sample.url_column(roles.mirrors)?;
            roles.url = Some(url);
            roles.warnings.extend(sample.other_url_columns(url, roles.mirrors));
        }
        if let Some(url) = roles.url
            && sample.count_urls(url) == 0
            && sample.count_urls_without_scheme(url) > 0
        {
            roles.lacks_scheme = true;
            let heading = sample.heading_or_number(url);
            roles
                .warnings
                .push(format!("the URLs in the column `{heading}` have no scheme, so they are fetched over HTTP(S)"));
        }
        if let Some(given) = &options.url_column
            && sample.rows.len() > 1
            && !roles.lacks_scheme
            && roles.url.is_none_or(|column| sample.count_urls(column) == 0)
        {
            return Err(format!("the column `{}` holds no URL", excerpt(given)));
        }
        if roles.mirrors == roles.url {
            roles.mirrors = None;
        }
        roles.width = sample.expected_width(roles.url);

        for column in (0..sample.width).filter(|&column| ![roles.url, roles.name, roles.size].contains(&Some(column))) {
            roles.checksums.extend(sample.as_checksum_column(column, roles.url));
        }
        // The algorithms are declared best first.
        roles.checksums.sort_by_key(|checksum| checksum.algorithm.map(|algorithm| algorithm as usize));

        if roles.name.is_none() && options.name.is_none() {
            roles.infer_name(sample);
        }
        if options.is_picture_set && options.caption_column.is_none() && roles.caption.is_none() {
            roles.warnings.extend(sample.likely_captions(&roles));
        }
        Ok(roles)
    }

    /// Takes a column with a heading for names, else one that holds file names, else the only other one.
    fn infer_name(&mut self, sample: &ColumnSample<'_>) {
        let mut unused: Vec<usize> = (0..sample.width)
            .filter(|&column| {
                !self.has_role(column) && !sample.is_in_template(column) && !sample.mostly(column, is_http_url)
            })
            .filter(|&column| ![self.size, self.caption].contains(&Some(column)))
            .collect();
        // Beside HTTP's URLs, haul 0.1.0 takes even `s3://bucket/key` for a name if its heading says so.
        if !self.lacks_scheme && self.url.is_some_and(|url| !sample.mostly(url, is_http_url)) {
            unused.retain(|&column| !sample.mostly(column, is_url));
        }
        self.name =
            NAME_HEADINGS.iter().find_map(|known| unused.iter().copied().find(|&column| sample.key(column) == *known));
        if self.name.is_some() {
            return;
        }

        unused.retain(|&column| !sample.mostly(column, is_url));
        unused.retain(|&column| sample.rows.iter().any(|row| !row.cell(column).is_empty()));
        if self.lacks_scheme {
            // The same files by other protocols.
            unused.retain(|&column| !sample.mostly(column, |cell| cell.contains('/')));
        }
        if sample.is_words() {
            // Their sizes.
            unused.retain(|&column| !sample.mostly(column, |cell| cell.parse::<u64>().is_ok()));
        }
        self.name = unused.iter().copied().find(|&column| {
            sample.mostly(column, is_file_name) && !NOT_NAME_WORDS.iter().any(|word| sample.key(column).contains(word))
        });

        if self.name.is_none() && !self.checksums.is_empty() {
            self.name = sample.manifest_paths();
        }

        // A header that haul understands would have called a column of names so.
        let is_header_understood =
            !sample.has_commented_header && self.url.is_some_and(|url| sample.url_rank(url).is_some());
        if self.name.is_some() || is_header_understood || sample.options.template.is_some() {
            return;
        }
        match unused[..] {
            [] => {}
            [only] if sample.key(only).contains("caption") => {}
            _ if self.caption.is_some() => {}
            [only] if sample.mostly(only, is_sentence) => {
                self.caption = Some(only);
                let number = only + 1;
                self.warnings.push(format!(
                    "column {number} was taken for captions; if it holds names, pass --name-column {number}"
                ));
            }
            [only] => self.name = Some(only),
            _ if sample.has_commented_header => {}
            _ => self.warnings.push("no column was taken for the names; pick one with --name-column".into()),
        }
    }

    pub(crate) fn is_checksum(&self, column: usize) -> bool {
        self.checksums.iter().any(|checksum| checksum.column == column)
    }

    /// Whether a picture's sample has `column` in its JSON. It has all but those that haul's own fields stand for.
    pub(crate) fn is_in_sample(&self, column: usize) -> bool {
        let is_listed_checksum = self.is_checksum(column) && column >= self.report_columns;
        !self.has_role(column) || is_listed_checksum || self.caption == Some(column)
    }

    /// Whether `column` has a role. The other columns are carried through to the report.
    pub(crate) fn has_role(&self, column: usize) -> bool {
        [self.url, self.name, self.mirrors].contains(&Some(column))
            || self.is_checksum(column)
            || column < self.report_columns
    }
}

impl<'a> ColumnSample<'a> {
    /// The columns that the header gives no heading, and the rows no value.
    pub(crate) fn blank_columns(&self) -> Vec<usize> {
        let headings = self.header.iter().flat_map(|header| header.iter().enumerate());
        let unheaded = headings.filter(|(_, heading)| heading.is_empty()).map(|(column, _)| column);
        unheaded.filter(|&column| self.rows.iter().all(|row| row.cell(column).is_empty())).collect()
    }

    pub(crate) fn new(header: Option<&'a Header>, rows: &'a [&'a TableRow], options: &'a Options) -> Self {
        let keys: Vec<String> = header.iter().flat_map(|header| header.iter()).map(|name| heading_key(name)).collect();
        let width = rows.iter().map(|row| row.width()).max().unwrap_or_default().max(keys.len());
        Self { header, keys, rows, options, has_commented_header: false, width }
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

    fn report_columns(&self) -> usize {
        let headings = || self.headings().iter().map(|name| &**name);
        if !headings().take(REPORT_HEADER.len()).eq(REPORT_HEADER) {
            return 0;
        }
        let further = headings().skip(REPORT_HEADER.len()).take(SAMPLE_REPORT_HEADER.len());
        let is_of_samples = self.options.is_picture_set && further.eq(SAMPLE_REPORT_HEADER);
        REPORT_HEADER.len() + if is_of_samples { SAMPLE_REPORT_HEADER.len() } else { 0 }
    }

    /// In JSON a row may leave its caption out, so a column that is missing is no error here.
    fn caption_column(&self) -> Option<usize> {
        match &self.options.caption_column {
            Some(given) => find_column(given, self.header, self.width).ok(),
            None if self.options.is_picture_set => {
                CAPTION_HEADINGS.iter().find_map(|known| self.keys.iter().position(|key| key == known))
            }
            None => None,
        }
    }

    /// A warning for a picture set without captions, if a column looks like them. Adding them later takes a new set.
    fn likely_captions(&self, roles: &ColumnRoles) -> Option<String> {
        let is_likely = |column| CAPTION_LIKE_HEADINGS.contains(&self.key(column)) || self.mostly(column, is_sentence);
        let column = (0..self.width).find(|&column| !roles.has_role(column) && is_likely(column))?;
        let heading = excerpt(&self.heading_or_number(column));
        Some(format!("the samples get no captions; if `{heading}` holds them, make a new set with --caption-column"))
    }

    fn count_urls(&self, column: usize) -> usize {
        self.rows.iter().filter(|row| is_url_or_url_array(row.cell(column))).count()
    }

    /// These count only under a heading such as `fastq_ftp`, or in the column that the user has picked.
    fn count_urls_without_scheme(&self, column: usize) -> usize {
        let has_ftp_heading = self.headings().get(column).is_some_and(|heading| is_ftp_heading(heading));
        if !has_ftp_heading && self.options.url_column.is_none() {
            return 0;
        }
        self.rows.iter().filter(|row| is_url_without_scheme(row.cell(column))).count()
    }

    /// A warning if another column could as well be the one that is meant. Pages beside files could not.
    fn other_url_columns(&self, url: usize, mirrors: Option<usize>) -> Option<String> {
        let is_file_url = |cell: &str| is_url(cell) && has_extension(cell);
        let test = if self.mostly(url, is_file_url) { is_file_url } else { is_url };
        // In haul's own report of a tree, `row` has the URL of the folder that was walked.
        let is_candidate = |column: usize| column != url && Some(column) != mirrors && self.key(column) != "row";
        let others = (0..self.width).filter(|&column| is_candidate(column) && self.mostly(column, test));
        let names: Vec<String> = others.map(|column| self.heading_or_number(column)).collect();
        if names.is_empty() {
            return None;
        }
        let names = excerpt(&names.join(", "));
        let used = self.heading_or_number(url);
        Some(format!("the URLs were taken from the column `{used}`; for another ({names}), pass --url-column"))
    }

    /// Whether the rows are cells between spaces, as `sha256sum` and apt write them.
    fn is_words(&self) -> bool {
        self.rows.iter().all(|row| row.separator == Some(' '))
    }

    /// Whether `--template` makes URLs from files' names, so that hex beside them is a checksum and not another ID.
    fn is_manifest(&self) -> bool {
        let Some(template) = &self.options.template else { return false };
        let used = template.columns(self.header, self.width).unwrap_or_default();
        self.is_words() || used.into_iter().any(|column| self.mostly(column, is_file_name))
    }

    /// In lines such as `sha256sum` writes, the path that a URL ends in is also its file's name.
    fn manifest_paths(&self) -> Option<usize> {
        let template = self.options.template.as_ref().filter(|template| template.ends_in_cell() && self.is_words())?;
        template.columns(self.header, self.width).ok()?.pop()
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

    fn as_checksum_column(&self, column: usize, url: Option<usize>) -> Option<ChecksumColumn> {
        let key = self.key(column);
        let stem = url.and_then(|url| URL_ENDINGS.iter().find_map(|ending| self.key(url).strip_suffix(ending)));
        let own_key = stem.and_then(|stem| key.strip_prefix(stem)).unwrap_or(key);
        let algorithm = [key, own_key].into_iter().find_map(|key| {
            let key = key.trim_start_matches("checksum").trim_start_matches("file").trim_start_matches("content");
            Algorithm::from_name(key.trim_end_matches("base64"))
        });
        // `image.hash` is the hash of the object that has the URL. `image_hash` may be a picture's fingerprint.
        let is_member = self.headings().get(column).is_some_and(|heading| heading.contains('.'));
        let key = if is_member { own_key } else { key };
        let is_certain = algorithm.is_some() || self.key(column) == "checksum";
        (is_certain || self.holds_checksums(column, key)).then_some(ChecksumColumn { column, algorithm, is_certain })
    }

    /// A column called `hash` may be an ID or a picture's fingerprint, so its content decides.
    fn holds_checksums(&self, column: usize, key: &str) -> bool {
        let is_candidate = match self.header {
            _ if self.is_in_template(column) => false,
            // The values of a JSON object that maps names to checksums.
            Some(_) if key == "value" => self.is_manifest(),
            Some(_) => is_checksum_heading(key),
            None => {
                self.options.template.is_none() || self.is_manifest() || self.mostly(column, |cell| cell.contains(':'))
            }
        };
        if !is_candidate {
            return false;
        }
        let cells = || self.rows.iter().map(|row| row.cell(column));
        let is_nested = |cell: &str| nested_checksum(cell).is_some();
        (self.header.is_some() && cells().any(is_nested))
            || (cells().any(is_checksum) && self.mostly(column, is_nearly_checksum))
    }

    fn url_column(&self, mirrors: Option<usize>) -> Result<usize, String> {
        let counts = self.url_counts(mirrors);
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
            [] => Err(NO_URL.into()),
            [only] => Ok(only),
            _ => {
                let names: Vec<String> = candidates.iter().map(|&column| self.heading_or_number(column)).collect();
                Err(format!("several columns hold URLs ({}); pick one with --url-column", names.join(", ")))
            }
        }
    }

    /// How many URLs each column has. Archives list the same files by several protocols, so where a column has them by
    /// HTTP, no other protocol counts.
    fn url_counts(&self, mirrors: Option<usize>) -> Vec<usize> {
        let by_any: Vec<usize> = (0..self.width).map(|column| self.count_urls(column)).collect();
        let count_http = |column| self.rows.iter().filter(|row| is_http_url(row.cell(column))).count();
        let mut by_http: Vec<usize> = (0..self.width).map(count_http).collect();
        if by_http.iter().all(|&count| count == 0) {
            by_http = (0..self.width).map(|column| self.count_urls_without_scheme(column)).collect();
        }
        let most = by_any.iter().copied().max().unwrap_or_default();
        let has_files = |column: usize| self.mostly(column, |cell| is_url(cell) && has_extension(cell));
        let has_plain_heading = |column: usize| self.url_rank(column).is_some_and(|rank| rank < LOWEST_URL_RANK);
        let is_plainly_listed = (0..self.width).any(|column| has_plain_heading(column) && has_files(column));
        // A licence or a home page beside a column `url` of files is not another way to them.
        let has_pages = |column: usize| {
            let is_named_for_files = has_plain_heading(column) || self.key(column).contains("http");
            is_plainly_listed && !is_named_for_files && !has_files(column) && by_any[column] > 0
        };
        let serves = |column: usize| Some(column) != mirrors && by_http[column] * 2 > most && !has_pages(column);
        let has_other_protocol = (0..self.width).any(|column| by_any[column] > by_http[column]);
        if !has_other_protocol || (0..self.width).any(serves) { by_http } else { by_any }
    }

    fn heading_or_number(&self, column: usize) -> String {
        match self.headings().get(column) {
            Some(heading) => excerpt(heading),
            None => (column + 1).to_string(),
        }
    }
}

/// Whether a cell is a checksum, or a mistyped one: at least seven of eight characters are hex digits.
fn is_nearly_checksum(cell: &str) -> bool {
    let hex_digits = cell.bytes().filter(u8::is_ascii_hexdigit).count();
    is_checksum(cell) || (!is_file_name(cell) && hex_digits * 8 >= cell.len() * 7)
}
