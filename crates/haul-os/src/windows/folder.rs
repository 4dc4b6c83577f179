//! A folder, and the files in it by their names. A link in the last part of a name is never followed.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_ADD_FILE, FILE_ATTRIBUTE_SPARSE_FILE, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
};

use super::{calls, file, held, paths};
use crate::entry::{
    EntryKind, EntryStatus, FileId, IfTaken, LONGEST_ATTRIBUTE, OpenMode, SyncOutcome, WINDOWS_TIME_STEP,
};

/// The steps of a file's time from 1601, where Windows starts to count, to 1970.
const STEPS_BEFORE_1970: i64 = 116_444_736_000_000_000;

/// An open folder.
pub struct Folder {
    /// In the verbatim form.
    path: PathBuf,
}

/// An open file of a [`Folder`].
pub struct FolderFile {
    file: File,
    path: PathBuf,
}

fn status_of(metadata: &Metadata) -> EntryStatus {
    let kind = if metadata.is_file() {
        EntryKind::File
    } else if metadata.is_dir() {
        EntryKind::Dir
    } else {
        EntryKind::Other
    };
    let steps = (metadata.last_write_time() as i64).saturating_sub(STEPS_BEFORE_1970);
    EntryStatus { kind, size: metadata.len(), modified: steps.saturating_mul(WINDOWS_TIME_STEP) }
}

/// An attribute is kept in a named stream of its file, which NTFS and ReFS have.
fn stream_of(file: PathBuf, key: &str) -> PathBuf {
    let mut stream = file.into_os_string();
    stream.push(format!(":{key}"));
    stream.into()
}

fn open_for_adding(folder: &Path) -> io::Result<File> {
    File::options().access_mode(FILE_ADD_FILE).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder)
}

/// Fails unless files may be made in the folder at `path`.
pub fn check_is_writable(path: &Path) -> io::Result<()> {
    match open_for_adding(path) {
        Err(error) if held::is_denied(&error) => Err(error),
        _ => Ok(()),
    }
}

impl Folder {
    /// Opens a folder that exists.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = paths::verbatim(path)?;
        fs::metadata(&path)?;
        Ok(Self { path })
    }

    /// The path of a name.
    pub fn path_of(&self, name: &str) -> PathBuf {
        // Joining to a verbatim path turns each `/` into a backslash.
        if name.is_empty() { self.path.clone() } else { self.path.join(name) }
    }

    /// What is under a name. `""` is the folder itself.
    pub fn status(&self, name: &str) -> io::Result<EntryStatus> {
        let metadata = if name.is_empty() { self.path.metadata() } else { self.path_of(name).symlink_metadata() };
        Ok(status_of(&metadata?))
    }

    /// Which file a name leads to.
    pub fn file_id(&self, name: &str) -> io::Result<FileId> {
        file::id_with(&self.path_of(name), FILE_FLAG_OPEN_REPARSE_POINT)
    }

    fn kind_of(&self, name: &str) -> Option<EntryKind> {
        self.status(name).ok().map(|status| status.kind)
    }

    /// Opens a file.
    pub fn open_file(&self, name: &str, mode: OpenMode) -> io::Result<FolderFile> {
        // The flag that follows no link would also keep OneDrive from filling in its files, so this looks first.
        match self.kind_of(name) {
            Some(EntryKind::Dir) => return Err(ErrorKind::IsADirectory.into()),
            Some(EntryKind::Other) => return Err(io::Error::other("it is a link")),
            Some(EntryKind::File) | None => {}
        }
        let path = self.path_of(name);
        let creates = mode == OpenMode::Create;
        let mut options = File::options();
        options.read(true).write(mode != OpenMode::Read).create(creates).truncate(creates);
        Ok(FolderFile { file: held::retry(|| options.open(&path))?, path })
    }

    /// Moves a file. It fails with `AlreadyExists` if `to` is taken and must be kept, with `CrossesDevices` if `to` is
    /// on another volume, and with `ResourceBusy` if another program holds either file.
    pub fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        if if_taken == IfTaken::Replace && self.kind_of(to) == Some(EntryKind::Dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let from_path = self.path_of(from);
        let to_path = self.path_of(to);
        let renamed = held::retry(|| match if_taken {
            IfTaken::Keep => calls::rename_unless_taken(&from_path, &to_path),
            IfTaken::Replace => fs::rename(&from_path, &to_path),
        });
        match renamed {
            // With no file to replace, it is the folder that may not be written to.
            Err(error) if held::is_denied(&error) && self.kind_of(to).is_none() => Err(error),
            Err(error) if held::may_be_held(&error) => Err(held::error()),
            renamed => renamed,
        }
    }

    /// Removes a file.
    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        if self.kind_of(name) == Some(EntryKind::Dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        held::retry(|| fs::remove_file(self.path_of(name)))
    }

    /// Makes one folder.
    pub fn create_dir(&self, name: &str) -> io::Result<()> {
        fs::create_dir(self.path_of(name))
    }

    /// Removes a folder that is empty.
    pub fn remove_dir(&self, name: &str) -> io::Result<()> {
        // Windows would remove a link to a folder, whatever is in that.
        if self.status(name)?.kind != EntryKind::Dir {
            return Err(ErrorKind::NotADirectory.into());
        }
        fs::remove_dir(self.path_of(name))
    }

    /// Makes the names in a folder survive a power cut, if the file system can.
    pub fn sync_dir(&self, name: &str) -> io::Result<SyncOutcome> {
        match open_for_adding(&self.path_of(name)).and_then(|folder| file::flush(&folder)) {
            // Some file systems let no folder be opened for writing.
            Err(error) if held::may_be_held(&error) => Ok(SyncOutcome::Unsupported),
            synced => synced,
        }
    }

    /// Fails with `Unsupported`, since only an administrator may sync a whole volume.
    pub fn sync_all(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Reads an attribute of a file.
    pub fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        let mut value = Vec::new();
        File::open(stream_of(self.path_of(name), key))?.take(LONGEST_ATTRIBUTE as u64).read_to_end(&mut value)?;
        Ok(value)
    }

    /// Whether the file system is in memory. Windows has no such one of its own.
    pub fn is_in_memory(&self) -> bool {
        false
    }

    /// The size of the volume in bytes, or 0 if that is not known.
    pub fn capacity(&self) -> u64 {
        calls::space(&self.path).map_or(0, |space| space.total)
    }
}

impl FolderFile {
    /// The file itself.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Finds out whether there is room for `length` bytes, and readies the file for writes in any order.
    pub fn allocate(&self, length: u64) -> io::Result<()> {
        let space = self.path.parent().and_then(|folder| calls::space(folder).ok());
        if space.is_some_and(|space| space.total > 0 && space.available < length) {
            return Err(file::disk_full());
        }
        // Unless a file is sparse, a write far into it waits until all before it is filled with zeros. On FAT none is.
        let _ = calls::set_sparse(&self.file, true);
        self.file.set_len(length)
    }

    /// The file's size and time.
    pub fn status(&self) -> io::Result<EntryStatus> {
        Ok(status_of(&self.file.metadata()?))
    }

    /// The size and time that the file keeps once it is closed. The time is one that every system reads the same.
    pub fn final_status(&self) -> io::Result<EntryStatus> {
        let metadata = self.file.metadata()?;
        if metadata.file_attributes() & FILE_ATTRIBUTE_SPARSE_FILE != 0 {
            // Windows mounts no disk image that is sparse. The bytes are the same either way.
            let _ = calls::set_sparse(&self.file, false);
        }
        // Windows may set the time as late as the close, unless it has been set through the handle.
        let _ = self.file.set_modified(metadata.modified()?);
        self.status()
    }

    /// Sets an attribute.
    pub fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let modified = self.file.metadata()?.modified()?;
        let written = fs::write(stream_of(self.path.clone(), key), value);
        // A write to any of its streams changes a file's time.
        self.file.set_modified(modified)?;
        written
    }

    /// Makes the file's bytes and metadata survive a power cut, if the file system can.
    pub fn sync(&self) -> io::Result<SyncOutcome> {
        file::flush(&self.file)
    }
}
