//! JSON and JSON Lines, one value at a time, so that a huge array needs no more memory than its largest row.

use std::io::BufRead;
use std::sync::Arc;

use haul_core::checksum::Algorithm;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{LONGEST_ROW, MOST_COLUMNS, Problem, Result};
use crate::table::{Header, Row, Rows, Sought, heading_key};
use crate::text::Text;

/// Whether text that starts so is JSON, and not a line such as `[Draft] Files`.
pub(super) fn opens(start: &[u8]) -> bool {
    match start {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]),
        [b'[', rest @ ..] => match rest.trim_ascii_start() {
            [b'0'..=b'9', ..] => !rest
                .split(|&byte| byte == b']' || byte == b',')
                .nth(1)
                .is_some_and(|after| after.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic)),
            rest => matches!(rest, [] | [b'"' | b'{' | b'[' | b']', ..]),
        },
        _ => false,
    }
}

/// Where in the document the next row is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Among values that follow one another, as in JSON Lines.
    Sequence,
    /// Before a document that holds the rows.
    Outside,
    Array,
    /// Among the members of an object that holds arrays of rows, or maps names to values.
    Members,
    /// In an array that is such a member. Its rows are passed over unless it is known to have what is sought.
    Inner(Option<bool>),
}

struct Reader {
    text: Text,
    sought: Arc<dyn Sought>,
    line: u64,
    level: Level,
    /// Whether the rows are known to have a line each, so that a broken one ends with its line.
    is_by_line: bool,
    /// Whether the object's members are names and values.
    is_map: bool,
    /// How many objects inside the outer one are open.
    depth: u64,
    header: Header,
}

pub(super) fn rows(mut text: Text, sought: Arc<dyn Sought>) -> Result<Rows> {
    let start = String::from_utf8_lossy(text.opening()).into_owned();
    let mut values = serde_json::Deserializer::from_str(&start).into_iter::<&RawValue>();
    let first = values.next().and_then(|first| first.ok());
    let (own, rest) = start.split_at(values.byte_offset());
    let members = first.and_then(|first| members(first.get()).ok()).unwrap_or_default();
    let is_row = members.iter().any(|(key, value)| sought.is_heading(key) && !value.get().starts_with(['[', '{']))
        && !members.iter().any(|(_, value)| {
            value
                .get()
                .strip_prefix('[')
                .is_some_and(|items| items.trim_start().starts_with('{') && items.contains("://"))
        });
    let is_sequence = first.is_some() && (is_row || !rest.trim().is_empty());
    // A first line that is broken does not make the lines after it one document.
    let is_by_line = !own.contains('\n') && is_sequence
        || first.is_none() && start.starts_with('{') && start.lines().nth(1).is_some_and(|line| line.starts_with('{'));
    let is_wrapper = |json: &str| {
        json.starts_with('[')
            || json.contains('[')
                && self::members(json).is_ok_and(|inner| {
                    !inner.iter().any(|(key, value)| sought.is_heading(key) && !value.get().starts_with('['))
                })
    };
    let is_map =
        if first.is_some() { !members.iter().any(|(_, value)| is_wrapper(value.get())) } else { !start.contains('[') };
    let level = if is_sequence || is_by_line { Level::Sequence } else { Level::Outside };
    let mut reader = Reader { text, sought, line: 1, level, is_by_line, is_map, depth: 0, header: Arc::new([]) };
    Ok(Box::new(std::iter::from_fn(move || reader.next_row().transpose())))
}

/// An object's members in their order, with their values as they were written, so that a long ID keeps its digits.
fn members(json: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Members).and_then(|members| parser.end().map(|()| members))
}

fn cell(value: &RawValue) -> String {
    match value.get() {
        "null" => String::new(),
        json if json.starts_with('"') => {
            serde_json::from_str::<String>(json).map_or_else(|_| '\u{fffd}'.into(), |text| text.trim().into())
        }
        json => json.into(),
    }
}

impl Reader {
    /// The next byte that is not a space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.text.fill()?;
            let spaces = rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            let (lines, next, is_end) =
                (memchr::memchr_iter(b'\n', &rest[..spaces]).count(), rest.get(spaces).copied(), rest.is_empty());
            self.line += lines as u64;
            self.text.consume(spaces);
            if next.is_some() || is_end {
                return Ok(next);
            }
        }
    }

    /// The text of the next value, which is not checked here.
    fn value(&mut self) -> Result<String> {
        let (mut json, mut gaps, start) = (Vec::new(), Vec::new(), self.line);
        let (mut depth, mut in_string, mut is_escaped, mut is_over) = (0_u32, false, false, false);
        while !is_over {
            let (rest, mut used) = (self.text.fill()?, 0);
            is_over = rest.is_empty();
            for &byte in rest {
                let is_bare_end = depth == 0
                    && !in_string
                    && json.len() + used > 0
                    && (byte.is_ascii_whitespace() || b",]}".contains(&byte));
                is_over = is_bare_end || self.is_by_line && byte == b'\n';
                if is_over {
                    break;
                }
                used += 1;
                self.line += u64::from(byte == b'\n');
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'\\' if in_string => is_escaped = true,
                    b'"' => in_string = !in_string,
                    b'N' if !in_string => gaps.push(json.len() + used - 1),
                    b'[' | b'{' if !in_string => depth += 1,
                    b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                    _ => {}
                }
                is_over = depth == 0 && !in_string && b"\"]}".contains(&byte);
                if is_over {
                    break;
                }
            }
            json.extend_from_slice(&rest[..used]);
            self.text.consume(used);
            if json.len() > LONGEST_ROW {
                return Err(Problem::too_long(start));
            }
        }
        // Python writes a missing number as NaN, which is not JSON. An empty string is as long.
        for at in gaps {
            if json[at..].starts_with(b"NaN") {
                json[at..at + 3].copy_from_slice(b"\"\" ");
            }
        }
        Ok(String::from_utf8_lossy(&json).into_owned())
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            let Some(byte) = self.peek()? else {
                let is_whole = matches!(self.level, Level::Sequence | Level::Outside);
                return if is_whole { Ok(None) } else { Err(Problem::at(self.line, "the JSON is cut off")) };
            };
            self.level = match (self.level, byte) {
                (level, b',') => level,
                (Level::Outside, b'[') => Level::Array,
                (Level::Outside, b'{') => Level::Members,
                (Level::Outside, _) => return Err(Problem::at(self.line, "this is not JSON, or follows its end")),
                (Level::Members, b'}') if self.depth > 0 => {
                    self.depth -= 1;
                    Level::Members
                }
                (Level::Array, b']') | (Level::Members, b'}') => Level::Outside,
                (Level::Inner(_), b']') => Level::Members,
                (Level::Members, _) => match self.member()? {
                    Some(row) => return Ok(Some(row)),
                    None => continue,
                },
                (Level::Inner(is_wanted), _) => {
                    let row = self.row()?;
                    let is_sought = |row: &Row| {
                        crate::table::has_value(row, &*self.sought)
                            || row
                                .header
                                .iter()
                                .flat_map(|header| header.iter())
                                .any(|name| self.sought.is_heading(name))
                    };
                    let is_wanted =
                        is_wanted == Some(true) || is_sought(&row) || self.sought.is_anything() && row.header.is_none();
                    self.level = Level::Inner(Some(is_wanted));
                    if is_wanted {
                        return Ok(Some(row));
                    }
                    continue;
                }
                (Level::Array | Level::Sequence, _) => return self.row().map(Some),
            };
            self.text.consume(1);
        }
    }

    /// Reads a member of the outer object, which gives a row if the object maps names to values.
    fn member(&mut self) -> Result<Option<Row>> {
        let line = self.line;
        let key: String =
            serde_json::from_str(&self.value()?).map_err(|_| Problem::at(line, "the JSON is not valid here"))?;
        if self.peek()? != Some(b':') {
            return Err(Problem::at(self.line, "the JSON is cut off or not valid here"));
        }
        self.text.consume(1);
        let is_column = ["name", "filename"].contains(&&*heading_key(&key)) || Algorithm::from_name(&key).is_some();
        match self.peek()? {
            Some(b'[' | b'{') if is_column => {
                let advice = "the JSON has a value for each column; save it with an object for each row (in pandas, orient=\"records\")";
                return Err(Problem::at(line, advice));
            }
            Some(b'[') => self.level = Level::Inner(None),
            Some(b'{') if !self.is_map => self.depth += 1,
            _ => return self.named_row(key),
        }
        self.text.consume(1);
        Ok(None)
    }

    fn named_row(&mut self, key: String) -> Result<Option<Row>> {
        let mut row = self.row()?;
        let names = row.header.as_ref().map_or_else(|| vec!["value".into()], |header| header.to_vec());
        row.header = Some(self.shared(names.iter().map(|name| &**name).chain(["name"])));
        row.cells.push(key);
        Ok(Some(row).filter(|_| self.is_map))
    }

    fn row(&mut self) -> Result<Row> {
        let (line, json) = (self.line, self.value()?);
        let parsed = match json.as_bytes().first() {
            Some(b'{') => members(&json).map(|members| {
                let header = self.shared(members.iter().map(|member| member.0.as_str()));
                (members.iter().map(|member| cell(member.1)).collect(), Some(header))
            }),
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(&json)
                .map(|values| (values.into_iter().map(cell).collect(), None)),
            _ => serde_json::from_str::<&RawValue>(&json).map(|value| (vec![cell(value)], None)),
        };
        match parsed {
            Ok((cells, _)) if Vec::len(&cells) > MOST_COLUMNS => Err(Problem::too_wide(line)),
            Ok((cells, header)) => Ok(Row { line, cells, header, ..Row::default() }),
            Err(error) if error.is_eof() && !self.is_by_line => Err(Problem::at(line, "the JSON is cut off")),
            Err(error) => {
                let why = format!(
                    "the JSON is not valid: {}",
                    error.to_string().split(" at line").next().unwrap_or_default()
                );
                if !self.is_by_line {
                    return Err(Problem::at(line + error.line().saturating_sub(1) as u64, why));
                }
                self.text.skip_until(b'\n')?;
                self.line += 1;
                Ok(Row { line, cells: vec![json], problem: Some(why), ..Row::default() })
            }
        }
    }

    /// The last row's header again if these are its names, so that its columns need not be found anew.
    fn shared<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) -> Header {
        if !self.header.iter().map(|name| &**name).eq(names.clone()) {
            self.header = names.map(Arc::from).collect();
        }
        self.header.clone()
    }
}
