//! Where an entry of a tree is: its URL, its path below the start, and the name that it is saved under.

use std::borrow::Cow;
use std::sync::Arc;

use haul_core::address::{Address, Scheme, redact};
use haul_core::item::{Item, Place};
use haul_core::name::STATE_FOLDER;
use haul_core::naming::DerivedName;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// All but RFC 3986's unreserved characters and the slash.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// A URL that a walk starts from.
pub(crate) struct Start {
    pub(crate) address: Address,
    /// Its position among the starts.
    pub(crate) number: usize,
    /// What the ledger calls the list that its files make up.
    label: Arc<str>,
    /// The folder that its files are saved in, or nothing.
    prefix: String,
}

/// A file or a folder of a tree.
#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) start: Arc<Start>,
    pub(crate) url: String,
    /// Its path below the start, as text, without a slash at either end.
    pub(crate) path: String,
}

/// Bytes that are not UTF-8 stay percent-encoded, as they do in a name that comes from a URL.
fn text_of(name: &[u8]) -> Cow<'_, str> {
    str::from_utf8(name).map_or_else(|_| percent_encode(name, percent_encoding::CONTROLS).into(), Cow::Borrowed)
}

fn parts_of(path: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")).map(text_of)
}

fn joined(folder: &str, below: &str) -> String {
    if folder.is_empty() || below.is_empty() { format!("{folder}{below}") } else { format!("{folder}/{below}") }
}

/// The folder that each start is saved in. Several starts keep the parts of their URLs in which they differ, so that
/// their files cannot take each other's names.
fn prefixes(addresses: &[Address], derived_name: DerivedName) -> Vec<String> {
    let has_several_hosts = addresses.iter().any(|address| address.host() != addresses[0].host());
    let parts_in_name = |address: &Address| {
        let host = has_several_hosts.then(|| address.host().authority().to_owned());
        let starts_at_home = address.path_below_home() != address.url().path();
        let path = address.path_bytes();
        let folders = parts_of(&path).skip(usize::from(starts_at_home));
        Vec::from_iter(host.into_iter().chain(folders.map(Cow::into_owned)))
    };
    let paths = Vec::from_iter(addresses.iter().map(parts_in_name));
    let shared_with_first = |path: &Vec<String>| path.iter().zip(&paths[0]).take_while(|(a, b)| a == b).count();
    let shared = match derived_name {
        DerivedName::FileName => paths.iter().map(shared_with_first).min().unwrap_or_default(),
        DerivedName::WholePath => 0,
    };
    paths.iter().map(|path| path[shared..].join("/")).collect()
}

impl Location {
    /// The folders that a walk starts from.
    pub(crate) fn of_starts(addresses: Vec<Address>, derived_name: DerivedName) -> Vec<Self> {
        let prefixes = prefixes(&addresses, derived_name);
        let mut locations = Vec::new();
        for (number, (address, prefix)) in addresses.into_iter().zip(prefixes).enumerate() {
            // A web server is asked as the user has asked, and its answer shows where the folder is.
            let url = if address.scheme().is_http() { address.as_sent() } else { address.as_folder().as_sent() };
            let label = redact(&address.as_folder().as_sent()).into();
            let start = Arc::new(Start { address, number, label, prefix });
            locations.push(Self { start, url, path: String::new() });
        }
        locations
    }

    fn has_literal_urls(&self) -> bool {
        self.start.address.scheme() == Scheme::S3
    }

    /// How a name from a listing is written in a URL below this folder.
    pub(crate) fn spelling_of(&self, name: &[u8]) -> String {
        if self.has_literal_urls() {
            String::from_utf8_lossy(name).into()
        } else {
            percent_encode(name, ESCAPED).to_string()
        }
    }

    /// The entry of this folder whose URL ends in `spelling`.
    pub(crate) fn child(&self, spelling: &str) -> Self {
        let name =
            if self.has_literal_urls() { spelling.as_bytes().into() } else { Cow::from(percent_decode_str(spelling)) };
        let below = Vec::from_iter(parts_of(&name)).join("/");
        Self { start: self.start.clone(), url: format!("{}{spelling}", self.url), path: joined(&self.path, &below) }
    }

    /// The same entry, with the slash that a folder's URL ends in.
    pub(crate) fn to_folder(&self) -> Self {
        Self { url: format!("{}/", self.url), ..self.clone() }
    }

    /// How many folders below the start this folder is.
    pub(crate) fn depth(&self) -> usize {
        self.path.split_terminator('/').count()
    }

    /// Whether a server has put `..` into its path.
    pub(crate) fn leaves_tree(&self) -> bool {
        self.path.split('/').any(|part| part == "..")
    }

    /// Its name in the destination. A backslash or a colon in it is a mere letter, unlike in a list.
    pub(crate) fn name(&self) -> String {
        joined(&self.start.prefix, &self.path).replace(['\\', ':'], "_")
    }

    /// Whether it is a bucket's key that would be saved among haul's records. Other servers list that folder itself.
    pub(crate) fn is_key_in_state_folder(&self) -> bool {
        self.has_literal_urls() && self.name().split_once('/').is_some_and(|(top, _)| top == STATE_FOLDER)
    }

    /// Its URL, for a message.
    pub(crate) fn shown(&self) -> String {
        haul_core::text::excerpt(&redact(&self.url))
    }

    pub(crate) fn into_item(self, name: String) -> Item {
        let mut item = Item::new(self.url).named(name);
        item.place = Some(Place::without_line(self.start.label.clone()));
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(urls: &[&str], derived_name: DerivedName) -> Vec<Location> {
        Location::of_starts(urls.iter().map(|url| Address::parse(url).unwrap()).collect(), derived_name)
    }

    #[test]
    fn several_starts_keep_the_parts_in_which_they_differ() {
        let names = |urls: &[&str], derived| Vec::from_iter(starts(urls, derived).iter().map(Location::name));
        assert_eq!(names(&["http://a/pub/x/"], DerivedName::FileName), [""]);
        assert_eq!(names(&["http://a/pub/x%20y/"], DerivedName::WholePath), ["pub/x y"]);
        assert_eq!(names(&["http://a/pub/x/1/", "http://a/pub/y"], DerivedName::FileName), ["x/1", "y"]);
        assert_eq!(names(&["http://a/pub/", "ftp://b:99/pub/"], DerivedName::FileName), ["a/pub", "b_99/pub"]);
        assert_eq!(names(&["sftp://a/~/x", "sftp://a/~y/"], DerivedName::WholePath), ["x", "~y"]);
        assert_eq!(names(&["ftp://a/~/z"], DerivedName::WholePath), ["~/z"]);
    }

    #[test]
    fn a_listed_name_is_escaped_in_a_url_unless_that_is_a_buckets() {
        let child = |start: &str, name: &[u8]| {
            let folder = starts(&[start], DerivedName::FileName).remove(0);
            let child = folder.child(&folder.spelling_of(name));
            [child.url.clone(), child.name()]
        };
        assert_eq!(child("ftp://a/p", b"a %41?\\"), ["ftp://a/p/a%20%2541%3F%5C", "a %41?_"]);
        assert_eq!(child("ftp://a/p", b"caf\xe9"), ["ftp://a/p/caf%E9", "caf%E9"]);
        assert_eq!(child("s3://bucket/p", b"/a//b %41"), ["s3://bucket/p//a//b %41", "a/b %41"]);
    }
}
