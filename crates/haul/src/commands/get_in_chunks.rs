//! `haul get` to a bucket or into shards.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haul_engine::Progress;
use haul_fleet::{LocalMonitor, LocalOptions, RunSettings, Store, run_local};

use super::chunk_options::{check_flags, fetch_options, list_options, run_settings};
use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{GetFlags, as_flag};
use crate::inputs::{self, Warn};
use crate::show::{self, Reporter, StdoutUse, count, say, size};

pub(super) fn run(flags: &GetFlags) -> Result<ExitStatus> {
    check_flags(flags)?;
    let client = DownloadClient::new(&flags.network)?;
    let reporter = Reporter::new(flags.display, StdoutUse::Free);
    let to = flags.to.clone().unwrap_or_else(|| flags.folder.path().to_string_lossy().into());
    let options = LocalOptions {
        store: Store::open(&to)?,
        list: list_options(flags),
        run: RunSettings { fetch: fetch_options(flags, &client), ..run_settings(&client, &reporter) },
        update: flags.update,
        trust_server_names: flags.trust_server_names,
    };
    let warner = reporter.clone();
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let items = inputs::items(flags, flags.output.clone(), &client, &warn)?;

    let monitor = LocalMonitor::default();
    let (progress, result) = reporter.follow_watched(&monitor, || {
        pollster::block_on(run_local(&client.downloader, options, items, &monitor))?;
        Ok(())
    });

    if result.is_ok() && progress.done > 0 {
        reporter.note(&summary(&progress, flags, &to, reporter.elapsed()));
    }
    reporter.close().failures.print(progress.total);
    if result.as_ref().is_err_and(|error| ExitStatus::of(error) == ExitStatus::Interrupted) {
        say("Interrupted. Run the same command to go on.");
    } else if progress.failed > 0 {
        let place = as_flag("--to", &to);
        say(&format!("Run the same command to try again, or `haul report --failed{place}` for a list."));
    }
    result.map(|()| ExitStatus::unless_failed(progress.failed))
}

fn summary(progress: &Progress, flags: &GetFlags, to: &str, elapsed: Duration) -> String {
    let saved = count(progress.done - progress.kept, "file");
    let kept =
        format!("{} {}", count(progress.kept, "file"), if flags.update { "up to date" } else { "already there" });
    let size = size(progress.bytes);
    let time = show::time(elapsed);
    if progress.kept == progress.done {
        format!("Nothing new: {kept} ({size}).")
    } else if progress.kept == 0 {
        format!("Saved {saved} ({size}) to {to} in {time}.")
    } else {
        format!("Saved {saved} to {to} in {time}; {kept}, {size} in all.")
    }
}
