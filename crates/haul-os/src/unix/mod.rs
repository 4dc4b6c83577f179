//! Linux and macOS.

pub mod file;
pub mod folder;
pub mod lock;
pub mod paths;
pub mod process;
pub mod signals;
mod system_calls;
