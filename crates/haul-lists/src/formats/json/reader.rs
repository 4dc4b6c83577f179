//! Walks through a JSON text from row to row.

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;

use haul_core::checksum::Algorithm;
use haul_core::text::excerpt;
use serde_json::value::RawValue;

use super::scanner::ValueScanner;
use super::shape::Shape;
use crate::cells::{has_extension, is_url};
use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, MOST_COLUMNS, Result, TOO_LONG, TOO_WIDE};
use crate::key_column::{KeyColumn, has_value};
use crate::nested::{cell, flatten, has_member, members};
use crate::row::{Header, RowStream, TableRow, heading_key};
use crate::source::ListSource;
use crate::text::TextReader;

/// Arrays that tell of a data set, as in COCO's files. They are its rows only if it has no other array of objects.
const LICENCE_ARRAYS: &[&str] = &["licenses", "licences"];
/// The same, unless their URLs are of files, such as portraits.
const PEOPLE_ARRAYS: &[&str] = &["authors", "contributors", "creators"];
/// These have IDs of their own. Once a template has found its rows, it is not meant for these too.
const LABEL_ARRAYS: &[&str] = &["annotations", "categories"];
/// Bounds the rows that wait until it is known whether their array is the list. No data set has so many licences.
const MOST_HELD_BYTES: usize = 4 << 20;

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
    /// At the start of one of the [`PEOPLE_ARRAYS`].
    PeopleArray,
    /// In an array that tells of the data set.
    DescriptiveArray,
}

struct JsonReader {
    source: ListSource,
    text: TextReader,
    key: Arc<dyn KeyColumn>,
    line: u64,
    position: JsonPosition,
    shape: Shape,
    /// How many objects inside the outer one are open.
    depth: u64,
    /// The last row's header.
    header: Header,
    /// Rows that were held, and come next.
    ready: VecDeque<TableRow>,
    /// The bad rows at the start of a member's array, which count if a good one follows.
    bad_rows: HeldRows,
    descriptive_rows: HeldRows,
    /// Whether a member's array has been taken for rows.
    has_rows: bool,
    /// The first object of an array that was passed over, for the message if all are.
    example: Option<TableRow>,
}

#[derive(Default)]
struct HeldRows {
    rows: Vec<TableRow>,
    bytes: usize,
}

impl HeldRows {
    fn push(&mut self, row: TableRow) {
        let texts = row.cells.iter().map(String::len).chain(row.headings().iter().map(|heading| heading.len()));
        self.bytes += texts.map(|length| length + size_of::<String>()).sum::<usize>() + size_of::<TableRow>();
        self.rows.push(row);
    }

    fn is_full(&self) -> bool {
        self.bytes > MOST_HELD_BYTES
    }
}

/// The text of a value, which has not been checked.
enum JsonText {
    Whole(String),
    /// The start of one that is over the limit.
    Overlong(String),
}

/// Python writes a missing number as NaN, which is not JSON. `offsets` are where one may start, in order.
fn with_null_for_nan(json: &[u8], offsets: &[usize]) -> Vec<u8> {
    let mut mended = Vec::with_capacity(json.len() + offsets.len());
    let mut copied = 0;
    for &at in offsets {
        if at >= copied && json[at..].starts_with(b"NaN") {
            mended.extend_from_slice(&json[copied..at]);
            mended.extend_from_slice(b"null");
            copied = at + b"NaN".len();
        }
    }
    mended.extend_from_slice(&json[copied..]);
    mended
}

/// Works out the document's shape from its start, and reads its rows.
pub(in crate::formats) fn rows(source: &ListSource, mut text: TextReader, key: Arc<dyn KeyColumn>) -> RowStream {
    let shape = Shape::of(source, &mut text, &*key);
    let mut reader = JsonReader {
        source: source.clone(),
        text,
        key,
        line: 1,
        position: if shape.is_sequence { JsonPosition::Sequence } else { JsonPosition::Outside },
        shape,
        depth: 0,
        header: Arc::new([]),
        ready: VecDeque::new(),
        bad_rows: HeldRows::default(),
        descriptive_rows: HeldRows::default(),
        has_rows: false,
        example: None,
    };
    if let Err(problem) = reader.skip_preamble() {
        return Box::new(std::iter::once(Err(problem)));
    }
    Box::new(std::iter::from_fn(move || reader.next_row().transpose()))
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

    fn skip_preamble(&mut self) -> Result<()> {
        self.peek()?;
        let preamble = &self.text.fill()?[..self.shape.preamble];
        self.line += memchr::memchr_iter(b'\n', preamble).count() as u64;
        self.text.consume(self.shape.preamble);
        Ok(())
    }

    fn skip_line(&mut self) -> Result<()> {
        let mut rest = std::io::Read::take(&mut self.text, LONGEST_SKIPPED_ROW as u64);
        if rest.skip_until(b'\n')? == LONGEST_SKIPPED_ROW {
            return Err(ListProblem::endless_row(self.line));
        }
        self.line += 1;
        Ok(())
    }

    /// Passes over what follows a code block of Markdown.
    fn skip_to_end(&mut self) -> Result<()> {
        let line = self.line;
        let mut has_url = false;
        while let Some(rest) = self.text.next_line()? {
            has_url |= rest.text.contains("://");
        }
        if has_url {
            let label = &self.source.label;
            (self.source.warn)(format!(
                "{label}:{line}: the code block ends here, and the URLs after it were not read"
            ));
        }
        Ok(())
    }

    fn next_value(&mut self) -> Result<JsonText> {
        let mut json = Vec::new();
        let mut scanner = ValueScanner::new(self.shape.is_json_lines);
        let mut has_ended = false;
        while !has_ended {
            let rest = self.text.fill()?;
            let before = scanner.length;
            has_ended = rest.is_empty() || scanner.scan(rest);
            let taken = scanner.length - before;
            if json.len() <= LONGEST_ROW {
                json.extend_from_slice(&rest[..taken]);
            }
            // A document that ends inside an overlong value more likely lacks a bracket than holds such a row.
            let is_cut_off = rest.is_empty() && json.len() > LONGEST_ROW && !self.shape.is_json_lines;
            if is_cut_off || scanner.length > LONGEST_SKIPPED_ROW {
                return Err(ListProblem::endless_row(self.line));
            }
            self.text.consume(taken);
        }
        self.line += scanner.lines;
        if json.len() > LONGEST_ROW {
            return Ok(JsonText::Overlong(String::from_utf8_lossy(&json).into_owned()));
        }
        if !scanner.nan_offsets.is_empty() {
            json = with_null_for_nan(&json, &scanner.nan_offsets);
        }
        Ok(JsonText::Whole(String::from_utf8_lossy(&json).into_owned()))
    }

    fn next_row(&mut self) -> Result<Option<TableRow>> {
        use JsonPosition::{
            Array, DescriptiveArray, Members, OtherMemberArray, Outside, PeopleArray, RowMemberArray, Sequence,
        };
        while self.ready.is_empty() {
            let Some(byte) = self.peek()? else {
                self.finish()?;
                break;
            };
            match (self.position, byte) {
                (position, b',') => self.step_to(position),
                (Outside | Sequence, b'#') => self.skip_line()?,
                (Outside | Sequence, b'/') if matches!(self.text.fill()?, [_] | [_, b'/' | b'*', ..]) => {
                    self.skip_line()?
                }
                (Outside | Sequence, b'`') => self.skip_to_end()?,
                (Outside, b'[') => self.step_to(Array),
                (Outside, b'{') => self.step_to(Members),
                (Outside, _) => return Err(ListProblem::at(self.line, "this is not JSON, or follows its end")),
                (Members, b'}') if self.depth > 0 => {
                    self.depth -= 1;
                    self.step_to(Members);
                }
                (Array, b']') | (Members, b'}') => self.step_to(Outside),
                (OtherMemberArray | RowMemberArray | PeopleArray | DescriptiveArray, b']') => self.step_to(Members),
                (Members, _) => {
                    if let Some(row) = self.read_member()? {
                        return Ok(Some(row));
                    }
                }
                (OtherMemberArray, _) => self.look_for_first_row()?,
                (PeopleArray | DescriptiveArray, _) => self.hold_descriptive_row()?,
                (Array | Sequence | RowMemberArray, _) => return self.read_row().map(Some),
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Reads a value of a member's array. If it has the key column, the array is one of rows.
    fn look_for_first_row(&mut self) -> Result<()> {
        let row = self.read_row()?;
        if !row.is_over_limit() && self.has_key_column(&row) {
            self.position = JsonPosition::RowMemberArray;
            self.has_rows = true;
            self.ready.extend(std::mem::take(&mut self.bad_rows).rows);
            self.ready.push_back(row);
            return Ok(());
        }
        let is_bad_row = row.is_over_limit() || row.cells.iter().any(|cell| cell.starts_with("data:"));
        if self.example.is_none() && (row.header.is_some() || is_bad_row) {
            self.example = Some(row.clone());
        }
        if is_bad_row && !self.bad_rows.is_full() {
            self.bad_rows.push(row);
        }
        Ok(())
    }

    fn position_in_array(&self, name: &str) -> JsonPosition {
        let is_of_labels = LABEL_ARRAYS.contains(&name) && self.has_rows && self.key.accepts_any_text();
        if is_of_labels || LICENCE_ARRAYS.contains(&name) {
            JsonPosition::DescriptiveArray
        } else if PEOPLE_ARRAYS.contains(&name) {
            JsonPosition::PeopleArray
        } else {
            JsonPosition::OtherMemberArray
        }
    }

    /// Holds a row of an array that tells of the data set, unless the array turns out to be one of files.
    fn hold_descriptive_row(&mut self) -> Result<()> {
        let is_first_person = self.position == JsonPosition::PeopleArray;
        self.position = JsonPosition::DescriptiveArray;
        if !is_first_person && self.descriptive_rows.is_full() {
            return self.next_value().map(drop);
        }
        let row = self.read_row()?;
        if is_first_person
            && self.has_key_column(&row)
            && row.cells.iter().any(|cell| is_url(cell) && has_extension(cell))
        {
            self.ready.push_back(row);
        } else if self.has_key_column(&row) {
            self.descriptive_rows.push(row);
        }
        if self.descriptive_rows.is_full() && !self.has_rows && self.example.is_none() {
            self.ready.extend(std::mem::take(&mut self.descriptive_rows).rows);
        }
        if !self.ready.is_empty() {
            self.position = JsonPosition::RowMemberArray;
            self.has_rows = true;
        }
        Ok(())
    }

    /// At the text's end, settles what becomes of the arrays that were passed over.
    fn finish(&mut self) -> Result<()> {
        if !matches!(self.position, JsonPosition::Sequence | JsonPosition::Outside) {
            return Err(ListProblem::at(self.line, "the JSON is cut off"));
        }
        let descriptive_rows = std::mem::take(&mut self.descriptive_rows).rows;
        match self.example.take() {
            _ if self.has_rows && descriptive_rows.iter().any(|row| has_value(row, &*self.key)) => {
                let place = format!("{}:{}", self.source.label, descriptive_rows[0].line);
                (self.source.warn)(format!("{place}: the URLs of the data set's licences or authors were left out"));
            }
            _ if self.has_rows => {}
            Some(example) => return Err(self.no_rows_found(example)),
            None => self.ready.extend(descriptive_rows),
        }
        Ok(())
    }

    fn no_rows_found(&self, example: TableRow) -> ListProblem {
        if let Some(problem) = example.problem {
            return ListProblem::at(example.line, problem);
        }
        let example = flatten(example);
        let columns = excerpt(&example.headings().join(", "));
        let value_column = example.cells.iter().position(|cell| self.key.is_value(cell));
        let message = match (self.key.given_headings().first(), value_column) {
            (Some(given), _) => format!("there is no column `{}`; the columns are {columns}", excerpt(given)),
            (None, Some(column)) => {
                let heading = example.headings().get(column).map_or(String::new(), |heading| excerpt(heading));
                format!("the rows have URLs only in objects of their own; pick one, as in --url-column {heading}")
            }
            (None, None) => {
                let advice = self.key.advice().map(|advice| format!(" ({advice})")).unwrap_or_default();
                format!("no row has a usable {}; the columns are {columns}{advice}", self.key.name())
            }
        };
        ListProblem::new(message)
    }

    /// Passes over the bracket or comma that `peek` returned.
    fn step_to(&mut self, position: JsonPosition) {
        self.position = position;
        self.text.consume(1);
    }

    fn has_key_column(&self, row: &TableRow) -> bool {
        let given = self.key.given_headings();
        if !given.is_empty() && row.header.is_some() {
            let is_column =
                |given: &str| row.headings().iter().any(|heading| heading_key(heading) == heading_key(given));
            return given.iter().any(|given| is_column(given) || has_member(row, given));
        }
        has_value(row, &*self.key)
            || row.headings().iter().any(|heading| self.key.is_heading(heading))
            || (self.key.accepts_any_text() && row.header.is_none())
    }

    /// Reads a member of the outer object, which gives a row if the object maps names to values.
    fn read_member(&mut self) -> Result<Option<TableRow>> {
        let line = self.line;
        let JsonText::Whole(name) = self.next_value()? else { return Err(ListProblem::at(line, TOO_LONG)) };
        let name: String =
            serde_json::from_str(&name).map_err(|_| ListProblem::at(line, "the JSON is not valid here"))?;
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
                self.bad_rows = HeldRows::default();
                self.step_to(self.position_in_array(&heading_key(&name)));
                Ok(None)
            }
            Some(b'{') if !self.shape.is_map => {
                self.depth += 1;
                self.step_to(JsonPosition::Members);
                Ok(None)
            }
            _ => {
                let row = self.read_row()?;
                Ok(self.shape.is_map.then(|| self.with_name(row, name)))
            }
        }
    }

    /// Adds a member's name to the row made from its value, as the column `name`.
    fn with_name(&mut self, mut row: TableRow, name: String) -> TableRow {
        let headings = row.header.take().unwrap_or_else(|| Arc::new(["value".into()]));
        row.header = Some(header_of(headings.iter().map(|heading| &**heading).chain(["name"]), &mut self.header));
        row.cells.push(name);
        row
    }

    fn read_row(&mut self) -> Result<TableRow> {
        let line = self.line;
        let json = match self.next_value()? {
            JsonText::Whole(json) => json,
            JsonText::Overlong(start) => return Ok(TableRow::over_limit(line, &start, TOO_LONG)),
        };
        let error = match parse_row(&json, &mut self.header) {
            Ok(row) if row.cells.len() > MOST_COLUMNS => return Ok(TableRow::over_limit(line, &json, TOO_WIDE)),
            Ok(row) => return Ok(TableRow { line, ..row }),
            Err(error) => error,
        };
        // serde_json counts lines from the start of this value, so its own position is left out.
        let why = format!("the JSON is not valid: {}", error.to_string().split(" at line").next().unwrap_or_default());
        if self.shape.is_json_lines {
            self.skip_line()?;
            Ok(TableRow { line, cells: vec![json], problem: Some(why), ..TableRow::default() })
        } else if error.is_eof() {
            Err(ListProblem::at(line, "the JSON is cut off"))
        } else {
            Err(ListProblem::at(line + error.line().saturating_sub(1) as u64, why))
        }
    }
}

/// One value as a row. `last_header` is that of the row before, and becomes this one's.
pub(crate) fn parse_row(json: &str, last_header: &mut Header) -> serde_json::Result<TableRow> {
    if json.starts_with('{') {
        let members = members(json)?;
        let header = Some(header_of(members.iter().map(|(name, _)| name.as_str()), last_header));
        Ok(TableRow { header, ..members.iter().map(|(_, value)| cell(value)).collect() })
    } else if json.starts_with('[') {
        Ok(serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(cell).collect())
    } else {
        Ok(TableRow::from_iter([cell(serde_json::from_str(json)?)]))
    }
}

/// The last row's header again if these are its names, so that its columns need not be found anew.
fn header_of<'a>(names: impl Iterator<Item = &'a str> + Clone, last_header: &mut Header) -> Header {
    if !last_header.iter().map(|name| &**name).eq(names.clone()) {
        *last_header = names.map(Arc::from).collect();
    }
    last_header.clone()
}
