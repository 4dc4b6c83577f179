//! One module for each command.

pub(crate) mod get;
pub(crate) mod manual;
pub(crate) mod report;
pub(crate) mod status;
pub(crate) mod verify;
