//! The flags of `haul status`, `haul report` and `haul verify`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::folder::{FolderFlags, as_flag};
use super::network::NetworkFlags;
use super::values;

#[derive(Args)]
pub(crate) struct RecordFlags {
    #[command(flatten)]
    pub(crate) folder: FolderFlags,
    /// The output of a fleet or of `haul get --to`
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", conflicts_with_all = ["dir", "state"])]
    pub(crate) to: Option<String>,
}

impl RecordFlags {
    /// The flags that point another command at these records.
    pub(crate) fn as_flags(&self) -> String {
        match &self.to {
            Some(to) => as_flag("--to", to),
            None => self.folder.as_flags(),
        }
    }

    /// The folder that the flags name, for records that are not in a bucket.
    pub(crate) fn local_folder(&self) -> PathBuf {
        match &self.to {
            Some(to) => to.strip_prefix("file://").unwrap_or(to).into(),
            None => self.folder.path(),
        }
    }
}

#[derive(Args)]
pub(crate) struct StatusFlags {
    #[command(flatten)]
    pub(crate) place: RecordFlags,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  haul report -d out --failed > failed.csv\n  haul report -d out --format sha256sums > SHA256SUMS"
)]
pub(crate) struct ReportFlags {
    #[command(flatten)]
    pub(crate) place: RecordFlags,
    /// Only the items that failed
    #[arg(long)]
    pub(crate) failed: bool,
    /// Only the items whose files the last run saved
    #[arg(long, conflicts_with = "failed")]
    pub(crate) changed: bool,
    /// Leave logins and signatures out of URLs, as on a terminal. Such URLs cannot be fetched again
    #[arg(long)]
    pub(crate) redact: bool,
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
#[command(after_help = "Examples:\n  haul verify -d out --repair\n  haul verify --to s3://bucket/run")]
pub(crate) struct VerifyFlags {
    #[command(flatten)]
    pub(crate) place: RecordFlags,
    /// Fetch damaged and missing files again, replacing what is there
    #[arg(long)]
    pub(crate) repair: bool,
    /// In a repair, save a web page even where the name promises another kind of file
    #[arg(long, requires = "repair")]
    pub(crate) allow_html: bool,
    /// In a repair, ignore the checksums that servers send in headers
    #[arg(long, requires = "repair")]
    pub(crate) no_server_digest: bool,
    /// In a repair, the storage class of a bucket's new objects [default: the bucket's]
    #[arg(long, value_name = "CLASS", requires_all = ["repair", "to"], value_parser = values::storage_class)]
    pub(crate) storage_class: Option<String>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) network: NetworkFlags,
}
