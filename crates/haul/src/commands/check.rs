//! `haul get --check`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use haul_core::name::STATE_FOLDER;
use haul_engine::{Event, JobBuilder, Progress};
use haul_lists::Items;

use crate::exit::ExitStatus;
use crate::flags::GetFlags;
use crate::show::{Plan, Reporter};

/// Whether nothing points to a folder, so that a file that happens to lie in the current one must not fail a link.
fn is_link_check(flags: &GetFlags) -> bool {
    let names_folder = flags.folder.dir.is_some() || flags.folder.state.is_some() || flags.output.is_some();
    let is_about_files = flags.update || flags.overwrite || flags.arrival.archive || flags.prune.limit().is_some();
    !names_folder && !is_about_files && !Path::new(STATE_FOLDER).exists()
}

/// Asks the servers about `items`, and prints what `job` would do with each.
pub(super) fn run(job: JobBuilder, items: Items, flags: &GetFlags, reporter: &Arc<Reporter>) -> Result<ExitStatus> {
    let mut job = if is_link_check(flags) { job.check_links() } else { job.check() };
    let events = job.events();
    let job = job.try_start(items)?;
    let plan = Plan::new();
    let (progress, result) = reporter.follow_watched(&job.monitor(), || {
        let mut report = reporter.listener();
        for event in events {
            match event {
                Event::Planned(item) => plan.add(*item)?,
                Event::Failed(_) | Event::Warning(_) => report(event),
                _ => {}
            }
        }
        Ok(job.wait().map(drop)?)
    });
    end_check(&plan, reporter, &progress, result)
}

/// Names the failures, and sums the plan up if it is whole.
pub(super) fn end_check(
    plan: &Plan,
    reporter: &Reporter,
    progress: &Progress,
    result: Result<()>,
) -> Result<ExitStatus> {
    reporter.close().failures.print(progress.total);
    let totals = plan.finish()?;
    if progress.pending() == 0 && !progress.is_listing {
        reporter.note(&totals);
    }
    result.map(|()| ExitStatus::unless_failed(reporter.unaccepted(progress)))
}
