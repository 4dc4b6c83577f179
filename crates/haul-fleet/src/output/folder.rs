//! Files in a folder that several machines may share.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use haul_core::name::STATE_FOLDER;
use tempfile::NamedTempFile;

use super::Draft;
use crate::{Error, Result};

/// A file under a hidden name, on its way to `path`.
pub(super) struct Temporary {
    file: NamedTempFile,
    path: PathBuf,
}

/// How unfinished files of `owner` begin. The engine names a job's parts so too, after its state folder.
fn prefix(owner: &str) -> String {
    format!("parts-{owner}-")
}

impl Temporary {
    pub(super) fn new(root: &Path, name: &str, owner: &str) -> Result<Self> {
        let (hidden, path) = (root.join(STATE_FOLDER), root.join(name));
        // The umask decides who may read it, as for any file.
        let create = || {
            tempfile::Builder::new()
                .prefix(&prefix(owner))
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(&hidden)
        };
        let file = fs::create_dir_all(&hidden).and_then(|()| create()).map_err(Error::disk("write to", root))?;
        Ok(Self { file, path })
    }

    fn name(self, replaces: bool) -> Result<bool> {
        let Self { file, path } = self;
        let parent = path.parent().unwrap_or(&path);
        let named = file.as_file().sync_all().and_then(|()| fs::create_dir_all(parent)).and_then(|()| {
            if replaces { file.persist(&path) } else { file.persist_noclobber(&path) }?;
            // The folder may be new too.
            parent.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
        });
        match named {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !replaces => Ok(false),
            named => named.map(|()| true).map_err(Error::disk("write to", &path)),
        }
    }
}

impl Write for Temporary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for Temporary {
    fn commit(self: Box<Self>, replaces: bool) -> Result<bool> {
        self.name(replaces)
    }
}

pub(super) fn write(root: &Path, name: &str, bytes: &[u8], replaces: bool) -> Result<bool> {
    let mut file = Temporary::new(root, name, "record")?;
    file.write_all(bytes).map_err(Error::disk("write to", root))?;
    file.name(replaces)
}

pub(super) fn read(path: &Path) -> Result<Option<(u64, Box<dyn Read + Send>)>> {
    match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
        Ok((size, file)) => Ok(Some((size, Box::new(file)))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::disk("read", path)(error)),
    }
}

pub(super) fn list(path: &Path, each: &mut dyn FnMut(&str)) -> Result<()> {
    for found in walkdir::WalkDir::new(path) {
        match found {
            Ok(found) if found.file_type().is_dir() => {}
            Ok(found) => each(&found.path().strip_prefix(path).unwrap_or(found.path()).to_string_lossy()),
            Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => {}
            Err(error) => return Err(Error::disk("read", path)(error.into())),
        }
    }
    Ok(())
}

pub(super) fn remove(path: &Path, remove: fn(&Path) -> io::Result<()>) -> Result<()> {
    match remove(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::disk("remove", path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn sweep(root: &Path, owner: &str) {
    let found = fs::read_dir(root.join(STATE_FOLDER)).into_iter().flatten().flatten();
    for left in found.filter(|found| found.file_name().to_string_lossy().starts_with(&prefix(owner))) {
        let _ = fs::remove_dir_all(left.path()).or_else(|_| fs::remove_file(left.path()));
    }
}
