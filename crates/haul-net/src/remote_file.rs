//! What FTP and SFTP have in common: paths in a server's file system, and files that are known by length and date alone.

use haul_core::cause::{Cause, CauseKind};
use haul_core::version::Version;

/// The command line hints at `-r` for these words.
pub(crate) fn is_a_folder() -> Cause {
    Cause::new(CauseKind::NotFound, "this is a folder, not a file")
}

/// The cause for a range that starts past the file's end. After a bad reply a fetch falls back to a request without a
/// range, whereas after [`CauseKind::Changed`] it would ask for the same range again.
pub(crate) fn has_become_shorter() -> Cause {
    Cause::new(CauseKind::BadReply, "the file has become shorter on the server")
}

/// Fails if two looks at a file show a change. What the server has left out of either shows none.
pub(crate) fn check_unchanged(before: &Version, after: &Version) -> Result<(), Cause> {
    let differ = |before: Option<u64>, after: Option<u64>| before.zip(after).is_some_and(|(old, new)| old != new);
    if differ(before.length, after.length) || differ(before.modified, after.modified) {
        return Err(Cause::new(CauseKind::Changed, "the file changed on the server while it was sent"));
    }
    Ok(())
}
