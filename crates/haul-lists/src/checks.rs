//! The checks that every format makes of an item. One that fails gets a problem, and the list goes on.

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::Item;

use crate::cells::is_several_urls;
use crate::error::undecodable;

const SPREADSHEET_ERRORS: [&str; 4] = ["#N/A", "#REF!", "#VALUE!", "#NAME?"];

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

/// Fails an item whose text cannot be what was meant.
pub(crate) fn check_text(item: &mut Item) {
    let is_garbled = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    let name = item.name.as_deref().unwrap_or_default();
    if is_garbled(&item.url) || item.mirrors.iter().any(|mirror| is_garbled(mirror)) {
        item.problem = Some(undecodable("URL"));
    } else if is_garbled(name) {
        item.problem = Some(undecodable("name"));
    } else if is_several_urls(&item.url) {
        item.problem = Some("these are several URLs; give each a row of its own".into());
    } else if SPREADSHEET_ERRORS.contains(&name) {
        item.problem = Some(format!("the name is a spreadsheet's error, {name}"));
    }
}
