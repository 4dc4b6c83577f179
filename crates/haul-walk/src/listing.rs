//! Makes a folder's entries of a reply, if the reply is about that folder.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufReader, Read, Seek, Write};
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::listing::{self, EntryKind};
use haul_core::text::excerpt;
use tempfile::SpooledTempFile;

use crate::lister::{Reply, new_spool};
use crate::location::Location;
use crate::page::{self, Page, SIGNATURE_WITHIN};

/// Entries are written to a spool in blocks of this size.
const BLOCK: usize = 16 << 10;

/// A folder that has been listed. It stays in memory until all of its subfolders have been.
pub(crate) struct ListedFolder {
    pub(crate) location: Location,
    /// A hash of its entries.
    pub(crate) fingerprint: u64,
    pub(crate) parent: Option<Arc<ListedFolder>>,
}

impl ListedFolder {
    /// The folders above it, nearest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |folder| folder.parent.as_deref())
    }

    /// The start that it is below, or that it is.
    pub(crate) fn top(&self) -> &Self {
        self.ancestors().last().unwrap_or(self)
    }
}

/// A folder's entries, or one page of them.
pub(crate) struct Listing {
    pub(crate) folder: Arc<ListedFolder>,
    /// Whether it is a web page that has no entries, and does not call itself a listing either.
    pub(crate) is_other_page: bool,
    entries: SpooledTempFile,
}

/// Why a reply gives no listing.
pub(crate) enum NoListing {
    Failed(Cause),
    /// It has come from another folder of the tree.
    Alias,
    /// A temporary file has failed, which ends the walk.
    Io(io::Error),
}

impl From<io::Error> for NoListing {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Failed(Cause::new(CauseKind::BadReply, error.to_string())),
            _ => Self::Io(error),
        }
    }
}

/// Collects entries, each with its name as the URL spells it.
struct EntryWriter {
    spool: SpooledTempFile,
    block: Vec<u8>,
    hasher: DefaultHasher,
    is_empty: bool,
}

impl EntryWriter {
    fn add(&mut self, kind: EntryKind, spelling: &[u8]) -> io::Result<()> {
        listing::encode(kind, spelling, &mut self.block);
        self.is_empty = false;
        if self.block.len() >= BLOCK { self.write_block() } else { Ok(()) }
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.hasher.write(&self.block);
        self.spool.write_all(&self.block)?;
        self.block.clear();
        Ok(())
    }
}

/// The path of the folder that the page at `address` stands for.
fn folder_of_page(address: &Address) -> String {
    let path = address.url().path();
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    let is_document = last.starts_with("index.") || last.ends_with(".html") || last.ends_with(".htm");
    if last.is_empty() || is_document { format!("{parent}/") } else { format!("{path}/") }
}

fn redirected(to: &Address, how: &str) -> NoListing {
    NoListing::Failed(Cause::new(CauseKind::BadReply, format!("it redirects {how}, to {}", excerpt(&to.to_string()))))
}

/// The URL that a start's entries are below. It follows a redirect on the same server. Files are asked for at that
/// server even if it sends everything on to a mirror, so that the mirror gets no login and may differ from run to run.
fn url_of_start(start: &Address, page: &Address) -> Result<String, NoListing> {
    let typed = folder_of_page(start);
    let found = folder_of_page(page);
    let is_same_server = page.host() == start.host() || page.is_upgrade_of(start);
    if is_same_server && page::path_below(&typed, &found).is_some_and(|below| !below.is_empty()) {
        return Err(redirected(page, "to a folder above it"));
    }
    // A login in the URL stays only with the URL's own scheme.
    let server = if is_same_server && !start.has_login() { page } else { start };
    let folder = server.follow(if is_same_server { found } else { typed }.as_bytes());
    Ok(folder.map_err(NoListing::Failed)?.as_sent())
}

/// Checks that a subfolder's page has come from that folder, or from the same folder of a mirror.
fn check_redirect(location: &Location, parent: &ListedFolder, page: &Address) -> Result<(), NoListing> {
    let asked = Address::parse(&location.url).map_err(NoListing::Failed)?;
    let found = folder_of_page(page);
    if page::path_below(&found, asked.url().path()) == Some("") {
        return Ok(());
    }
    let top = parent.top();
    if !page::is_same_site(page.url(), asked.url()) {
        let is_mirrored = found.ends_with(&location.url[top.location.url.len() - "/".len()..]);
        return if is_mirrored { Ok(()) } else { Err(redirected(page, "out of the tree")) };
    }
    let top = Address::parse(&top.location.url).map_err(NoListing::Failed)?;
    let is_in_tree = page::path_below(&found, top.url().path()).is_some();
    Err(if is_in_tree { NoListing::Alias } else { redirected(page, "out of the tree") })
}

/// Returns whether the page calls itself a listing.
fn read_page(mut reply: Reply, entries: &mut EntryWriter) -> io::Result<bool> {
    let mut start = Vec::new();
    Read::by_ref(&mut reply.body).take(SIGNATURE_WITHIN).read_to_end(&mut start)?;
    let page = Page {
        url: reply.address.url(),
        folder: &folder_of_page(&reply.address),
        content_type: reply.content_type.as_deref(),
        marks_its_folders: page::marks_its_folders(&start),
    };
    page.read(start.chain(reply.body), |kind, spelling| entries.add(kind, spelling.as_bytes()))?;
    Ok(page::is_directory_page(&start))
}

fn read_entries(reply: Reply, location: &Location, entries: &mut EntryWriter) -> io::Result<()> {
    for entry in listing::entries(BufReader::new(reply.body)) {
        let entry = entry?;
        match entry.kind {
            EntryKind::Unreadable | EntryKind::Continuation => entries.add(entry.kind, &entry.name)?,
            _ if matches!(&entry.name[..], b"" | b"." | b"..") => {}
            kind => entries.add(kind, location.spelling_of(&entry.name).as_bytes())?,
        }
    }
    Ok(())
}

impl Listing {
    pub(crate) fn of_reply(
        mut location: Location,
        parent: Option<Arc<ListedFolder>>,
        reply: Reply,
    ) -> Result<Self, NoListing> {
        if location.start.address.scheme().is_http() {
            match &parent {
                Some(parent) => check_redirect(&location, parent, &reply.address)?,
                None => location.url = url_of_start(&location.start.address, &reply.address)?,
            }
        }
        let mut writer =
            EntryWriter { spool: new_spool(), block: Vec::new(), hasher: DefaultHasher::new(), is_empty: true };
        let mut is_listing = true;
        if reply.address.scheme().is_http() {
            is_listing = read_page(reply, &mut writer)?;
        } else {
            read_entries(reply, &location, &mut writer)?;
        }
        writer.write_block()?;
        writer.spool.rewind()?;
        Ok(Self {
            folder: Arc::new(ListedFolder { location, fingerprint: writer.hasher.finish(), parent }),
            is_other_page: writer.is_empty && !is_listing,
            entries: writer.spool,
        })
    }

    /// Each entry's kind, with the end of its URL or else the text that the kind carries.
    pub(crate) fn into_entries(self) -> impl Iterator<Item = io::Result<(EntryKind, String)>> + Send {
        let entries = listing::entries(BufReader::new(self.entries));
        entries.map(|entry| entry.map(|entry| (entry.kind, String::from_utf8_lossy(&entry.name).into_owned())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_follows_a_redirect_on_its_own_server_but_not_upwards() {
        let cases = [
            ("http://a/pub", "http://a/pub/", Some("http://a/pub/")),
            ("http://a/pub/?C=M", "https://a/pub/?C=M", Some("https://a/pub/")),
            ("http://me:pw@a/latest/", "http://a/v2/index.html", Some("http://me:pw@a/v2/")),
            ("http://a/pub", "http://mirror/a/pub/", Some("http://a/pub/")),
            ("http://a/pub/gone/", "http://a/", None),
        ];
        for (start, page, expected) in cases {
            let url = url_of_start(&Address::parse(start).unwrap(), &Address::parse(page).unwrap());
            assert_eq!(url.ok().as_deref(), expected, "{start}");
        }
    }
}
