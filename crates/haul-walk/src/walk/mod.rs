//! The state of a walk, and what it lists next.

mod entries;
mod replies;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use haul_core::address::{Address, Host, redact_for_log};
use haul_core::listing::{EntryKind, ListingRequest};
use haul_engine::internals::SpillMap;
use haul_engine::{Cause, CauseKind, Downloader, Error, Item, JobBuilder};
use tracing::debug;

use crate::findings::Findings;
use crate::lister::Lister;
use crate::listing::{ListedFolder, Listing};
use crate::location::Location;
use crate::options::{MAX_DEPTH, WalkOptions};
use crate::pending::{PendingFolders, Subfolder};
use crate::robots::Robots;

/// The listings that are asked for or unread at a time. It is several times a host's usual limit, so that they keep the
/// host busy when few files do.
const MOST_LISTINGS: usize = 128;
/// A folder of the start is taken to be endless once this many folders below it were too deep. Chosen, not measured.
const MOST_TOO_DEEP: u32 = 8;
/// When this many links without a slash were files and none was a folder, a site is taken to give its folders their
/// slashes, which spares a request for each further such link. Chosen, not measured.
const LINKS_TO_TRUST_SITE: u32 = 64;
const LINKED_FOLDER: &str = "is a link to a folder";

/// A folder whose listing has been asked for.
struct FolderRequest {
    location: Location,
    parent: Option<Arc<ListedFolder>>,
}

/// What a request in flight is for.
enum Task {
    Folder(FolderRequest),
    /// Finds out whether an entry is a file or a folder.
    Link(Subfolder),
    /// Finds out whether this listing is that of a loop.
    LoopProbe(Listing, FolderRequest),
    Robots(Host),
}

enum RobotsState {
    /// The listings of the starts that wait for the rules.
    Awaited(Vec<Listing>),
    Known(Result<Robots, Cause>),
}

/// The listing whose entries are being handed out.
struct OpenListing {
    folder: Arc<ListedFolder>,
    entries: Box<dyn Iterator<Item = io::Result<(EntryKind, String)>> + Send>,
    has_failed: bool,
}

/// What the links without a slash on one start's pages have turned out to be.
#[derive(Clone, Copy, Default)]
struct LinkCounts {
    files: u32,
    folders: u32,
}

/// The items of the files below some folders, as they are found. A folder that cannot be listed is an item that fails.
///
/// Reading it blocks while listings are on their way. Dropping it cancels them.
pub struct Walk {
    lister: Lister<Task>,
    findings: Findings,
    starts: std::vec::IntoIter<Location>,
    pending: PendingFolders,
    ready: VecDeque<Listing>,
    open: Option<OpenListing>,
    robots: HashMap<Host, RobotsState>,
    /// How many listings wait in `robots`.
    awaiting_robots: usize,
    /// The folders that pages have linked to, since several pages may link to one.
    linked: SpillMap<0>,
    /// By the number of the start.
    link_counts: Vec<LinkCounts>,
    /// How many folders were too deep, by [`branch_of`].
    too_deep: HashMap<String, u32>,
    /// By the URL of each folder that comes in pages, the token of its latest.
    last_tokens: HashMap<String, String>,
    has_ended: bool,
}

/// Identifies the folder of the start that an entry is in.
fn branch_of(location: &Location) -> String {
    format!("{} {}", location.start.number, location.path.split('/').next().unwrap_or_default())
}

fn is_on_web(location: &Location) -> bool {
    location.start.address.scheme().is_http()
}

impl Walk {
    /// Starts to walk the folders at `starts`. `authorize` gives the job of the listings its headers and logins.
    pub fn start(
        downloader: &Downloader,
        authorize: impl FnOnce(JobBuilder) -> JobBuilder,
        starts: Vec<Address>,
        options: WalkOptions,
    ) -> Result<Self, Error> {
        Ok(Self {
            lister: Lister::start(downloader, authorize)?,
            link_counts: vec![LinkCounts::default(); starts.len()],
            starts: Location::of_starts(starts, options.derived_name).into_iter(),
            findings: Findings::new(options),
            pending: PendingFolders::new(),
            ready: VecDeque::new(),
            open: None,
            robots: HashMap::new(),
            awaiting_robots: 0,
            linked: SpillMap::default(),
            too_deep: HashMap::new(),
            last_tokens: HashMap::new(),
            has_ended: false,
        })
    }

    fn has_room_for_listing(&self) -> bool {
        self.lister.in_flight() + self.awaiting_robots < MOST_LISTINGS
    }

    /// Does the next thing that there is to do.
    fn step(&mut self) -> Result<(), Stop> {
        if let Some(mut open) = self.open.take() {
            if let Some((kind, text)) = open.entries.next().transpose()? {
                self.handle_entry(&mut open, kind, &text)?;
                self.open = Some(open);
            }
        } else if let Some(listing) = self.ready.pop_front() {
            let folder = listing.folder.clone();
            self.open = Some(OpenListing { folder, entries: Box::new(listing.into_entries()), has_failed: false });
        } else if self.has_room_for_listing()
            && let Some(subfolder) = self.pending.pop()?
        {
            self.list_subfolder(subfolder)?;
        } else if self.has_room_for_listing()
            && let Some(location) = self.starts.next()
        {
            self.list(FolderRequest { location, parent: None }, ListingRequest::default())?;
        } else if self.lister.in_flight() > 0 {
            let (task, reply) = self.lister.next_reply()?;
            self.handle_reply(task, reply)?;
        } else {
            self.has_ended = true;
            self.findings.finish()?;
        }
        Ok(())
    }

    fn list(&mut self, folder: FolderRequest, mut page: ListingRequest) -> Result<(), Stop> {
        // Pruning must see all keys, since `a//b` is saved in the same folder as `a/b`.
        page.is_shallow = self.findings.options.filter.depth == Some(1) && self.findings.options.unseen.is_none();
        debug!(url = %redact_for_log(&folder.location.url), "listing a folder");
        Ok(self.lister.list(&folder.location.url.clone(), page, Task::Folder(folder))?)
    }

    fn list_subfolder(&mut self, subfolder: Subfolder) -> Result<(), Stop> {
        let folder = subfolder.location.to_folder();
        if folder.depth() > MAX_DEPTH {
            return Ok(self.fail_too_deep(folder, &subfolder.parent)?);
        }
        if self.too_deep.get(&branch_of(&folder)).is_some_and(|&count| count >= MOST_TOO_DEEP) {
            return Ok(());
        }
        if subfolder.kind == EntryKind::Folder {
            return self
                .list(FolderRequest { location: folder, parent: Some(subfolder.parent) }, ListingRequest::default());
        }
        let links = self.link_counts[folder.start.number];
        if is_on_web(&folder) && links.folders == 0 && links.files >= LINKS_TO_TRUST_SITE {
            self.findings.warn_of_unchecked_link(&subfolder.location);
            return Ok(self.handle_linked_file(subfolder.location)?);
        }
        Ok(self.lister.list(&folder.url, ListingRequest::default(), Task::Link(subfolder))?)
    }

    /// A tree that forks on its way down would have such folders without end, so a few give up their whole branch.
    fn fail_too_deep(&mut self, folder: Location, parent: &ListedFolder) -> io::Result<()> {
        let count = self.too_deep.entry(branch_of(&folder)).or_default();
        *count = count.saturating_add(1);
        if *count < MOST_TOO_DEEP {
            let why = format!("it is more than {MAX_DEPTH} folders deep");
            self.findings.add_failed_folder(folder, &Cause::new(CauseKind::BadReply, why))
        } else if *count == MOST_TOO_DEEP {
            let why = format!("it seems to have no end, with many folders more than {MAX_DEPTH} deep");
            let top = parent.top();
            let below_top = &folder.url[top.location.url.len()..];
            let branch = top.location.child(below_top.split('/').next().unwrap_or_default());
            self.findings.add_failed_folder(branch.to_folder(), &Cause::new(CauseKind::BadReply, why))
        } else {
            Ok(())
        }
    }
}

/// What ends a walk early. The only files that a walk touches are temporary ones.
struct Stop(Error);

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self(Error::temporary_file(error))
    }
}

impl Iterator for Walk {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(item) = self.findings.next_item() {
                return Some(Ok(item));
            }
            if self.has_ended {
                return None;
            }
            if let Err(Stop(error)) = self.step() {
                self.has_ended = true;
                return Some(Err(error));
            }
        }
    }
}
