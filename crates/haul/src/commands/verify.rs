//! `haul verify`.

use std::sync::mpsc::sync_channel;

use anyhow::{Result, bail};
use haul_core::text::grouped;
use haul_engine::{JobBuilder, Records};
use haul_fleet::Output;
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{DisplayFlags, VerifyFlags};
use crate::show::{Reporter, StdoutUse, add_bar, count, say, size};

pub(crate) fn run(flags: &VerifyFlags) -> Result<ExitStatus> {
    let records = Records::open(flags.folder.path(), flags.folder.state.as_deref());
    if records.is_err() && haul_fleet::Records::open(&Output::folder(&flags.folder.path())?)?.is_some() {
        bail!("shards and the files of a fleet cannot be verified, since haul keeps no sums of them");
    }
    let records = records?;
    let (status, reporter) =
        (records.status()?, Reporter::new(DisplayFlags { json: false, quiet: flags.quiet }, StdoutUse::Free));
    // Repairs run beside the check, so that no list of damaged files grows in memory.
    let (to_repair, damaged_records) = sync_channel(1024);
    let listener = reporter.listener();
    let repair = flags.repair.then(move || {
        let client = DownloadClient::new(&flags.network)?;
        let job = flags.folder.state.iter().fold(client.downloader.job(flags.folder.path()), JobBuilder::state);
        anyhow::Ok(client.authorize(job).on_event(listener).repair(damaged_records)?)
    });
    let repair = repair.transpose()?;

    let bar = if flags.quiet { ProgressBar::hidden() } else { add_bar(ProgressBar::new(status.bytes)) };
    let template = "{bar:24.green/black.bright} {percent:>3}%  checked {binary_bytes} of {binary_total_bytes}";
    bar.set_style(ProgressStyle::with_template(template)?.progress_chars("━╸─"));
    let (mut files, mut damaged, mut length_only) = (0, 0, 0);
    for checked in records.verify(None)? {
        let checked = checked?;
        bar.inc(checked.record.bytes.unwrap_or_default());
        files += 1;
        let Some(damage) = checked.damage else {
            length_only += u64::from(checked.is_length_only);
            continue;
        };
        damaged += 1;
        if !(flags.repair && flags.quiet) {
            say(&format!("{}: {damage}", checked.record.item.name.as_deref().unwrap_or_default()));
        }
        // It fails when nothing is to be repaired, or when the repair has stopped and is about to say why.
        let _ = to_repair.send(checked.record);
    }
    bar.finish_and_clear();
    drop((to_repair, records));

    let verdict = if damaged == 0 { "no damage".into() } else { format!("{} damaged or missing", grouped(damaged)) };
    reporter.note(&format!("Checked {} ({}): {verdict}.", count(files, "file"), size(status.bytes)));
    if length_only > 0 {
        reporter.note(&format!(
            "warning: for {} that haul did not write itself, only the length was compared",
            count(length_only, "file")
        ));
    }
    if let Some(job) = repair {
        let (progress, result) = reporter.follow(job);
        if progress.done > 0 {
            reporter.note(&format!("Repaired {}.", count(progress.done, "file")));
        }
        reporter.close().failures.print(progress.total);
        result?;
        damaged = progress.failed;
    } else if damaged > 0 {
        say(&format!(
            "Run `haul verify --repair{}` to fetch {} again.",
            flags.folder.as_flags(),
            if damaged == 1 { "it" } else { "them" }
        ));
    }
    let missing = status.failed + status.pending;
    if missing > 0 {
        say(&format!("error: the download lacks {}; run it again to go on", count(missing, "item")));
    }
    Ok(ExitStatus::unless_failed(damaged + missing))
}
