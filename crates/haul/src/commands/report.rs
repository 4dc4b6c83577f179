//! `haul report`.

use std::collections::HashMap;
use std::io::{BufWriter, IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Result, bail};
use haul_core::address::{redact_cell, redact_for_report};
use haul_engine::{Algorithm, Cause, ItemState};
use haul_fleet::Selection;
use haul_lists::spreadsheet::{CsvTarget, CsvWriter};
use haul_lists::{REPORT_HEADER, SAMPLE_REPORT_HEADER, heading_key};
use serde_json::{Map, Value};

use crate::exit::ExitStatus;
use crate::flags::{ReportFlags, ReportFormat};
use crate::records::{RecordSource, ReportRow};
use crate::show::{json, say};

/// Rows of JSON can each bring keys of their own. Past this many, a table would be mostly empty.
const MOST_COLUMNS: usize = 2048;

pub(crate) fn run(flags: &ReportFlags) -> Result<ExitStatus> {
    let records = RecordSource::open(&flags.place)?;
    let selection = if flags.changed {
        Selection::Changed
    } else if flags.failed {
        Selection::Failed
    } else {
        Selection::All
    };
    let redacts = flags.redact || std::io::stdout().is_terminal();
    let shown = |row: Result<ReportRow>| if redacts { row.map(redacted) } else { row };
    let chosen = || records.rows(selection).map(|rows| rows.map(shown));
    let mut output = BufWriter::new(std::io::stdout().lock());
    let mut damaged = 0;
    match flags.format {
        ReportFormat::Csv => write_csv(chosen()?, chosen()?, &mut output)?,
        ReportFormat::Jsonl => {
            for record in chosen()? {
                output.write_all(json::line(&fields(record?)).as_bytes())?;
            }
        }
        ReportFormat::Sha256sums if flags.failed => bail!("an item that failed has no file to sum; leave out --failed"),
        ReportFormat::Sha256sums if flags.changed => bail!("sha256sums lists every file; leave out --changed"),
        ReportFormat::Sha256sums => {
            let RecordSource::Ledger(records) = &records else {
                bail!("sha256sums needs a folder that `haul get` has a ledger of")
            };
            for checked in records.verify(Some(Algorithm::Sha256))? {
                let checked = checked?;
                let name = checked.record.item.name.unwrap_or_default();
                // A safe name has no backslash or line break, so none needs escaping.
                match checked.checksum {
                    Some(checksum) => writeln!(output, "{}  {name}", checksum.hex())?,
                    None => {
                        say(&format!("error: {name} is left out: {}", checked.damage.as_deref().unwrap_or_default()))
                    }
                }
                damaged += u64::from(checked.damage.is_some());
            }
        }
    }
    output.flush()?;
    Ok(ExitStatus::unless_failed(damaged))
}

/// A record without the logins and signatures in any of its URLs.
fn redacted(mut record: ReportRow) -> ReportRow {
    let item = &mut record.item;
    // A bad row's URL may be any text, such as several URLs or one without a scheme.
    for url in std::iter::once(&mut item.url).chain(&mut item.mirrors) {
        *url = redact_cell("", &redact_for_report(url));
    }
    for (heading, cell) in &mut item.columns {
        *cell = redact_cell(heading, cell);
    }
    if let Some(place) = &mut item.place {
        place.list = redact_cell("", &place.list).into();
    }
    record.cause = record.cause.map(|cause| Cause::new(cause.kind(), redact_cell("", &cause.to_string())));
    record
}

/// A record under the report's headings, and then under the list's own.
fn fields(record: ReportRow) -> Map<String, Value> {
    let ReportRow { item, state, bytes, cause, sample } = record;
    let status = match state {
        ItemState::Done => "done",
        ItemState::Failed => "failed",
        _ => "pending",
    };
    let is_json = |column| item.json_columns.binary_search(&column).is_ok();
    let typed =
        |(column, (heading, cell))| (heading, if is_json(column) { json_cell(cell) } else { Value::String(cell) });
    let mut columns: Vec<(Arc<str>, Value)> = item.columns.into_iter().enumerate().map(typed).collect();
    // Text that was no checksum stays in its column, so that the row is not fetched unchecked when it is fed back.
    let checksum = match &item.checksum {
        Some(checksum) => Some(checksum.to_string().into()),
        None => {
            let column = columns.iter().position(|(heading, _)| &**heading == "checksum");
            column.map(|column| columns.remove(column).1)
        }
    };
    let mirrors = if item.mirrors.is_empty() { None } else { Some(item.mirrors.join(" ")) };
    let own: [Value; REPORT_HEADER.len()] = [
        item.name.into(),
        item.url.into(),
        checksum.unwrap_or_default(),
        mirrors.into(),
        status.into(),
        bytes.into(),
        cause.as_ref().map(|cause| cause.kind().code()).into(),
        cause.map(|cause| cause.to_string()).into(),
        item.place.map(|place| place.to_string()).into(),
    ];
    let mut fields: Map<String, Value> = REPORT_HEADER.into_iter().map(String::from).zip(own).collect();
    let sample_header = if sample.is_some() { &SAMPLE_REPORT_HEADER[..] } else { &[] };
    if let Some(sample) = sample {
        fields.extend(SAMPLE_REPORT_HEADER.map(String::from).into_iter().zip([sample.shard.into(), sample.key.into()]));
    }
    for (heading, value) in columns {
        let key = heading_key(&heading);
        let mut heading = if REPORT_HEADER.contains(&&*key) || sample_header.contains(&&*key) {
            format!("list_{heading}")
        } else {
            heading.to_string()
        };
        while fields.contains_key(&heading) {
            heading.push('_');
        }
        fields.insert(heading, value);
    }
    fields
}

/// The value of a cell that is JSON, or empty for null. A whole number beyond 64 bits stays text, and so keeps its digits.
fn json_cell(cell: String) -> Value {
    match serde_json::from_str::<Value>(&cell) {
        Ok(value) if !value.is_f64() || cell.contains(['.', 'e', 'E']) => value,
        _ if cell.is_empty() => Value::Null,
        _ => Value::String(cell),
    }
}

/// Takes the same rows twice: a first pass finds the columns, and the second writes them.
fn write_csv(
    first: impl Iterator<Item = Result<ReportRow>>,
    second: impl Iterator<Item = Result<ReportRow>>,
    output: impl Write,
) -> Result<()> {
    let mut header: Vec<Arc<str>> = REPORT_HEADER.map(Arc::from).into();
    let mut places: HashMap<Arc<str>, usize> = header.iter().cloned().zip(0..).collect();
    for record in first {
        let record = record?;
        if record.item.columns.is_empty() && record.sample.is_none() {
            continue;
        }
        for heading in fields(record).keys() {
            if !places.contains_key(heading.as_str()) {
                let heading = Arc::<str>::from(heading.as_str());
                places.insert(heading.clone(), header.len());
                header.push(heading);
            }
        }
        if header.len() > MOST_COLUMNS {
            bail!("the lists have over 2,048 different columns; use --format jsonl");
        }
    }
    let mut csv = CsvWriter::new(output, CsvTarget::of(&std::io::stdout()));
    csv.write(&header)?;
    for record in second {
        let mut cells = vec![String::new(); header.len()];
        for (heading, value) in fields(record?) {
            match (places.get(heading.as_str()), value) {
                (None, _) | (_, Value::Null) => {}
                (Some(&at), Value::String(text)) => cells[at] = text,
                (Some(&at), other) => cells[at] = other.to_string(),
            }
        }
        csv.write(cells)?;
    }
    Ok(csv.flush()?)
}
