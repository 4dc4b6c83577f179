//! `haul get` to a bucket or into shards.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haul_core::address::redact;
use haul_core::item::PROGRAM_ROWS;
use haul_engine::Progress;
use haul_engine::internals::{Action, Hook, PlannedItem};
use haul_fleet::{LocalMonitor, LocalOptions, Observer, RunSettings, Store, StoredItem, run_local};
use haul_walk::Unseen;
use parking_lot::Mutex;

use super::check::end_check;
use super::chunk_options::{
    check_flags, check_object_flags, destination, fetch_options, list_options, note_repeats, run_settings,
};
use crate::caller::Caller;
use crate::config::DownloadClient;
use crate::exec::Runner;
use crate::exit::ExitStatus;
use crate::flags::{GetFlags, as_flag};
use crate::inputs::{self, Warn};
use crate::show::{self, Plan, Reporter, StdoutUse, count, say, size};

/// Prints what a check finds out.
struct CheckObserver {
    reporter: Arc<Reporter>,
    plan: Arc<Plan>,
    monitor: LocalMonitor,
    /// Why standard output takes no more lines, which ends the check.
    output_error: Mutex<Option<io::Error>>,
}

impl Observer for CheckObserver {
    fn warn(&self, warning: String) {
        self.reporter.warn(&warning);
    }

    fn failed(&self, item: &StoredItem) {
        self.reporter.failed(item);
    }

    fn pruned(&self, item: &StoredItem) {
        self.checked(PlannedItem {
            id: None,
            name: Some(item.name.clone()),
            url: redact(&item.url),
            bytes: item.stored_size(),
            action: Action::Prune,
        });
    }

    fn checked(&self, item: PlannedItem) {
        if let Err(error) = self.plan.add(item) {
            self.output_error.lock().get_or_insert(error);
            self.monitor.cancel();
        }
    }
}

pub(super) fn run(flags: &GetFlags, caller: Caller) -> Result<ExitStatus> {
    check_flags(flags)?;
    let to = destination(flags);
    let store = open_store(flags, &to)?;
    let client = DownloadClient::for_items(flags)?;
    let failure_rules = flags.cron.failure_rules();
    let stdout = if flags.check { StdoutUse::Data } else { StdoutUse::Free };
    let reporter = Reporter::accepting(flags.display, stdout, failure_rules.clone(), caller.relay.clone());
    let runner = |command| Runner::new(command, store.to_string().into(), &reporter) as Arc<dyn Hook>;
    let settings = RunSettings {
        fetch: fetch_options(flags, &client)?,
        hook: flags.arrival.exec.clone().map(runner),
        archive: flags.arrival.archive,
        failure_rules,
        ..run_settings(&client, &reporter)
    };
    let unseen = Unseen::default();
    let mut options = LocalOptions {
        store,
        list: list_options(flags)?,
        run: settings,
        update: flags.update,
        trust_server_names: flags.trust_server_names,
        prune: flags.prune.limit(),
        prune_guard: Some(Arc::new(unseen.clone())),
        check: flags.check,
    };
    if caller.rows.is_some() {
        options.list.label = PROGRAM_ROWS.into();
    }
    let warner = reporter.clone();
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let items = inputs::items(flags, flags.output.clone(), &client, &unseen, &warn, caller)?;

    let monitor = LocalMonitor::default();
    let check = flags.check.then(|| {
        let (reporter, monitor) = (reporter.clone(), monitor.clone());
        Arc::new(CheckObserver { reporter, plan: Plan::new(), monitor, output_error: Mutex::default() })
    });
    if let Some(check) = &check {
        options.run.observer = check.clone();
    }
    let (progress, result) = reporter.follow_watched(&monitor, || {
        let result = pollster::block_on(run_local(&client.downloader, options, items, &monitor));
        match check.as_ref().and_then(|check| check.output_error.lock().take()) {
            Some(error) => Err(error.into()),
            None => Ok(result.map(drop)?),
        }
    });
    match check {
        Some(check) => end_check(&check.plan, &reporter, &progress, result),
        None => end_run(flags, &to, &reporter, &progress, result),
    }
}

/// Opens the output, unless the flags ask for what only a bucket of plain objects can do.
fn open_store(flags: &GetFlags, to: &str) -> Result<Store> {
    if flags.shards {
        check_object_flags(flags, "shards, whose samples are no files of their own")?;
    }
    let store = Store::open(to)?;
    if store.as_folder().is_some() {
        check_object_flags(flags, "a fleet's folder; name a plain folder with -d")?;
    }
    Ok(store)
}

fn end_run(
    flags: &GetFlags,
    to: &str,
    reporter: &Reporter,
    progress: &Progress,
    result: Result<()>,
) -> Result<ExitStatus> {
    if show::has_reached_end(&result) && progress.done > 0 {
        reporter.note(&summary(progress, flags, to, reporter.elapsed()));
    }
    note_repeats(flags, progress.repeated, reporter);
    if flags.prune.limit().is_some() {
        show::note_pruning(reporter, progress, &result);
    }
    if reporter.is_relayed() {
        return result.map(|()| ExitStatus::unless_failed(progress.failed));
    }
    reporter.close().failures.print(progress.total);
    let failed = reporter.unaccepted(progress);
    if result.as_ref().is_err_and(|error| ExitStatus::of(error) == ExitStatus::Interrupted) {
        say("Interrupted. Run the same command to go on.");
    } else if failed > 0 && progress.pending() > 0 {
        say("Run the same command to go on.");
    } else if failed > 0 {
        let place = as_flag("--to", to);
        say(&format!("Run the same command to try again, or `haul report --failed{place}` for a list."));
    }
    result.map(|()| ExitStatus::unless_failed(failed))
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
