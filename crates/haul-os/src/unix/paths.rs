//! The usual places, and how paths are spelled.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

/// The environment variable that names the user's home folder.
pub const HOME_VARIABLE: &str = "HOME";

/// The environment variable that leads to programs' settings, and the folder below it that has them.
pub const SETTINGS_PLACE: (&str, &str) = (HOME_VARIABLE, ".config");

/// The same for programs' caches.
pub const CACHE_PLACE: (&str, &str) = (HOME_VARIABLE, ".cache");

/// The folder of OpenSSH's settings for all users.
pub fn system_ssh_folder() -> Option<PathBuf> {
    Some("/etc/ssh".into())
}

/// A path for a library, such as SQLite, that hands it to the system as it is.
pub fn for_library(path: &Path) -> Cow<'_, Path> {
    path.into()
}

/// The absolute path of something that exists, without links.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// A [`canonical`] path as a user would write it.
pub fn plain(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

/// Whether a path names something that can be written to, but is no regular file or folder.
pub fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
