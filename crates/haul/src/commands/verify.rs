//! `haul verify`.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::Result;
use haul_core::text::grouped;
use haul_engine::{Progress, Record, Records};
use haul_fleet::{ChunkRecords, Finding, Layout, LocalMonitor, PictureNames, PictureOptions};
use indicatif::{ProgressBar, ProgressStyle};

use super::chunk_options::run_settings;
use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{DisplayFlags, VerifyFlags};
use crate::records::RecordSource;
use crate::show::{Reporter, StdoutUse, add_bar, count, hide_bars, say, size};
use crate::signals::tidy_on_interrupt;

/// The damaged files that may wait for the repair before the check does. Chosen, not measured.
const REPAIR_BACKLOG: usize = 1024;

/// Shows a check while it runs, and counts what it finds.
struct VerifyDisplay<'a> {
    flags: &'a VerifyFlags,
    reporter: Arc<Reporter>,
    bar: ProgressBar,
    bytes: u64,
    files: u64,
    damaged_files: u64,
    damaged_shards: u64,
    length_only: u64,
}

impl<'a> VerifyDisplay<'a> {
    fn new(flags: &'a VerifyFlags, total_bytes: u64) -> Result<Self> {
        let reporter = Reporter::new(DisplayFlags { json: false, quiet: flags.quiet }, StdoutUse::Free);
        let bar = if flags.quiet { ProgressBar::hidden() } else { add_bar(ProgressBar::new(total_bytes)) };
        let template = "{bar:24.green/black.bright} {percent:>3}%  checked {binary_bytes} of {binary_total_bytes}";
        bar.set_style(ProgressStyle::with_template(template)?.progress_chars("━╸─"));
        Ok(Self { flags, reporter, bar, bytes: 0, files: 0, damaged_files: 0, damaged_shards: 0, length_only: 0 })
    }

    fn add(&mut self, finding: Finding) {
        match finding {
            Finding::Whole { size, is_length_only } => {
                self.count_file(size);
                self.length_only += u64::from(is_length_only);
            }
            Finding::Damaged { name, size, why } => {
                self.count_file(size);
                self.damaged_files += 1;
                if let Some(why) = why {
                    self.tell_damage(&name, &why);
                }
            }
            Finding::DamagedShard { name, why } => {
                self.damaged_shards += 1;
                self.tell_damage(&name, &why);
            }
        }
    }

    fn count_file(&mut self, size: u64) {
        self.bar.inc(size);
        self.files += 1;
        self.bytes += size;
    }

    /// Damage that is about to be repaired is no error, so `-q` leaves it out.
    fn tell_damage(&self, name: &str, why: &str) {
        if !(self.flags.repair && self.flags.quiet) {
            say(&format!("{name}: {why}"));
        }
    }

    /// `unsummed` says which files have only a length to go by.
    fn end_check(&self, unsummed: &str) {
        self.bar.finish_and_clear();
        let verdict = if self.damaged_files > 0 {
            format!("{} damaged or missing", grouped(self.damaged_files))
        } else if self.damaged_shards > 0 {
            "all are whole, but not the shards that hold them".into()
        } else {
            "no damage".into()
        };
        self.reporter.note(&format!("Checked {} ({}): {verdict}.", count(self.files, "file"), size(self.bytes)));
        if self.length_only > 0 {
            let files = count(self.length_only, "file");
            self.reporter.note(&format!("warning: for {files} {unsummed}, only the length was compared"));
        }
    }

    /// Returns how much is damaged, when nothing is to be repaired.
    fn advise_repair(&self) -> u64 {
        let damaged = self.damaged_files + self.damaged_shards;
        if damaged > 0 {
            let them = if damaged == 1 { "it" } else { "them" };
            say(&format!("Run `haul verify --repair{}` to fetch {them} again.", self.flags.place.as_flags()));
        }
        damaged
    }

    /// Returns how many files could not be repaired.
    fn end_repair(&self, progress: &Progress, result: Result<()>) -> Result<u64> {
        if progress.done > 0 {
            self.reporter.note(&format!("Repaired {}.", count(progress.done, "file")));
        }
        self.reporter.close().failures.print(progress.total);
        result.map(|()| progress.failed)
    }
}

pub(crate) fn run(flags: &VerifyFlags) -> Result<ExitStatus> {
    let records = RecordSource::open(&flags.place)?;
    let status = records.status()?;
    let mut display = VerifyDisplay::new(flags, status.bytes)?;
    let damaged = match records {
        RecordSource::Ledger(records) => verify_ledger(records, &mut display)?,
        RecordSource::Chunks(records) => verify_chunks(&records, &mut display)?,
    };
    if status.failed_updates > 0 {
        let files = count(status.failed_updates, "file");
        display.reporter.note(&format!("warning: {files} could not be updated, and may be out of date"));
    }
    if status.commands_due > 0 {
        let files = count(status.commands_due, "file");
        display.reporter.note(&format!("warning: the command of --exec has yet to succeed for {files}"));
    }
    if status.archived > 0 {
        display.reporter.note("Files that were taken away after a run with --archive are left out.");
    }
    let missing = status.failed - status.failed_updates - status.failed_commands + status.pending;
    if missing > 0 {
        say(&format!("error: the download lacks {}; run it again to go on", count(missing, "item")));
    }
    Ok(ExitStatus::unless_failed(damaged + missing))
}

/// Returns how many files are still damaged.
fn verify_ledger(records: Records, display: &mut VerifyDisplay) -> Result<u64> {
    let flags = display.flags;
    // Repairs run beside the check, so that no list of damaged files grows in memory.
    let (to_repair, damaged_records) = sync_channel(REPAIR_BACKLOG);
    let repair = if flags.repair {
        let client = DownloadClient::new(&flags.network)?;
        let mut job = client.downloader.job(flags.place.local_folder());
        job = job.allow_html(flags.allow_html).server_digests(!flags.no_server_digest);
        if let Some(state) = &flags.place.folder.state {
            job = job.state(state);
        }
        if let Some(step) = records.step()? {
            job = job.step(PictureOptions::of_record(&step)?.step(PictureNames::WithExtension)?);
        }
        Some(client.authorize(job).on_event(display.reporter.listener()).repair(damaged_records)?)
    } else {
        drop(damaged_records);
        None
    };
    tidy_on_interrupt(hide_bars, || check_ledger(&records, display, &to_repair))?;
    drop(to_repair);
    drop(records);
    display.end_check("that haul did not write itself");

    let Some(job) = repair else { return Ok(display.advise_repair()) };
    let (progress, result) = display.reporter.follow(job);
    display.end_repair(&progress, result)
}

fn check_ledger(records: &Records, display: &mut VerifyDisplay, to_repair: &SyncSender<Record>) -> Result<()> {
    for checked in records.verify(None)? {
        let checked = checked?;
        let size = checked.record.bytes.unwrap_or_default();
        if checked.damage.is_none() {
            display.add(Finding::Whole { size, is_length_only: checked.is_length_only });
            continue;
        }
        let name = checked.record.item.name.clone().unwrap_or_default();
        display.add(Finding::Damaged { name, size, why: checked.damage });
        // This fails when nothing is to be repaired, or when the repair has stopped and is about to say why.
        let _ = to_repair.send(checked.record);
    }
    Ok(())
}

/// Returns how many files and shards are still damaged.
fn verify_chunks(records: &ChunkRecords, display: &mut VerifyDisplay) -> Result<u64> {
    let flags = display.flags;
    let client = if flags.repair { Some(DownloadClient::new(&flags.network)?) } else { None };
    let check = || haul_fleet::verify(records, display.reporter.clone(), |finding| display.add(finding));
    let damage = tidy_on_interrupt(hide_bars, check)?;
    display.end_check("whose records have no checksum");

    let Some(client) = client.filter(|_| !damage.is_empty()) else { return Ok(display.advise_repair()) };
    let damaged_chunks = damage.len() as u64;
    let mut settings = run_settings(&client, &display.reporter);
    settings.fetch.allow_html = flags.allow_html;
    settings.fetch.storage_class.clone_from(&flags.storage_class);
    settings.fetch.no_server_digest = flags.no_server_digest;
    let monitor = LocalMonitor::default();
    let (progress, result) = display.reporter.follow_watched(&monitor, || {
        pollster::block_on(haul_fleet::repair(&client.downloader, records, damage, settings, &monitor))?;
        Ok(())
    });
    if result.is_ok() && records.layout == Layout::Shards {
        display.reporter.note(&format!("Repacked {}.", count(damaged_chunks, "shard")));
    }
    display.end_repair(&progress, result)
}
