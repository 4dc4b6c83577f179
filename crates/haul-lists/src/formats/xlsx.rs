//! Excel workbooks: the first sheet that has what is sought, a row at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::Source;
use crate::error::{LONGEST_ROW, MOST_COLUMNS, Problem, Result};
use crate::table::{Row, Sought, Table};
use crate::worker::{Worker, batched};

/// A workbook's strings are held in memory. A full sheet of a million URLs has a fifth of this.
const LARGEST_STRINGS: u64 = 512 << 20;
const LARGEST_UNPACKED: u64 = 2 << 30;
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

/// Checks the sizes that the archive states, and that it keeps to them.
fn check_size(file: Shared) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    if archive.index_for_name("mimetype").is_some() || archive.index_for_name("[Content_Types].xml").is_none() {
        return Err(Problem::new("it is a zip archive and no Excel workbook; unpack it, or save it as .xlsx or CSV"));
    }
    let too_large =
        || Problem::new("the workbook unpacks to over the limit of 2 GiB, or 512 MiB of text; save it as CSV");
    if archive.decompressed_size().is_none_or(|size| size > LARGEST_UNPACKED.into()) {
        return Err(too_large());
    }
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
    Ok(())
}

pub(super) fn open(source: &Source, file: File, sought: &dyn Sought) -> Result<Table> {
    let file = Shared(Arc::new(file), 0);
    let copy = file.clone();
    let mut sheets = Worker::start(move |outlet| {
        check_size(copy.clone())?;
        let workbook = load(copy)?;
        let shown = workbook
            .sheets_metadata()
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
        outlet.send(shown.map(|sheet| sheet.name.clone()).collect::<Vec<_>>())
    })?;
    let sheets = sheets.next().transpose()?.unwrap_or_default();
    let mut refusal = None;
    // Cells that only show a link's title are the second choice.
    for by_link in [false, true] {
        for sheet in sheets.iter().take(MOST_SHEETS_TRIED) {
            let (file, name) = (file.clone(), sheet.clone());
            let rows = batched(move |send| read(&mut load(file)?, &name, by_link, send))?;
            match Table::new(&source.label, Box::new(rows), 256, sought) {
                Ok(mut table) => {
                    let note =
                        format!("{}: only the sheet `{}` was read", source.label, haul_core::text::excerpt(sheet));
                    table.warnings.extend((sheets.len() > 1).then_some(note));
                    return Ok(table);
                }
                Err(problem) => {
                    refusal = refusal.filter(|first: &Problem| first.message != "it is empty").or(Some(problem))
                }
            }
        }
    }
    Err(refusal.unwrap_or_else(|| Problem::new("it is empty")))
}

fn read(workbook: &mut Workbook, sheet: &str, by_link: bool, send: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    let links = if by_link { workbook.hyperlinks_by_sheet_name(sheet).map_err(damaged)? } else { Vec::new() };
    let mut links: HashMap<(u32, u32), String> =
        links.into_iter().filter_map(|link| Some((link.range.start, link.target?))).collect();
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut row, mut bytes) = (Row::default(), 0);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        let text = links.remove(&cell.get_position()).unwrap_or_else(|| text_of(cell.get_value()));
        if text.is_empty() {
            continue;
        }
        if line != row.line {
            send(std::mem::replace(&mut row, Row { line, ..Row::default() }))?;
            bytes = 0;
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
