//! The items of `-r`, and the hint at it.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use haul_core::address::{Address, redact};
use haul_core::naming::DerivedName;
use haul_core::text::{excerpt, grouped};
use haul_lists::pattern::Pattern;
use haul_lists::{Items, ListProblem};
use haul_walk::{SIGNATURE_WITHIN, Unseen, Walk, WalkOptions, is_directory_page};

use crate::config::DownloadClient;
use crate::flags::GetFlags;

/// The starts are held in memory. docs/trees.md gives this as a limit.
const MOST_STARTS: u64 = 100_000;

/// Refuses the flags that are for single files or for lists.
pub(crate) fn check_flags(flags: &GetFlags) -> Result<()> {
    if !flags.lists.is_empty() {
        bail!("-r takes its folders' URLs on the command line, and does not go with -i");
    }
    if flags.output.is_some() {
        bail!("-o names one file, so it cannot go with -r; choose a folder with -d");
    }
    if flags.checksum.is_some() {
        bail!("--checksum is for one file; with -r use --checksums");
    }
    Ok(())
}

/// The files below the URLs of `patterns`. What pruning must leave alone is noted in `unseen`.
pub(crate) fn items(
    patterns: Vec<Pattern>,
    flags: &GetFlags,
    client: &DownloadClient,
    unseen: &Unseen,
    warn: &Arc<dyn Fn(String) + Send + Sync>,
) -> Result<Items> {
    if patterns.iter().map(Pattern::count).fold(0, u64::saturating_add) > MOST_STARTS {
        bail!("-r takes at most {} URLs; start from a folder above them, with --include", grouped(MOST_STARTS));
    }
    let parse =
        |(url, _): (String, _)| Address::parse(&url).map_err(|why| anyhow!("{}: {why}", excerpt(&redact(&url))));
    let starts = patterns.into_iter().flat_map(Pattern::expand).map(parse).collect::<Result<_>>()?;
    let prunes = flags.prune.limit().is_some();
    let options = WalkOptions {
        filter: flags.tree.filter(),
        obeys_robots: !flags.tree.no_robots,
        derived_name: if flags.keep_paths { DerivedName::WholePath } else { DerivedName::FileName },
        needs_files: prunes && !flags.cron.allow_empty,
        unseen: prunes.then(|| unseen.clone()),
        warn: warn.clone(),
    };
    let walk = Walk::start(&client.downloader, |job| client.authorize(job), starts, options)?;
    let list = label(flags);
    let as_list_error = move |error: haul_engine::Error| haul_lists::Error {
        list: list.clone(),
        problem: ListProblem::new(error.to_string()),
    };
    Ok(Box::new(walk.map(move |item| item.map_err(&as_list_error))))
}

/// What the walk is called where a list has its name.
pub(crate) fn label(flags: &GetFlags) -> String {
    Vec::from_iter(flags.urls.iter().map(|url| redact(url))).join(", ")
}

fn is_saved_listing(file: &Path) -> bool {
    let mut start = Vec::new();
    File::open(file).and_then(|file| file.take(SIGNATURE_WITHIN).read_to_end(&mut start)).is_ok()
        && is_directory_page(&start)
}

/// Whether a run without `-r` was likely meant to have it, going by its URLs and the first file that it has saved.
pub(crate) fn was_likely_meant(flags: &GetFlags, first_file: Option<&Path>) -> bool {
    if flags.tree.recursive || flags.output.is_some() || !flags.lists.is_empty() {
        return false;
    }
    // A site's front page is seldom a listing. The other protocols refuse a folder, and that failure has the hint.
    let is_web_folder = |url: Address| url.scheme().is_http() && url.is_folder() && url.url().path() != "/";
    flags.urls.iter().any(|url| Address::parse(url).is_ok_and(is_web_folder))
        || first_file.is_some_and(is_saved_listing)
}
