//! Tells from a text's first lines how they split into cells, or that each is one value.

use std::collections::VecDeque;

use super::delimited::{Dialect, Splitter, is_comment};
use super::words;
use crate::cells::{has_extension, is_checksum, is_file_name, is_http_url, is_url};
use crate::error::{ListProblem, Result};
use crate::key_column::{KeyColumn, has_value};
use crate::row::TableRow;
use crate::source::{Format, ListSource};
use crate::table::{MOST_SAMPLE_ROWS, known_header};
use crate::text::{TextLine, TextReader};

/// In the order in which they win a tie: URLs and names hold tabs and bars far less often than commas.
const SEPARATORS: [u8; 4] = *b"\t|;,";
/// Each dialect splits the whole sample, so this bounds the work before the first download. Chosen, not measured.
const MOST_SAMPLE_BYTES: usize = 256 << 10;
/// The same for as long as no line has a value, since the first rows may hold inlined pictures.
const MOST_BYTES_BEFORE_VALUE: usize = 4 << 20;
/// A header behind `#` is among this many comments above the first row: a rule or a line of units may follow it.
const HEADER_COMMENTS: usize = 4;

/// The first lines of a text, from its first row on.
pub(super) struct LineSample {
    pub(super) lines: Vec<TextLine>,
    /// The separator from a first line such as `sep=;`, which Excel reads and writes. That line is not in `lines`.
    declared_separator: Option<u8>,
    /// The comments above the first row, nearest first.
    comments: VecDeque<TextLine>,
    /// Whether the text starts with `#!`.
    pub(super) has_shebang: bool,
}

impl LineSample {
    /// From a slow pipe, this waits only until it has a line with a value.
    pub(super) fn read(text: &mut TextReader, key: &dyn KeyColumn) -> Result<Self> {
        let mut lines = Vec::new();
        let mut bytes = 0;
        let mut rows = 0;
        let mut has_value = false;
        let mut comments = VecDeque::new();
        let mut has_shebang = false;
        while rows < MOST_SAMPLE_ROWS && bytes < MOST_BYTES_BEFORE_VALUE {
            if has_value && (bytes >= MOST_SAMPLE_BYTES || text.is_stalled()) {
                break;
            }
            let line = match text.next_line() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(problem) if has_value => {
                    text.fail_with(problem);
                    break;
                }
                Err(problem) => return Err(problem),
            };
            if !line.text.trim().is_empty() && !is_comment(&line.text) {
                has_value |= key.accepts_any_text() && rows > 0;
                has_value =
                    has_value || line.text.split(['\t', '|', ';', ',', ' ', '"']).any(|cell| key.is_value(cell));
                rows += 1;
            }
            if rows > 0 {
                bytes += line.text.len() + 1;
                lines.push(line);
            } else if is_comment(&line.text) {
                has_shebang |= line.text.starts_with("#!");
                comments.truncate(HEADER_COMMENTS - 1);
                comments.push_front(line);
            }
        }
        if lines.is_empty() && !comments.is_empty() {
            return Err(ListProblem::no_rows("it is empty but for comments"));
        }
        let declared_separator = lines.first().and_then(|line| match line.text.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] if separator.is_ascii() => Some(*separator),
            _ => None,
        });
        if declared_separator.is_some() {
            lines.remove(0);
        }
        Ok(Self { lines, declared_separator, comments, has_shebang })
    }

    /// Makes a comment the first line if it is a header for the rows under it. Returns whether one was.
    pub(super) fn uncomment_header(&mut self, key: &dyn KeyColumn) -> Result<bool> {
        for comment in std::mem::take(&mut self.comments) {
            let text = comment.text.trim_start_matches(['#', ' ']);
            for separator in SEPARATORS {
                let headings: Vec<&str> = text.split(char::from(separator)).map(str::trim).collect();
                if headings.len() > 1 && self.fits_under(&headings, separator, key)? {
                    self.lines.insert(0, TextLine { text: text.to_owned(), ..comment });
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether most rows are as wide as `headings`, and the first has its value under a heading for the key column.
    fn fits_under(&self, headings: &[&str], separator: u8, key: &dyn KeyColumn) -> Result<bool> {
        if headings.iter().any(|heading| key.is_value(heading)) || !headings.iter().any(|cell| key.is_heading(cell)) {
            return Ok(false);
        }
        let rows = self.split(Dialect::Separated(separator))?;
        let Some(first) = rows.first().filter(|_| known_header(&rows, key).is_none()) else { return Ok(false) };
        let is_value =
            |heading, cell| key.accepts_any_text() || key.is_value(cell) || key.is_value_under(heading, cell);
        let has_value =
            headings.iter().zip(&first.cells).any(|(heading, cell)| key.is_heading(heading) && is_value(heading, cell));
        Ok(has_value && rows.iter().filter(|row| row.cells.len() == headings.len()).count() * 2 > rows.len())
    }

    /// Whether most of the lines that count are cells between spaces.
    fn is_words(&self, key: &dyn KeyColumn) -> bool {
        let is_row =
            |line: &&str| !line.is_empty() && !is_comment(line) && (key.accepts_any_text() || line.contains("://"));
        let rows = self.lines.iter().map(|line| line.text.trim()).filter(is_row);
        let split = rows.clone().filter(|line| line.contains(' ') && words::is_row(line)).count();
        split > 0 && split * 2 >= rows.count()
    }

    /// The dialect that `--format` or the text itself states.
    pub(super) fn declared_dialect(&self, format: Option<Format>) -> Option<Dialect> {
        match format {
            Some(Format::Plain | Format::Aria2) => Some(Dialect::Whole),
            Some(Format::Tsv) => Some(Dialect::Separated(b'\t')),
            _ => self.declared_separator.map(Dialect::Separated),
        }
    }

    /// The sample's rows in a dialect, without the empty ones.
    pub(super) fn split(&self, dialect: Dialect) -> Result<Vec<TableRow>> {
        let mut text = TextReader::of_lines(&self.lines);
        let mut splitter = Splitter::new(dialect);
        let mut rows = Vec::new();
        while let Some(row) = splitter.next_row(&mut text)? {
            if row.width() > 0 {
                rows.push(row);
            }
        }
        Ok(rows)
    }

    /// The dialect that explains the sample best. Where another reading is plausible, this warns.
    pub(super) fn guess_dialect(&self, source: &ListSource, key: &dyn KeyColumn) -> Result<Dialect> {
        let mut best_dialect = Dialect::Whole;
        let mut best_score = DialectScore::default();
        // A line that could be `URL,name` in a dialect that was ruled out.
        let mut doubtful_line = None;
        let separated = SEPARATORS.map(Dialect::Separated).into_iter().chain(SEPARATORS.map(Dialect::Wrapped));
        for dialect in separated.chain([Dialect::Spaced]) {
            let rows = self.split(dialect)?;
            let score = match dialect {
                Dialect::Spaced => score_spaced(&rows, key),
                _ => score_separated(&rows, dialect, key, source),
            };
            match score {
                Some(score) if score > best_score => {
                    best_score = score;
                    best_dialect = dialect;
                }
                None if doubtful_line.is_none() => {
                    let doubtful = rows.iter().find(|row| row.separator.is_some() && is_url_and_name(row));
                    doubtful_line = doubtful.map(|row| row.line);
                }
                _ => {}
            }
        }
        if matches!(best_dialect, Dialect::Whole | Dialect::Spaced) && self.is_words(key) {
            best_dialect = Dialect::Words;
        }
        if let Some(dialect) = self.dialect_with_numbered_columns(best_dialect, key)? {
            return Ok(dialect);
        }
        if best_dialect == Dialect::Words {
            return Ok(best_dialect);
        }
        let label = &source.label;
        if let (Dialect::Whole, Some(line)) = (best_dialect, doubtful_line) {
            (source.warn)(format!(
                "{label}:{line}: the line was read as one URL; if it is a URL and a name, pass --format csv"
            ));
        } else if best_score.is_guess {
            (source.warn)(format!(
                "{label}: the lines were read as a URL and a name; if each is one URL, pass --format plain"
            ));
        }
        Ok(best_dialect)
    }

    /// A dialect in which most rows have the columns that the user has given by number: `guessed`, if it is one.
    fn dialect_with_numbered_columns(&self, guessed: Dialect, key: &dyn KeyColumn) -> Result<Option<Dialect>> {
        let columns = key.numbered_columns();
        if columns.is_empty() {
            return Ok(None);
        }
        let others = SEPARATORS.map(Dialect::Separated).into_iter().chain([Dialect::Spaced]);
        // Only this dialect cuts a size off a name that has spaces.
        let with_sizes = columns.size.map(|_| Dialect::Words);
        for dialect in std::iter::once(guessed).chain(others).chain(with_sizes) {
            let rows = self.split(dialect)?;
            let values = rows_with_values(&rows, key);
            if values.iter().filter(|row| columns.are_in(row)).count() * 2 > values.len() {
                return Ok(Some(dialect));
            }
        }
        Ok(None)
    }
}

/// How well a dialect explains a sample. Earlier fields weigh more.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct DialectScore {
    has_header: bool,
    points: usize,
    /// Whether the lines could as well be one URL each.
    is_guess: bool,
}

/// The points for being a plausible separator, and again for each row that it splits and each that it splits cleanly.
/// Being 2, it leaves the odd scores for a weaker reading that still beats one with fewer rows.
const POINTS: usize = 2;

fn rows_with_values<'a>(rows: &'a [TableRow], key: &dyn KeyColumn) -> Vec<&'a TableRow> {
    rows.iter().filter(|row| !row.is_over_limit() && (key.accepts_any_text() || has_value(row, key))).collect()
}

/// A space separates if most rows are a URL and something else. Any other plausible separator scores more.
fn score_spaced(rows: &[TableRow], key: &dyn KeyColumn) -> Option<DialectScore> {
    let values = rows_with_values(rows, key);
    let split = values.iter().filter(|row| row.cells.len() > 1);
    let is_pair = |row: &TableRow| is_url(row.cell(0)) != is_url(row.cell(1)) && is_surely_cells(row, Dialect::Spaced);
    let pairs = split.clone().filter(|row| is_pair(row)).count();
    if key.accepts_any_text() || pairs * 2 <= values.len() {
        return None;
    }
    // A URL that comes first may have a space in it.
    let is_guess = split.clone().any(|row| is_url(row.cell(0)));
    Some(DialectScore { has_header: false, points: 1, is_guess })
}

/// `None` means that the separator is more likely a part of the values.
fn score_separated(
    rows: &[TableRow],
    dialect: Dialect,
    key: &dyn KeyColumn,
    source: &ListSource,
) -> Option<DialectScore> {
    let is_called_table = matches!(source.format.or(source.format_by_extension()), Some(Format::Csv | Format::Tsv));
    let values = rows_with_values(rows, key);
    let split: Vec<&TableRow> = values.iter().copied().filter(|row| row.cells.len() > 1).collect();
    let header = known_header(rows, key).map(|at| &rows[at]).filter(|header| header.cells.len() > 1);
    let has_header = header.is_some() && (is_called_table || !split.is_empty() || values.is_empty());
    // Without a header, the row in the middle stands for the usual width.
    let width = header.or(split.get(split.len() / 2).copied())?.cells.len();

    let has_other_separator = |cell: &String| cell.contains('\t') || (!is_url(cell) && cell.contains([';', '|']));
    let clean = split.iter().filter(|row| row.cells.len() == width && !row.cells.iter().any(has_other_separator));
    let header_points = if header.is_some() { width } else { 0 };
    let points = POINTS * (1 + split.len() + clean.count()) + header_points;

    let sure = split.iter().filter(|row| is_surely_cells(row, dialect)).count();
    let is_all_split = split.len() == values.len();
    let user_said_csv = source.format.is_some();
    if has_header || (user_said_csv && !split.is_empty()) || sure * 2 > values.len() || (sure > 0 && is_all_split) {
        return Some(DialectScore { has_header, points, is_guess: false });
    }

    // In a file that calls itself a table, `URL,name` is two cells although it could be one URL.
    let could_be_url_and_name = |row: &TableRow| {
        is_url_and_name(row)
            || (row.cells.len() == 2 && !row.cell(0).contains(' ') && !row.cell(1).contains(['/', '=', '&']))
    };
    let is_even = is_all_split && split.iter().all(|row| row.cells.len() == width);
    if is_called_table && is_even && split.iter().all(|row| could_be_url_and_name(row)) {
        let is_guess = !split.iter().all(|row| is_url_and_name(row));
        return Some(DialectScore { has_header, points: points - 1, is_guess });
    }
    None
}

fn is_url_and_name(row: &TableRow) -> bool {
    row.cells.len() == 2 && is_url(row.cell(0)) && has_extension(row.cell(0)) && is_file_name(row.cell(1))
}

/// Whether a row's cells could not all be pieces of one URL.
fn is_surely_cells(row: &TableRow, dialect: Dialect) -> bool {
    let first = row.cell(0);
    match dialect {
        Dialect::Spaced if is_url(first) => {
            let is_url_over = has_extension(first) || (first.contains('?') && is_file_name(row.cell(1)));
            is_url_over && !row.cell(1).starts_with('#')
        }
        // What ends so is a label or a bullet, as in `Source: URL` and `1. URL`, and no name.
        Dialect::Spaced => !first.ends_with([':', '-', '*', '.', ')']),
        Dialect::Separated(b'\t') => true,
        _ if !is_url(first) => true,
        // Only HTTP has queries, in which one URL may hold another.
        _ if !is_http_url(first) && row.cells[1..].iter().any(|cell| is_http_url(cell)) => true,
        // A cell in quotes, or one that is empty at the end, comes from a table.
        Dialect::Separated(_) if row.separator.is_none() => true,
        _ if row.width() < row.cells.len() => true,
        _ => {
            let is_foreign_to_urls = |cell: &String| cell.contains(' ') || is_checksum(cell);
            !first.contains(' ') && row.cells[1..].iter().any(is_foreign_to_urls)
        }
    }
}
