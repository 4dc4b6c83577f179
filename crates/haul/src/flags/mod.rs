//! The command line, defined once for parsing, help, completions and the man page.

mod fleet;
mod get;
mod network;
mod server;
pub(crate) mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
pub(crate) use fleet::{Submit, Worker};
pub(crate) use get::{Get, Listing};
pub(crate) use network::Network;
pub(crate) use server::{Books, Lookups, Serve, User, UserAction};

const EXAMPLES: &str = "\
Examples:
  haul https://example.org/big.iso          One file, over as many connections as help
  haul -i list.csv -d out                   A list; run it again to go on or to retry
  haul report -d out --failed               The rows that failed, as a list
  haul serve                                Upload lists of URLs or ISBNs in a browser

`haul URL` means `haul get URL`. See `haul get --help` for its flags.

Exit status: 0 all done, 1 some items failed, 2 bad usage or an unreadable list,
3 stopped by a local fault such as a full disk, 130 interrupted.";

/// Downloads long lists and big files: fast, polite and never corrupt.
#[derive(Parser)]
#[command(name = "haul", version, after_help = EXAMPLES, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Download URLs and lists
    Get(Box<Get>),
    /// Count a folder's items: done, failed and pending
    Status(Status),
    /// List a folder's items, in a form that haul reads back
    Report(Report),
    /// Check a folder's finished files, and fetch damaged ones again
    Verify(Box<Verify>),
    /// Look up a list of ISBNs, and write the books as CSV or JSON Lines
    Books(Box<Books>),
    /// Run the web server for imports and downloads
    Serve(Box<Serve>),
    /// Manage the server's accounts
    User(User),
    /// Send a list to a fleet of workers
    #[command(after_help = fleet::SUBMIT_EXAMPLE)]
    Submit(Box<Submit>),
    /// Fetch what has been submitted to a queue
    Worker(Box<Worker>),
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

#[derive(Args)]
pub(crate) struct Folder {
    /// The folder of the files [default: .]
    #[arg(short = 'd', long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub(crate) dir: Option<PathBuf>,
    /// Where the ledger is kept, in place of DIR/.haul; needed when DIR is on NFS
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub(crate) state: Option<PathBuf>,
}

/// A flag and its value, quoted for a shell and with a space before them.
pub(crate) fn as_flag(name: &str, value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || "/._-+:".contains(c));
    if is_plain { format!(" {name} {value}") } else { format!(" {name} '{}'", value.replace('\'', r"'\''")) }
}

impl Folder {
    pub(crate) fn path(&self) -> PathBuf {
        self.dir.clone().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or_else(|| ".".into())
    }

    /// The flags that lead another command here.
    pub(crate) fn as_flags(&self) -> String {
        let flag = |name, path: &PathBuf| as_flag(name, &path.to_string_lossy());
        let dir = self.dir.iter().filter(|dir| !dir.as_os_str().is_empty()).map(|dir| flag("-d", dir));
        dir.chain(self.state.iter().map(|state| flag("--state", state))).collect()
    }
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Voice {
    /// Print progress, failures and the result as JSON lines
    #[arg(long)]
    pub(crate) json: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
}

#[derive(Args)]
pub(crate) struct Recorded {
    #[command(flatten)]
    pub(crate) folder: Folder,
    /// The output of a fleet or of `haul get --to`
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", conflicts_with_all = ["dir", "state"])]
    pub(crate) to: Option<String>,
}

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    pub(crate) place: Recorded,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  haul report -d out --failed > failed.csv\n  haul report -d out --format sha256sums > SHA256SUMS"
)]
pub(crate) struct Report {
    #[command(flatten)]
    pub(crate) place: Recorded,
    /// Only the items that failed
    #[arg(long)]
    pub(crate) failed: bool,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = ReportFormat::Csv, ignore_case = true)]
    pub(crate) format: ReportFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    /// A table that is also a list
    Csv,
    /// A JSON object a line, which is also a list
    Jsonl,
    /// The finished files' SHA-256, for `sha256sum -c`
    Sha256sums,
}

#[derive(Args)]
#[command(after_help = "Example:\n  haul verify -d out --repair")]
pub(crate) struct Verify {
    #[command(flatten)]
    pub(crate) folder: Folder,
    /// Fetch damaged and missing files again, replacing what is there
    #[arg(long)]
    pub(crate) repair: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) network: Network,
}

/// Reads the command line, and exits with help or a usage error where that is the answer.
pub(crate) fn parse() -> Command {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    // A bare word is a command, or a slip for which clap can suggest one.
    let is_command = |word: &str| {
        let is_bare = word.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_bare && (Cli::command().find_subcommand(word).is_some() || !std::path::Path::new(word).is_file())
            || ["-h", "--help", "-V", "--version"].contains(&word)
    };
    if arguments.get(1).is_some_and(|first| !first.to_str().is_some_and(is_command)) {
        arguments.insert(1, "get".into());
    }
    Cli::parse_from(arguments).command
}
