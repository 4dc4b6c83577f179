//! What the text of one cell looks like: a URL, a file's name, or nothing.

/// The longest extension that counts as one. `.parquet` and `.geojson` have seven letters.
const LONGEST_EXTENSION: usize = 8;

/// Leaves out spaces around a cell, with the byte-order marks and zero-width spaces that pasting leaves behind.
pub(crate) fn trim_invisible(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// A cell without the quotes or angle brackets that people put around a URL.
pub(crate) fn bare_url(cell: &str) -> &str {
    let cell = trim_invisible(cell);
    let pairs = [('"', '"'), ('<', '>'), ('\'', '\''), ('“', '”')];
    pairs.iter().find_map(|&(open, close)| cell.strip_prefix(open)?.strip_suffix(close)).unwrap_or(cell).trim()
}

pub(crate) fn is_url(cell: &str) -> bool {
    let cell = bare_url(cell);
    ["http://", "https://"]
        .iter()
        .any(|scheme| cell.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
}

/// Whether a cell is a URL, or a JSON array that starts with one.
pub(crate) fn is_url_or_url_array(cell: &str) -> bool {
    is_url(cell) || cell.strip_prefix('[').is_some_and(|array| is_url(array.trim_start().trim_start_matches('"')))
}

/// Whether text ends in an extension, as `a.jpg` does and `3.14` does not.
pub(crate) fn is_file_name(cell: &str) -> bool {
    if cell.contains(['=', '@']) || cell.contains("://") {
        return false;
    }
    let Some((stem, extension)) = cell.rsplit_once('.') else { return false };
    !stem.is_empty()
        && extension.len() <= LONGEST_EXTENSION
        && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && extension.bytes().any(|byte| byte.is_ascii_alphabetic())
}

/// Whether a URL's path ends in a file's name.
pub(crate) fn has_extension(url: &str) -> bool {
    // The path follows the third slash, as in `https://host/path`.
    url.splitn(4, '/').nth(3).is_some_and(|path| is_file_name(path.split('?').next().unwrap_or_default()))
}

/// Whether a URL ends in a file's name and has no query, so that what follows it is hardly a part of it.
pub(crate) fn is_complete_url(url: &str) -> bool {
    has_extension(url) && !url.contains('?')
}

/// Whether text is several URLs, and not one that has another in its path or query.
pub(crate) fn is_several_urls(text: &str) -> bool {
    is_url(text)
        && text.match_indices([' ', '\n', ',', ';', '|']).any(|(at, separator)| {
            is_url(&text[at + 1..]) && (separator.trim().is_empty() || is_complete_url(&text[..at]))
        })
}

/// Whether a cell is empty, or says so as spreadsheets and data frames do.
pub(crate) fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}
