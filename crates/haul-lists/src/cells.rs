//! What the text of one cell looks like: a URL, a file's name, a checksum, a sentence, or nothing.

use haul_core::address::Scheme;
use haul_core::checksum::Checksum;

/// The longest extension that counts as one. `.parquet` and `.geojson` have seven letters.
const LONGEST_EXTENSION: usize = 8;

/// What stands between several values in one cell.
pub(crate) const VALUE_SEPARATORS: [char; 5] = [' ', '\n', ',', ';', '|'];
/// Text of this many words is a sentence if it is mostly in lower case, and of twice as many in any case. Conceptual
/// Captions has none shorter.
const FEWEST_SENTENCE_WORDS: usize = 4;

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
    Scheme::of(bare_url(cell)).is_some()
}

pub(crate) fn is_http_url(cell: &str) -> bool {
    scheme_of_cell(cell).is_some_and(Scheme::is_http)
}

/// Whether text is the URL of an object, in whose key no character is special.
pub(crate) fn is_literal_url(text: &str) -> bool {
    Scheme::of(bare_url(text)) == Some(Scheme::S3)
}

/// The scheme of a URL, or of the first in a JSON array.
fn scheme_of_cell(cell: &str) -> Option<Scheme> {
    let first = cell.strip_prefix('[').map_or(cell, |array| array.trim_start().trim_start_matches('"'));
    Scheme::of(bare_url(first))
}

/// Whether a cell is a URL, or a JSON array that starts with one.
pub(crate) fn is_url_or_url_array(cell: &str) -> bool {
    scheme_of_cell(cell).is_some()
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
    // Nearly every URL is settled by the quick search for a second scheme.
    text.get("https://".len()..).is_some_and(|rest| rest.contains("://"))
        && is_url(text)
        && text.match_indices(VALUE_SEPARATORS).any(|(at, separator)| {
            is_url(&text[at + 1..]) && (separator.trim().is_empty() || is_complete_url(&text[..at]))
        })
}

/// Whether a cell is empty, or says so as spreadsheets and data frames do.
pub(crate) fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// Whether text is a checksum by its look alone. Bare base64 is not, since many IDs look the same.
pub(crate) fn is_checksum(cell: &str) -> bool {
    let is_bare_base64 = cell.ends_with('=') && !cell.trim_end_matches('=').contains([':', '=', '-']);
    !is_bare_base64 && cell.parse::<Checksum>().is_ok()
}

/// Whether text reads as a caption, and not as what somebody would call a file.
pub(crate) fn is_sentence(cell: &str) -> bool {
    let words = cell.split_whitespace().count();
    let lower_case_words = cell.split_whitespace().filter(|word| word.starts_with(char::is_lowercase)).count();
    let is_lower_case = lower_case_words * 2 > words;
    let has_article = ["a ", "an ", "A ", "An "].iter().any(|article| cell.starts_with(article));
    let has_full_stop = (words > 2 && cell.ends_with('.')) || cell.contains(['。', '，']);
    let is_long = words >= FEWEST_SENTENCE_WORDS * if is_lower_case { 1 } else { 2 };
    !is_file_name(cell) && (is_long || has_full_stop || (has_article && is_lower_case))
}

/// Whether text starts as `example.org/path` or `10.0.0.1:8080/path` does.
pub(crate) fn is_url_without_scheme(cell: &str) -> bool {
    let Some((authority, _)) = cell.split_once('/') else { return false };
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    port.parse::<u16>().is_ok() && host.contains('.') && host.split('.').all(is_label)
}

/// Adds the scheme that a browser would: https, but http for a host that is given by address or with a port.
pub(crate) fn with_scheme(url: &str) -> String {
    if !is_url_without_scheme(url) {
        return url.into();
    }
    let authority = url.split('/').next().unwrap_or_default();
    let is_plain = authority.contains(':') || authority.parse::<std::net::Ipv4Addr>().is_ok();
    format!("{}://{url}", if is_plain { "http" } else { "https" })
}
