//! A download as clients see it. Numbers and Booleans are strings there.

use std::time::Instant;

use haul_core::name::SafeName;
use serde_json::{Map, Value, json};

use crate::download::{Download, FileState, Run, Stage, Status};
use crate::error_code::REMOVED;
use crate::folders::join;
use crate::plan::without_login;

/// haul has no pieces. Clients draw them, so a file is shown in aria2's, or in larger ones if there would be too many.
const SHORTEST_PIECE: u64 = 1 << 20;
const MOST_PIECES: u64 = 4096;

pub(super) struct View<'a> {
    download: &'a Download,
    dir: &'a str,
    file: Option<FileState>,
}

fn piece_length(length: u64) -> u64 {
    length.div_ceil(MOST_PIECES).next_power_of_two().max(SHORTEST_PIECE)
}

/// A bit for each piece that is whole, in hex. The highest bit is the first piece.
fn bitfield(file: &FileState) -> String {
    let piece = piece_length(file.length);
    let pieces = file.length.div_ceil(piece);
    let mut bytes = vec![0_u8; pieces.div_ceil(8) as usize];
    for range in &file.written {
        let end = if range.end >= file.length { pieces } else { range.end / piece };
        for index in range.start.div_ceil(piece)..end {
            bytes[index as usize / 8] |= 0x80 >> (index % 8);
        }
    }
    hex::encode(bytes)
}

fn text(value: impl ToString) -> Option<Value> {
    Some(value.to_string().into())
}

impl<'a> View<'a> {
    pub(super) fn new(download: &'a Download, usual_dir: &'a str) -> Self {
        Self { download, dir: download.options.get("dir").unwrap_or(usual_dir), file: download.file_now() }
    }

    fn length(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.length)
    }

    fn completed(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.completed)
    }

    /// Its run, if it is active and using the network.
    fn live_run(&self) -> Option<&Run> {
        let is_active = self.download.status == Status::Active;
        self.download.run.as_deref().filter(|run| is_active && run.stage == Stage::Fetching)
    }

    fn speed(&self) -> u64 {
        self.live_run().map_or(0, |run| run.keyed.bandwidth.speed(Instant::now()))
    }

    fn connections(&self) -> u32 {
        // Before its first reply a download has one request.
        self.live_run().map_or(0, |run| run.keyed.watch.progress().map_or(1, |progress| progress.connections))
    }

    fn path(&self) -> String {
        if let Some(file) = self.file.as_ref().filter(|file| !file.path.is_empty()) {
            return file.path.clone();
        }
        let name = self.download.options.get("out").and_then(|out| SafeName::from_list(out).ok());
        name.map(|name| join(self.dir, name.as_str())).unwrap_or_default()
    }

    fn error_code(&self) -> Option<u8> {
        match self.download.status {
            Status::Complete => Some(0),
            Status::Removed => Some(REMOVED),
            _ => self.download.error.as_ref().map(|error| error.code),
        }
    }

    pub(super) fn uris(&self) -> Value {
        let has_started = self.file.is_some() || !self.download.status.is_queued();
        let status = if has_started { "used" } else { "waiting" };
        self.download.uris.iter().map(|uri| json!({ "status": status, "uri": uri })).collect()
    }

    pub(super) fn files(&self) -> Value {
        let mut file = json!({
            "completedLength": self.completed().to_string(),
            "index": "1",
            "length": self.length().to_string(),
            "path": self.path(),
            "selected": "true",
        });
        file["uris"] = self.uris();
        Value::Array(vec![file])
    }

    /// One server stands for all connections.
    pub(super) fn servers(&self) -> Value {
        let address = self.live_run().and_then(|run| run.keyed.watch.progress()?.address);
        let servers = address.zip(self.download.uris.first()).map(|(address, uri)| {
            json!({ "currentUri": without_login(&address), "downloadSpeed": self.speed().to_string(), "uri": uri })
        });
        json!([{ "index": "1", "servers": Vec::from_iter(servers) }])
    }

    /// The fields with these `keys`, or all if there are none.
    pub(super) fn status(&self, keys: &[String]) -> Map<String, Value> {
        let download = self.download;
        let message = || download.error.as_ref().map_or("", |error| &error.message);
        let followers = || download.followed_by.iter().map(ToString::to_string).collect();
        let fields: [(&str, &dyn Fn() -> Option<Value>); _] = [
            ("bitfield", &|| text(bitfield(self.file.as_ref().filter(|file| file.length > 0)?))),
            ("completedLength", &|| text(self.completed())),
            ("connections", &|| text(self.connections())),
            ("dir", &|| text(self.dir)),
            ("downloadSpeed", &|| text(self.speed())),
            ("errorCode", &|| text(self.error_code()?)),
            ("errorMessage", &|| self.error_code().and(text(message()))),
            ("files", &|| Some(self.files())),
            ("followedBy", &|| (!download.followed_by.is_empty()).then(followers)),
            ("following", &|| text(download.following?)),
            ("gid", &|| text(download.gid())),
            ("numPieces", &|| text(self.length().div_ceil(piece_length(self.length())))),
            ("pieceLength", &|| text(piece_length(self.length()))),
            ("status", &|| serde_json::to_value(download.status).ok()),
            ("totalLength", &|| text(self.length())),
            ("uploadLength", &|| text(0)),
            ("uploadSpeed", &|| text(0)),
        ];
        let wanted = fields.into_iter().filter(|(key, _)| keys.is_empty() || keys.iter().any(|wanted| wanted == key));
        wanted.filter_map(|(key, value)| Some((key.to_owned(), value()?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = SHORTEST_PIECE;

    #[test]
    fn only_whole_pieces_have_their_bits() {
        let written = vec![0..MIB + 1, 2 * MIB - 1..4 * MIB, 8 * MIB..8 * MIB + 5];
        assert_eq!(bitfield(&FileState { length: 8 * MIB + 5, written, ..FileState::default() }), "b080");
    }

    #[test]
    fn a_huge_file_has_large_pieces() {
        assert_eq!([piece_length(0), piece_length(4096 * MIB), piece_length(4097 * MIB)], [MIB, MIB, 2 * MIB]);
    }
}
