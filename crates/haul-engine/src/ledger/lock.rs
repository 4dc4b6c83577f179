//! How runs share a state folder: each holds its lock shared, and whoever can hold it alone may tidy up.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const LOCK: &str = "haul.lock";
const RUN_PREFIX: &str = "haul-run-";

/// A hold on a state folder. The system lets go of it when the process ends, however that happens.
pub(super) struct Hold {
    folder: PathBuf,
    file: File,
}

/// The sign that a run is alive.
pub(super) struct Presence {
    pub(super) number: i64,
    path: PathBuf,
    _file: File,
}

impl Hold {
    /// Joins those who use `folder`. If there are none, `when_alone` runs first.
    pub(super) fn join<E>(
        folder: &Path,
        fault: impl Fn(io::Error) -> E,
        mut when_alone: impl FnMut(&Self) -> Result<(), E>,
    ) -> Result<Self, E> {
        loop {
            fs::create_dir_all(folder).map_err(&fault)?;
            let file =
                match OpenOptions::new().read(true).write(true).create(true).truncate(false).open(folder.join(LOCK)) {
                    Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists() => continue,
                    file => file.map_err(&fault)?,
                };
            let hold = Self { folder: folder.into(), file };
            if hold.try_alone() {
                when_alone(&hold)?;
            }
            hold.file.lock_shared().map_err(&fault)?;
            // A run that ended meanwhile may have removed the folder.
            if hold.is_linked() {
                return Ok(hold);
            }
        }
    }

    /// Keeps runs from removing `folder` while it is read.
    pub(super) fn visit(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder.join(LOCK))?;
        file.lock_shared()?;
        Ok(Self { folder: folder.into(), file })
    }

    fn is_linked(&self) -> bool {
        let (named, held) = (fs::metadata(self.folder.join(LOCK)), self.file.metadata());
        named.is_ok_and(|named| held.is_ok_and(|held| held.ino() == named.ino()))
    }

    /// Takes the folder for this run alone, if nobody else holds it.
    pub(super) fn try_alone(&self) -> bool {
        self.file.try_lock().is_ok() && self.is_linked()
    }

    /// The note that the last run to leave wrote.
    pub(super) fn note(&self) -> String {
        fs::read_to_string(self.folder.join(LOCK)).unwrap_or_default()
    }

    /// Leaves a note for the next run. One that is lost costs that run a check, and no more.
    pub(super) fn set_note(&self, note: &str) {
        let _ = self.file.set_len(0).and_then(|()| self.file.write_all_at(note.as_bytes(), 0));
    }

    pub(super) fn enter(&self) -> io::Result<Presence> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut number = now.as_micros() as i64;
        loop {
            let path = self.run_path(number);
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                file => return file.and_then(|file| file.lock().map(|()| Presence { number, path, _file: file })),
            }
        }
    }

    fn run_path(&self, number: i64) -> PathBuf {
        self.folder.join(format!("{RUN_PREFIX}{number}.lock"))
    }

    /// The runs that are alive. The signs of dead ones are removed if `tidy`, which takes being alone.
    pub(super) fn live_runs(&self, tidy: bool) -> Vec<i64> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let number = |name: &str| name.strip_prefix(RUN_PREFIX)?.strip_suffix(".lock")?.parse().ok();
        let mut runs: Vec<i64> = entries.filter_map(|entry| number(entry.file_name().to_str()?)).collect();
        runs.retain(|&run| {
            let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            let is_alive = File::open(self.run_path(run)).is_ok_and(is_locked);
            if tidy && !is_alive {
                let _ = fs::remove_file(self.run_path(run));
            }
            is_alive
        });
        runs
    }

    /// Removes the lock, which takes being alone.
    pub(super) fn remove(self) {
        let _ = fs::remove_file(self.folder.join(LOCK));
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
