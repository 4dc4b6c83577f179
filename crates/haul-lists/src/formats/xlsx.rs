//! Excel workbooks: the first sheet that has the key column, a row at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use haul_core::text::excerpt;
use haul_os::file::FileExt;

use super::unsupported;
use crate::cells::is_url;
use crate::error::{LONGEST_ROW, ListProblem, MOST_COLUMNS, Result, TOO_LONG, TOO_WIDE};
use crate::key_column::KeyColumn;
use crate::parser_thread::{ParserThread, batched};
use crate::row::{CellType, TableRow};
use crate::source::{ListSource, SheetChoice};
use crate::table::{Table, USUAL_SAMPLE_ROWS};

/// A workbook's strings are held in memory. A full sheet of a million URLs has a fifth of this.
const LARGEST_STRINGS: u64 = 512 << 20;
/// Bounds the time that a decompression bomb can take. docs/lists.md gives it as a limit.
const LARGEST_UNPACKED: u64 = 2 << 30;
/// Finding links takes two more passes over a sheet, and Excel keeps no more than 65,530 of them.
const LARGEST_WITH_LINKS: u64 = 64 << 20;
/// Each try loads the workbook again. Chosen, not measured.
const MOST_SHEETS_TRIED: usize = 32;
/// A file in the archive that unpacks to more than `UNCHECKED_BYTES` may be this many times its packed size. Deflate
/// reaches about 1,000 only on repeats of one byte.
const HIGHEST_RATIO: u64 = 400;
const UNCHECKED_BYTES: u64 = 64 << 20;

type Workbook = Xlsx<BufReader<FileCursor>>;

/// A file with a position of its own, since the reader of one sheet may still be running when the next is tried.
#[derive(Clone)]
struct FileCursor {
    file: Arc<File>,
    position: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.file.metadata()?.len().checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

fn damaged(error: impl std::fmt::Display) -> ListProblem {
    ListProblem::new(format!("the workbook is cut off or damaged ({})", excerpt(&error.to_string())))
}

fn load(file: FileCursor) -> Result<Workbook> {
    Xlsx::new(BufReader::new(file)).map_err(damaged)
}

/// Checks the sizes that the archive states, and that it keeps to them. Returns their sum.
fn check_size(file: FileCursor) -> Result<u64> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    if let Some(message) = unsupported::by_parts(&mut archive) {
        return Err(ListProblem::new(message));
    }
    let too_large =
        || ListProblem::new("the workbook unpacks to over the limit of 2 GiB, or 512 MiB of text; save it as CSV");
    let total = archive.decompressed_size().filter(|&size| size <= LARGEST_UNPACKED.into()).ok_or_else(too_large)?;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let size = part.size();
        let is_sheet = part.name_raw().starts_with(b"xl/worksheets/");
        if (!is_sheet && size > LARGEST_STRINGS) || size > UNCHECKED_BYTES.max(part.compressed_size() * HIGHEST_RATIO) {
            return Err(too_large());
        }
        if io::copy(&mut part.take(size + 1), &mut io::sink()).map_err(damaged)? > size {
            return Err(damaged("a part is larger than it says"));
        }
    }
    Ok(total as u64)
}

#[derive(Default)]
struct WorkbookOutline {
    unpacked_size: u64,
    visible_sheets: Vec<String>,
    hidden_sheets: Vec<String>,
}

impl WorkbookOutline {
    /// The sheet that the user gave by name, or by its number among the visible ones.
    fn find(&self, given: &str) -> Result<&String> {
        let sheets = || self.visible_sheets.iter().chain(&self.hidden_sheets);
        let found = sheets()
            .find(|name| *name == given)
            .or_else(|| sheets().find(|name| name.trim().to_lowercase() == given.trim().to_lowercase()))
            .or_else(|| self.visible_sheets.get(given.parse::<usize>().ok()?.checked_sub(1)?));
        found.ok_or_else(|| {
            let names = excerpt(&self.visible_sheets.join(", "));
            ListProblem::new(format!("there is no sheet `{}`; the sheets are {names}", excerpt(given)))
        })
    }
}

/// Runs on a parser thread, since calamine may panic on a damaged workbook.
fn outline(file: FileCursor) -> Result<WorkbookOutline> {
    let mut parser = ParserThread::start(move |output| {
        let unpacked_size = check_size(file.clone())?;
        let workbook = load(file)?;
        let mut outline = WorkbookOutline { unpacked_size, ..WorkbookOutline::default() };
        for sheet in workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
            match sheet.visible {
                SheetVisible::Visible => outline.visible_sheets.push(sheet.name.clone()),
                _ => outline.hidden_sheets.push(sheet.name.clone()),
            }
        }
        output.send(outline)
    })?;
    Ok(parser.next().transpose()?.unwrap_or_default())
}

pub(super) fn open(source: &ListSource, file: File, key: &Arc<dyn KeyColumn>) -> Result<Table> {
    let file = FileCursor { file: Arc::new(file), position: 0 };
    let outline = outline(file.clone())?;
    let unpacked_size = outline.unpacked_size;
    let sheets = match &source.sheet {
        SheetChoice::Given(given) => std::slice::from_ref(outline.find(given)?),
        SheetChoice::First | SheetChoice::NotGiven => &outline.visible_sheets,
    };
    // If no sheet can be used, the reason given is that of the first one with something in it.
    let empty = ListProblem::no_rows("it is empty");
    let mut refusal = empty.clone();
    for sheet in sheets.iter().take(MOST_SHEETS_TRIED) {
        let rows = batched(TableRow::bytes, {
            let file = file.clone();
            let sheet = sheet.clone();
            let key = key.clone();
            move |send| {
                let mut workbook = load(file)?;
                let mut links =
                    if unpacked_size <= LARGEST_WITH_LINKS { links(&mut workbook, &sheet)? } else { CellLinks::new() };
                links.retain(|_, target| key.is_value(target));
                read(&mut workbook, &sheet, links, send)
            }
        })?;
        match Table::new(&source.label, Box::new(rows), USUAL_SAMPLE_ROWS, &**key) {
            Ok(mut table) => {
                if sheets.len() > 1 {
                    let advice =
                        if source.sheet == SheetChoice::First { "move it to the front" } else { "pass --sheet" };
                    let (label, sheet) = (&source.label, excerpt(sheet));
                    table
                        .warnings
                        .push(format!("{label}: only the sheet `{sheet}` was read; to read another, {advice}"));
                }
                return Ok(table);
            }
            Err(problem) if matches!(source.sheet, SheetChoice::Given(_)) => {
                let message = format!("in the sheet `{}`, {}", excerpt(sheet), problem.message);
                return Err(ListProblem { message, ..problem });
            }
            Err(problem) if refusal == empty => refusal = problem,
            Err(_) => {}
        }
    }
    Err(refusal)
}

/// The targets of a sheet's links and `HYPERLINK` formulas, by row and column.
type CellLinks = BTreeMap<(u32, u32), String>;

fn links(workbook: &mut Workbook, sheet: &str) -> Result<CellLinks> {
    let links = workbook.hyperlinks_by_sheet_name(sheet).map_err(damaged)?;
    let mut links: CellLinks = links.into_iter().filter_map(|link| Some((link.range.start, link.target?))).collect();
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(cell) = cells.next_formula().map_err(damaged)? {
        // A target that the formula computes is not followed.
        if let Some(arguments) = cell.get_value().strip_prefix("HYPERLINK(\"")
            && let Some((target, rest)) = arguments.split_once('"')
            && rest.trim_start().starts_with([',', ')'])
        {
            links.insert(cell.get_position(), target.to_owned());
        }
    }
    Ok(links)
}

fn read(
    workbook: &mut Workbook,
    sheet: &str,
    links: CellLinks,
    send: &mut dyn FnMut(TableRow) -> Result<()>,
) -> Result<()> {
    // A row that shows no URL, or only the start of one, gets those that its cells link to.
    let mut send = |mut row: TableRow| {
        let index = (row.line as u32).wrapping_sub(1);
        if !row.cells.iter().any(|cell| is_url(cell) && !cell.ends_with("...") && !cell.ends_with('…')) {
            for (&(_, column), target) in links.range((index, 0)..(index, MOST_COLUMNS as u32)) {
                row.cells.resize(row.cells.len().max(column as usize + 1), String::new());
                row.cells[column as usize].clone_from(target);
                row.types.resize(row.cells.len(), CellType::Json);
                row.types[column as usize] = CellType::Text;
            }
        }
        send(row)
    };
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut row = TableRow::default();
    let mut bytes = 0;
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let line = u64::from(cell.get_position().0) + 1;
        let column = cell.get_position().1 as usize;
        if line != row.line {
            send(std::mem::replace(&mut row, TableRow { line, ..TableRow::default() }))?;
            bytes = 0;
        }
        let mut text = text_of(cell.get_value());
        if text.is_empty() || row.problem.is_some() {
            continue;
        }
        // A format such as `00000` is how an ID keeps its leading zeros in a column of numbers.
        let format = cells
            .styles()
            .get(style)
            .and_then(|style| style.number_format.as_ref())
            .map_or("", |format| &format.format_code);
        let mut cell_type = match cell.get_value() {
            DataRef::Int(_) | DataRef::Float(_) | DataRef::Bool(_) => CellType::Json,
            _ => CellType::Text,
        };
        let is_padded = format.len() > 1 && format.bytes().all(|byte| byte == b'0');
        if is_padded && text.bytes().all(|byte| byte.is_ascii_digit()) {
            text.insert_str(0, &format[text.len().min(format.len())..]);
            cell_type = CellType::Text;
        }
        bytes += text.len();
        if bytes > LONGEST_ROW || column >= MOST_COLUMNS {
            row = TableRow::over_limit(line, &text, if bytes > LONGEST_ROW { TOO_LONG } else { TOO_WIDE });
            continue;
        }
        row.cells.resize(row.cells.len().max(column + 1), String::new());
        row.cells[column] = text;
        // The empty cells before it are null.
        row.types.resize(row.cells.len(), CellType::Json);
        row.types[column] = cell_type;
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
