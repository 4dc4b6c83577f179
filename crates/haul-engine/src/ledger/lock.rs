//! How runs share a state folder: each holds its lock shared, and whoever can hold it alone may tidy up.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use haul_os::file::FileExt;

const LOCK: &str = "haul.lock";
const RUN_PREFIX: &str = "haul-run-";

/// The lock on a state folder. The system lets go of it when the process ends, however that happens.
pub(super) struct StateLock {
    folder: PathBuf,
    file: File,
    /// Finding out takes a sync, so the answer is kept.
    can_sync: OnceLock<bool>,
}

/// A lock that shows other runs that this one is alive.
pub(super) struct RunLock {
    pub(super) number: i64,
    path: PathBuf,
    _file: File,
}

/// Without locks, two runs could write one file. Some FUSE drivers and network mounts have none.
fn without_locks(error: &io::Error) -> io::Error {
    io::Error::other(format!(
        "files cannot be locked there ({error}); use --state to keep haul's records on a local disk"
    ))
}

impl StateLock {
    fn new(folder: &Path, file: File) -> Self {
        Self { folder: folder.into(), file, can_sync: OnceLock::new() }
    }

    /// Joins those who use `folder`. If there are none, `when_alone` runs first.
    pub(super) fn join<E>(
        folder: &Path,
        on_error: impl Fn(io::Error) -> E,
        mut when_alone: impl FnMut(&Self) -> Result<(), E>,
    ) -> Result<Self, E> {
        loop {
            fs::create_dir_all(folder).map_err(&on_error)?;
            let file = match haul_os::lock::open(&folder.join(LOCK)) {
                Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists() => continue,
                file => file.map_err(&on_error)?,
            };
            let lock = Self::new(folder, file);
            if lock.try_alone() {
                when_alone(&lock)?;
            }
            haul_os::lock::shared(&lock.file).map_err(|error| on_error(without_locks(&error)))?;
            // A run that ended meanwhile may have removed the folder.
            if lock.is_linked() {
                return Ok(lock);
            }
        }
    }

    /// Keeps runs from removing `folder` while it is read.
    pub(super) fn for_reading(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder.join(LOCK))?;
        haul_os::lock::shared(&file)?;
        Ok(Self::new(folder, file))
    }

    /// Whether the locked file is still the one in the folder.
    fn is_linked(&self) -> bool {
        let Ok(named) = haul_os::file::id_at(&self.folder.join(LOCK)) else { return false };
        haul_os::file::id(&self.file).is_ok_and(|locked| locked.inode == named.inode)
    }

    /// Takes the folder for this run alone, if nobody else holds it.
    pub(super) fn try_alone(&self) -> bool {
        haul_os::lock::try_exclusive(&self.file).is_ok() && self.is_linked()
    }

    /// Whether the folder's file system has a sync.
    pub(super) fn can_sync(&self) -> bool {
        *self.can_sync.get_or_init(|| haul_os::file::can_sync(&self.file))
    }

    /// What the last run to leave wrote in the lock file about the ledger.
    pub(super) fn read_text(&self) -> String {
        fs::read_to_string(self.folder.join(LOCK)).unwrap_or_default()
    }

    /// Leaves a text for the next run. If it is lost, that run only checks the ledger.
    pub(super) fn write_text(&self, text: &str) {
        let _ = self.file.set_len(0).and_then(|()| self.file.write_all_at(text.as_bytes(), 0));
    }

    /// Gives this run a number that no other has, and locks its file.
    pub(super) fn start_run(&self) -> io::Result<RunLock> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut number = now.as_micros() as i64;
        loop {
            let path = self.run_path(number);
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => {
                    let file = created?;
                    haul_os::lock::exclusive(&file)?;
                    return Ok(RunLock { number, path, _file: file });
                }
            }
        }
    }

    fn run_path(&self, number: i64) -> PathBuf {
        self.folder.join(format!("{RUN_PREFIX}{number}.lock"))
    }

    fn runs(&self) -> impl Iterator<Item = i64> {
        let number = |name: &str| name.strip_prefix(RUN_PREFIX)?.strip_suffix(".lock")?.parse().ok();
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(move |entry| number(entry.file_name().to_str()?))
    }

    fn is_alive(&self, run: i64) -> bool {
        let is_locked = |file: File| matches!(haul_os::lock::try_shared(&file), Err(TryLockError::WouldBlock));
        File::open(self.run_path(run)).is_ok_and(is_locked)
    }

    pub(super) fn live_runs(&self) -> Vec<i64> {
        self.runs().filter(|&run| self.is_alive(run)).collect()
    }

    /// Removes the lock files of runs that were killed, which takes being alone.
    pub(super) fn remove_dead_runs(&self) {
        for run in self.runs().filter(|&run| !self.is_alive(run)) {
            let _ = fs::remove_file(self.run_path(run));
        }
    }

    /// Removes the lock, which takes being alone.
    pub(super) fn remove(self) {
        let _ = fs::remove_file(self.folder.join(LOCK));
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
