//! A cell that says how many bytes a file has.

use haul_core::text::excerpt;

use crate::cells::is_blank;

/// What spreadsheets put between thousands, in one country or another.
const GROUP_MARKS: [char; 8] = [',', '.', '\'', '’', '_', ' ', '\u{a0}', '\u{202f}'];
const GROUP_DIGITS: usize = 3;
const UNITS: [&str; 3] = ["bytes", "byte", "b"];

/// The size in a cell, or `None` if it is blank. A rounded one such as `1.5 MB` or `1.2E+09` cannot be checked, and is
/// the row's problem.
pub(crate) fn parse_size(cell: &str) -> Result<Option<u64>, String> {
    if is_blank(cell) {
        return Ok(None);
    }
    let text = cell.to_ascii_lowercase();
    let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(&text).trim();
    match whole_number(number).or_else(|| whole_number(without_zero_fraction(number)?)) {
        Some(size) => Ok(Some(size)),
        None => Err(format!("the size `{}` is not an exact number of bytes", excerpt(cell))),
    }
}

/// Digits, which may be in groups. Bytes have no fractions, so `1.500` is a group too.
fn whole_number(text: &str) -> Option<u64> {
    let Some(mark) = text.chars().find(|c| GROUP_MARKS.contains(c)) else { return text.parse().ok() };
    let groups = Vec::from_iter(text.split(mark));
    let (first, others) = groups.split_first()?;
    let is_grouped = (1..=GROUP_DIGITS).contains(&first.len())
        && !first.starts_with('0')
        && others.iter().all(|group| group.len() == GROUP_DIGITS);
    if is_grouped { groups.concat().parse().ok() } else { None }
}

/// Data frames write `2048.0` in a column that has gaps.
fn without_zero_fraction(text: &str) -> Option<&str> {
    let (whole, fraction) = text.rsplit_once(['.', ','])?;
    fraction.bytes().all(|digit| digit == b'0').then_some(whole)
}
