//! `haul get`.

use std::fs::File;
use std::path::{Path, is_separator};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use haul_core::text::grouped;
use haul_engine::{Error, JobBuilder, Progress};
use haul_fleet::PictureNames;
use haul_walk::Unseen;

use crate::caller::Caller;
use crate::config::DownloadClient;
use crate::exec::Runner;
use crate::exit::ExitStatus;
use crate::flags::{FolderFlags, GetFlags};
use crate::inputs::{self, Warn};
use crate::show::{self, Reporter, StdoutUse, count, say, size};
use crate::tree;

/// Where `-o` and `-d` send the bytes.
enum OutputChoice {
    /// A folder, and the name that `-o` gives in it.
    Folder(Option<String>),
    Stream(File),
}

/// Without `-d`, the folders in `-o` are taken for it.
fn choose_output(output: Option<&str>, folder: &mut FolderFlags) -> Result<OutputChoice> {
    let Some(output) = output else { return Ok(OutputChoice::Folder(None)) };
    if output == "-" || output == "/dev/stdout" {
        return Ok(OutputChoice::Stream(haul_os::file::of_stream(std::io::stdout())?));
    }
    let path = folder.path().join(output);
    if output.is_empty() || output.ends_with(is_separator) || path.is_dir() {
        bail!("-o takes a file's name; for a folder use -d");
    }
    if haul_os::paths::is_device(&path) {
        return File::options()
            .write(true)
            .open(&path)
            .map(OutputChoice::Stream)
            .map_err(|error| anyhow!("cannot write to {output}: {error}"));
    }
    // A folder that holds a `#1` differs from file to file, and so stays a part of the name.
    let before_placeholder = output.split('#').next().unwrap_or_default();
    if folder.dir.is_none()
        && let Some(slash) = before_placeholder.rfind(is_separator)
    {
        // For `/name` and `C:\name`, the slash belongs to the folder.
        let is_root = Path::new(&output[..slash]).parent().is_none();
        folder.dir = Some(output[..if is_root { slash + 1 } else { slash }].into());
        return Ok(OutputChoice::Folder(Some(output[slash + 1..].into())));
    }
    Ok(OutputChoice::Folder(Some(output.into())))
}

/// Gives a job the settings that hold wherever its items go.
pub(crate) fn with_item_rules(mut job: JobBuilder, flags: &GetFlags, client: &DownloadClient) -> Result<JobBuilder> {
    job = client.authorize(job).keep_paths(flags.keep_paths).names_from_redirects(flags.trust_server_names);
    job = job.assume_unchanged(flags.assume_unchanged).allow_html(flags.allow_html);
    job = job.server_digests(!flags.no_server_digest).failure_rules(flags.cron.failure_rules());
    if let Some(max_size) = flags.max_size {
        job = job.max_size(max_size);
    }
    if let Some(pictures) = flags.picture_options()? {
        job = job.step(pictures.step(if flags.shards { PictureNames::Kept } else { PictureNames::WithExtension })?);
    }
    Ok(job)
}

pub(crate) fn run(mut flags: GetFlags, caller: Caller) -> Result<ExitStatus> {
    if let Some(path) = flags.to.take_if(|to| haul_fleet::Store::is_path(to)) {
        flags.folder.dir = Some(path.into());
    }
    flags.picture_options()?;
    if flags.storage_class.is_some() && flags.to.is_none() {
        bail!("--storage-class goes with a bucket");
    }
    if (flags.to.is_some() || flags.shards) && !flags.dry_run {
        return super::get_in_chunks::run(&flags, caller);
    }
    if flags.chunk.is_some() && !flags.dry_run {
        bail!("--chunk goes with --shards or a bucket");
    }
    let output = choose_output(flags.output.as_deref(), &mut flags.folder)?;
    let is_stream = matches!(output, OutputChoice::Stream(_));
    let client = DownloadClient::for_items(&flags)?;
    if is_stream && flags.check {
        bail!("--check prints what a run would save, so it cannot go with -o -");
    }
    if is_stream && !flags.cron.accept_failure.is_empty() {
        bail!("--accept-failure cannot go with -o -, where the output ends at the first failure");
    }
    let failure_rules = flags.cron.failure_rules();
    let stdout = if is_stream || flags.dry_run || flags.check { StdoutUse::Data } else { StdoutUse::Free };
    let reporter = Reporter::accepting(flags.display, stdout, failure_rules, caller.relay.clone());
    let (mut job, name) = match output {
        OutputChoice::Folder(name) => (client.downloader.job(flags.folder.path()), name),
        OutputChoice::Stream(_) if flags.update => {
            bail!("--update needs a file to compare with, so it cannot go with -o -")
        }
        OutputChoice::Stream(_) if flags.arrival.exec.is_some() || flags.arrival.archive => {
            bail!("--exec and --archive need saved files, so they cannot go with -o -")
        }
        OutputChoice::Stream(_) if flags.prune.limit().is_some() => {
            bail!("--prune needs a folder, so it cannot go with -o -")
        }
        OutputChoice::Stream(output) => (client.downloader.stream(output), None),
    };
    let warner = reporter.clone();
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let unseen = Unseen::default();
    let has_list = !flags.lists.is_empty() || flags.tree.recursive || caller.rows.is_some();
    let items = inputs::items(&flags, name, &client, &unseen, &warn, caller)?;

    job = with_item_rules(job, &flags, &client)?.overwrite(flags.overwrite).update(flags.update).sync(!flags.no_sync);
    let archive = flags.arrival.archive;
    job = job.keep_ledger(has_list || flags.update || archive || flags.folder.state.is_some());
    job = job.archive(archive).saved_events(reporter.is_json() && !is_stream);
    if let Some(command) = flags.arrival.exec.clone() {
        job = job.hook(Runner::new(command, flags.folder.path().into(), &reporter));
    }
    if let Some(limit) = flags.prune.limit() {
        job = job.prune(limit).prune_guard(Arc::new(unseen)).keep_ledger(true);
    }
    if let Some(state) = &flags.folder.state {
        job = job.state(state);
    }
    if flags.dry_run {
        return super::dry_run::run(job, items, &flags, &reporter);
    }
    if flags.check {
        return super::check::run(job, items, &flags, &reporter);
    }

    let (progress, result) = reporter.follow(job.on_event(reporter.listener()).try_start(items)?);
    let summary = reporter.close();
    if !is_stream && show::has_reached_end(&result) && progress.done > 0 {
        reporter.note(&saved_line(&progress, &flags, summary.first_name.clone(), reporter.elapsed()));
    }
    if flags.prune.limit().is_some() {
        show::note_pruning(&reporter, &progress, &result);
    }
    if reporter.is_relayed() {
        return result.map(|()| ExitStatus::unless_failed(progress.failed));
    }
    summary.failures.print(progress.total);
    let first_file = summary.first_name.map(|name| flags.folder.path().join(name));
    if tree::was_likely_meant(&flags, first_file.as_deref()) {
        reporter.note(&format!("hint: {}", show::FOLDER_HINT));
    }
    let failed = reporter.unaccepted(&progress);
    if is_stream {
        if progress.failed > 0 && progress.received > 0 {
            say("The output ends there, and is not whole.");
        }
    } else if result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Cancelled))) {
        say(&interrupted_line(&progress));
    } else if failed > 0 && progress.total > 1 {
        let them = if failed == 1 { "it" } else { "them" };
        let folder = flags.folder.as_flags();
        say(&format!("Run the same command to try {them} again, or `haul report --failed{folder}` for a list."));
    }
    result.map(|()| ExitStatus::unless_failed(failed))
}

fn interrupted_line(progress: &Progress) -> String {
    if progress.total == 1 {
        return "Interrupted. Run the same command to go on.".into();
    }
    let done = grouped(progress.done);
    let total = grouped(progress.total);
    let more = if progress.is_listing { "+" } else { "" };
    format!("Interrupted with {done} of {total}{more} items done. Run the same command to go on.")
}

/// Says what was saved, and what was there already.
fn saved_line(progress: &Progress, flags: &GetFlags, first_name: Option<String>, elapsed: Duration) -> String {
    let saved = progress.done - progress.kept;
    let time = show::time(elapsed);
    let size = size(progress.bytes);
    let unchanged = if flags.update { "up to date" } else { "already there" };
    let folder = flags.folder.dir.as_deref().unwrap_or(Path::new(""));
    let repeats = if progress.repeated > 0 {
        format!("; {} skipped", count(progress.repeated, "repeated row"))
    } else {
        String::new()
    };
    if progress.total == 1
        && let Some(name) = first_name
    {
        let path = folder.join(name);
        return if saved == 1 {
            format!("Saved {} ({size}) in {time}{repeats}.", path.display())
        } else {
            format!("{} ({size}) is {unchanged}{repeats}.", path.display())
        };
    }
    let place = if folder.as_os_str().is_empty() { String::new() } else { format!(" to {}", folder.display()) };
    let line = if saved == 0 {
        format!("Nothing new: {} {unchanged} ({size})", count(progress.kept, "file"))
    } else if progress.kept == 0 {
        format!("Saved {} ({size}){place} in {time}", count(saved, "file"))
    } else {
        let kept = grouped(progress.kept);
        format!("Saved {}{place} in {time}; {kept} {unchanged}, {size} in all", count(saved, "file"))
    };
    format!("{line}{repeats}.")
}
