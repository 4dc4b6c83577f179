//! The clock, the threads and the file system, behind traits so that the simulation can replace them.

pub(crate) mod disk;
pub(crate) mod executor;
pub(crate) mod file_limit;
pub(crate) mod os_disk;
pub(crate) mod os_executor;
pub(crate) mod read_only_disk;
