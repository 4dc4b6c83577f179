//! The limits on a list that is read into memory whole, as an import or an upload is.

/// The most text in a list. With [`MAX_ROWS`] it bounds the memory that one list takes. Chosen, not measured.
pub const MAX_BYTES: u64 = 64 << 20;
/// The most rows in a list. Open Library needs over an hour for this many. Chosen, not measured.
pub const MAX_ROWS: usize = 250_000;

/// What the limits need to know about a row.
pub trait LimitedRow {
    /// Its line in the list.
    fn line(&self) -> u64;
    /// The size of its text.
    fn text_bytes(&self) -> usize;
    /// Why it cannot be used, if it cannot.
    fn cause(&self) -> Option<&str>;
    /// Whether its owner can still have it matched by its title, so that a list of only such rows is of use.
    fn can_be_matched(&self) -> bool {
        false
    }
}

/// Collects a list's rows. It is refused if it has no usable row or is over the limits, as a packed list can be even
/// though its file is small. `refuse` makes the error from a message.
pub fn collect<R: LimitedRow, E>(
    label: &str,
    rows: impl Iterator<Item = Result<R, E>>,
    refuse: impl Fn(String) -> E,
) -> Result<Vec<R>, E> {
    let refused = |why: &str| Err(refuse(format!("{label}: {why}")));
    let mut collected = Vec::new();
    let mut bytes = 0;
    for row in rows {
        let row = row?;
        bytes += row.text_bytes() as u64;
        if collected.len() == MAX_ROWS || bytes > MAX_BYTES {
            return refused("it is over the limit of 250,000 rows or 64 MiB of text; split it into several lists");
        }
        collected.push(row);
    }
    let Some(first) = collected.first() else { return refused("it has no rows") };
    if let Some(cause) = first.cause()
        && collected.iter().all(|row| row.cause().is_some() && !row.can_be_matched())
    {
        return refused(&format!("no row can be used. Line {}: {cause}", first.line()));
    }
    Ok(collected)
}
