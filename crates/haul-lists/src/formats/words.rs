//! Lines whose cells have only spaces between them, as in manifests and `apt --print-uris`. A name may have spaces
//! too, so a line is cut around what cannot be part of one: a URL, a checksum or a size.

use crate::cells::{is_checksum, is_file_name, is_url};
use crate::checksum_cell::is_checksum_heading;

/// A header has no more words than this. A longer line is a title.
const MOST_HEADINGS: usize = 5;
/// Hex of this length is a checksum, or a damaged one that must fail its row. MD5 has 32 digits.
const FEWEST_HEX_DIGITS: usize = 28;

/// Whether a line is of this kind: it has a checksum and something else, or a URL in single quotes and two more cells.
pub(super) fn is_row(line: &str) -> bool {
    let cells = split(line);
    let has_quoted_url = cells.len() > 2 && cells[0].starts_with('\'') && is_url(&cells[0]);
    has_quoted_url || (cells.len() > 1 && cells.iter().any(|cell| is_checksum(cell)))
}

pub(super) fn split(line: &str) -> Vec<String> {
    let line = line.trim();
    if let Some(cells) = split_bsd_sum(line) {
        return cells;
    }
    let words = line.split_whitespace();
    if !words.clone().any(stands_alone)
        && words.clone().count() <= MOST_HEADINGS
        && words.clone().any(is_checksum_heading)
    {
        return words.map(str::to_owned).collect();
    }
    let mut cells = Vec::new();
    // The words since the last cell.
    let mut name = String::new();
    let mut pieces = line.split_inclusive([' ', '\t']).peekable();
    while let Some(piece) = pieces.next() {
        let word = piece.trim_end();
        let is_size = word.parse::<u64>().is_ok()
            && pieces.peek().is_none_or(|next| stands_alone(next.trim_end()))
            && is_name_whole(&name, &cells);
        if is_size || stands_alone(word) {
            push_name(&mut cells, &std::mem::take(&mut name));
            cells.push(word.to_owned());
        } else {
            name.push_str(piece);
        }
    }
    push_name(&mut cells, &name);
    cells
}

fn stands_alone(word: &str) -> bool {
    let is_hex = word.len() >= FEWEST_HEX_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex || is_url(word) || (word.contains([':', '=']) && is_checksum(word))
}

/// Whether a number after `name` is a size. After a URL, a name is one word even without an extension.
fn is_name_whole(name: &str, cells: &[String]) -> bool {
    let name = name.trim();
    is_file_name(name) || (!name.is_empty() && cells.last().is_some_and(|cell| cell.starts_with('\'')))
}

/// `sha256sum` puts `*` before a binary file's name, and `find` puts `./`.
fn push_name(cells: &mut Vec<String>, name: &str) {
    let name = name.trim().trim_start_matches('*').trim_start_matches("./");
    if !name.is_empty() {
        cells.push(name.to_owned());
    }
}

/// `SHA256 (name) = HEX` is a name and a checksum.
fn split_bsd_sum(line: &str) -> Option<Vec<String>> {
    let (front, hex) = line.rsplit_once(") = ")?;
    let (algorithm, name) = front.split_once(" (")?;
    is_checksum_heading(algorithm).then(|| vec![name.trim_start_matches("./").to_owned(), format!("{algorithm}:{hex}")])
}
