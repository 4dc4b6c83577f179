//! The flags of `haul get`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueHint};
use haul_engine::Checksum;
use haul_fleet::PictureOptions;
use haul_lists::{Encoding, Format, Template};

use super::arrival::ArrivalFlags;
use super::pictures::PictureFlags;
use super::tree::TreeFlags;
use super::{CronFlags, DisplayFlags, FolderFlags, NetworkFlags, PruneFlags, values};

const EXAMPLES: &str = "\
Examples:
  haul https://example.org/big.iso --checksums https://example.org/SHA256SUMS
  haul -i list.csv -d out
  haul -i list.xlsx --dry-run
  haul 'https://example.org/scan-[001-250].jpg' -d scans
  haul -i ids.csv --template 'https://example.org/b/{isbn}.jpg' --name '{isbn}.jpg' -d covers
  haul https://example.org/src.tar -o - | tar x
  haul -i list.csv -d mirror --update
  haul -r https://example.org/pub/ -d mirror --include '*.nc'
  haul -i links.txt --check
  haul -i images.parquet --to s3://bucket/images --shards
  haul -i images.parquet -d set --shards --image-size 256

Run the same command again to go on after an interruption, or to retry what failed.";

#[derive(Args)]
#[command(after_help = EXAMPLES, arg_required_else_help = true)]
pub(crate) struct GetFlags {
    /// URLs to download. [001-999], [a-z] and {a,b} stand for many
    #[arg(value_name = "URL", value_hint = ValueHint::Url)]
    pub(crate) urls: Vec<String>,
    /// A list of downloads: a file, a URL, or - for standard input. May be repeated
    #[arg(
        short = 'i',
        long = "input",
        visible_alias = "input-file",
        value_name = "LIST",
        value_hint = ValueHint::FilePath
    )]
    pub(crate) lists: Vec<PathBuf>,
    /// The file's name, or - for standard output. #1 stands for a URL's first range or set
    #[arg(short = 'o', long, value_name = "NAME", value_hint = ValueHint::FilePath)]
    pub(crate) output: Option<String>,
    #[command(flatten)]
    pub(crate) folder: FolderFlags,
    /// Save to a bucket, or to a folder as with -d
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", conflicts_with = "dir")]
    pub(crate) to: Option<String>,
    /// The storage class of a bucket's new objects, as in STANDARD_IA [default: the bucket's]
    #[arg(long, value_name = "CLASS", value_parser = values::storage_class)]
    pub(crate) storage_class: Option<String>,
    /// Pack the files into WebDataset tar shards, with the list's other columns beside each
    #[arg(long)]
    pub(crate) shards: bool,
    /// Pack every file under this extension, with the same fields and no empty shard, as Hugging Face's loader needs
    #[arg(long, value_name = "EXT", requires = "shards", value_parser = values::shard_extension)]
    pub(crate) uniform_shards: Option<String>,
    /// The column that has each sample's caption, by heading or number [default: caption, or with --pictures text]
    #[arg(long, value_name = "COLUMN", requires = "shards")]
    pub(crate) caption_column: Option<String>,
    /// The items in a shard, or in a chunk of a bucket's or a fleet's work [default: 10000 with --shards, else 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub(crate) chunk: Option<u64>,
    /// Print each item's name and URL as a JSON line, and every problem, without downloading
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Ask the servers, and print what a run would do to each item as a JSON line, without changing anything
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) check: bool,
    #[command(flatten)]
    pub(crate) display: DisplayFlags,

    /// What the one file must hash to, as in sha256:HEX
    #[arg(long, value_name = "KIND:HEX", help_heading = "Files", conflicts_with = "checksums")]
    pub(crate) checksum: Option<Checksum>,
    /// A file or URL of checksums, such as SHA256SUMS
    #[arg(long, value_name = "FILE|URL", help_heading = "Files", value_hint = ValueHint::FilePath)]
    pub(crate) checksums: Option<PathBuf>,
    /// Ask about finished files too, and replace those that have changed
    #[arg(long, help_heading = "Files")]
    pub(crate) update: bool,
    #[command(flatten)]
    pub(crate) prune: PruneFlags,
    /// Replace files that haul did not write
    #[arg(long, help_heading = "Files")]
    pub(crate) overwrite: bool,
    /// Save files that have no name under their URL's whole path
    #[arg(long, help_heading = "Files")]
    pub(crate) keep_paths: bool,
    /// Name a file that the list does not after a redirect's target; in a bucket or shards, after Content-Disposition too
    #[arg(long, help_heading = "Files")]
    pub(crate) trust_server_names: bool,
    /// Fail a file that is larger than this, as in 2G
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = "Files")]
    pub(crate) max_size: Option<u64>,
    /// Split and resume on the length alone, where a server gives no ETag or date
    #[arg(long, help_heading = "Files")]
    pub(crate) assume_unchanged: bool,
    /// Save a web page even where the name promises another kind of file
    #[arg(long, help_heading = "Files")]
    pub(crate) allow_html: bool,
    /// Ignore the checksums that servers send in headers. Those that you give are still checked
    #[arg(long, help_heading = "Files")]
    pub(crate) no_server_digest: bool,
    /// Do not sync files before naming them; a power cut can then leave partial ones
    #[arg(long, help_heading = "Files")]
    pub(crate) no_sync: bool,
    #[command(flatten)]
    pub(crate) arrival: ArrivalFlags,

    /// Take brackets and braces in URLs as they are
    #[arg(short = 'g', long, visible_alias = "globoff", help_heading = "Lists")]
    pub(crate) no_glob: bool,
    #[command(flatten)]
    pub(crate) listing: ListFlags,
    #[command(flatten)]
    pub(crate) pictures: PictureFlags,
    #[command(flatten)]
    pub(crate) tree: TreeFlags,
    #[command(flatten)]
    pub(crate) cron: CronFlags,
    #[command(flatten)]
    pub(crate) network: NetworkFlags,
}

impl GetFlags {
    /// Whether the output is shards of pictures, in which every row is a sample.
    pub(crate) fn is_picture_set(&self) -> Result<bool> {
        Ok(self.shards && self.pictures.options()?.is_some())
    }

    /// What is to be made of pictures, unless no flag speaks of them. It refuses the flags that do not go with that.
    pub(crate) fn picture_options(&self) -> Result<Option<PictureOptions>> {
        let Some(options) = self.pictures.options()? else { return Ok(None) };
        if self.trust_server_names {
            bail!("--trust-server-names does not go with pictures, which are named by their rows and their content");
        }
        if self.allow_html {
            bail!("--allow-html does not go with pictures, since a web page is none");
        }
        if let Some(extension) = &self.uniform_shards
            && options.extensions() != [extension.as_str()]
        {
            bail!("--uniform-shards would give pictures a false extension; --image-format gives them all one format");
        }
        Ok(Some(options))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Lists")]
pub(crate) struct ListFlags {
    /// Make each row's URL from its columns, as in 'https://example.org/{id}.jpg'
    #[arg(long, value_name = "URL", conflicts_with = "url_column")]
    pub(crate) template: Option<String>,
    /// Make each row's name from its columns, as in '{shelf}/{id}.jpg'
    #[arg(long, value_name = "NAME", conflicts_with = "name_column")]
    pub(crate) name: Option<Template>,
    /// The column of URLs, by heading or number
    #[arg(long, value_name = "COLUMN")]
    pub(crate) url_column: Option<String>,
    /// The column of names, by heading or number
    #[arg(long, value_name = "COLUMN")]
    pub(crate) name_column: Option<String>,
    /// The column of sizes in bytes, by heading or number. A file of another size fails
    #[arg(long, value_name = "COLUMN")]
    pub(crate) size_column: Option<String>,
    /// The sheet of a workbook, by name or number [default: the first with URLs]
    #[arg(long, value_name = "NAME")]
    pub(crate) sheet: Option<String>,
    /// plain, csv, tsv, json, jsonl, xlsx, parquet, aria2, metalink, script or curl [default: by content]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// The lists' encoding, as in windows-1252 [default: UTF-8, or as a byte-order mark says]
    #[arg(long)]
    pub(crate) encoding: Option<Encoding>,
}
