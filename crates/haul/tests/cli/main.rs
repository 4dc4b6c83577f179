//! The `haul` command, run as a user would against loopback servers.

#![allow(clippy::unwrap_used)]

mod access;
mod accounts;
mod agent;
mod backups;
mod big_files;
mod book_lists;
mod buckets;
mod chunks;
mod compression;
mod connections;
mod crashes;
mod downloads;
mod fleet;
mod folder;
mod forms;
mod hosts;
mod imports;
mod installed;
mod integrity;
mod library;
mod lists;
mod log;
mod logins;
mod mending;
mod names;
mod pipes;
mod progress;
mod prune;
mod queue_limits;
mod records;
mod refused_ranges;
mod run;
mod server;
mod servers;
mod shards;
mod stores;
mod time_limits;
mod updates;
mod upgrade;
mod uploads;
mod usage;
mod wrong_content;
