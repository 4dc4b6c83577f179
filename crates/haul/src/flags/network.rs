//! The flags of every command that makes requests.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};

use super::route::RouteFlags;
use super::values;

/// Values that may hold a secret stay plain text here, since clap repeats a value that it refuses.
#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub(crate) struct NetworkFlags {
    /// The most requests at once [default: 256]
    #[arg(short = 'j', long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    pub(crate) jobs: Option<u32>,
    /// The most requests at once to one host; haul works out how far below to stay [default: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    pub(crate) per_host: Option<u32>,
    /// A rate limit for each host, as in 5/s or 100/min [default: as fast as the host allows]
    #[arg(long, value_name = "N/s", value_parser = values::rate)]
    pub(crate) rate: Option<f64>,
    /// The most bytes a second in all, as in 10M
    #[arg(long, value_name = "SIZE", value_parser = values::speed)]
    pub(crate) limit_rate: Option<u64>,
    /// Retries after a temporary failure, counted since the last progress [default: 5, or 2 for pictures]
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,
    /// The timeout: how long a server may be silent [default: 30s, or 10s for pictures]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub(crate) timeout: Option<Duration>,
    /// Fail a file whose download takes longer than this, as in 10m
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    pub(crate) max_time: Option<Duration>,
    /// Give up a download that brings fewer bytes a second than this, as in 1K
    #[arg(long, value_name = "SIZE", value_parser = values::speed)]
    pub(crate) min_speed: Option<u64>,
    /// Whether the list is one of pictures, which changes the defaults of these limits.
    #[arg(skip)]
    pub(crate) expects_dead_hosts: bool,

    /// A header for the listed hosts, as in 'Authorization: Bearer TOKEN', or @FILE with one on each line. May be repeated
    #[arg(short = 'H', long = "header", value_name = "'NAME: VALUE'|@FILE", help_heading = "Access")]
    pub(crate) headers: Vec<String>,
    /// Sign in to the listed hosts, over FTP or SFTP or with Basic or Digest authentication
    #[arg(short = 'u', long, value_name = "USER:PASSWORD", help_heading = "Access")]
    pub(crate) user: Option<String>,
    /// Take logins from ~/.netrc, or from the file that $NETRC names
    #[arg(short = 'n', long, help_heading = "Access")]
    pub(crate) netrc: bool,
    /// Take logins from this netrc file
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) netrc_file: Option<PathBuf>,
    /// Send the cookies of a cookies.txt file
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) cookies: Option<PathBuf>,
    /// An http://, https://, socks5:// or socks5h:// proxy, or '' for none [default: $https_proxy, $http_proxy, $ftp_proxy, $all_proxy]
    #[arg(long, value_name = "URL", help_heading = "Access")]
    pub(crate) proxy: Option<String>,
    /// Trust the certificates in this PEM file too
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) cacert: Vec<PathBuf>,
    /// Do not check servers' certificates, so that anyone on the way can read and change what is sent
    #[arg(short = 'k', long, help_heading = "Access")]
    pub(crate) insecure: bool,
    /// Show this client certificate, a PEM file, to servers that ask for one
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) cert: Option<PathBuf>,
    /// The client certificate's private key, a PEM file [default: the key in --cert]
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath, requires = "cert")]
    pub(crate) key: Option<PathBuf>,
    /// Log in to SFTP servers with this private key. May be repeated [default: ssh-agent and the keys in ~/.ssh]
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) ssh_key: Vec<PathBuf>,
    /// Take the host keys of SFTP servers from this file [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) known_hosts: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) route: RouteFlags,
    /// Never use HTTP/2
    #[arg(long = "http1.1", help_heading = "Access")]
    pub(crate) http1_only: bool,
    /// Encrypt ftp:// with AUTH TLS, and fail where a server cannot
    #[arg(long, help_heading = "Access")]
    pub(crate) ftp_tls: bool,
    /// Read s3:// URLs without AWS credentials, as a public bucket allows
    #[arg(long, help_heading = "Access")]
    pub(crate) no_sign_request: bool,
    /// What haul calls itself [default: haul/VERSION]
    #[arg(short = 'A', long, value_name = "TEXT", help_heading = "Access")]
    pub(crate) user_agent: Option<String>,
    /// Read settings from this file [default: ~/.config/haul/config.toml]
    #[arg(long, value_name = "FILE", help_heading = "Access", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, help_heading = "Access", conflicts_with = "config")]
    pub(crate) no_config: bool,
}
