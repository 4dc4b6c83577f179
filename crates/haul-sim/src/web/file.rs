//! A file on the simulated web, and the versions that it has had.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::random::Random;

/// Above the 256 KiB from which haul splits a file, and no larger than a debug build moves quickly.
const LARGE_FILE: std::ops::Range<usize> = 300_000..1_200_000;
/// Versions of 16 bytes or more do not equal each other by chance.
const SMALL_FILE: std::ops::Range<usize> = 16..20_000;
/// How long before the simulation its files were last changed.
const FIRST_AGE: Duration = Duration::from_secs(86_400);

/// Every version of every file is a stretch of these bytes, so none has to be computed or copied.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut noise = vec![0; 4 * LARGE_FILE.end];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    noise.into()
});

pub(crate) type FileId = usize;
pub(crate) type HostId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SizeClass {
    Empty,
    Small,
    Large,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntityTag {
    Strong,
    Weak,
    Absent,
}

/// How a file is served.
#[derive(Clone, Debug)]
pub(crate) struct Serving {
    pub(crate) etag: EntityTag,
    pub(crate) has_date: bool,
    pub(crate) has_length: bool,
    pub(crate) has_ranges: bool,
    pub(crate) has_digest: bool,
    /// The name in its `Content-Disposition`.
    pub(crate) suggested_name: Option<String>,
    /// The host that its own redirects to.
    pub(crate) redirect: Option<HostId>,
    /// Whether its own host answers 404. A mirror has it all the same.
    pub(crate) is_missing: bool,
}

/// What a file held for some time.
#[derive(Clone)]
pub(crate) struct FileVersion {
    pub(crate) bytes: Bytes,
    pub(crate) modified: SystemTime,
}

#[derive(Clone)]
pub(crate) struct WebFile {
    pub(crate) host: HostId,
    pub(crate) serving: Serving,
    pub(crate) may_change: bool,
    /// Whether the list has its checksum, without which nothing could tell wrong bytes from the right ones.
    pub(crate) has_checksum: bool,
    /// Whether a host has ever sent other bytes in its place.
    pub(crate) was_sent_wrong: bool,
    /// The last is today's.
    pub(crate) versions: Vec<FileVersion>,
    pub(crate) size: SizeClass,
}

pub(crate) fn noise(length: usize, random: &mut Random) -> Bytes {
    let start = random.within(0..NOISE.len() - length);
    NOISE.slice(start..start + length)
}

impl SizeClass {
    fn pick_length(self, random: &mut Random) -> usize {
        match self {
            Self::Empty => 0,
            Self::Small => random.magnitude(SMALL_FILE),
            Self::Large => random.magnitude(LARGE_FILE),
        }
    }
}

impl WebFile {
    pub(crate) fn new(size: SizeClass, hosts: usize, now: SystemTime, random: &mut Random) -> Self {
        let has_length = random.chance(90);
        let mut serving = Serving {
            etag: random.pick(&[EntityTag::Strong, EntityTag::Strong, EntityTag::Weak, EntityTag::Absent]),
            has_date: random.chance(60),
            has_length,
            has_ranges: has_length && random.chance(90),
            has_digest: random.chance(10),
            suggested_name: None,
            redirect: None,
            is_missing: false,
        };
        if random.chance(12) {
            serving.redirect = Some(random.within(0..hosts));
        }
        let first = FileVersion { bytes: noise(size.pick_length(random), random), modified: now - FIRST_AGE };
        let has_checksum = random.chance(20);
        let may_change = !has_checksum && size != SizeClass::Empty && random.chance(70);
        Self {
            host: random.within(0..hosts),
            serving,
            may_change,
            has_checksum,
            was_sent_wrong: false,
            versions: vec![first],
            size,
        }
    }

    pub(crate) fn current(&self) -> &FileVersion {
        self.versions.last().expect("a file has a version from the start")
    }

    /// Replaces the file, in half of the cases by one of the same length. Replies that have begun keep the old one.
    pub(crate) fn change(&mut self, now: SystemTime, random: &mut Random) {
        let length = if random.chance(50) { self.current().bytes.len() } else { self.size.pick_length(random) };
        self.versions.push(FileVersion { bytes: noise(length, random), modified: now });
    }

    /// The number of the version that `bytes` are the whole of.
    pub(crate) fn version_of(&self, bytes: &[u8]) -> Option<usize> {
        self.versions.iter().rposition(|version| version.bytes == bytes)
    }
}
