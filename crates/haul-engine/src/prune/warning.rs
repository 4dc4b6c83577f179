//! What a run says of a file that has left the lists and is not pruned, in a folder and in a bucket alike.

use haul_core::text::printable;

/// The reason for a file that waits for the command of `--exec`.
pub const COMMAND_IS_DUE: &str = "its command has not succeeded yet";
/// The reason for a file that [a failed row](super::failed_rows::FailedRows::spares) may stand for.
pub const ROW_HAS_FAILED: &str = "a row that may be its own has failed";

/// The warning for the file under `name`.
pub fn unpruned_warning(name: &str, reason: &str) -> String {
    format!("{} has left the list, but is not pruned: {reason}", printable(name))
}
