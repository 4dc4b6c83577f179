//! What a job runs for each file that it saves, such as the command of `--exec`.

use futures_util::future::BoxFuture;
use haul_core::cause::Cause;

/// The ledger and the journal store this many hex digits of a hook's hash.
const KEY_DIGITS: usize = 16;

/// A step that each saved file goes through at least once, also after a crash. An item ends only when its hook has.
pub trait Hook: Send + Sync {
    /// Text that tells this hook from others. It may hold secrets, since only its hash is stored.
    fn identity(&self) -> String;

    /// For how many files it may run at once.
    fn at_once(&self) -> usize;

    /// Runs it for the file under `name`. The future has a thread of its own, and may block.
    fn run<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), Cause>>;

    /// Asks the runs that are under way to end soon, since the job was cancelled. It must not block.
    fn interrupt(&self);
}

/// What the records call a hook.
pub(crate) fn hook_key(hook: &dyn Hook) -> String {
    blake3::hash(hook.identity().as_bytes()).to_hex()[..KEY_DIGITS].into()
}
