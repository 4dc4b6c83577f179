//! The command line, defined once for parsing, help, completions and the man page.

mod arrival;
mod command;
mod command_line;
mod cron;
#[cfg(feature = "daemon")]
mod daemon;
mod display;
#[cfg(feature = "fleet")]
mod fleet;
mod folder;
mod foreign;
mod get;
mod network;
mod pictures;
mod prune;
mod records;
mod route;
#[cfg(feature = "server")]
mod server;
mod tree;
pub(crate) mod values;

pub(crate) use command::{Cli, Command, parse};
pub(crate) use command_line::CommandLine;
pub(crate) use cron::CronFlags;
#[cfg(feature = "daemon")]
pub(crate) use daemon::DaemonFlags;
pub(crate) use display::DisplayFlags;
#[cfg(feature = "fleet")]
pub(crate) use fleet::{SubmitFlags, WorkerFlags};
pub(crate) use folder::{FolderFlags, as_flag};
pub(crate) use get::{GetFlags, ListFlags};
pub(crate) use network::NetworkFlags;
pub(crate) use prune::{ForgetFlags, PruneFlags};
pub(crate) use records::{RecordFlags, ReportFlags, ReportFormat, StatusFlags, VerifyFlags};
#[cfg(feature = "server")]
pub(crate) use server::{BooksFlags, DEFAULT_TOKEN_LABEL, LookupFlags, ServeFlags, UserAction, UserFlags};
