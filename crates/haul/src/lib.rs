//! The inside of the `haul` command, which the binary and the Python package share. None of it is promised to stay:
//! the library for Rust programs is `haul-engine`.

// The shared modules have helpers that only the optional commands use.
#![cfg_attr(not(all(feature = "daemon", feature = "fleet", feature = "server")), allow(dead_code, unused_imports))]

mod caller;
mod checksums;
mod commands;
mod config;
#[doc(hidden)]
pub mod embed;
mod exec;
mod exit;
mod flags;
mod header_file;
mod inputs;
mod log;
mod positions;
mod process;
mod records;
#[cfg(feature = "server")]
mod services;
mod show;
mod signals;
mod tree;
mod variables;

#[doc(hidden)]
pub use process::run_command;
