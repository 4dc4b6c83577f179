//! The usual places, and how paths are spelled.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf, Prefix, absolute};

/// The environment variable that names the user's home folder.
pub const HOME_VARIABLE: &str = "USERPROFILE";

/// The environment variable that leads to programs' settings, and the folder below it that has them.
pub const SETTINGS_PLACE: (&str, &str) = ("APPDATA", "");

/// The same for programs' caches.
pub const CACHE_PLACE: (&str, &str) = ("LOCALAPPDATA", "");

/// A plain path may have 259 characters, and a library may add an ending such as `-journal`.
const LONGEST_PLAIN_PATH: usize = 240;

/// The folder of OpenSSH's settings for all users.
pub fn system_ssh_folder() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("PROGRAMDATA")?).join("ssh"))
}

/// A path for a library, such as SQLite, that hands it to the system as it is.
pub fn for_library(path: &Path) -> Cow<'_, Path> {
    match verbatim(path) {
        Ok(long) if long.as_os_str().len() > LONGEST_PLAIN_PATH => long.into(),
        _ => path.into(),
    }
}

/// The absolute path of something that exists, without links.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    let error = match path.canonicalize() {
        Ok(real) => return Ok(real),
        Err(error) => error,
    };
    // The drivers of some RAM disks and cloud drives cannot say. A path without links or short names is its own answer.
    let path = verbatim(path)?;
    let is_own_name = |part: &Path| {
        let may_be_short = part.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'~'));
        !may_be_short && part.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink())
    };
    if path.ancestors().all(is_own_name) { Ok(path) } else { Err(error) }
}

/// A [`canonical`] path as a user would write it.
pub fn plain(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy().replacen(r"\\?\UNC\", r"\\", 1).replacen(r"\\?\", "", 1).into()
}

/// Whether a path names something that can be written to, but is no regular file or folder, such as `NUL` or a pipe.
pub fn is_device(path: &Path) -> bool {
    absolute(path).is_ok_and(|path| matches!(prefix_of(&path), Some(Prefix::DeviceNS(_))))
}

fn prefix_of(path: &Path) -> Option<Prefix<'_>> {
    match path.components().next()? {
        Component::Prefix(prefix) => Some(prefix.kind()),
        _ => None,
    }
}

/// A path in the form that starts with `\\?\`. It may be of any length, and no name in it means a device.
pub(super) fn verbatim(path: &Path) -> io::Result<PathBuf> {
    let path = absolute(path)?;
    let mut start = OsString::from(r"\\?\");
    match prefix_of(&path) {
        Some(Prefix::Disk(letter)) => start.push(format!(r"{}:\", char::from(letter))),
        Some(Prefix::UNC(server, share)) => start.push([r"UNC".as_ref(), server, share].join(r"\".as_ref())),
        _ => return Ok(path),
    }
    let mut verbatim = PathBuf::from(start);
    verbatim.extend(path.components().skip(1));
    Ok(verbatim)
}
