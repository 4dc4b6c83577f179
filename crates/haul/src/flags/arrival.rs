//! The flags for what happens to a file once it has arrived.

use clap::Args;

use super::command_line::CommandLine;

#[derive(Args)]
pub(crate) struct ArrivalFlags {
    /// Run a program for each saved file, as in 'gzip {}'. There is no shell; {} is the file's path
    #[arg(long, value_name = "COMMAND", value_parser = CommandLine::parse, help_heading = "Files")]
    pub(crate) exec: Option<CommandLine>,
    /// Take a finished item for done although its file was taken away
    #[arg(long, help_heading = "Files")]
    pub(crate) archive: bool,
}
