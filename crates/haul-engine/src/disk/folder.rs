//! The target folder: what is under a name, and moving a finished file there without ever leaving the folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::{STATE_FOLDER, SafeName};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;

use crate::Error;
use crate::task::{Occupant, Stamp};

const REMEMBERED_FOLDERS: usize = 16_384;

/// The folder that files are saved in.
pub(crate) struct Folder {
    path: PathBuf,
    root: File,
    /// Subfolders that are known to exist and to lie inside.
    ready: Mutex<HashSet<Box<str>>>,
}

/// The hidden folder of unfinished files. It lies inside the target folder, so that a rename can finish a file.
pub(crate) struct Parts {
    pub(crate) path: PathBuf,
    pub(crate) dir: File,
    /// Whether the file system is in memory, where there is nothing to sync and nothing to fragment.
    pub(crate) is_in_memory: bool,
}

/// Why a file could not be given its name.
pub(crate) enum Refusal {
    /// Something is there.
    Taken,
    /// The name is at fault.
    Item(Cause),
    /// The disk is.
    Fault(Error),
}

pub(crate) fn stamp_of(stat: &Stat) -> Stamp {
    // The fields' types differ between systems.
    #[allow(clippy::unnecessary_cast)]
    let modified = (stat.st_mtime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_mtime_nsec as i64);
    Stamp { size: stat.st_size as u64, modified }
}

impl Parts {
    /// Where the parts of `folder` lie. Each ledger has a folder of its own, so that none tidies another's away. It is
    /// named after the state folder, so that whoever removes that can tell which parts go with it.
    pub(crate) fn path_for(folder: &Path, state: Option<&Path>) -> PathBuf {
        let suffix = state.map(|state| fs::canonicalize(state).unwrap_or_else(|_| state.into())).map(|state| {
            let name = String::from_iter(state.file_name().unwrap_or_default().to_string_lossy().chars().take(40));
            format!("-{name}-{}", &blake3::hash(state.as_os_str().as_encoded_bytes()).to_hex()[..8])
        });
        folder.join(STATE_FOLDER).join(format!("parts{}", suffix.unwrap_or_default()))
    }

    /// A length past both the whole disk and 15 TiB, near the most that ext4 takes, is a server's mistake,
    /// and must not pass for a full disk.
    pub(crate) fn largest_file(&self) -> u64 {
        let size = rustix::fs::fstatvfs(&self.dir).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
        size.max(15 << 40)
    }

    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let dir = fs::create_dir_all(&path).and_then(|()| File::open(&path)).map_err(Error::disk("create", &path))?;
        const TMPFS: u64 = 0x0102_1994;
        let is_in_memory =
            cfg!(target_os = "linux") && rustix::fs::fstatfs(&dir).is_ok_and(|system| system.f_type as u64 == TMPFS);
        Ok(Self { path, dir, is_in_memory })
    }
}

impl Folder {
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::disk("create the folder", path))?;
        let access = rustix::fs::access(path, rustix::fs::Access::WRITE_OK);
        access.map_err(io::Error::from).map_err(Error::disk("write to the folder", path))?;
        Self::open(path)
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let root = File::open(path).map_err(Error::disk("open the folder", path))?;
        Ok(Self { path: path.into(), root, ready: Mutex::default() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the folder holds nothing but haul's own records.
    pub(crate) fn is_empty(&self) -> bool {
        fs::read_dir(&self.path)
            .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == STATE_FOLDER)))
    }

    /// What has `name` now, given the stamp of the file that haul last wrote there.
    pub(crate) fn occupant(&self, name: &str, written: Option<Stamp>) -> Occupant {
        match rustix::fs::statat(&self.root, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile => Occupant::NotAFile,
            Ok(stat) if written == Some(stamp_of(&stat)) => Occupant::Ours(stamp_of(&stat)),
            Ok(stat) => Occupant::Foreign(stamp_of(&stat)),
            // Whatever else is wrong with the name shows when a file is moved there.
            Err(_) => Occupant::Nobody,
        }
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        Ok(rustix::fs::openat(&self.root, name, flags, Mode::empty())?.into())
    }

    /// Moves a part to `name`, over what is there only if `replace`.
    pub(crate) fn adopt(&self, parts: &Parts, part: &str, name: &SafeName, replace: bool) -> Result<(), Refusal> {
        let attempt = || {
            name.parent().map_or(Ok(()), |parent| self.prepare(parent))?;
            let moved = match rename(&parts.dir, part, &self.root, name.as_str(), replace) {
                Err(Errno::XDEV) => self.copy_across(&parts.path.join(part), name, replace),
                moved => moved.map_err(io::Error::from),
            };
            moved.map_err(|error| self.refusal(error, name.as_str()))
        };
        match attempt() {
            // The subfolder was deleted since it was made.
            Err(Refusal::Fault(Error::Disk { cause, .. })) if cause.kind() == ErrorKind::NotFound => {
                self.ready.lock().clear();
                attempt()
            }
            result => result,
        }
    }

    /// Gives a finished file another name that is free.
    pub(crate) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rename(&self.root, from, &self.root, to, false)?)
    }

    /// For a subfolder on another file system: the copy is hidden and synced until it is whole.
    fn copy_across(&self, part: &Path, name: &SafeName, replace: bool) -> io::Result<()> {
        let target = self.path.join(name.as_str());
        let mut copy = tempfile::Builder::new().prefix(".haul-").tempfile_in(target.parent().unwrap_or(&self.path))?;
        let mut original = File::open(part)?;
        io::copy(&mut original, &mut copy)?;
        copy.as_file().set_permissions(original.metadata()?.permissions())?;
        copy.as_file().set_modified(original.metadata()?.modified()?)?;
        copy.as_file().sync_all()?;
        if replace { copy.persist(target) } else { copy.persist_noclobber(target) }?;
        fs::remove_file(part)
    }

    /// Makes the folders of a name, one at a time, so that a link out of the folder is found before it is followed.
    fn prepare(&self, parent: &str) -> Result<(), Refusal> {
        if self.ready.lock().contains(parent) {
            return Ok(());
        }
        if let Some((above, _)) = parent.rsplit_once('/') {
            self.prepare(above)?;
        }
        match rustix::fs::mkdirat(&self.root, parent, Mode::from_raw_mode(0o777)) {
            Ok(()) => {}
            Err(Errno::EXIST) => {
                let root = fs::canonicalize(&self.path).map_err(|error| self.refusal(error, ""))?;
                let refuse = |kind, why| Err(Refusal::Item(Cause::new(kind, format!("`{parent}` {why}"))));
                match fs::canonicalize(self.path.join(parent)) {
                    Ok(real) if !real.is_dir() => {
                        return refuse(CauseKind::Exists, "is a file, so it cannot be a folder too");
                    }
                    Ok(real) if real.starts_with(&root) && !real.starts_with(root.join(STATE_FOLDER)) => {}
                    _ => return refuse(CauseKind::BadName, "is a link that leaves the folder"),
                }
            }
            Err(error) => return Err(self.refusal(error.into(), parent)),
        }
        let mut ready = self.ready.lock();
        if ready.len() >= REMEMBERED_FOLDERS {
            ready.clear();
        }
        ready.insert(parent.into());
        Ok(())
    }

    fn refusal(&self, error: io::Error, name: &str) -> Refusal {
        match Errno::from_io_error(&error) {
            Some(Errno::EXIST) => Refusal::Taken,
            Some(Errno::ISDIR | Errno::NOTEMPTY) => {
                Refusal::Item(Cause::new(CauseKind::Exists, "a folder has this name"))
            }
            Some(Errno::NOTDIR | Errno::NAMETOOLONG | Errno::ILSEQ | Errno::INVAL | Errno::LOOP) => {
                Refusal::Item(Cause::new(CauseKind::BadName, format!("the file system refuses the name: {error}")))
            }
            _ => Refusal::Fault(Error::disk("write to", self.path.join(name))(error)),
        }
    }

    /// Makes the entries of one subfolder, or with `""` of the folder itself, durable.
    pub(crate) fn sync_entries(&self, folder: &str) -> io::Result<()> {
        let synced =
            if folder.is_empty() { self.root.sync_all() } else { File::open(self.path.join(folder))?.sync_all() };
        // Some network file systems cannot sync a folder, and need not.
        synced.or_else(|error| if error.kind() == ErrorKind::InvalidInput { Ok(()) } else { Err(error) })
    }

    /// Syncs the whole file system in one call, and returns false where there is no such call.
    pub(crate) fn sync_everything(&self) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&self.root)?;
        Ok(cfg!(target_os = "linux"))
    }
}

fn rename(from_dir: &File, from: &str, to_dir: &File, to: &str, replace: bool) -> rustix::io::Result<()> {
    if replace {
        return rustix::fs::renameat(from_dir, from, to_dir, to);
    }
    match rustix::fs::renameat_with(from_dir, from, to_dir, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems do not know the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            match rustix::fs::statat(to_dir, to, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(_) => Err(Errno::EXIST),
                Err(_) => rustix::fs::renameat(from_dir, from, to_dir, to),
            }
        }
        result => result,
    }
}
