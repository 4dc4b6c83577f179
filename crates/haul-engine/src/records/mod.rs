//! What can be told about a folder or a list without running a job.

pub(crate) mod dry_run;
pub(crate) mod status;
pub(crate) mod verify;
