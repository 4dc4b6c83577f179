//! Apache Parquet, a page at a time.

use std::fs::File;

use parquet::basic::LogicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::error::{LONGEST_ROW, MOST_COLUMNS, Problem, Result};
use crate::table::{Header, Row, Rows};
use crate::worker::batched;

pub(super) fn rows(file: File) -> Result<Rows> {
    let damaged = |error: ParquetError| {
        Problem::new(format!(
            "the Parquet file is cut off or damaged ({})",
            haul_core::text::excerpt(&error.to_string())
        ))
    };
    let rows = batched(move |send| {
        let reader = SerializedFileReader::new(file).map_err(damaged)?;
        let header: Header =
            reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name().into()).collect();
        if header.len() > MOST_COLUMNS {
            return Err(Problem::too_wide(1));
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
                .map(|((_, field), &is_uuid)| cell(field, is_uuid))
                .collect();
            if cells.iter().map(String::len).sum::<usize>() > LONGEST_ROW {
                return Err(Problem::too_long(line));
            }
            send(Row { line, cells, header: Some(header.clone()), ..Row::default() })?;
        }
        Ok(())
    })?;
    Ok(Box::new(rows))
}

fn cell(field: Field, is_uuid: bool) -> String {
    match field {
        Field::Bytes(bytes) if is_uuid => {
            let digits = |(at, byte)| format!("{}{byte:02x}", if [4, 6, 8, 10].contains(&at) { "-" } else { "" });
            bytes.data().iter().enumerate().map(digits).collect()
        }
        Field::Null => String::new(),
        Field::Str(text) if text.trim().len() == text.len() => text,
        Field::Str(text) => text.trim().into(),
        // Some writers do not mark their strings. A few other bytes are a digest or an ID, and many are no text.
        Field::Bytes(bytes) => match bytes.as_utf8() {
            Ok(text) if !text.trim().contains(char::is_control) => text.trim().into(),
            _ if bytes.len() <= 64 => bytes.data().iter().map(|byte| format!("{byte:02x}")).collect(),
            _ => '\u{fffd}'.into(),
        },
        Field::Decimal(_) => field.to_string().trim_end_matches('.').into(),
        // pandas turns a column of whole numbers into floats when one is missing.
        Field::Double(number) if number.is_nan() => String::new(),
        Field::Double(number) => number.to_string(),
        Field::Float(number) => number.to_string(),
        other => other.to_string(),
    }
}
