//! Excel workbooks: the first sheet that has what is sought, a row at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx};

use super::Source;
use crate::columns::is_url;
use crate::error::{LONGEST_ROW, MOST_COLUMNS, Problem, Result};
use crate::table::{Row, Sought, Table};
use crate::worker::{Worker, batched};

/// A workbook's strings are held in memory. A full sheet of a million URLs has a fifth of this.
const LARGEST_STRINGS: u64 = 512 << 20;
const LARGEST_UNPACKED: u64 = 2 << 30;
/// Finding links takes two more passes over a sheet, and Excel keeps no more than 65,530 of them.
const LARGEST_WITH_LINKS: u64 = 64 << 20;
const MOST_SHEETS_TRIED: usize = 32;

type Workbook = Xlsx<BufReader<Shared>>;

/// A file with a position of its own, since the reader of one sheet may still be running when the next is tried.
#[derive(Clone)]
struct Shared(Arc<File>, u64);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl Seek for Shared {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.1.checked_add_signed(by),
            SeekFrom::End(by) => self.0.metadata()?.len().checked_add_signed(by),
        };
        position.inspect(|&position| self.1 = position).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

fn damaged(error: impl std::fmt::Display) -> Problem {
    Problem::new(format!("the workbook is cut off or damaged ({})", haul_core::text::excerpt(&error.to_string())))
}

fn load(file: Shared) -> Result<Workbook> {
    Xlsx::new(BufReader::new(file)).map_err(damaged)
}

/// Checks the sizes that the archive states, and that it keeps to them. Returns their sum.
fn check_size(file: Shared) -> Result<u64> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    if archive.index_for_name("mimetype").is_some() || archive.index_for_name("[Content_Types].xml").is_none() {
        return Err(Problem::new("it is a zip archive and no Excel workbook; unpack it, or save it as .xlsx or CSV"));
    }
    let too_large =
        || Problem::new("the workbook unpacks to over the limit of 2 GiB, or 512 MiB of text; save it as CSV");
    let total = archive.decompressed_size().filter(|&size| size <= LARGEST_UNPACKED.into()).ok_or_else(too_large)?;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let (size, is_sheet) = (part.size(), part.name_raw().starts_with(b"xl/worksheets/"));
        if !is_sheet && size > LARGEST_STRINGS || size > (64 << 20).max(part.compressed_size() * 400) {
            return Err(too_large());
        }
        if io::copy(&mut part.take(size + 1), &mut io::sink()).map_err(damaged)? > size {
            return Err(damaged("a part is larger than it says"));
        }
    }
    Ok(total as u64)
}

pub(super) fn open(source: &Source, file: File, sought: &Arc<dyn Sought>) -> Result<Table> {
    let file = Shared(Arc::new(file), 0);
    let copy = file.clone();
    let mut survey = Worker::start(move |outlet| {
        let (size, workbook) = (check_size(copy.clone())?, load(copy)?);
        let is_shown = |sheet: &&Sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible;
        outlet.send((
            size,
            Vec::from_iter(workbook.sheets_metadata().iter().filter(is_shown).map(|sheet| sheet.name.clone())),
        ))
    })?;
    let (size, sheets) = survey.next().transpose()?.unwrap_or_default();
    let empty = Problem::new("it is empty");
    let mut refusal = empty.clone();
    for sheet in sheets.iter().take(MOST_SHEETS_TRIED) {
        let (file, name, seeker) = (file.clone(), sheet.clone(), sought.clone());
        let rows = batched(move |send| {
            let mut workbook = load(file)?;
            let mut links = if size <= LARGEST_WITH_LINKS { links(&mut workbook, &name)? } else { Links::new() };
            links.retain(|_, target| seeker.is_value(target));
            read(&mut workbook, &name, links, send)
        })?;
        match Table::new(&source.label, Box::new(rows), 256, &**sought) {
            Ok(mut table) => {
                let (label, sheet) = (&source.label, haul_core::text::excerpt(sheet));
                let note = format!("{label}: only the sheet `{sheet}` was read; to read another, move it to the front");
                table.warnings.extend((sheets.len() > 1).then_some(note));
                return Ok(table);
            }
            Err(problem) if refusal == empty => refusal = problem,
            Err(_) => {}
        }
    }
    Err(refusal)
}

/// The targets of a sheet's links and `HYPERLINK` formulas, by row and column.
type Links = BTreeMap<(u32, u32), String>;

fn links(workbook: &mut Workbook, sheet: &str) -> Result<Links> {
    let links = workbook.hyperlinks_by_sheet_name(sheet).map_err(damaged)?;
    let mut links: Links = links.into_iter().filter_map(|link| Some((link.range.start, link.target?))).collect();
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(cell) = cells.next_formula().map_err(damaged)? {
        let arguments = cell.get_value().strip_prefix("HYPERLINK(\"").and_then(|rest| rest.split_once('"'));
        let target = arguments.filter(|(_, rest)| rest.trim_start().starts_with([',', ')']));
        links.extend(target.map(|(target, _)| (cell.get_position(), target.to_owned())));
    }
    Ok(links)
}

fn read(workbook: &mut Workbook, sheet: &str, links: Links, send: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    // A row that shows no URL, or only the start of one, gets those that its cells link to.
    let mut send = |mut row: Row| {
        let index = (row.line as u32).wrapping_sub(1);
        if !row.cells.iter().any(|cell| is_url(cell) && !cell.ends_with("...") && !cell.ends_with('…')) {
            for (&(_, column), target) in links.range((index, 0)..(index, MOST_COLUMNS as u32)) {
                row.cells.resize(row.cells.len().max(column as usize + 1), String::new());
                row.cells[column as usize].clone_from(target);
            }
        }
        send(row)
    };
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut row, mut bytes) = (Row::default(), 0);
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        if line != row.line {
            send(std::mem::replace(&mut row, Row { line, ..Row::default() }))?;
            bytes = 0;
        }
        let mut text = text_of(cell.get_value());
        if text.is_empty() {
            continue;
        }
        // A format such as `00000` is how an ID keeps its leading zeros in a column of numbers.
        let format = cells
            .styles()
            .get(style)
            .and_then(|style| style.number_format.as_ref())
            .map_or("", |format| &format.format_code);
        if format.bytes().all(|byte| byte == b'0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
            text.insert_str(0, &format[text.len().min(format.len())..]);
        }
        bytes += text.len();
        if column >= MOST_COLUMNS || bytes > LONGEST_ROW {
            return Err(if bytes > LONGEST_ROW { Problem::too_long(line) } else { Problem::too_wide(line) });
        }
        row.cells.resize(row.cells.len().max(column + 1), String::new());
        row.cells[column] = text;
    }
    send(row)
}

fn text_of(value: &DataRef<'_>) -> String {
    match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.trim().into(),
        DataRef::SharedString(text) => text.trim().into(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            _ if time.is_duration() => time.as_f64().to_string(),
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
        },
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}
