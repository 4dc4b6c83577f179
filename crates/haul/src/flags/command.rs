//! The commands, and the reading of the command line.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgAction, CommandFactory, Parser, Subcommand};

#[cfg(feature = "daemon")]
use super::daemon::{DAEMON_HELP, DaemonFlags};
#[cfg(feature = "fleet")]
use super::fleet::{SUBMIT_EXAMPLE, SubmitFlags, WorkerFlags};
#[cfg(feature = "server")]
use super::server::{BooksFlags, ServeFlags, UserFlags};
use super::{ForgetFlags, GetFlags, ReportFlags, StatusFlags, VerifyFlags, foreign};

/// The commands that a build may leave out, each with its feature.
const OPTIONAL_COMMANDS: [(&str, &str); 6] = [
    ("books", "server"),
    ("serve", "server"),
    ("user", "server"),
    ("daemon", "daemon"),
    ("submit", "fleet"),
    ("worker", "fleet"),
];

const EXAMPLES: &str = "\
Examples:
  haul https://example.org/big.iso          One file, over as many connections as help
  haul -i list.csv -d out                   A list; run it again to go on or to retry
  haul report -d out --failed               The rows that failed, as a list
";
const SERVE_EXAMPLE: &str = "  haul serve                                Upload lists of URLs or ISBNs in a browser\n";
const NOTES: &str = "\
`haul URL` means `haul get URL`. See `haul get --help` for its flags.

Exit status: 0 all done, 1 some items failed, 2 bad usage or an unreadable list,
3 stopped by a local fault such as a full disk, 130 interrupted.";

/// Downloads long lists and big files: fast, polite and never corrupt.
#[derive(Parser)]
#[command(name = "haul", version, after_help = after_help(), max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Log each decision to standard error; -vv logs each request and reply too. HAUL_LOG filters the log
    #[arg(short, long, action = ArgAction::Count, global = true)]
    pub(crate) verbose: u8,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Download URLs and lists
    Get(Box<GetFlags>),
    /// Count a folder's items: done, failed and pending
    Status(StatusFlags),
    /// List a folder's items, in a form that haul reads back
    Report(ReportFlags),
    /// Check the finished files of a folder, a bucket or shards, and fetch damaged ones again
    Verify(Box<VerifyFlags>),
    /// Drop a folder's records of some items, and leave their files
    Forget(ForgetFlags),
    /// Look up a list of ISBNs, and write the books as CSV or JSON Lines
    #[cfg(feature = "server")]
    Books(Box<BooksFlags>),
    /// Run the web server for imports and downloads
    #[cfg(feature = "server")]
    Serve(Box<ServeFlags>),
    /// Manage the server's accounts
    #[cfg(feature = "server")]
    User(UserFlags),
    /// Stand in for aria2's daemon, for its front ends and scripts
    #[command(after_help = DAEMON_HELP)]
    #[cfg(feature = "daemon")]
    Daemon(Box<DaemonFlags>),
    /// Send a list to a fleet of workers
    #[command(after_help = SUBMIT_EXAMPLE)]
    #[cfg(feature = "fleet")]
    Submit(Box<SubmitFlags>),
    /// Fetch what has been submitted to a queue
    #[cfg(feature = "fleet")]
    Worker(Box<WorkerFlags>),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  haul completions bash > ~/.local/share/bash-completion/completions/haul")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  haul man > ~/.local/share/man/man1/haul.1")]
    Man,
}

impl Command {
    /// Whether the command was asked to report its progress as JSON lines.
    pub(crate) fn reports_json(&self) -> bool {
        match self {
            Self::Get(flags) => flags.display.json,
            #[cfg(feature = "fleet")]
            Self::Submit(flags) => flags.get.display.json,
            _ => false,
        }
    }
}

fn after_help() -> String {
    let serve_example = if cfg!(feature = "server") { SERVE_EXAMPLE } else { "" };
    format!("{EXAMPLES}{serve_example}\n{NOTES}")
}

/// Reads the command line, and exits with help or a usage error where that is the answer.
pub(crate) fn parse(mut arguments: Vec<OsString>) -> Cli {
    // `haul URL` means `haul get URL`. Only -v may come before a command.
    let first = arguments.iter().skip(1).find(|argument| !is_verbose_flag(argument));
    if first.is_some_and(|first| !is_for_top_level(first)) {
        arguments.insert(1, "get".into());
    }
    let words = Vec::from_iter(arguments.iter().skip(1).map(|argument| argument.to_string_lossy().into_owned()));
    let parsed = Cli::try_parse_from(&arguments);
    if parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidSubcommand) {
        refuse_left_out_command(&words);
    }
    let has_unknown_flag = parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownArgument);
    if (has_unknown_flag || foreign::may_be_misread(&words))
        && let Some(command) = download_command(&words)
    {
        if let Some(answer) = foreign::answer(&command, &words) {
            clap::Error::raw(ErrorKind::UnknownArgument, answer).exit();
        }
        if let Err(mut error) = parsed {
            // The tip is to pass the flag after `--`, where it would be taken for a URL.
            error.remove(ContextKind::Suggested);
            error.exit();
        }
    }
    parsed.unwrap_or_else(|error| error.exit())
}

fn command_name(words: &[String]) -> Option<&String> {
    words.iter().find(|word| !is_verbose_flag(word.as_ref()))
}

fn refuse_left_out_command(words: &[String]) {
    let Some(name) = command_name(words) else { return };
    if let Some((_, feature)) = OPTIONAL_COMMANDS.iter().find(|(command, _)| command == name)
        && Cli::command().find_subcommand(name).is_none()
    {
        let message = format!("this haul was built without the feature `{feature}`\n");
        clap::Error::raw(ErrorKind::InvalidSubcommand, message).exit();
    }
}

/// The command that `words` call, if it is one that people give the flags of curl, wget or aria2.
fn download_command(words: &[String]) -> Option<clap::Command> {
    let name = command_name(words).filter(|name| ["get", "submit"].contains(&name.as_str()))?;
    let mut cli = Cli::command();
    cli.build();
    cli.find_subcommand(name).cloned()
}

fn is_verbose_flag(argument: &OsStr) -> bool {
    let Some(argument) = argument.to_str() else { return false };
    argument == "--verbose" || (argument.starts_with("-v") && argument.trim_end_matches('v') == "-")
}

/// Whether a first argument is meant for `haul` itself, and not for `haul get`.
fn is_for_top_level(argument: &OsStr) -> bool {
    let Some(word) = argument.to_str() else { return false };
    if ["-h", "--help", "-V", "--version"].contains(&word) {
        return true;
    }
    if !word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return false;
    }
    // A word that names no file is a mistyped command, for which clap can suggest the right one.
    Cli::command().find_subcommand(word).is_some() || !Path::new(word).is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_foreign_flags_agrees_with_the_real_ones() {
        let mut cli = Cli::command();
        cli.build();
        assert_eq!(foreign::disagreements(cli.find_subcommand("get").unwrap()), [""; 0]);
    }
}
