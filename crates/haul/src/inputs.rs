//! Turns a command's URLs, lists and checksums into one stream of items.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow, bail};
use haul_core::address::{Address, SCHEMES_IN_WORDS, Scheme, redact};
use haul_core::item::PROGRAM_ROWS;
use haul_core::text::excerpt;
use haul_engine::{CauseKind, Event, Item, Job};
use haul_lists::pattern::Pattern;
use haul_lists::{Input, Items, ListSource, Options, SheetChoice, Sums};
use haul_walk::Unseen;

use crate::caller::Caller;
use crate::checksums::ChecksumFile;
use crate::config::DownloadClient;
use crate::flags::{GetFlags, ListFlags};
use crate::show::hint;
use crate::{header_file, tree};

pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// A list at a URL, read while it downloads. Its end is an error unless the download was whole.
struct RemoteList {
    bytes: PipeReader,
    job: Option<Job>,
    failures: mpsc::Receiver<String>,
}

impl Read for RemoteList {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let is_at_end = count == 0 && !buffer.is_empty();
        if is_at_end && let Some(job) = self.job.take() {
            job.wait().map_err(io::Error::other)?;
            if let Ok(cause) = self.failures.try_recv() {
                return Err(io::Error::other(cause));
            }
        }
        Ok(count)
    }
}

/// Opens a file, a URL or standard input, and says what to call it.
pub(crate) fn open(path: &Path, client: &DownloadClient) -> Result<(String, Input)> {
    let name = path.to_string_lossy();
    if name == "-" {
        let stdin =
            haul_os::file::of_stream(io::stdin()).map_err(|error| anyhow!("cannot read standard input: {error}"))?;
        return Ok(("stdin".into(), Input::File(stdin)));
    }
    if Address::parse(&name).is_err() {
        let file = File::open(path).map_err(|error| anyhow!("cannot read {}: {error}", redact(&name)))?;
        if path.is_dir() {
            bail!("{name} is a folder, not a list; to save files there, use -d");
        }
        return Ok((name.into(), Input::File(file)));
    }
    let (bytes, output) = io::pipe()?;
    let (failed, failures) = mpsc::channel();
    let job = client.authorize(client.downloader.stream(output)).on_event(move |event| {
        if let Event::Failed(failure) = event {
            // The flags that overrule these are for files, and not for a list.
            let has_flag = !matches!(failure.cause.kind(), CauseKind::WrongContent | CauseKind::Checksum);
            let hint = hint(&failure.cause).filter(|_| has_flag);
            let advice = hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
            let _ = failed.send(format!("{}{advice}", failure.cause));
        }
    });
    let job = Some(job.start([Item::new(name.clone())])?);
    Ok((redact(&name), Input::Stream(Box::new(RemoteList { bytes, job, failures }))))
}

pub(crate) fn source(label: &str, listing: &ListFlags, warn: &Warn) -> ListSource {
    ListSource {
        format: listing.format,
        encoding: listing.encoding.unwrap_or_default(),
        sheet: listing.sheet.clone().map_or(SheetChoice::NotGiven, SheetChoice::Given),
        warn: warn.clone(),
        ..ListSource::new(label)
    }
}

fn options(flags: &GetFlags) -> Result<Options> {
    let listing = &flags.listing;
    let mut template = None;
    if let Some(url) = &listing.template {
        if !url.starts_with('{') && !url.to_ascii_lowercase().starts_with("http") && Scheme::of(url).is_none() {
            bail!("--template must start with {SCHEMES_IN_WORDS}");
        }
        template = Some(url.parse().map_err(|why| anyhow!("--template: {why}"))?);
    }
    Ok(Options {
        template,
        name: listing.name.clone(),
        url_column: listing.url_column.clone(),
        name_column: listing.name_column.clone(),
        size_column: listing.size_column.clone(),
        caption_column: flags.caption_column.clone(),
        is_picture_set: flags.is_picture_set()?,
        is_one_item_a_row: false,
    })
}

fn pattern(url: &str, flags: &GetFlags) -> Result<Pattern> {
    let shown = excerpt(&redact(url));
    let pattern = if flags.no_glob {
        Pattern::literal(url)
    } else {
        Pattern::parse(url).map_err(|why| anyhow!("{shown}: {why}"))?
    };
    let first = pattern.clone().expand().next();
    let Some(Err(cause)) = first.map(|(url, _)| Address::parse(&url)) else { return Ok(pattern) };
    if Path::new(url).is_file() {
        bail!("{shown} is a file; to download what it lists, use -i {shown}");
    }
    let commands =
        ["get", "status", "report", "verify", "forget", "books", "serve", "user", "daemon", "submit", "worker"];
    if commands.contains(&url) {
        bail!("put the command first: haul {url} …");
    }
    bail!("{shown}: {cause}")
}

/// Replaces `#1`, `#2` and so on with the values of a URL's ranges and sets.
fn fill_name(name: &str, values: &[String]) -> String {
    let mut name = name.to_owned();
    // From the highest number down, so that `#1` does not match the start of `#10`.
    for (index, value) in values.iter().enumerate().rev() {
        name = name.replace(&format!("#{}", index + 1), value);
    }
    name
}

/// The items of a `get`, under `name` if `-o` gave one. A walk notes in `unseen` what pruning must leave alone.
pub(crate) fn items(
    flags: &GetFlags,
    name: Option<String>,
    client: &DownloadClient,
    unseen: &Unseen,
    warn: &Warn,
    mut caller: Caller,
) -> Result<Items> {
    let has_list = !flags.lists.is_empty() || caller.rows.is_some();
    if flags.tree.recursive {
        tree::check_flags(flags)?;
    }
    let patterns: Vec<Pattern> = flags.urls.iter().map(|url| pattern(url, flags)).collect::<Result<_>>()?;
    let has_only_files = !has_list && !flags.tree.recursive;
    let is_one = has_only_files && patterns.iter().map(Pattern::count).sum::<u64>() == 1;
    let options = options(flags)?;
    if patterns.is_empty() && !has_list {
        bail!("there is nothing to download; give a URL, or a list with -i");
    }
    if !has_list && (options.template.is_some() || options.name.is_some()) {
        bail!("--template and --name work on a list's columns; give one with -i, or name a URL's file with -o");
    }
    if !has_list && options.size_column.is_some() {
        bail!("--size-column works on a list's columns; give one with -i");
    }
    if !has_list && options.caption_column.is_some() {
        bail!("--caption-column works on a list's columns; give one with -i");
    }
    if name.as_ref().is_some_and(|name| !is_one && (!name.contains('#') || has_list)) {
        bail!("-o names one file; for several use -d, with --name for a list or #1 in -o for a range");
    }
    if flags.checksum.is_some() && !is_one {
        bail!("--checksum is for one URL; for several use --checksums, or a column in the list");
    }
    let piped_lists = flags.lists.iter().chain(&flags.checksums).filter(|list| list.as_os_str() == "-").count();
    let piped_headers = flags.network.headers.iter().filter(|header| *header == header_file::FROM_STDIN).count();
    if piped_lists + piped_headers > 1 {
        bail!("standard input can be read only once");
    }

    let checksum = flags.checksum.clone();
    let mut items: Items = if flags.tree.recursive {
        tree::items(patterns, flags, client, unseen, warn)?
    } else {
        Box::new(patterns.into_iter().flat_map(Pattern::expand).map(move |(url, values)| {
            let mut item = Item::new(url);
            item.name = name.as_deref().map(|name| fill_name(name, &values));
            item.checksum = checksum.clone();
            Ok(item)
        }))
    };
    // The checksums are read first, since a list that is being fetched may hold the only connection.
    let mut checksums = None;
    if let Some(path) = &flags.checksums {
        let (label, input) = open(path, client)?;
        let sums = Sums::read(&ListSource { format: None, ..source(&label, &flags.listing, warn) }, input)?;
        checksums = Some(ChecksumFile { sums, label, is_for_one_url: is_one });
    }
    for (index, list) in flags.lists.iter().enumerate() {
        // For the same reason, a list that may wait to be read is fetched by a downloader of its own.
        let may_wait = index + 1 < flags.lists.len() || flags.output.is_some();
        let (label, input) = if may_wait && Address::parse(&list.to_string_lossy()).is_ok() {
            open(list, &client.sibling(&flags.network)?)?
        } else {
            open(list, client)?
        };
        match haul_lists::read_items(&source(&label, &flags.listing, warn), input, &options) {
            Err(error) if error.problem.has_no_rows && flags.cron.allow_empty => warn(error.to_string()),
            listed => items = Box::new(items.chain(listed?)),
        }
    }
    if let Some(rows) = caller.rows.take() {
        let options = Options { is_one_item_a_row: caller.wants_one_item_a_row, ..options };
        // To a program, no rows are as good a list as any. But they must not prune a whole folder unasked.
        let may_be_empty = flags.cron.allow_empty || flags.prune.limit().is_none();
        items = match haul_lists::read_program_rows(&source(PROGRAM_ROWS, &flags.listing, warn), rows, &options) {
            Err(error) if error.problem.has_no_rows && may_be_empty => items,
            Err(error) if error.problem.has_no_rows => {
                bail!("there are no rows; to prune all the same, pass --allow-empty")
            }
            listed => listed?,
        };
    }
    if let Some(checksums) = checksums {
        let warn = warn.clone();
        items = checksums.apply(items, move |warning| warn(warning));
    }
    Ok(caller.watch(items))
}
