//! New downloads: from URIs, and from a Metalink.

use std::io::Read;

use haul_core::address::Address;
use haul_core::text::grouped;
use haul_engine::Item;
use haul_lists::{Format, Input, ListSource};

use super::state::Queue;
use crate::download::{Download, Status};
use crate::error::{Error, Refusal, refuse};
use crate::gid::{Gid, Key};
use crate::options::{Changes, Options, bad_value};
use crate::plan::route_of;

/// All downloads are in memory, where this many take about half a GiB. docs/daemon.md gives it as a limit.
const MOST_DOWNLOADS: usize = 1_000_000;
/// Far more mirrors than any file has. docs/daemon.md gives it as a limit.
pub(super) const MOST_URIS: usize = 1024;
pub(crate) const NO_TORRENTS: &str = "haul does not download torrents";

pub(crate) fn is_metalink(path: &str) -> bool {
    [".meta4", ".metalink"].iter().any(|extension| path.ends_with(extension))
}

fn is_torrent(address: &Address) -> bool {
    address.url().path().to_ascii_lowercase().ends_with(".torrent")
}

/// The URIs that haul can fetch. As in aria2, others are left out while there is one.
fn usable_uris(uris: Vec<String>, options: &Options) -> Result<Vec<String>, Refusal> {
    if uris.len() > MOST_URIS {
        return refuse(format!("A download may have at most {} URIs.", grouped(MOST_URIS as u64)));
    }
    let mut refusal = "URI is not provided.".to_owned();
    let mut usable = Vec::with_capacity(uris.len());
    for uri in uris {
        let uri = uri.trim();
        match Address::parse(uri) {
            Ok(address) if is_torrent(&address) && options.is_on("follow-torrent") => {
                return refuse(format!(
                    "{NO_TORRENTS}; to save the .torrent file itself, set follow-torrent to false."
                ));
            }
            Ok(_) => usable.push(uri.to_owned()),
            Err(_) if uri.starts_with("magnet:") || uri.ends_with(".torrent") => refusal = format!("{NO_TORRENTS}."),
            Err(cause) => refusal = format!("No URI to download: {cause}."),
        }
    }
    if usable.is_empty() { refuse(refusal) } else { Ok(usable) }
}

impl Queue {
    /// Checks what only this machine can tell of a download's options, and puts `dir` as clients will see it.
    pub(super) fn settle_options(&mut self, download: &mut Download) -> Result<(), Refusal> {
        self.folders.settle(&mut download.options)?;
        self.jobs.route(route_of(download)).map(drop).map_err(|error| Refusal(error.to_string()))
    }

    fn check_room(&self, count: usize) -> Result<(), Refusal> {
        if self.downloads.len() + count > MOST_DOWNLOADS {
            return refuse(format!("The queue holds at most {} downloads.", grouped(MOST_DOWNLOADS as u64)));
        }
        Ok(())
    }

    fn insert(&mut self, mut download: Download, position: Option<usize>) -> Gid {
        if download.options.is_on("pause") {
            download.status = Status::Paused;
        }
        download.options.set("pause", "");
        let gid = download.gid();
        self.downloads.add(download, position);
        gid
    }

    pub(crate) fn add_uris(
        &mut self,
        uris: Vec<String>,
        mut own: Changes,
        position: Option<usize>,
    ) -> Result<Gid, Refusal> {
        self.check_room(1)?;
        let chosen_gid = own.take("gid").map(|gid| Gid::parse(&gid)).transpose()?;
        let options = self.global.for_download(&own);
        let mut download = Download::new(usable_uris(uris, &options)?, options);
        if let Some(gid) = chosen_gid {
            download.key = Key::new(gid);
        }
        if self.downloads.contains(download.gid()) {
            return refuse(format!("GID {} is not unique.", download.gid()));
        }
        self.settle_options(&mut download)?;
        Ok(self.insert(download, position))
    }

    /// Whether the entry of a session file with this hash was taken over at an earlier start.
    pub(crate) fn has_imported(&self, hash: &blake3::Hash) -> Result<bool, Error> {
        self.store.has_imported(hash)
    }

    pub(crate) fn mark_imported(&mut self, hash: blake3::Hash) {
        self.pending.imported.push(hash);
    }

    pub(crate) fn add_metalink(
        &mut self,
        xml: impl Read + Send + 'static,
        mut own: Changes,
        position: Option<usize>,
    ) -> Result<Vec<Gid>, Refusal> {
        if own.take("gid").is_some() {
            return bad_value("gid", "each file of a Metalink needs its own");
        }
        self.add_files_of_metalink(xml, &self.global.for_download(&own), None, position)
    }

    /// Adds all of its files, or none. `parent` is the download that has brought it.
    pub(super) fn add_files_of_metalink(
        &mut self,
        xml: impl Read + Send + 'static,
        options: &Options,
        parent: Option<Gid>,
        position: Option<usize>,
    ) -> Result<Vec<Gid>, Refusal> {
        let unreadable = |error| Refusal(format!("Could not read {error}."));
        let source = ListSource { format: Some(Format::Metalink), ..ListSource::new("the Metalink") };
        let items = haul_lists::read_items(&source, Input::Stream(Box::new(xml)), &haul_lists::Options::default());
        let mut downloads = Vec::new();
        for item in items.map_err(unreadable)? {
            self.check_room(downloads.len() + 1)?;
            let download = self.file_of_metalink(item.map_err(unreadable)?, options.clone())?;
            downloads.push(Download { following: parent, ..download });
        }
        let position_of = |index: usize| position.map(|first| first.saturating_add(index));
        Ok(downloads.into_iter().enumerate().map(|(index, file)| self.insert(file, position_of(index))).collect())
    }

    fn file_of_metalink(&mut self, item: Item, mut options: Options) -> Result<Download, Refusal> {
        if let (Some(problem), Some(place)) = (&item.problem, &item.place) {
            return refuse(format!("Could not use {place}: {problem}."));
        }
        options.set("out", item.name.as_deref().unwrap_or_default());
        let checksum = item.checksum.map(|checksum| checksum.to_string().replacen(':', "=", 1));
        options.set("checksum", &checksum.unwrap_or_default());
        // The Metalink has asked for the file itself, and could otherwise name itself without end.
        options.set("follow-metalink", "false");
        options.set("follow-torrent", "false");
        let uris = usable_uris(std::iter::once(item.url).chain(item.mirrors).collect(), &options)?;
        let mut download = Download { size: item.size, ..Download::new(uris, options) };
        self.settle_options(&mut download)?;
        Ok(download)
    }
}
