//! The flags of `haul serve`, `haul user` and `haul books`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint, value_parser};
use haul_lists::{Encoding, Format};
use ipnet::IpNet;

use super::values;

pub(crate) const DEFAULT_TOKEN_LABEL: &str = "made with haul user";
const KEYS: &str = "\
Open Library is asked first. Google Books is asked next if HAUL_GOOGLE_BOOKS_KEY is set, and then Amazon if
HAUL_AMAZON_ID, HAUL_AMAZON_SECRET and HAUL_AMAZON_TAG are.";

#[derive(Args)]
#[command(next_help_heading = "Look-up services", after_help = KEYS)]
pub(crate) struct LookupFlags {
    /// Your email address, for which Open Library allows three requests a second in place of one
    #[arg(long, value_name = "EMAIL", env = "HAUL_CONTACT", value_parser = contact)]
    pub(crate) contact: Option<String>,
    /// Ask this in place of https://openlibrary.org
    #[arg(long, value_name = "URL")]
    pub(crate) open_library: Option<String>,
    /// Ask this in place of https://www.googleapis.com
    #[arg(long, value_name = "URL")]
    pub(crate) google_books: Option<String>,
    /// Ask this in place of Amazon's hosts
    #[arg(long, value_name = "URL")]
    pub(crate) amazon: Option<String>,
    /// A proxy for the look-ups, or '' for none [default: $https_proxy, $http_proxy, $all_proxy]
    #[arg(long, value_name = "URL", help_heading = "Access")]
    pub(crate) proxy: Option<String>,
    /// Trust the certificates in this PEM file too
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) cacert: Vec<PathBuf>,
    /// Read the look-ups' proxy and certificates from this settings file [default: ~/.config/haul/config.toml]
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, help_heading = "Access", conflicts_with = "config")]
    pub(crate) no_config: bool,
}

#[derive(Args)]
pub(crate) struct DataFlags {
    /// The server's folder, for its database and its users' files
    #[arg(
        long,
        value_name = "DIR",
        default_value = "haul-data",
        env = "HAUL_DATA",
        global = true,
        value_hint = ValueHint::DirPath
    )]
    data: PathBuf,
    /// A PostgreSQL database in place of SQLite, as in postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, value_name = "URL", env = "HAUL_DATABASE", hide_env_values = true, global = true)]
    database: Option<String>,
}

impl From<DataFlags> for haul_server::DataLocation {
    fn from(DataFlags { data, database }: DataFlags) -> Self {
        Self { data, database }
    }
}

#[derive(Args)]
pub(crate) struct ServeFlags {
    #[command(flatten)]
    pub(crate) data: DataFlags,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = haul_server::Users::DEFAULT_ADDRESS)]
    pub(crate) listen: String,
    /// Where people reach the server, if that is through a proxy, as in https://haul.example.org
    #[arg(long, value_name = "URL")]
    pub(crate) public_url: Option<String>,
    /// An SQS FIFO queue for the server's chunks, in place of a table
    #[arg(long, value_name = "URL")]
    pub(crate) queue: Option<String>,

    /// Where the files go [default: DIR/files]
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", help_heading = "Download jobs")]
    pub(crate) to: Option<String>,
    /// The most that one user's files may come to
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "10G",
        value_parser = values::size,
        help_heading = "Download jobs"
    )]
    pub(crate) quota: u64,
    /// Let users download from this private network too, as in 10.1.0.0/16. May be repeated
    #[arg(long, value_name = "CIDR", value_parser = network, value_delimiter = ',', help_heading = "Download jobs")]
    pub(crate) allow_network: Vec<IpNet>,
    /// The most requests at once
    #[arg(
        short = 'j',
        long,
        value_name = "N",
        default_value_t = 256,
        value_parser = value_parser!(u32).range(1..=100_000),
        help_heading = "Download jobs"
    )]
    pub(crate) jobs: u32,
    /// The most requests at once to one host
    #[arg(
        long,
        value_name = "N",
        default_value_t = 32,
        value_parser = value_parser!(u32).range(1..=100_000),
        help_heading = "Download jobs"
    )]
    pub(crate) per_host: u32,
    #[command(flatten)]
    pub(crate) lookups: LookupFlags,
}

#[derive(Args)]
pub(crate) struct UserFlags {
    #[command(subcommand)]
    pub(crate) action: UserAction,
    #[command(flatten)]
    pub(crate) data: DataFlags,
}

#[derive(Subcommand)]
pub(crate) enum UserAction {
    /// Make an account, print an API token for it, and tell its sign-in link
    Add { name: String },
    /// Print the accounts' names
    List,
    /// Print a link with which a user chooses a new password, once and within a week; any earlier link ends
    Link { name: String },
    /// Print a new API token
    Token {
        name: String,
        /// What it is for, as the user's account page will show
        #[arg(long, value_name = "TEXT", default_value = DEFAULT_TOKEN_LABEL)]
        label: String,
    },
    /// End a user's tokens, links and sessions
    Revoke { name: String },
    /// Remove an account with its jobs, files and library
    Remove { name: String },
}

#[derive(Args)]
pub(crate) struct BooksFlags {
    /// ISBNs, a table, or an export of Goodreads, LibraryThing, StoryGraph or Calibre; - for standard input
    #[arg(value_name = "LIST", value_hint = ValueHint::FilePath)]
    pub(crate) list: PathBuf,
    /// Write to this file, as JSON Lines if it ends in .jsonl or .ndjson [default: CSV on standard output]
    #[arg(short = 'o', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) output: Option<PathBuf>,
    /// Write JSON Lines
    #[arg(long, visible_alias = "json")]
    pub(crate) jsonl: bool,
    /// Replace an output file that haul did not write
    #[arg(long)]
    pub(crate) overwrite: bool,
    /// Ask again about the books that were not found in the last week
    #[arg(long)]
    pub(crate) retry_failed: bool,
    /// Where the books that have been looked up are kept [default: ~/.cache/haul]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) state: Option<PathBuf>,
    /// The list's format: plain, csv, tsv, json, jsonl, xlsx or parquet [default: by content]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// The list's encoding, as in windows-1252 [default: UTF-8, or as a byte-order mark says]
    #[arg(long)]
    pub(crate) encoding: Option<Encoding>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) lookups: LookupFlags,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| "write a network such as 10.1.0.0/16")
}

/// The address goes into a comment in the User-Agent header, which parentheses and backslashes would break.
fn contact(text: &str) -> Result<String, &'static str> {
    let is_allowed = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"()\\".contains(&byte));
    if is_allowed { Ok(text.into()) } else { Err("write an email address such as ops@example.org") }
}
