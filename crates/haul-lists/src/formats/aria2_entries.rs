//! aria2's input and session files with all of their options, for a program that knows what those mean.

use super::lines::aria2_option;
use crate::error::{Error, LONGEST_ROW, ListProblem, Result, TOO_LONG};
use crate::input::{Input, PeekedInput};
use crate::source::ListSource;
use crate::text::{TextLine, TextReader};

/// A line of URIs, and the options under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aria2Entry {
    /// The number of the line.
    pub line: u64,
    /// What stands between its tabs.
    pub uris: Vec<String>,
    /// Names in lower case, and values.
    pub options: Vec<(String, String)>,
}

/// Opens a file of aria2, which may be packed or empty. The caller must stop at an error.
pub fn read_aria2_entries(
    source: &ListSource,
    input: Input,
) -> std::result::Result<impl Iterator<Item = std::result::Result<Aria2Entry, Error>> + use<>, Error> {
    let label = source.label.clone();
    let opened = PeekedInput::open(input).and_then(|input| TextReader::decode(input, source.encoding));
    let mut text = opened.map_err(|problem| problem.in_list(&label))?;
    Ok(std::iter::from_fn(move || next_entry(&mut text).map_err(|problem| problem.in_list(&label)).transpose()))
}

fn next_filled_line(text: &mut TextReader) -> Result<Option<TextLine>> {
    while let Some(line) = text.next_line()? {
        if line.overlong.is_some() {
            return Err(ListProblem::at(line.number, TOO_LONG));
        }
        let start = line.text.trim_start();
        if !start.is_empty() && !start.starts_with('#') {
            return Ok(Some(line));
        }
    }
    Ok(None)
}

fn next_entry(text: &mut TextReader) -> Result<Option<Aria2Entry>> {
    let Some(first) = next_filled_line(text)? else { return Ok(None) };
    if aria2_option(&first.text).is_some() {
        return Err(ListProblem::at(first.number, "this option has no URL above it"));
    }
    let uris = first.text.split('\t').map(str::trim).filter(|uri| !uri.is_empty()).map(str::to_owned).collect();
    let mut entry = Aria2Entry { line: first.number, uris, options: Vec::new() };
    let mut bytes = 0;
    while let Some(line) = next_filled_line(text)? {
        let Some((name, value)) = aria2_option(&line.text) else {
            text.put_back([line]);
            break;
        };
        bytes += line.length();
        if bytes > LONGEST_ROW {
            return Err(ListProblem::at(first.number, TOO_LONG));
        }
        entry.options.push((name.to_ascii_lowercase(), value.into()));
    }
    Ok(Some(entry))
}
