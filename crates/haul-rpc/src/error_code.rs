//! aria2's error codes, and which of them a failure gets.

use std::io::ErrorKind;

use haul_engine::{Cause, CauseKind};
use serde::{Deserialize, Serialize};

const UNKNOWN: u8 = 1;
const TIMEOUT: u8 = 2;
const NOT_FOUND: u8 = 3;
const TOO_SLOW: u8 = 5;
const NETWORK: u8 = 6;
const CANNOT_RESUME: u8 = 8;
const DISK_FULL: u8 = 9;
const FILE_EXISTS: u8 = 13;
const CANNOT_CREATE: u8 = 16;
const FILE_IO: u8 = 17;
const NAME_NOT_RESOLVED: u8 = 19;
const FTP: u8 = 21;
const BAD_RESPONSE: u8 = 22;
const TOO_MANY_REDIRECTS: u8 = 23;
const AUTHORIZATION: u8 = 24;
const BAD_OPTION: u8 = 28;
const OVERLOADED: u8 = 29;
const CHECKSUM: u8 = 32;
/// aria2's manual calls this unused, but it is what a removed download has.
pub(crate) const REMOVED: u8 = 31;

/// The engine's words for the user of a list, and what a client is told in their place.
const REWORDED: [(&str, &str); 4] = [
    ("; use --overwrite to replace it", ""),
    ("the list says", "and should be"),
    ("--min-speed", "lowest-speed-limit"),
    ("the row has no URL", "the download has no URI"),
];

/// Why a download has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DownloadError {
    pub(crate) code: u8,
    pub(crate) message: String,
}

impl DownloadError {
    pub(crate) fn bad_option(message: String) -> Self {
        Self { code: BAD_OPTION, message }
    }

    pub(crate) fn of_item(cause: &Cause) -> Self {
        let message = REWORDED.iter().fold(cause.to_string(), |message, (old, new)| message.replace(old, new));
        let code = match cause.kind() {
            CauseKind::Status(404) | CauseKind::NotFound => NOT_FOUND,
            CauseKind::Status(401) | CauseKind::Login => AUTHORIZATION,
            CauseKind::Status(502..=504) | CauseKind::Busy => OVERLOADED,
            // aria2 has codes for two failures that haul tells from their kin only in words.
            CauseKind::BadReply if message.ends_with(" redirects") => TOO_MANY_REDIRECTS,
            CauseKind::Unreachable if message.starts_with("cannot find ") => NAME_NOT_RESOLVED,
            CauseKind::Status(_) | CauseKind::BadReply | CauseKind::WrongContent => BAD_RESPONSE,
            CauseKind::Silent => TIMEOUT,
            CauseKind::TooSlow => TOO_SLOW,
            CauseKind::Broken => NETWORK,
            CauseKind::Changed => CANNOT_RESUME,
            CauseKind::TooLarge => DISK_FULL,
            CauseKind::Exists => FILE_EXISTS,
            CauseKind::BadName => CANNOT_CREATE,
            CauseKind::Denied | CauseKind::ServerFault => FTP,
            CauseKind::BadRow => BAD_OPTION,
            CauseKind::Checksum => CHECKSUM,
            _ => UNKNOWN,
        };
        Self { code, message }
    }

    /// The error of each download in a job that has stopped, or cannot start.
    pub(crate) fn of_job(error: &haul_engine::Error) -> Self {
        let code = match error {
            haul_engine::Error::Disk { cause, .. } if cause.kind() == ErrorKind::StorageFull => DISK_FULL,
            haul_engine::Error::Setting(_) => BAD_OPTION,
            _ => FILE_IO,
        };
        Self { code, message: error.to_string() }
    }
}
