//! A folder's entries as the body of a reply, in one encoding for every protocol.
//!
//! An entry is a line: a letter for its kind, and its percent-encoded name. Nothing is stored in this encoding.

use std::io::{self, BufRead};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

pub use crate::request::ListingRequest;
use crate::request::{ContentHead, ReplyHead, ReplyKind};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// What an entry of a listing is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A file, or a link that is known to lead to one.
    File,
    /// A folder.
    Folder,
    /// A symbolic link that may lead to a file or a folder.
    Link,
    /// A symbolic link that is known to lead to a folder.
    LinkedFolder,
    /// A device, a socket, a pipe, or a link that leads nowhere.
    Special,
    /// A line of the server's listing that cannot be parsed. The name is that line.
    Unreadable,
    /// More entries follow on another page. The name is the token to ask for it with.
    Continuation,
}

const LETTERS: [(EntryKind, u8); 7] = [
    (EntryKind::File, b'f'),
    (EntryKind::Folder, b'd'),
    (EntryKind::Link, b'l'),
    (EntryKind::LinkedFolder, b'L'),
    (EntryKind::Special, b's'),
    (EntryKind::Unreadable, b'?'),
    (EntryKind::Continuation, b'+'),
];

/// One entry of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListingEntry {
    /// What it is.
    pub kind: EntryKind,
    /// Its path below the listed folder, in the server's own bytes. It has not been made safe.
    pub name: Vec<u8>,
}

/// The head of a reply whose body is a listing.
pub fn head() -> ReplyHead {
    ReplyKind::Content(ContentHead::default()).into()
}

/// Appends an entry to the body of a listing.
pub fn encode(kind: EntryKind, name: &[u8], body: &mut Vec<u8>) {
    let (_, letter) = LETTERS.into_iter().find(|(known, _)| *known == kind).expect("every kind has a letter");
    body.push(letter);
    for piece in percent_encode(name, ESCAPED) {
        body.extend_from_slice(piece.as_bytes());
    }
    body.push(b'\n');
}

/// The entries in the body of a listing.
pub fn entries(body: impl BufRead) -> impl Iterator<Item = io::Result<ListingEntry>> {
    body.split(b'\n').map(|line| {
        let line = line?;
        let known = LETTERS.into_iter().find(|(_, letter)| line.first() == Some(letter));
        let (kind, _) = known.ok_or(io::ErrorKind::InvalidData)?;
        Ok(ListingEntry { kind, name: percent_decode(&line[1..]).collect() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_whatever_their_names_hold() {
        let name = b"a\n%41 \xff/b";
        let mut body = Vec::new();
        for (kind, _) in LETTERS {
            encode(kind, name, &mut body);
        }
        let read: Vec<_> = entries(&body[..]).map(Result::unwrap).collect();
        assert_eq!(read, LETTERS.map(|(kind, _)| ListingEntry { kind, name: name.to_vec() }));
    }
}
