//! Turns a command's URLs, lists and checksums into one stream of items.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow, bail};
use haul_core::address::{Address, redact};
use haul_core::text::excerpt;
use haul_engine::{Event, Item, Job};
use haul_lists::pattern::Pattern;
use haul_lists::{Input, Items, ListSource, Options, Sums};

use crate::config::DownloadClient;
use crate::flags::{GetFlags, ListFlags};

pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// A download as it arrives. Its end is an error unless the download was whole.
struct Download {
    bytes: PipeReader,
    job: Option<Job>,
    failures: mpsc::Receiver<String>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        if let Some(job) = self.job.take_if(|_| count == 0 && !buffer.is_empty()) {
            job.wait().map_err(io::Error::other)?;
            return self.failures.try_recv().map_or(Ok(0), |cause| Err(io::Error::other(cause)));
        }
        Ok(count)
    }
}

/// Opens a file, a URL or standard input, and says what to call it.
pub(crate) fn open(path: &Path, client: &DownloadClient) -> Result<(String, Input)> {
    let name = path.to_string_lossy();
    if name == "-" {
        let stdin = std::os::fd::AsFd::as_fd(&io::stdin())
            .try_clone_to_owned()
            .map_err(|error| anyhow!("cannot read standard input: {error}"))?;
        return Ok(("stdin".into(), Input::File(stdin.into())));
    }
    if Address::parse(&name).is_err() {
        let file = File::open(path).map_err(|error| anyhow!("cannot read {}: {error}", redact(&name)))?;
        if path.is_dir() {
            bail!("{name} is a folder, not a list; to save files there, use -d");
        }
        return Ok((name.into(), Input::File(file)));
    }
    let ((bytes, output), (failed, failures)) = (io::pipe()?, mpsc::channel());
    let job = client.authorize(client.downloader.stream(output)).on_event(move |event| {
        if let Event::Failed(failure) = event {
            let _ = failed.send(failure.cause.to_string());
        }
    });
    let job = Some(job.start([Item::new(name.clone())])?);
    Ok((redact(&name), Input::Stream(Box::new(Download { bytes, job, failures }))))
}

pub(crate) fn source(label: &str, listing: &ListFlags, warn: &Warn) -> ListSource {
    ListSource {
        format: listing.format,
        encoding: listing.encoding.unwrap_or_default(),
        warn: warn.clone(),
        ..ListSource::new(label)
    }
}

fn options(listing: &ListFlags) -> Result<Options> {
    if listing
        .template
        .as_ref()
        .is_some_and(|url| !url.starts_with('{') && !url.to_ascii_lowercase().starts_with("http"))
    {
        bail!("--template must start with http:// or https://");
    }
    Ok(Options {
        template: listing
            .template
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|why| anyhow!("--template: {why}"))?,
        name: listing.name.clone(),
        url_column: listing.url_column.clone(),
        name_column: listing.name_column.clone(),
    })
}

fn pattern(url: &str, flags: &GetFlags) -> Result<Pattern> {
    let shown = excerpt(&redact(url));
    let pattern = if flags.no_glob {
        Pattern::literal(url)
    } else {
        Pattern::parse(url).map_err(|why| anyhow!("{shown}: {why}"))?
    };
    match pattern.clone().expand().next().map(|(first, _)| Address::parse(&first)) {
        Some(Err(_)) if Path::new(url).is_file() => {
            bail!("{shown} is a file; to download what it lists, use -i {shown}")
        }
        Some(Err(_))
            if ["get", "status", "report", "verify", "books", "serve", "user", "submit", "worker"].contains(&url) =>
        {
            bail!("put the command first: haul {url} …")
        }
        Some(Err(cause)) => bail!("{shown}: {cause}"),
        _ => Ok(pattern),
    }
}

/// The items of a `get`, under `name` if `-o` gave one.
pub(crate) fn items(flags: &GetFlags, name: Option<String>, client: &DownloadClient, warn: &Warn) -> Result<Items> {
    let patterns: Vec<Pattern> = flags.urls.iter().map(|url| pattern(url, flags)).collect::<Result<_>>()?;
    let is_one = flags.lists.is_empty() && patterns.iter().map(Pattern::count).sum::<u64>() == 1;
    let options = options(&flags.listing)?;
    if patterns.is_empty() && flags.lists.is_empty() {
        bail!("there is nothing to download; give a URL, or a list with -i");
    }
    if flags.lists.is_empty() && (options.template.is_some() || options.name.is_some()) {
        bail!("--template and --name work on a list's columns; give one with -i, or name a URL's file with -o");
    }
    if name.as_ref().is_some_and(|name| !is_one && (!name.contains('#') || !flags.lists.is_empty())) {
        bail!("-o names one file; for several use -d, with --name for a list or #1 in -o for a range");
    }
    if flags.checksum.is_some() && !is_one {
        bail!("--checksum is for one URL; for several use --checksums, or a column in the list");
    }
    if flags.lists.iter().chain(&flags.checksums).filter(|list| list.as_os_str() == "-").count() > 1 {
        bail!("standard input can be read only once");
    }

    let checksum = flags.checksum.clone();
    let mut items: Items = Box::new(patterns.into_iter().flat_map(Pattern::expand).map(move |(url, values)| {
        let mut item = Item::new(url);
        let fill = |name: String, (at, value): (usize, &String)| name.replace(&format!("#{}", at + 1), value);
        (item.name, item.checksum) =
            (name.clone().map(|name| values.iter().enumerate().rev().fold(name, fill)), checksum.clone());
        Ok(item)
    }));
    // The checksums come first, since a list that is being fetched may hold the only connection.
    let sums = flags.checksums.as_ref().map(|path| {
        let (label, input) = open(path, client)?;
        anyhow::Ok((Sums::read(&ListSource { format: None, ..source(&label, &flags.listing, warn) }, input)?, label))
    });
    let sums = sums.transpose()?;
    for (index, list) in flags.lists.iter().enumerate() {
        // For that reason too, a list that is not read straight through is fetched outside the job's limits.
        let is_held_up = index + 1 < flags.lists.len() || flags.output.is_some();
        let own = (is_held_up && Address::parse(&list.to_string_lossy()).is_ok())
            .then(|| DownloadClient::new(&flags.network))
            .transpose()?;
        let (label, input) = open(list, own.as_ref().unwrap_or(client))?;
        items = Box::new(items.chain(haul_lists::read_items(&source(&label, &flags.listing, warn), input, &options)?));
    }
    Ok(match sums {
        Some((sums, label)) => with_sums(items, sums, label, is_one, warn.clone()),
        None => items,
    })
}

/// Gives each item its checksum from `sums`, and says at the end how many have none.
fn with_sums(mut items: Items, sums: Sums, label: String, is_one: bool, warn: Warn) -> Items {
    let mut unchecked = (0, String::new());
    Box::new(std::iter::from_fn(move || {
        let mut next = items.next();
        match &mut next {
            Some(Ok(item)) if item.problem.is_none() => {
                let path =
                    || Some(haul_core::name::SafeName::from_url_path(&Address::parse(&item.url).ok()?).to_string());
                let listed = (item.name.as_ref().and_then(|name| sums.of_name(name)))
                    .or_else(|| sums.of_path(&path()?))
                    .or_else(|| sums.of_path(item.name.as_ref()?))
                    .or_else(|| sums.only().filter(|_| is_one));
                match (listed, &item.checksum) {
                    (Some(listed), Some(own)) if listed.algorithm() == own.algorithm() && listed != *own => {
                        item.problem = Some(format!("the list and {label} give different checksums"));
                    }
                    (Some(listed), own)
                        if own.as_ref().is_none_or(|own| own.digest().len() < listed.digest().len()) =>
                    {
                        item.checksum = Some(listed)
                    }
                    // With one file, the user plainly meant it to be checked.
                    (None, None) if is_one => item.problem = Some(format!("{label} has no checksum for this file")),
                    (None, None) if unchecked.0 == 0 => {
                        unchecked = (1, item.name.clone().unwrap_or_else(|| redact(&item.url)))
                    }
                    (None, None) => unchecked.0 += 1,
                    _ => {}
                }
            }
            None if unchecked.0 > 0 => {
                let (count, first) = std::mem::take(&mut unchecked);
                warn(format!(
                    "{label} has no checksum for {}, such as {}",
                    crate::show::count(count, "item"),
                    excerpt(&first)
                ));
            }
            _ => {}
        }
        next
    }))
}
