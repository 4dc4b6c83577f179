//! Objects inside a row of JSON or Parquet, whose members can be read as columns such as `image.url`.

use std::sync::Arc;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::checksum_cell::is_checksum_heading;
use crate::error::MOST_COLUMNS;
use crate::key_column::{KeyColumn, has_value};
use crate::row::{CellType, TableRow, TypedCell};

/// Each level parses its text again, so this bounds the work on one row. Chosen, not measured.
const DEEPEST_COLUMN: usize = 4;
/// A member's heading repeats its object's, so this bounds the memory of one row's headings.
const LONGEST_PARENT_HEADING: usize = 128;

/// An object's members in their order, with their values as they were written, so that a long ID keeps its digits.
pub(crate) fn members(json: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct MemberVisitor;
    impl<'a> Visitor<'a> for MemberVisitor {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    let members = parser.deserialize_map(MemberVisitor)?;
    parser.end()?;
    Ok(members)
}

/// A JSON value as a cell.
pub(crate) fn cell(value: &RawValue) -> TypedCell {
    match value.get() {
        "null" => (String::new(), CellType::Json),
        json if json.starts_with('"') => match serde_json::from_str::<String>(json) {
            Ok(text) => (text.trim().into(), CellType::Text),
            Err(_) => (char::REPLACEMENT_CHARACTER.into(), CellType::Text),
        },
        json => (json.into(), CellType::Json),
    }
}

/// Whether the key column is inside the rows' objects: the user has named a member of one, or only they have values.
pub(crate) fn holds_key_column(rows: &[TableRow], key: &dyn KeyColumn) -> bool {
    let given = key.given_headings();
    if !given.is_empty() {
        return rows.iter().any(|row| given.iter().any(|given| has_member(row, given)));
    }
    let has_own_column = |row: &TableRow| {
        let mut columns = row.headings().iter().zip(&row.cells);
        has_value(row, key) || columns.any(|(heading, cell)| key.is_heading(heading) && !cell.starts_with('{'))
    };
    !key.accepts_any_text()
        && !rows.iter().any(has_own_column)
        && rows.iter().any(|row| row.header.is_some() && has_value(&flatten(row.clone()), key))
}

/// Whether `path`, such as `image.url`, leads into one of the row's objects.
pub(crate) fn has_member(row: &TableRow, path: &str) -> bool {
    let is_path = |heading: &Arc<str>| heading.eq_ignore_ascii_case(path);
    path.contains('.') && !row.headings().iter().any(is_path) && flatten(row.clone()).headings().iter().any(is_path)
}

/// Replaces each object by a column for each of its members. One that holds checksums is read whole, and stays.
pub(crate) fn flatten(mut row: TableRow) -> TableRow {
    let Some(header) = row.header.take() else { return row };
    let mut columns = Vec::new();
    for (column, heading) in header.iter().enumerate().take(row.cells.len()) {
        let cell = (std::mem::take(&mut row.cells[column]), row.cell_type(column));
        push_columns(&mut columns, heading.clone(), cell, DEEPEST_COLUMN);
    }
    let (headings, cells): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let TableRow { cells, types, .. } = cells.into_iter().collect();
    TableRow { header: Some(headings.into()), cells, types, ..row }
}

fn push_columns(columns: &mut Vec<(Arc<str>, TypedCell)>, heading: Arc<str>, whole: TypedCell, levels_left: usize) {
    let own_name = heading.rsplit('.').next().unwrap_or_default();
    let (text, _) = &whole;
    if text.starts_with('{')
        && levels_left > 0
        && heading.len() <= LONGEST_PARENT_HEADING
        && !is_checksum_heading(own_name)
        && let Ok(members) = members(text)
        && columns.len() + members.len() <= MOST_COLUMNS
    {
        for (name, value) in members {
            push_columns(columns, format!("{heading}.{name}").into(), cell(value), levels_left - 1);
        }
        return;
    }
    columns.push((heading, whole));
}
