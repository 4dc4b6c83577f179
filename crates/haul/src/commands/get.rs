//! `haul get`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use haul_core::text::grouped;
use haul_engine::{Error, JobBuilder, Progress, Prospect};
use haul_lists::Items;
use serde_json::json;

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{FolderFlags, GetFlags};
use crate::inputs::{self, Warn};
use crate::show::{self, Reporter, StdoutUse, count, say, size};

/// Where `-o` and `-d` send the bytes.
enum Target {
    /// A folder, and the name that `-o` gives in it.
    Folder(Option<String>),
    Stream(File),
}

/// Without `-d`, the folders in `-o` are the target folder.
fn target(output: Option<&str>, folder: &mut FolderFlags) -> Result<Target> {
    let Some(output) = output else { return Ok(Target::Folder(None)) };
    if output == "-" || output == "/dev/stdout" {
        return Ok(Target::Stream(std::io::stdout().as_fd().try_clone_to_owned()?.into()));
    }
    let path = folder.path().join(output);
    if output.is_empty() || output.ends_with('/') || path.is_dir() {
        bail!("-o takes a file's name; for a folder use -d");
    }
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return File::options()
            .write(true)
            .open(&path)
            .map(Target::Stream)
            .map_err(|error| anyhow!("cannot write to {output}: {error}"));
    }
    let fixed = output.split('#').next().unwrap_or_default();
    match fixed.rfind('/').filter(|_| folder.dir.is_none()) {
        Some(at) => {
            folder.dir = Some(output[..at.max(1)].into());
            Ok(Target::Folder(Some(output[at + 1..].into())))
        }
        None => Ok(Target::Folder(Some(output.into()))),
    }
}

pub(crate) fn run(mut flags: GetFlags) -> Result<ExitStatus> {
    flags.folder.dir = flags.to.take_if(|to| haul_fleet::Output::is_path(to)).map(Into::into).or(flags.folder.dir);
    if (flags.to.is_some() || flags.shards) && !flags.dry_run {
        return super::get_in_chunks::run(flags);
    }
    if flags.chunk.is_some() && !flags.dry_run {
        bail!("--chunk goes with --shards or a bucket");
    }
    let target = target(flags.output.as_deref(), &mut flags.folder)?;
    let is_stream = matches!(target, Target::Stream(_));
    let (client, reporter) = (
        DownloadClient::new(&flags.network)?,
        Reporter::new(flags.display, if is_stream || flags.dry_run { StdoutUse::Data } else { StdoutUse::Free }),
    );
    let (mut job, name) = match target {
        Target::Folder(name) => (client.downloader.job(flags.folder.path()), name),
        Target::Stream(_) if flags.update => bail!("--update needs a file to compare with, so it cannot go with -o -"),
        Target::Stream(output) => (client.downloader.stream(output), None),
    };
    let warner = reporter.clone();
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let items = inputs::items(&flags, name, &client, &warn)?;

    job = client.authorize(job).overwrite(flags.overwrite).update(flags.update).keep_paths(flags.keep_paths);
    job = job.assume_unchanged(flags.assume_unchanged).sync(!flags.no_sync);
    job = job.keep_ledger(!flags.lists.is_empty() || flags.update || flags.folder.state.is_some());
    job = flags.folder.state.iter().fold(job, JobBuilder::state);
    job = flags.max_size.into_iter().fold(job, JobBuilder::max_size);
    if flags.dry_run {
        return rehearse(job, items, &reporter);
    }

    let (progress, result) = reporter.follow(job.on_event(reporter.listener()).try_start(items)?);
    let gathered = reporter.close();
    if !is_stream && result.is_ok() && progress.done > 0 {
        reporter.note(&summary(&progress, &flags, gathered.first_name, &reporter));
    }
    gathered.failures.print(progress.total);
    let is_cancelled = result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Cancelled)));
    match (is_stream, progress.total) {
        (true, _) if progress.failed > 0 && progress.received > 0 => say("The output ends there, and is not whole."),
        (true, _) => {}
        (_, 1) if is_cancelled => say("Interrupted. Run the same command to go on."),
        (_, total) if is_cancelled => {
            let more = if progress.is_listing { "+" } else { "" };
            say(&format!(
                "Interrupted with {} of {}{more} items done. Run the same command to go on.",
                grouped(progress.done),
                grouped(total)
            ));
        }
        (_, 2..) if progress.failed > 0 => {
            let them = if progress.failed == 1 { "it" } else { "them" };
            say(&format!(
                "Run the same command to try {them} again, or `haul report --failed{}` for a list.",
                flags.folder.as_flags()
            ));
        }
        _ => {}
    }
    result.map(|()| ExitStatus::unless_failed(progress.failed))
}

fn summary(progress: &Progress, flags: &GetFlags, first_name: Option<String>, reporter: &Reporter) -> String {
    let (saved, time) = (progress.done - progress.kept, show::time(reporter.elapsed()));
    let (is, are) = if flags.update { ("is up to date", "up to date") } else { ("is already there", "already there") };
    let folder = flags.folder.dir.as_deref().unwrap_or(Path::new(""));
    if let (Some(name), 1) = (first_name, progress.total) {
        let (path, size) = (folder.join(name), size(progress.bytes));
        return if saved == 1 {
            format!("Saved {} ({size}) in {time}.", path.display())
        } else {
            format!("{} ({size}) {is}.", path.display())
        };
    }
    let place = if folder.as_os_str().is_empty() { String::new() } else { format!(" to {}", folder.display()) };
    let mut line = match (saved, progress.kept) {
        (0, kept) => format!("Nothing new: {} {are} ({})", count(kept, "file"), size(progress.bytes)),
        (_, 0) => format!("Saved {} ({}){place} in {time}", count(saved, "file"), size(progress.bytes)),
        (_, kept) => format!(
            "Saved {}{place} in {time}; {} {are}, {} in all",
            count(saved, "file"),
            grouped(kept),
            size(progress.bytes)
        ),
    };
    if progress.repeated > 0 {
        line += &format!("; {} skipped", count(progress.repeated, "repeated row"));
    }
    line + "."
}

fn rehearse(job: JobBuilder, items: Items, reporter: &Reporter) -> Result<ExitStatus> {
    let (mut rehearsal, mut output) = (job.rehearse()?, BufWriter::new(std::io::stdout().lock()));
    let (mut fetched, mut failed, mut repeated) = (0, 0, 0);
    for item in items {
        match rehearsal.take(item?)? {
            Prospect::Fetched(item) => {
                let mut line = json!({"name": item.name, "url": item.url});
                if let Some(checksum) = item.checksum {
                    line["checksum"] = checksum.to_string().into();
                }
                if !item.mirrors.is_empty() {
                    line["mirrors"] = item.mirrors.into();
                }
                output.write_all(show::json::line(&line).as_bytes())?;
                fetched += 1;
                // A slow pipe's rows show as they come, and a long list's in blocks.
                if fetched < 1000 {
                    output.flush()?;
                }
            }
            Prospect::Failed(failure) => {
                let place = failure.place.map(|place| format!("{place}  ")).unwrap_or_default();
                say(&format!("error: {place}{}  {}", haul_core::text::excerpt(&failure.url), failure.cause));
                failed += 1;
            }
            _ => repeated += 1,
        }
    }
    output.flush()?;
    reporter.close();
    let others = [(failed, "bad row"), (repeated, "repeated row")].into_iter().filter(|other| other.0 > 0);
    reporter.note(&format!(
        "{} to download{}.",
        count(fetched, "item"),
        others.map(|(number, kind)| format!(", {}", count(number, kind))).collect::<String>()
    ));
    Ok(ExitStatus::unless_failed(failed))
}
