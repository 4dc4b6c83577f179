//! Reads a service's JSON leniently: a field of another type than documented costs only that field.

use serde_json::Value;

/// Bounds what one field can put in the database, in characters. Chosen, not measured.
const LONGEST_TEXT: usize = 500;
/// Bounds how many authors or hits are read. Chosen, not measured.
const LONGEST_LIST: usize = 100;

/// The value's text, unless it is not text or is blank.
pub(super) fn text(value: &Value) -> Option<String> {
    let text = value.as_str()?.trim();
    if text.is_empty() {
        return None;
    }
    Some(text.chars().take(LONGEST_TEXT).collect())
}

/// The value's elements, or none if it is not an array.
pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(LONGEST_LIST)
}
