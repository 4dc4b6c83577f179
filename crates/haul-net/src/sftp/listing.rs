//! Lists a folder, a few pages ahead of what has been passed on.

use std::collections::VecDeque;

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::listing::{self, EntryKind};

use super::channel::{Handle, PendingReply, Reply};
use super::packet::{FileType, Request};
use super::pool::Lease;

/// A small folder takes one page and the end, which then come in the same round trip.
const FIRST_PAGES_AHEAD: usize = 2;
/// A page of OpenSSH's has 100 entries.
const MOST_PAGES_AHEAD: usize = 32;

pub(super) struct FolderReader {
    handle: Handle,
    lease: Lease,
    /// With a slash at its end.
    path: Vec<u8>,
    pages: VecDeque<PendingReply>,
    pages_ahead: usize,
    has_ended: bool,
}

impl FolderReader {
    pub(super) async fn open(lease: Lease, path: &[u8]) -> Result<Self, Cause> {
        let handle = match lease.connection.channel.send(Request::OpenFolder { path }).await? {
            Reply::Handle(handle) => handle,
            other => return Err(other.into_cause()),
        };
        let path = [path.strip_suffix(b"/").unwrap_or(path), b"/"].concat();
        Ok(Self { handle, lease, path, pages: VecDeque::new(), pages_ahead: FIRST_PAGES_AHEAD, has_ended: false })
    }

    /// The entries of the next page, or none at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Cause> {
        let channel = &self.lease.connection.channel;
        while !self.has_ended && self.pages.len() < self.pages_ahead {
            self.pages.push_back(channel.send(Request::ReadFolder { handle: &self.handle.bytes }));
        }
        let names = loop {
            let Some(page) = self.pages.pop_front() else { return Ok(None) };
            match page.await? {
                Reply::Names(names) if !names.is_empty() => break names,
                Reply::Names(_) | Reply::End => self.has_ended = true,
                // Some servers refuse to read on after the end.
                _ if self.has_ended => {}
                other => return Err(other.into_cause()),
            }
        };
        self.pages_ahead = (self.pages_ahead + 1).min(MOST_PAGES_AHEAD);

        let mut entries = Vec::new();
        let mut links = Vec::new();
        for (name, attributes) in names {
            match attributes.file_type {
                Some(FileType::File) => listing::encode(EntryKind::File, &name, &mut entries),
                Some(FileType::Folder) => listing::encode(EntryKind::Folder, &name, &mut entries),
                Some(FileType::Special) => listing::encode(EntryKind::Special, &name, &mut entries),
                Some(FileType::Link) => {
                    links.push((channel.send(Request::Stat { path: &[&self.path[..], &name[..]].concat() }), name));
                }
                None => listing::encode(EntryKind::Link, &name, &mut entries),
            }
        }
        for (target, name) in links {
            listing::encode(kind_of_link(target.await?), &name, &mut entries);
        }
        Ok(Some(entries.into()))
    }
}

fn kind_of_link(target: Reply) -> EntryKind {
    match target {
        Reply::Attributes(target) => match target.file_type {
            Some(FileType::File) => EntryKind::File,
            Some(FileType::Folder) => EntryKind::LinkedFolder,
            Some(FileType::Special) => EntryKind::Special,
            Some(FileType::Link) | None => EntryKind::Link,
        },
        // The link dangles, or leads in a circle.
        Reply::Refused(cause) if cause.kind() == CauseKind::NotFound => EntryKind::Special,
        _ => EntryKind::Link,
    }
}
