//! What can be told about a folder or a list, or changed in its records, without running a job.

pub(crate) mod dry_run;
pub(crate) mod finished;
pub(crate) mod forget;
pub(crate) mod status;
pub(crate) mod verify;
