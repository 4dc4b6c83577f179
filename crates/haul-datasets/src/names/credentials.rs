//! Takes credentials out of an item that is to be stored where others can read it.

use haul_core::address::{Address, redact};
use haul_engine::Item;

/// The headers that hold no credentials, and so may be stored.
const HARMLESS_HEADERS: [&str; 5] = ["accept", "accept-language", "cache-control", "referer", "user-agent"];

/// What becomes of the logins and private headers in a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    /// They stay in the items.
    #[default]
    Keep,
    /// They are taken out.
    Strip,
}

/// Takes out logins, also from other columns, and the headers that may be credentials. Returns whether there were any.
pub(super) fn strip(item: &mut Item) -> bool {
    let header_count = item.headers.len();
    item.headers.retain(|(name, _)| HARMLESS_HEADERS.iter().any(|harmless| name.eq_ignore_ascii_case(harmless)));
    let mut had_any = item.headers.len() < header_count;
    had_any |= strip_login(&mut item.url);
    for mirror in &mut item.mirrors {
        had_any |= strip_login(mirror);
    }
    for (_, cell) in &mut item.columns {
        if cell.contains("://") && !cell.trim().contains(char::is_whitespace) {
            had_any |= strip_login(cell);
        }
    }
    had_any
}

fn strip_login(url: &mut String) -> bool {
    if !url.contains('@') {
        return false;
    }
    match Address::parse(url) {
        Ok(address) if !address.url().authority().contains('@') => return false,
        // On FTP and SFTP the user says whose files are meant, and which of a worker's logins to use.
        Ok(address) if !address.scheme().is_http() => {
            if address.url().password().is_none() {
                return false;
            }
            *url = address.identity().into_owned();
        }
        Ok(address) => *url = format!("{}{}", address.host().as_str(), address.target()),
        Err(_) => *url = redact(url),
    }
    true
}
