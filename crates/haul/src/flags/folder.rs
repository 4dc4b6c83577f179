//! The flags that name a download's folder.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

#[derive(Args)]
pub(crate) struct FolderFlags {
    /// The folder of the files [default: .]
    #[arg(short = 'd', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) dir: Option<PathBuf>,
    /// Where the ledger is kept, in place of DIR/.haul; needed when DIR is on NFS
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) state: Option<PathBuf>,
}

/// A flag and its value, quoted for a shell and with a space before them.
pub(crate) fn as_flag(name: &str, value: &str) -> String {
    format!(" {name} {}", haul_os::process::quoted(value))
}

impl FolderFlags {
    /// The value of `-d`, unless it is absent or empty.
    fn given_dir(&self) -> Option<&Path> {
        self.dir.as_deref().filter(|dir| !dir.as_os_str().is_empty())
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.given_dir().unwrap_or(Path::new(".")).into()
    }

    /// The flags that point another command at this folder.
    pub(crate) fn as_flags(&self) -> String {
        let mut flags = String::new();
        if let Some(dir) = self.given_dir() {
            flags += &as_flag("-d", &dir.to_string_lossy());
        }
        if let Some(state) = &self.state {
            flags += &as_flag("--state", &state.to_string_lossy());
        }
        flags
    }
}
