//! JSON and JSON Lines, one value at a time, so that a huge array needs no more memory than its largest row.

use std::io::BufRead;
use std::sync::Arc;

use haul_core::checksum::Algorithm;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{LONGEST_ROW, ListProblem, MOST_COLUMNS, Result};
use crate::key_column::{KeyColumn, has_value};
use crate::row::{Header, RowStream, TableRow, heading_key};
use crate::text::TextReader;

/// Whether text that starts so is JSON, and not a line such as `[Draft] Files` or `[2024] Files`.
pub(super) fn looks_like_json(start: &[u8]) -> bool {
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

/// Where in the document the next row is looked for.
#[derive(Clone, Copy, PartialEq)]
enum JsonPosition {
    /// Among values that follow one another, as in JSON Lines.
    Sequence,
    /// Before or after a document that holds the rows.
    Outside,
    /// In an array that is the whole document.
    Array,
    /// Among the members of an object that holds arrays of rows, or maps names to values.
    Members,
    /// In an array that is such a member. Its values are passed over until one has the key column.
    OtherMemberArray,
    /// In such an array, from that value on.
    RowMemberArray,
}

struct JsonReader {
    text: TextReader,
    key: Arc<dyn KeyColumn>,
    line: u64,
    position: JsonPosition,
    /// Whether the rows are known to have a line each, so that a broken one ends with its line.
    is_json_lines: bool,
    /// Whether the object's members are names and values.
    is_map: bool,
    /// How many objects inside the outer one are open.
    depth: u64,
    /// The last row's header.
    header: Header,
}

/// Works out the document's shape from its start, and reads its rows.
pub(super) fn rows(mut text: TextReader, key: Arc<dyn KeyColumn>) -> RowStream {
    let start = String::from_utf8_lossy(text.peek_start()).into_owned();
    let mut values = serde_json::Deserializer::from_str(&start).into_iter::<&RawValue>();
    let is_sequence;
    let is_json_lines;
    let is_map;
    if let Some(Ok(first)) = values.next() {
        let (first_text, rest) = start.split_at(values.byte_offset());
        let members = members(first.get()).unwrap_or_default();
        is_sequence = is_row(&members, &*key) || !rest.trim().is_empty();
        is_json_lines = is_sequence && !first_text.contains('\n');
        is_map = !members.iter().any(|(_, value)| may_hold_rows(value.get(), &*key));
    } else {
        // The first value is broken, or longer than the start. A broken first line does not make the lines after it
        // one document.
        is_json_lines = start.starts_with('{') && start.lines().nth(1).is_some_and(|line| line.starts_with('{'));
        is_sequence = is_json_lines;
        is_map = !start.contains('[');
    }
    let position = if is_sequence { JsonPosition::Sequence } else { JsonPosition::Outside };
    let mut reader = JsonReader { text, key, line: 1, position, is_json_lines, is_map, depth: 0, header: Arc::new([]) };
    Box::new(std::iter::from_fn(move || reader.next_row().transpose()))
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

/// An object's members in their order, with their values as they were written, so that a long ID keeps its digits.
fn members(json: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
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

fn cell(value: &RawValue) -> String {
    match value.get() {
        "null" => String::new(),
        json if json.starts_with('"') => match serde_json::from_str::<String>(json) {
            Ok(text) => text.trim().into(),
            Err(_) => char::REPLACEMENT_CHARACTER.into(),
        },
        json => json.into(),
    }
}

/// Finds the end of one JSON value by counting brackets and quotes. It does not check the value.
#[derive(Default)]
struct ValueScanner {
    /// The bytes taken so far.
    length: usize,
    depth: u32,
    in_string: bool,
    is_escaped: bool,
    /// Where there is an `N` outside a string, which may start `NaN`.
    nan_offsets: Vec<usize>,
}

impl ValueScanner {
    fn is_at_top_level(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    /// Whether `byte` comes after a number or a word, and is no part of it.
    fn ends_before(&self, byte: u8) -> bool {
        self.is_at_top_level() && self.length > 0 && (byte.is_ascii_whitespace() || b",]}".contains(&byte))
    }

    /// Takes a byte, and says whether it closes the value.
    fn take(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.in_string => self.is_escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'N' => self.nan_offsets.push(self.length),
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.length += 1;
        self.is_at_top_level() && b"\"]}".contains(&byte)
    }
}

impl JsonReader {
    /// The next byte that is not a space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.text.fill()?;
            if rest.is_empty() {
                return Ok(None);
            }
            let spaces = rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            let next = rest.get(spaces).copied();
            self.line += memchr::memchr_iter(b'\n', &rest[..spaces]).count() as u64;
            self.text.consume(spaces);
            if next.is_some() {
                return Ok(next);
            }
        }
    }

    /// The text of the next value, which is not checked here.
    fn next_value(&mut self) -> Result<String> {
        let first_line = self.line;
        let mut json = Vec::new();
        let mut scanner = ValueScanner::default();
        let mut has_ended = false;
        while !has_ended {
            let rest = self.text.fill()?;
            has_ended = rest.is_empty();
            for &byte in rest {
                if scanner.ends_before(byte) || (self.is_json_lines && byte == b'\n') {
                    has_ended = true;
                    break;
                }
                self.line += u64::from(byte == b'\n');
                if scanner.take(byte) {
                    has_ended = true;
                    break;
                }
            }
            let taken = scanner.length - json.len();
            json.extend_from_slice(&rest[..taken]);
            self.text.consume(taken);
            if json.len() > LONGEST_ROW {
                return Err(ListProblem::too_long(first_line));
            }
        }
        // Python writes a missing number as NaN, which is not JSON. An empty string and a space are as long.
        for at in scanner.nan_offsets {
            if json[at..].starts_with(b"NaN") {
                json[at..at + 3].copy_from_slice(b"\"\" ");
            }
        }
        Ok(String::from_utf8_lossy(&json).into_owned())
    }

    fn next_row(&mut self) -> Result<Option<TableRow>> {
        use JsonPosition::{Array, Members, OtherMemberArray, Outside, RowMemberArray, Sequence};
        while let Some(byte) = self.peek()? {
            match (self.position, byte) {
                (position, b',') => self.step_to(position),
                (Outside, b'[') => self.step_to(Array),
                (Outside, b'{') => self.step_to(Members),
                (Outside, _) => return Err(ListProblem::at(self.line, "this is not JSON, or follows its end")),
                (Members, b'}') if self.depth > 0 => {
                    self.depth -= 1;
                    self.step_to(Members);
                }
                (Array, b']') | (Members, b'}') => self.step_to(Outside),
                (OtherMemberArray | RowMemberArray, b']') => self.step_to(Members),
                (Members, _) => {
                    if let Some(row) = self.read_member()? {
                        return Ok(Some(row));
                    }
                }
                (OtherMemberArray, _) => {
                    let row = self.read_row()?;
                    if self.has_key_column(&row) {
                        self.position = RowMemberArray;
                        return Ok(Some(row));
                    }
                }
                (Array | Sequence | RowMemberArray, _) => return self.read_row().map(Some),
            }
        }
        match self.position {
            Sequence | Outside => Ok(None),
            _ => Err(ListProblem::at(self.line, "the JSON is cut off")),
        }
    }

    /// Passes over the bracket or comma that `peek` returned.
    fn step_to(&mut self, position: JsonPosition) {
        self.position = position;
        self.text.consume(1);
    }

    fn has_key_column(&self, row: &TableRow) -> bool {
        has_value(row, &*self.key)
            || row.headings().iter().any(|heading| self.key.is_heading(heading))
            || (self.key.accepts_any_text() && row.header.is_none())
    }

    /// Reads a member of the outer object, which gives a row if the object maps names to values.
    fn read_member(&mut self) -> Result<Option<TableRow>> {
        let line = self.line;
        let name: String = serde_json::from_str(&self.next_value()?)
            .map_err(|_| ListProblem::at(line, "the JSON is not valid here"))?;
        if self.peek()? != Some(b':') {
            return Err(ListProblem::at(self.line, "the JSON is cut off or not valid here"));
        }
        self.text.consume(1);
        let is_column = ["name", "filename"].contains(&&*heading_key(&name)) || Algorithm::from_name(&name).is_some();
        match self.peek()? {
            Some(b'[' | b'{') if is_column => {
                let advice = "the JSON has a value for each column; save it with an object for each row \
                              (in pandas, orient=\"records\")";
                Err(ListProblem::at(line, advice))
            }
            Some(b'[') => {
                self.step_to(JsonPosition::OtherMemberArray);
                Ok(None)
            }
            Some(b'{') if !self.is_map => {
                self.depth += 1;
                self.step_to(JsonPosition::Members);
                Ok(None)
            }
            _ => {
                let row = self.read_row()?;
                Ok(self.is_map.then(|| self.with_name(row, name)))
            }
        }
    }

    /// Adds a member's name to the row made from its value, as the column `name`.
    fn with_name(&mut self, mut row: TableRow, name: String) -> TableRow {
        let headings = row.header.take().unwrap_or_else(|| Arc::new(["value".into()]));
        row.header = Some(self.header_of(headings.iter().map(|heading| &**heading).chain(["name"])));
        row.cells.push(name);
        row
    }

    fn read_row(&mut self) -> Result<TableRow> {
        let line = self.line;
        let json = self.next_value()?;
        let error = match self.parse_row(&json) {
            Ok(row) if row.cells.len() > MOST_COLUMNS => return Err(ListProblem::too_wide(line)),
            Ok(row) => return Ok(TableRow { line, ..row }),
            Err(error) => error,
        };
        // serde_json counts lines from the start of this value, so its own position is left out.
        let why = format!("the JSON is not valid: {}", error.to_string().split(" at line").next().unwrap_or_default());
        if self.is_json_lines {
            self.text.skip_until(b'\n')?;
            self.line += 1;
            Ok(TableRow { line, cells: vec![json], problem: Some(why), ..TableRow::default() })
        } else if error.is_eof() {
            Err(ListProblem::at(line, "the JSON is cut off"))
        } else {
            Err(ListProblem::at(line + error.line().saturating_sub(1) as u64, why))
        }
    }

    fn parse_row(&mut self, json: &str) -> serde_json::Result<TableRow> {
        let mut row = TableRow::default();
        if json.starts_with('{') {
            let members = members(json)?;
            row.header = Some(self.header_of(members.iter().map(|(name, _)| name.as_str())));
            row.cells = members.iter().map(|(_, value)| cell(value)).collect();
        } else if json.starts_with('[') {
            row.cells = serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(cell).collect();
        } else {
            row.cells = vec![cell(serde_json::from_str(json)?)];
        }
        Ok(row)
    }

    /// The last row's header again if these are its names, so that its columns need not be found anew.
    fn header_of<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) -> Header {
        if !self.header.iter().map(|name| &**name).eq(names.clone()) {
            self.header = names.map(Arc::from).collect();
        }
        self.header.clone()
    }
}
