//! What becomes of each entry of a listing: it is fetched, listed in turn, left out or failed.

use std::io;
use std::sync::Arc;

use haul_core::listing::{EntryKind, ListingRequest};
use haul_core::name::STATE_FOLDER;
use haul_core::text::excerpt;
use haul_engine::{Cause, CauseKind};

use super::{FolderRequest, LINKED_FOLDER, OpenListing, RobotsState, Stop, Walk, is_on_web};
use crate::findings::HOLDS_RECORDS;
use crate::listing::ListedFolder;
use crate::location::Location;

impl Walk {
    fn is_disallowed(&self, entry: &Location) -> bool {
        let Some(RobotsState::Known(Ok(robots))) = self.robots.get(entry.start.address.host()) else { return false };
        !robots.allows(&entry.url)
    }

    pub(super) fn handle_entry(&mut self, open: &mut OpenListing, kind: EntryKind, text: &str) -> Result<(), Stop> {
        let folder = &open.folder;
        match kind {
            EntryKind::Continuation if self.last_tokens.get(&folder.location.url).is_some_and(|last| last == text) => {
                let cause = Cause::new(CauseKind::BadReply, "the server sends one page of it over and over");
                self.findings.add_failed_folder(folder.location.clone(), &cause)?;
            }
            EntryKind::Continuation => {
                self.last_tokens.insert(folder.location.url.clone(), text.into());
                let request = FolderRequest { location: folder.location.clone(), parent: folder.parent.clone() };
                self.list(request, ListingRequest { continuation: Some(text.into()), ..ListingRequest::default() })?;
            }
            EntryKind::Unreadable if open.has_failed => {}
            EntryKind::Unreadable => {
                open.has_failed = true;
                let why = format!("a line of its listing is not understood: {}", excerpt(text));
                self.findings.add_failed_folder(folder.location.clone(), &Cause::new(CauseKind::BadReply, why))?;
            }
            _ => self.handle_child(folder, kind, text)?,
        }
        Ok(())
    }

    fn handle_child(&mut self, folder: &Arc<ListedFolder>, kind: EntryKind, spelling: &str) -> io::Result<()> {
        let entry = folder.location.child(spelling);
        let filter = &self.findings.options.filter;
        let is_wanted = match kind {
            EntryKind::Folder | EntryKind::LinkedFolder => filter.wants_folder(&entry.path),
            EntryKind::Link => filter.wants_folder(&entry.path) || filter.wants_file(&entry.path),
            _ => filter.wants_file(&entry.path),
        };
        if kind == EntryKind::Folder {
            self.findings.check_globs(&entry.path);
        } else if spelling.contains('/') {
            // A bucket lists no folders, so they show only in its keys.
            entry.path.match_indices('/').for_each(|(slash, _)| self.findings.check_globs(&entry.path[..slash]));
        }
        if entry.path == folder.location.path {
            // A name of nothing but slashes and dots is the folder itself.
            return Ok(());
        }
        if !is_wanted {
            return self.findings.add_filtered(&entry);
        }
        if entry.leaves_tree() {
            self.findings.add_escaping(entry);
            return Ok(());
        }
        if kind != EntryKind::Folder && self.is_disallowed(&entry) {
            return self.findings.add_hidden(&entry);
        }
        match kind {
            EntryKind::File if entry.is_key_in_state_folder() => {
                self.findings.add_state_file(&entry);
                Ok(())
            }
            EntryKind::File => {
                self.findings.add_file(entry);
                Ok(())
            }
            EntryKind::LinkedFolder => self.findings.add_skipped(&entry, LINKED_FOLDER),
            EntryKind::Special => self.findings.add_skipped(&entry, "is neither a file nor a folder"),
            _ if self.is_disallowed(&entry.to_folder()) => self.findings.add_hidden(&entry.to_folder()),
            _ if entry.name() == STATE_FOLDER => self.findings.add_skipped(&entry, HOLDS_RECORDS),
            _ if is_on_web(&entry) && !self.is_first_link_to(&entry)? => Ok(()),
            _ => self.pending.push(folder, kind, spelling),
        }
    }

    fn is_first_link_to(&mut self, folder: &Location) -> io::Result<bool> {
        let key = format!("{} {}", folder.start.number, folder.path);
        let is_first = self.linked.get(&key)?.is_empty();
        if is_first {
            self.linked.insert(&key, [])?;
        }
        Ok(is_first)
    }
}
