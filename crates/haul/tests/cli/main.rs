//! The `haul` command, run as a user would against loopback servers.

#![allow(clippy::unwrap_used)]

mod access;
mod big_files;
mod crashes;
mod folder;
mod hosts;
mod installed;
mod integrity;
mod lists;
mod names;
mod pipes;
mod records;
mod run;
mod usage;
