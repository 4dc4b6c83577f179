//! A scratch folder that is removed when it is dropped.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A scratch folder.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

impl Folder {
    /// An empty folder among the system's temporary files.
    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    /// An empty folder in `parent`.
    pub fn inside(parent: &Path) -> Self {
        Self(tempfile::Builder::new().prefix("haul-test-").tempdir_in(parent).unwrap())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Where `name` is in it.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// A file's bytes.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.join(name))
            .unwrap_or_else(|error| panic!("cannot read {name}: {error}; there are {:?}", self.names("")))
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.join(name).parent().unwrap()).unwrap();
        fs::write(self.join(name), bytes).unwrap();
    }

    /// The files under a subfolder, sorted and relative to it, without hidden ones.
    pub fn names(&self, subfolder: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.join(subfolder)).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                names
                    .extend(self.names(&format!("./{subfolder}/{name}")).iter().map(|inner| format!("{name}/{inner}")));
            } else {
                names.push(name);
            }
        }
        names.sort();
        names
    }
}
