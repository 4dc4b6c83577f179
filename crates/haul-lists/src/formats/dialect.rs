//! Tells from a text's first lines how they fall into cells, or that each is a URL of its own.

use haul_core::checksum::Checksum;

use super::delimited::{Dialect, Splitter, is_comment};
use super::{Format, Source, lines};
use crate::columns::{has_extension, is_file_name, is_url};
use crate::error::Result;
use crate::table::{Row, SAMPLE_ROWS, Sought, has_value, headed};
use crate::text::{Line, Text};

/// In the order in which they win a tie: URLs and names hold tabs and bars far less often than commas.
const SEPARATORS: [u8; 4] = *b"\t|;,";
const SAMPLE_BYTES: usize = 256 << 10;

/// The dialect and the number of rows that are at hand. There is no dialect for a plain or aria2 list of URLs.
pub(super) fn choose(
    source: &Source,
    text: &mut Text,
    sought: &dyn Sought,
    seeks_urls: bool,
) -> Result<(Option<Dialect>, usize)> {
    let mut sample = sample(text, sought)?;
    // Excel reads and writes this hint.
    let told = sample.first().and_then(|line| match line.text.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] if separator.is_ascii() => Some(*separator),
        _ => None,
    });
    sample.drain(..usize::from(told.is_some()));
    let is_table = matches!(source.format.or(source.hint()), Some(Format::Csv | Format::Tsv));
    let dialect = match (source.format, told) {
        (Some(Format::Plain | Format::Aria2), _) => Dialect::Whole,
        (Some(Format::Tsv), _) => Dialect::Separated(b'\t'),
        (_, Some(separator)) => Dialect::Separated(separator),
        (None, _) if seeks_urls && lines::looks_like_aria2(&sample) => Dialect::Whole,
        _ => best(source, &sample, sought, is_table)?,
    };
    let count = split(&sample, dialect)?.len();
    text.put_back(sample);
    Ok((Some(dialect).filter(|&dialect| dialect != Dialect::Whole || !seeks_urls), count))
}

/// The first lines that are not empty. From a slow pipe, they are as few as will do.
fn sample(text: &mut Text, sought: &dyn Sought) -> Result<Vec<Line>> {
    let (mut sample, mut bytes, mut rows, mut will_do) = (Vec::new(), 0, 0, false);
    while bytes < SAMPLE_BYTES && rows < SAMPLE_ROWS && !(will_do && text.is_stalled()) {
        let line = match text.next_line() {
            Ok(Some(line)) => line,
            Ok(None) => break,
            Err(problem) if will_do => {
                text.fail_with(problem);
                break;
            }
            Err(problem) => return Err(problem),
        };
        let is_row = !line.text.trim().is_empty() && !is_comment(&line.text);
        will_do |= is_row
            && (sought.is_anything() && rows > 0
                || line.text.split(['\t', '|', ';', ',', ' ', '"']).any(|cell| sought.is_value(cell)));
        if is_row || rows > 0 {
            (bytes, rows) = (bytes + line.text.len() + 1, rows + usize::from(is_row));
            sample.push(line);
        }
    }
    Ok(sample)
}

fn split(sample: &[Line], dialect: Dialect) -> Result<Vec<Row>> {
    let (mut text, mut splitter) = (Text::of_lines(sample), Splitter::new(dialect));
    std::iter::from_fn(|| splitter.next_row(&mut text).transpose())
        .filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0))
        .collect()
}

fn best(source: &Source, sample: &[Line], sought: &dyn Sought, is_table: bool) -> Result<Dialect> {
    let candidates = SEPARATORS.map(Dialect::Separated).into_iter().chain(SEPARATORS.map(Dialect::Wrapped));
    let mut best = (Score::default(), Dialect::Whole);
    let mut doubt = None;
    for dialect in candidates.chain([Dialect::Spaced]) {
        let rows = split(sample, dialect)?;
        match score(&rows, dialect, sought, is_table, source.format.is_some()) {
            Some(score) if score > best.0 => best = (score, dialect),
            Some(_) => {}
            None => {
                doubt = doubt.or_else(|| {
                    rows.iter().find(|row| row.separator.is_some() && is_url_and_name(row)).map(|row| row.line)
                })
            }
        }
    }
    let label = &source.label;
    match (best, doubt) {
        ((_, Dialect::Whole), Some(line)) => (source.warn)(format!(
            "{label}:{line}: the line was read as one URL; if it is a URL and a name, pass --format csv"
        )),
        ((score, _), _) if score.is_guess => (source.warn)(format!(
            "{label}: the lines were read as a URL and a name; if each is one URL, pass --format plain"
        )),
        _ => {}
    }
    Ok(best.1)
}

/// How well a dialect explains a sample. Earlier fields weigh more.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Score {
    has_header: bool,
    /// Rows that have a value and the usual number of cells, less those in which another separator is left over.
    rows: usize,
    is_guess: bool,
}

fn is_url_and_name(row: &Row) -> bool {
    row.cells.len() == 2 && is_url(row.cell(0)) && has_extension(row.cell(0)) && is_file_name(row.cell(1))
}

/// Whether a row's cells could not all be pieces of one URL.
fn is_surely_cells(row: &Row, dialect: Dialect) -> bool {
    let is_apart = |cell: &String| cell.contains(' ') || cell.parse::<Checksum>().is_ok();
    match dialect {
        Dialect::Spaced if is_url(row.cell(0)) => {
            (has_extension(row.cell(0)) || row.cell(0).contains('?') && is_file_name(row.cell(1)))
                && !row.cell(1).starts_with('#')
        }
        Dialect::Spaced => !row.cell(0).ends_with([':', '-', '*', '.', ')']),
        Dialect::Separated(b'\t') => true,
        _ if !is_url(row.cell(0)) => true,
        // A cell in quotes, or one that is empty at the end, comes from a table.
        Dialect::Separated(_) if row.separator.is_none() => true,
        _ => row.width() < row.cells.len() || !row.cell(0).contains(' ') && row.cells[1..].iter().any(is_apart),
    }
}

fn score(rows: &[Row], dialect: Dialect, sought: &dyn Sought, is_table: bool, is_told: bool) -> Option<Score> {
    let values: Vec<&Row> = rows.iter().filter(|row| sought.is_anything() || has_value(row, sought)).collect();
    let split: Vec<&Row> = values.iter().copied().filter(|row| row.cells.len() > 1).collect();
    let header = headed(rows, sought).map(|at| &rows[at]).filter(|header| header.cells.len() > 1);
    if dialect == Dialect::Spaced {
        let is_pair = |row: &&&Row| is_url(row.cell(0)) != is_url(row.cell(1)) && is_surely_cells(row, dialect);
        // A URL that comes first may have a space in it.
        let is_guess = split.iter().any(|row| is_url(row.cell(0)));
        let pairs = split.iter().filter(is_pair).count();
        return (pairs * 2 > values.len() && !sought.is_anything()).then_some(Score {
            rows: 1,
            is_guess,
            has_header: false,
        });
    }
    let has_header = header.is_some_and(|_| is_table || !split.is_empty() || values.is_empty());
    let width = header.or(split.get(split.len() / 2).copied())?.cells.len();
    let is_left_over = |cell: &String| !is_url(cell) && cell.contains(['\t', ';', '|']) || cell.contains('\t');
    let fitting = split.iter().filter(|row| row.cells.len() == width && !row.cells.iter().any(is_left_over)).count();
    let score =
        Score { has_header, rows: 2 + 2 * fitting + 2 * split.len() + header.map_or(0, |_| width), is_guess: false };

    let sure = split.iter().filter(|row| is_surely_cells(row, dialect)).count();
    let is_even = split.len() == values.len() && split.iter().all(|row| row.cells.len() == width);
    if has_header || is_told && !split.is_empty() || sure * 2 > values.len() || sure > 0 && split.len() == values.len()
    {
        return Some(score);
    }
    // In a file that calls itself a table, `URL,name` is two cells although it could be one URL.
    let is_name = |row: &&Row| {
        is_url_and_name(row)
            || row.cells.len() == 2 && !row.cell(0).contains(' ') && !row.cell(1).contains(['/', '=', '&'])
    };
    let is_guess = !split.iter().all(|row| is_url_and_name(row));
    (is_table && is_even && split.iter().all(is_name)).then_some(Score { is_guess, rows: score.rows - 1, ..score })
}
