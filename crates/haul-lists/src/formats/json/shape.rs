//! Tells from a text's start whether it is JSON, where that begins, and how it holds its rows.

use serde_json::value::RawValue;

use super::scanner::ValueScanner;
use crate::cells::is_file_name;
use crate::error::LONGEST_ROW;
use crate::key_column::KeyColumn;
use crate::nested::members;
use crate::source::ListSource;
use crate::text::TextReader;

/// How far a first line is followed to see whether another comes after it. That is past the limit of a row, so that an
/// overlong first row shows as one.
const LONGEST_FIRST_LINE: usize = 4 * LONGEST_ROW;

/// Where the JSON starts in a text, if it is JSON: at once, after comments, or in a code block of Markdown.
pub(in crate::formats) fn find_start(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    // Other words may come before a code block, but not before bare JSON.
    let mut may_start = true;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let trimmed = line.trim_ascii();
        let start = at + line.len() - line.trim_ascii_start().len();
        at += line.len();
        if trimmed.is_empty() || is_comment(trimmed) {
            continue;
        }
        if trimmed.starts_with(b"```") {
            may_start = true;
        } else if may_start && looks_like_json(&text[start..]) {
            return Some(start);
        } else if memchr::memmem::find(line, b"://").is_some() {
            return None;
        } else {
            may_start = false;
        }
    }
    None
}

/// `)]}'` is what some servers put before JSON, so that a page cannot run it.
fn is_comment(line: &[u8]) -> bool {
    [&b"#"[..], b"//", b")]}'"].iter().any(|mark| line.starts_with(mark))
        || (line.starts_with(b"/*") && line.ends_with(b"*/"))
}

/// Whether text that starts so is JSON, and not a line such as `[Draft] Files` or `[2024] Files`.
fn looks_like_json(start: &[u8]) -> bool {
    match start {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]),
        [b'[', rest @ ..] => match rest.trim_ascii_start() {
            [b'0'..=b'9', ..] => {
                let after_number = rest.split(|&byte| byte == b']' || byte == b',').nth(1).unwrap_or_default();
                !after_number.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic)
            }
            rest => matches!(rest, [] | [b'"' | b'{' | b'[' | b']', ..]),
        },
        _ => false,
    }
}

/// How a JSON text holds its rows.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The bytes before the JSON, not counting spaces at the very start.
    pub(super) preamble: usize,
    /// Whether the rows are values that follow one another, and not inside one document.
    pub(super) is_sequence: bool,
    /// Whether they are known to have a line each, so that a broken one ends with its line.
    pub(super) is_json_lines: bool,
    /// Whether the outer object's members are names and values.
    pub(super) is_map: bool,
}

impl Shape {
    pub(super) fn of(source: &ListSource, text: &mut TextReader, key: &dyn KeyColumn) -> Self {
        let preamble = find_start(text.peek_start()).unwrap_or_default();
        let start = String::from_utf8_lossy(&text.peek_start()[preamble..]).into_owned();
        let mut values = serde_json::Deserializer::from_str(&start).into_iter::<&RawValue>();
        if let Some(Ok(first)) = values.next() {
            let (first_text, rest) = start.split_at(values.byte_offset());
            let members = members(first.get()).unwrap_or_default();
            let is_sequence = is_row(&members, key) || has_another_value(rest.as_bytes());
            let is_json_lines = is_sequence && !first_text.contains('\n');
            let is_map = !members.iter().any(|(_, value)| may_hold_rows(value.get(), key));
            return Self { preamble, is_sequence, is_json_lines, is_map };
        }
        // The first value is broken, or longer than the start. That does not make the lines after it one document.
        let is_json_lines = match start.lines().nth(1) {
            Some(second) => start.starts_with('{') && second.starts_with('{'),
            None => starts_with_long_row(source, &text.peek(LONGEST_FIRST_LINE)[preamble..]),
        };
        Self { preamble, is_sequence: is_json_lines, is_json_lines, is_map: !start.contains('[') }
    }
}

/// Whether the text after a value has more than comments and the end of a code block.
fn has_another_value(rest: &[u8]) -> bool {
    let mut lines = rest.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.find(|line| !line.is_empty() && !is_comment(line)).is_some_and(|line| !line.starts_with(b"```"))
}

/// Whether a long first line is a row of JSON Lines, and not the start of a document.
fn starts_with_long_row(source: &ListSource, start: &[u8]) -> bool {
    let mut scanner = ValueScanner::new(false);
    if scanner.scan(start) {
        return scanner.lines == 0 && has_another_value(&start[scanner.length..]);
    }
    // Without its end, the line counts as a row only if it is stuck in an overlong text that is in no array of rows.
    let Some(string) = scanner.open_string.filter(|&at| scanner.length - at > LONGEST_ROW) else { return false };
    let before = String::from_utf8_lossy(&start[..string]);
    let is_called_lines = matches!(source.extension().as_deref(), Some("jsonl" | "ndjson"));
    let is_in_array = before.matches('[').count() > before.matches(']').count();
    let is_in_map_of_names = before.rsplit('"').nth(1).is_some_and(is_file_name);
    scanner.lines == 0 && (is_called_lines || !(is_in_array || is_in_map_of_names))
}

/// Whether an object is itself a row: it has the key column, and no array of objects with URLs.
fn is_row(members: &[(String, &RawValue)], key: &dyn KeyColumn) -> bool {
    let is_array_of_rows = |json: &str| {
        json.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{') && items.contains("://"))
    };
    members.iter().any(|(name, value)| key.is_heading(name) && !value.get().starts_with(['[', '{']))
        && !members.iter().any(|(_, value)| is_array_of_rows(value.get()))
}

/// Whether a member's value is an array, or an object around one that is no row itself.
fn may_hold_rows(json: &str, key: &dyn KeyColumn) -> bool {
    if json.starts_with('[') {
        return true;
    }
    json.contains('[')
        && members(json)
            .is_ok_and(|inner| !inner.iter().any(|(name, value)| key.is_heading(name) && !value.get().starts_with('[')))
}
