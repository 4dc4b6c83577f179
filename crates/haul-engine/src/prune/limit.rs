//! How much a job may prune, and the reasons for which it prunes nothing.

use std::fmt;
use std::str::FromStr;

use haul_core::item::Place;
use haul_core::text::{count, grouped};

/// The most that a job may prune. If more would go, nothing does. The default is half.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PruneLimit {
    /// A number of files.
    Files(u64),
    /// A share of the files that were on record before the job, from 0 to 100.
    Percent(f64),
}

/// Why a job has pruned nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PruneRefusal {
    /// More files would go than the limit allows.
    #[error("{} of {} would go, and the limit is {limit}", grouped(*going), count(*saved, "file"))]
    #[non_exhaustive]
    TooMany {
        /// The files that would go.
        going: u64,
        /// The files that were on record before the job.
        saved: u64,
        /// The limit.
        limit: PruneLimit,
    },
    /// Another run has used the destination meanwhile, and its lists may name what this job's do not.
    #[error("another run has been at work there meanwhile, and its lists may name other files")]
    OtherRun,
    /// A part of a bucket's work has been sent to a queue, and is not finished.
    #[doc(hidden)]
    #[error("chunks that were submitted to a queue are unfinished, and workers may be at them")]
    Queued,
    /// A row is so malformed that it may have stood for any file.
    #[error("{row} cannot be read, and may stand for any file")]
    #[non_exhaustive]
    UnknownRow {
        /// Its list and line.
        row: String,
    },
    /// A list's last row has failed, and is the beginning of an earlier row or has neither a URL nor a known name.
    #[error("the list seems to be cut off in the middle of {place}")]
    #[non_exhaustive]
    CutShort {
        /// That last row.
        place: Place,
    },
}

impl Default for PruneLimit {
    fn default() -> Self {
        Self::Percent(50.0)
    }
}

impl PruneLimit {
    /// Whether `going` of the `saved` files may go. Files that the job itself has brought must not count as saved, or a
    /// wrong list would make room for its own pruning.
    #[doc(hidden)]
    pub fn check(self, going: u64, saved: u64) -> Result<(), PruneRefusal> {
        // A run that was killed may have saved files without recording them.
        let saved = saved.max(going);
        let is_allowed = match self {
            Self::Files(most) => going <= most,
            Self::Percent(most) => 100.0 * going as f64 <= most * saved as f64,
        };
        if is_allowed { Ok(()) } else { Err(PruneRefusal::TooMany { going, saved, limit: self }) }
    }
}

impl FromStr for PruneLimit {
    type Err = &'static str;

    /// Reads a number such as `500`, or a share such as `10%`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let limit = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Files),
        };
        limit.ok_or("write a number of files such as 500, or a share from 0% to 100%")
    }
}

impl fmt::Display for PruneLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(most) => f.write_str(&grouped(*most)),
            Self::Percent(most) => write!(f, "{most}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_allows_exactly_what_it_says() {
        for (text, most) in [("50%", 100), ("0.5 %", 1), ("0%", 0), ("7", 7), ("0", 0)] {
            let limit: PruneLimit = text.parse().unwrap();
            assert!(limit.check(most, 200).is_ok() && limit.check(most + 1, 200).is_err(), "{text}");
        }
        assert!(PruneLimit::Percent(100.0).check(5, 3).is_ok());
        for bad in ["", "%", "-1", "1.5", "101%", "-1%", "nan%", "half"] {
            assert!(bad.parse::<PruneLimit>().is_err(), "{bad}");
        }
    }
}
