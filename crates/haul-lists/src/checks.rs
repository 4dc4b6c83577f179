//! What every format does to finish an item. One that fails a check gets a problem, and the list goes on.

use haul_core::address::Address;
use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::Item;
use haul_core::name::SafeName;
use haul_core::text::NUL_SYMBOL;

use crate::cells::{has_extension, is_literal_url, is_several_urls};
use crate::error::{TOO_LONG, undecodable};

/// The characters of MD5 in base64.
const SHORTEST_DIGEST: usize = 22;
const SPREADSHEET_ERRORS: [&str; 4] = ["#N/A", "#REF!", "#VALUE!", "#NAME?"];
/// After these, a fragment of bare hex is an anchor, a commit or a site's tag for its caches, and no checksum.
const ANCHORED_EXTENSIONS: &[&str] = &[
    "html", "htm", "xhtml", "php", "asp", "aspx", "jsp", "md", "pdf", "svg", "git", "jpg", "jpeg", "png", "gif",
    "webp", "avif", "js", "css",
];

/// Text that is no checksum stays with the item, so that its row in the report fails again and is not fetched unchecked.
pub(crate) fn set_checksum(item: &mut Item, text: &str, algorithm: Option<Algorithm>) {
    match Checksum::parse(text, algorithm) {
        Ok(checksum) => item.checksum = Some(checksum),
        Err(error) => {
            item.problem = Some(error.to_string());
            let text = match algorithm {
                Some(algorithm) if !text.contains([':', '=']) => format!("{algorithm}:{text}"),
                _ => text.to_owned(),
            };
            item.columns.push(("checksum".into(), text));
        }
    }
}

/// Whether text is a digest or a damaged one, and not a word of an anchor such as `#md5:usage`.
fn may_be_digest(text: &str) -> bool {
    text.len() >= SHORTEST_DIGEST || (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Takes the checksum from a URL's fragment, where pip has `#sha256=HEX` and conda has `#HEX`.
pub fn take_fragment_checksum(item: &mut Item) {
    let Some(at) = memchr::memchr(b'#', item.url.as_bytes()) else { return };
    if item.checksum.is_some() || item.problem.is_some() || is_literal_url(&item.url) {
        return;
    }
    let url = &item.url[..at];
    let fragment = &item.url[at + 1..];
    let is_named = |part: &&str| {
        let Some((name, value)) = part.split_once(['=', ':']) else { return false };
        Algorithm::from_name(name).is_some() && may_be_digest(value)
    };
    let extension = url.split('?').next().and_then(|path| path.rsplit('.').next()).unwrap_or_default();
    let is_bare_sum = fragment.bytes().all(|byte| byte.is_ascii_hexdigit())
        && fragment.parse::<Checksum>().is_ok()
        && has_extension(url)
        && !ANCHORED_EXTENSIONS.iter().any(|anchored| anchored.eq_ignore_ascii_case(extension));
    let text = if is_bare_sum { Some(fragment) } else { fragment.split('&').find(is_named) };
    if let Some(text) = text.map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()) {
        item.url.truncate(at);
        set_checksum(item, &text, None);
    }
}

/// Puts an item into `folder`, under its name or else its URL's.
pub(crate) fn move_into_folder(item: &mut Item, folder: &str) {
    if !folder.is_empty() {
        let name_from_url = || Some(SafeName::from_url(&Address::parse(&item.url).ok()?).to_string());
        item.name = item.name.clone().or_else(name_from_url).map(|name| format!("{folder}/{name}"));
    }
}

/// Fails an item whose text cannot be what was meant.
pub(crate) fn check_text(item: &mut Item) {
    if item.problem.as_deref() == Some(TOO_LONG) {
        return;
    }
    let is_garbled = |text: &str| !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER);
    let has_nul = |text: &str| !text.is_ascii() && text.contains(NUL_SYMBOL);
    let name = item.name.as_deref().unwrap_or_default();
    if is_garbled(&item.url) || item.mirrors.iter().any(|mirror| is_garbled(mirror)) {
        item.problem = Some(undecodable("URL"));
    } else if is_garbled(name) {
        item.problem = Some(undecodable("name"));
    } else if has_nul(&item.url) || has_nul(name) {
        item.problem = Some("the URL or the name has a NUL byte".into());
    } else if is_several_urls(&item.url) {
        item.problem = Some("these are several URLs; give each a row of its own".into());
    } else if SPREADSHEET_ERRORS.contains(&name) {
        item.problem = Some(format!("the name is a spreadsheet's error, {name}"));
    }
}
