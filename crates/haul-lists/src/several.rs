//! Rows that list several files: URLs in one cell, with as many names, checksums or sizes in others.

use crate::cells::{VALUE_SEPARATORS, is_blank, is_several_urls, is_url, is_url_without_scheme};
use crate::columns::ColumnRoles;
use crate::row::{CellType, TableRow};

/// Each file gets a copy of its row, so this bounds the memory that one row can take.
const MOST_COPIED_BYTES: usize = 64 << 20;

/// A row for each file that `row` lists, or `None` if it lists one. The error is the row's problem.
pub(crate) fn split_row(row: &TableRow, roles: &ColumnRoles) -> Option<Result<Vec<TableRow>, String>> {
    let url_column = roles.url?;
    let cell = row.cell(url_column);
    let is_array = cell.starts_with('[');
    let urls = if is_array {
        serde_json::from_str(cell).ok()?
    } else if roles.lacks_scheme {
        split_before(cell, is_url_without_scheme)
    } else if is_several_urls(cell) {
        split_before(cell, is_url)
    } else {
        return None;
    };
    if urls.len() < 2 {
        return None;
    }

    let mut columns = Vec::new();
    let checksums = roles.checksums.iter().map(|checksum| (checksum.column, "checksum"));
    let sizes = roles.size.map(|column| (column, "size"));
    for (column, kind) in roles.name.map(|column| (column, "name")).into_iter().chain(checksums).chain(sizes) {
        let cell = row.cell(column);
        if is_blank(cell) {
            continue;
        }
        // Checksums of different lengths are of one file, by different algorithms.
        let is_alike = |values: &Vec<String>| {
            let mut lengths = values.iter().map(String::len).filter(|&length| length > 0);
            [roles.name, roles.size].contains(&Some(column))
                || !is_array
                || lengths.next().is_none_or(|first| lengths.all(|length| length == first))
        };
        match values(cell, urls.len()).filter(is_alike) {
            Some(values) if !is_array || cell.starts_with('[') => columns.push((column, values)),
            // An array under one name or checksum is a file and its mirrors.
            _ if is_array => return None,
            _ => return Some(Err(format!("the row has {} URLs, but not a {kind} for each", urls.len()))),
        }
    }
    if is_array && columns.is_empty() {
        return None;
    }
    let count = urls.len();
    columns.push((url_column, urls));

    let mut shared = row.clone();
    for (column, _) in &columns {
        shared.cells[*column] = String::new();
        if let Some(cell_type) = shared.types.get_mut(*column) {
            *cell_type = CellType::Text;
        }
    }
    let shared_bytes: usize = shared.cells.iter().map(|cell| cell.len() + size_of::<String>()).sum();
    if shared_bytes.saturating_mul(count) > MOST_COPIED_BYTES {
        return Some(Err(format!("the row is too long to stand for {count} files; give each a row of its own")));
    }
    let mut rows = vec![shared; count];
    for (column, values) in columns {
        for (row, value) in rows.iter_mut().zip(values) {
            row.cells[column] = value;
        }
    }
    Some(Ok(rows))
}

/// Cuts text at each separator that a URL follows. Other separators are a part of their URL.
fn split_before(text: &str, starts_url: fn(&str) -> bool) -> Vec<String> {
    let mut urls: Vec<String> = Vec::new();
    for piece in text.split_inclusive(VALUE_SEPARATORS) {
        match urls.last_mut() {
            Some(url) if !starts_url(piece) => url.push_str(piece),
            _ => urls.push(piece.into()),
        }
    }
    urls.iter().map(|url| url.trim_end_matches(VALUE_SEPARATORS).to_owned()).collect()
}

/// The values of a cell, if it has `count` of them.
fn values(cell: &str, count: usize) -> Option<Vec<String>> {
    if let Ok(values) = serde_json::from_str::<Vec<String>>(cell) {
        return (values.len() == count).then_some(values);
    }
    if let Ok(sizes) = serde_json::from_str::<Vec<u64>>(cell) {
        return (sizes.len() == count).then(|| sizes.iter().map(u64::to_string).collect());
    }
    // A space comes last, since it may be a part of a name, or follow another separator.
    let separator = VALUE_SEPARATORS.into_iter().rev().find(|&separator| cell.contains(separator))?;
    let mut values: Vec<String> = cell.split(separator).map(|value| value.trim().to_owned()).collect();
    if values.len() > count {
        values.pop_if(|last| last.is_empty());
    }
    (values.len() == count).then_some(values)
}
