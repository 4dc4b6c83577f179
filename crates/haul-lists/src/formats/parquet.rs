//! Apache Parquet, a page at a time.

use std::fs::File;

use parquet::basic::{LogicalType, TimeUnit};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use crate::error::{LONGEST_ROW, ListProblem, MOST_COLUMNS, Result, TOO_LONG, TOO_WIDE};
use crate::parser_thread::batched;
use crate::row::{CellType, Header, RowStream, TableRow, TypedCell};

/// Binary values up to the length of a SHA-512 are shown in hex.
const LONGEST_DIGEST: usize = 64;
/// The bytes of a UUID that have a hyphen before them (RFC 9562, section 4).
const UUID_GROUP_STARTS: [usize; 4] = [4, 6, 8, 10];
const NANOS_PER_MICRO: i64 = 1000;

pub(super) fn rows(file: File) -> Result<RowStream> {
    let damaged = |error: ParquetError| {
        ListProblem::new(format!(
            "the Parquet file is cut off or damaged ({})",
            haul_core::text::excerpt(&error.to_string())
        ))
    };
    let rows = batched(TableRow::bytes, move |send| {
        let reader = SerializedFileReader::new(file).map_err(damaged)?;
        let header: Header =
            reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name().into()).collect();
        if header.len() > MOST_COLUMNS {
            return Err(ListProblem::at(1, TOO_WIDE));
        }
        let fields = reader.metadata().file_metadata().schema().get_fields();
        for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(1..) {
            let columns = row.map_err(damaged)?.into_columns().into_iter().zip(fields);
            let row: TableRow = columns.map(|((_, field), schema)| typed_cell(field, schema)).collect();
            let cells = &row.cells;
            if cells.iter().map(String::len).sum::<usize>() > LONGEST_ROW {
                let longest = cells.iter().max_by_key(|cell| cell.len()).map_or("", String::as_str);
                send(TableRow::over_limit(line, longest, TOO_LONG))?;
                continue;
            }
            send(TableRow { line, header: Some(header.clone()), ..row })?;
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

/// The library reads nanoseconds as a plain number. They are shown as it shows microseconds, with three more digits.
fn nanosecond_time(nanos: i64, as_micros: fn(i64) -> Field) -> String {
    let mut text = as_micros(nanos.div_euclid(NANOS_PER_MICRO)).to_string();
    let end_of_seconds = text.rfind(" +").unwrap_or(text.len());
    text.insert_str(end_of_seconds, &format!("{:03}", nanos.rem_euclid(NANOS_PER_MICRO)));
    text
}

fn child(group: &Type, index: usize) -> Option<&Type> {
    if group.is_group() { group.get_fields().get(index).map(|child| &**child) } else { None }
}

/// The type of a list's elements, which is usually inside a repeated group of its own (LogicalTypes.md, "Lists").
fn element_type(list: &Type) -> Option<&Type> {
    let repeated = child(list, 0)?;
    if child(repeated, 1).is_some() { Some(repeated) } else { child(repeated, 0).or(Some(repeated)) }
}

/// A struct, list or map is written as JSON, so that it reads as it would in a JSON list.
fn json(field: &Field, schema: Option<&Type>) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(truth) => Value::Bool(*truth),
        Field::Group(row) => {
            let members = row.get_column_iter().enumerate();
            members.map(|(at, (name, field))| (name, json(field, schema.and_then(|group| child(group, at))))).collect()
        }
        Field::ListInternal(list) => {
            list.elements().iter().map(|field| json(field, schema.and_then(element_type))).collect()
        }
        Field::MapInternal(map) => {
            let part = |index| child(child(schema?, 0)?, index);
            map.entries().iter().map(|(key, value)| (cell(key.clone(), part(0)), json(value, part(1)))).collect()
        }
        Field::Str(_) | Field::Bytes(_) | Field::Decimal(_) => cell(field.clone(), schema).into(),
        Field::Double(number) if !number.is_finite() => Value::Null,
        Field::Float(number) if !number.is_finite() => Value::Null,
        // What does not read as a number is a date or a time.
        _ => {
            let text = cell(field.clone(), schema);
            text.parse().map_or(Value::String(text), Value::Number)
        }
    }
}

fn typed_cell(field: Field, schema: &Type) -> TypedCell {
    let is_time = || {
        let logical_type = schema.get_basic_info().logical_type_ref();
        matches!(logical_type, Some(LogicalType::Timestamp(_) | LogicalType::Time(_)))
    };
    let cell_type = match field {
        Field::Float16(_) | Field::Float(_) | Field::Double(_) => CellType::Float,
        Field::Long(_) if is_time() => CellType::Text,
        Field::Null | Field::Bool(_) | Field::Decimal(_) => CellType::Json,
        Field::Byte(_) | Field::Short(_) | Field::Int(_) | Field::Long(_) => CellType::Json,
        Field::UByte(_) | Field::UShort(_) | Field::UInt(_) | Field::ULong(_) => CellType::Json,
        Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => CellType::Json,
        _ => CellType::Text,
    };
    (cell(field, Some(schema)), cell_type)
}

fn cell(field: Field, schema: Option<&Type>) -> String {
    let logical_type = || schema?.get_basic_info().logical_type_ref();
    match field {
        Field::Long(number) => match logical_type() {
            Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS => {
                nanosecond_time(number, Field::TimestampMicros)
            }
            Some(LogicalType::Time(time)) if time.unit == TimeUnit::NANOS => nanosecond_time(number, Field::TimeMicros),
            _ => number.to_string(),
        },
        Field::Bytes(bytes) if logical_type() == Some(&LogicalType::Uuid) => uuid(bytes.data()),
        Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => json(&field, schema).to_string(),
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
