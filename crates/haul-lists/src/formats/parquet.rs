//! Apache Parquet, a page at a time.

use std::fs::File;

use parquet::basic::LogicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::error::{LONGEST_ROW, ListProblem, MOST_COLUMNS, Result};
use crate::parser_thread::batched;
use crate::row::{Header, RowStream, TableRow};

/// Binary values up to the length of a SHA-512 are shown in hex.
const LONGEST_DIGEST: usize = 64;
/// The bytes of a UUID that have a hyphen before them (RFC 9562, section 4).
const UUID_GROUP_STARTS: [usize; 4] = [4, 6, 8, 10];

pub(super) fn rows(file: File) -> Result<RowStream> {
    let damaged = |error: ParquetError| {
        ListProblem::new(format!(
            "the Parquet file is cut off or damaged ({})",
            haul_core::text::excerpt(&error.to_string())
        ))
    };
    let rows = batched(move |send| {
        let reader = SerializedFileReader::new(file).map_err(damaged)?;
        let header: Header =
            reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name().into()).collect();
        if header.len() > MOST_COLUMNS {
            return Err(ListProblem::too_wide(1));
        }
        let fields = reader.metadata().file_metadata().schema().get_fields();
        let is_uuid: Vec<bool> =
            fields.iter().map(|field| field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)).collect();
        for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(1..) {
            let cells: Vec<String> = row
                .map_err(damaged)?
                .into_columns()
                .into_iter()
                .zip(&is_uuid)
                .map(|((_, field), &is_uuid)| match field {
                    Field::Bytes(bytes) if is_uuid => uuid(bytes.data()),
                    field => cell(field),
                })
                .collect();
            if cells.iter().map(String::len).sum::<usize>() > LONGEST_ROW {
                return Err(ListProblem::too_long(line));
            }
            send(TableRow { line, cells, header: Some(header.clone()), ..TableRow::default() })?;
        }
        Ok(())
    })?;
    Ok(Box::new(rows))
}

fn uuid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (at, byte) in bytes.iter().enumerate() {
        if UUID_GROUP_STARTS.contains(&at) {
            text.push('-');
        }
        text += &format!("{byte:02x}");
    }
    text
}

fn cell(field: Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) if text.trim().len() == text.len() => text,
        Field::Str(text) => text.trim().into(),
        // Some writers do not mark their strings. Other bytes are a digest or an ID if they are few.
        Field::Bytes(bytes) => match bytes.as_utf8() {
            Ok(text) if !text.trim().contains(char::is_control) => text.trim().into(),
            _ if bytes.len() <= LONGEST_DIGEST => bytes.data().iter().map(|byte| format!("{byte:02x}")).collect(),
            _ => char::REPLACEMENT_CHARACTER.into(),
        },
        Field::Decimal(_) => field.to_string().trim_end_matches('.').into(),
        // pandas turns a column of whole numbers into floats when one is missing.
        Field::Double(number) if number.is_nan() => String::new(),
        Field::Double(number) => number.to_string(),
        Field::Float(number) => number.to_string(),
        other => other.to_string(),
    }
}
