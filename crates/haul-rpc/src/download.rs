//! One download, from the call that adds it until its result is dropped. The store keeps it as JSON.

use std::ops::Range;
use std::sync::Arc;

use haul_engine::ItemId;
use haul_engine::internals::KeyedItem;
use serde::{Deserialize, Serialize};

use crate::error_code::DownloadError;
use crate::folders::Place;
use crate::gid::{Gid, Key};
use crate::options::Options;

/// A download's place in its list. Lower comes first.
pub(crate) type Rank = i64;
/// Tells the jobs of one daemon apart, also those that follow each other in one folder.
pub(crate) type JobId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Active,
    Waiting,
    Paused,
    Complete,
    Error,
    Removed,
}

impl Status {
    pub(crate) fn is_stopped(self) -> bool {
        matches!(self, Self::Complete | Self::Error | Self::Removed)
    }

    pub(crate) fn is_queued(self) -> bool {
        matches!(self, Self::Waiting | Self::Paused)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Download {
    /// Its row in the store.
    #[serde(skip)]
    pub(crate) row: i64,
    pub(crate) key: Key,
    pub(crate) status: Status,
    pub(crate) rank: Rank,
    pub(crate) uris: Vec<String>,
    pub(crate) options: Options,
    /// The size that a Metalink gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    /// The download of the Metalink that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) following: Option<Gid>,
    /// If its file is a Metalink, the downloads of that one's files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) followed_by: Vec<Gid>,
    /// Its file when its last run ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<Box<FileState>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Box<DownloadError>>,
    #[serde(skip)]
    pub(crate) run: Option<Box<Run>>,
}

/// How far a download's file has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileState {
    /// It is empty until the name is settled.
    pub(crate) path: String,
    pub(crate) length: u64,
    pub(crate) completed: u64,
    pub(crate) written: Vec<Range<u64>>,
}

/// A download's time in the engine. A pause ends it, and so does a change of options.
pub(crate) struct Run {
    pub(crate) job: JobId,
    pub(crate) item: ItemId,
    pub(crate) keyed: Arc<KeyedItem>,
    pub(crate) place: Place,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Fetching,
    /// It needs the network no more, and waits for its file to be synced.
    Fetched,
    /// It has been told to end, and the next run must wait for that.
    Cancelled,
}

impl Download {
    /// A download that has yet to get its id, its row and its rank.
    pub(crate) fn new(uris: Vec<String>, options: Options) -> Self {
        Self {
            row: 0,
            key: Key::new(Gid::random()),
            status: Status::Waiting,
            rank: 0,
            uris,
            options,
            size: None,
            following: None,
            followed_by: Vec::new(),
            file: None,
            error: None,
            run: None,
        }
    }

    pub(crate) fn gid(&self) -> Gid {
        self.key.gid
    }

    pub(crate) fn stage(&self) -> Option<Stage> {
        self.run.as_ref().map(|run| run.stage)
    }

    /// Its file now, once a server has shown it.
    pub(crate) fn file_now(&self) -> Option<FileState> {
        let earlier = self.file.as_deref();
        let Some((run, progress)) = self.run.as_ref().and_then(|run| Some((run, run.keyed.watch.progress()?))) else {
            return earlier.cloned();
        };
        let path = progress.name.map(|name| run.place.path_of(name.as_str()));
        Some(FileState {
            path: path.or_else(|| earlier.map(|file| file.path.clone())).unwrap_or_default(),
            length: progress.length.unwrap_or(0),
            completed: progress.received,
            written: progress.written,
        })
    }
}
