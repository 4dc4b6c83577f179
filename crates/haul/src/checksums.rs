//! Gives items their checksums from the file of `--checksums`.

use haul_core::address::{Address, redact};
use haul_core::name::SafeName;
use haul_core::text::{count, excerpt};
use haul_engine::{Checksum, Item};
use haul_lists::{Items, Sums};

pub(crate) struct ChecksumFile {
    pub(crate) sums: Sums,
    /// What it is called in messages.
    pub(crate) label: String,
    /// Whether the command fetches a single URL, which the user then plainly meant to be checked.
    pub(crate) is_for_one_url: bool,
}

impl ChecksumFile {
    /// Gives each item its checksum, and warns after the last how many have none.
    pub(crate) fn apply(self, mut items: Items, warn: impl Fn(String) + Send + 'static) -> Items {
        let mut unchecked = 0;
        let mut first_unchecked = None;
        Box::new(std::iter::from_fn(move || {
            let Some(mut next) = items.next() else {
                if let Some(first) = first_unchecked.take() {
                    warn(format!("{} has no checksum for {}, such as {first}", self.label, count(unchecked, "item")));
                }
                return None;
            };
            if let Ok(item) = &mut next
                && item.problem.is_none()
            {
                self.set_checksum(item);
                if item.checksum.is_none() && item.problem.is_none() {
                    unchecked += 1;
                    first_unchecked
                        .get_or_insert_with(|| excerpt(&item.name.clone().unwrap_or_else(|| redact(&item.url))));
                }
            }
            Some(next)
        }))
    }

    /// Where the item has a checksum of its own too, the longer one is kept.
    fn set_checksum(&self, item: &mut Item) {
        let label = &self.label;
        match (self.find(item), &item.checksum) {
            (Some(listed), Some(own)) if listed.algorithm() == own.algorithm() && listed != *own => {
                item.problem = Some(format!("the list and {label} give different checksums"));
            }
            (Some(listed), Some(own)) if own.digest().len() >= listed.digest().len() => {}
            (Some(listed), _) => item.checksum = Some(listed),
            (None, None) if self.is_for_one_url => {
                item.problem = Some(format!("{label} has no checksum for this file"))
            }
            (None, _) => {}
        }
    }

    /// Looks under the item's whole name, then under the end of its URL's path, then under the end of its name.
    fn find(&self, item: &Item) -> Option<Checksum> {
        let name = item.name.as_deref();
        let url_path = || Some(SafeName::from_url_path(&Address::parse(&item.url).ok()?).to_string());
        let found = name
            .and_then(|name| self.sums.of_name(name))
            .or_else(|| self.sums.of_path(&url_path()?))
            .or_else(|| self.sums.of_path(name?));
        if found.is_none() && self.is_for_one_url { self.sums.only() } else { found }
    }
}
