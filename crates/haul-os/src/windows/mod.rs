//! Windows 10 and later.

mod calls;
pub mod file;
pub mod folder;
mod held;
pub mod lock;
pub mod paths;
pub mod process;
pub mod signals;
