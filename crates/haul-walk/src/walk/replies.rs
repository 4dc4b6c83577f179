//! What becomes of each reply: its entries are read, it waits for one more request, or its folder fails.

use std::io;

use haul_core::address::Address;
use haul_core::listing::ListingRequest;
use haul_engine::{Cause, CauseKind};

use super::{FolderRequest, LINKED_FOLDER, RobotsState, Stop, Task, Walk, is_on_web};
use crate::lister::Reply;
use crate::listing::{Listing, NoListing};
use crate::location::Location;
use crate::loops;
use crate::pending::Subfolder;
use crate::robots::{ROBOTS_PATH, Robots};

impl Walk {
    pub(super) fn handle_reply(&mut self, task: Task, reply: Result<Reply, Cause>) -> Result<(), Stop> {
        let read = |FolderRequest { location, parent }, reply: Result<Reply, Cause>| {
            Listing::of_reply(location, parent, reply.map_err(NoListing::Failed)?)
        };
        match task {
            Task::Folder(request) => {
                let location = request.location.clone();
                match read(request, reply) {
                    Ok(listing) => self.handle_listing(listing)?,
                    Err(NoListing::Failed(cause)) => self.findings.add_failed_folder(location, &cause)?,
                    Err(NoListing::Alias) => self.findings.add_skipped(&location, "redirects within the tree")?,
                    Err(NoListing::Io(error)) => return Err(error.into()),
                }
            }
            Task::Link(Subfolder { location, parent, .. }) => {
                match read(FolderRequest { location: location.to_folder(), parent: Some(parent) }, reply) {
                    // Some sites answer any URL with a page, so only one with entries shows a folder.
                    Ok(listing) if !is_on_web(&location) || !listing.is_other_page => {
                        self.handle_linked_folder(listing)?
                    }
                    Err(NoListing::Io(error)) => return Err(error.into()),
                    _ => self.handle_linked_file(location)?,
                }
            }
            Task::LoopProbe(listing, probe) => match read(probe, reply) {
                Ok(probe) if probe.folder.fingerprint == listing.folder.fingerprint => {
                    self.findings.add_skipped(&listing.folder.location, "leads back to a folder above it")?;
                }
                Err(NoListing::Io(error)) => return Err(error.into()),
                _ => self.ready.push_back(listing),
            },
            Task::Robots(host) => {
                let known = RobotsState::Known(Robots::of_reply(reply.map(|reply| reply.body)));
                if let Some(RobotsState::Awaited(listings)) = self.robots.insert(host, known) {
                    self.awaiting_robots -= listings.len();
                    listings.into_iter().try_for_each(|listing| self.handle_start_page(listing))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn handle_linked_file(&mut self, file: Location) -> io::Result<()> {
        self.link_counts[file.start.number].files += 1;
        // It may be a folder after all, whose listing has failed or was never asked for.
        self.findings.mark_unseen(&file, "its folder could not be listed")?;
        self.findings.add_linked_file(file)
    }

    fn handle_linked_folder(&mut self, listing: Listing) -> Result<(), Stop> {
        let location = &listing.folder.location;
        self.link_counts[location.start.number].folders += 1;
        if !self.findings.options.filter.wants_folder(&location.path) {
            Ok(self.findings.add_filtered(location)?)
        } else if !is_on_web(location) {
            Ok(self.findings.add_skipped(location, LINKED_FOLDER)?)
        } else {
            self.handle_listing(listing)
        }
    }

    fn handle_listing(&mut self, listing: Listing) -> Result<(), Stop> {
        let folder = listing.folder.clone();
        let location = &folder.location;
        if listing.is_other_page && folder.parent.is_none() {
            let cause = Cause::new(CauseKind::BadReply, "its page has no links to anything below it");
            self.findings.add_failed_folder(location.clone(), &cause)?;
        } else if listing.is_other_page {
            self.findings.add_skipped(location, "has a page without links to anything below it")?;
        } else if folder.parent.is_none() && is_on_web(location) && self.findings.options.obeys_robots {
            self.handle_start_page(listing)?;
        } else if let Some(url) = loops::probe_url(&folder) {
            let probe =
                FolderRequest { location: Location { url: url.clone(), ..location.clone() }, parent: Some(folder) };
            self.lister.list(&url, ListingRequest::default(), Task::LoopProbe(listing, probe))?;
        } else {
            self.ready.push_back(listing);
        }
        Ok(())
    }

    /// The user has named a start, so `robots.txt` has a say only about what its page links to.
    fn handle_start_page(&mut self, listing: Listing) -> Result<(), Stop> {
        let location = listing.folder.location.clone();
        let host = location.start.address.host();
        match self.robots.get_mut(host) {
            Some(RobotsState::Known(Ok(_))) => self.ready.push_back(listing),
            Some(RobotsState::Known(Err(cause))) => self.findings.add_failed_folder(location, cause)?,
            Some(RobotsState::Awaited(listings)) => {
                listings.push(listing);
                self.awaiting_robots += 1;
            }
            None => match Address::parse(&location.url).and_then(|page| page.follow(ROBOTS_PATH.as_bytes())) {
                Ok(robots) => {
                    self.robots.insert(host.clone(), RobotsState::Awaited(vec![listing]));
                    self.awaiting_robots += 1;
                    self.lister.fetch(&robots.as_sent(), Task::Robots(host.clone()))?;
                }
                Err(cause) => self.findings.add_failed_folder(location, &cause)?,
            },
        }
        Ok(())
    }
}
