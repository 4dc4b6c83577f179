//! Removes what nobody needs any more: deleted jobs' files, ended jobs' ledgers, and expired rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_books::catalogue;
use tracing::debug;

use super::background::{self, RunAgain};
use crate::app::{App, Files};
use crate::error::Result;
use crate::store::{JobId, accounts, forms, jobs};

/// Nothing depends on an expired row going at once, so removing them only saves space. Chosen, not measured.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
/// How soon a job that another server or `haul user` has deleted is noticed. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

fn remove_files(app: &App, files: &Files) -> Result<()> {
    for job in app.database.read(jobs::discarded)? {
        debug!(%job, "removing the files of a deleted job");
        files.output.remove_all(&job.to_string())?;
        app.database.write(|tx| jobs::forget_discarded(tx, job))?;
    }
    for scratch in std::fs::read_dir(&files.scratch)?.flatten() {
        let name = scratch.file_name().to_string_lossy().into_owned();
        if let Ok(job) = name.split('-').next().unwrap_or_default().parse::<JobId>()
            && !app.database.read(|tx| jobs::is_active(tx, job))?
        {
            files.of(job).sweep(&name);
            std::fs::remove_dir_all(scratch.path())?;
        }
    }
    Ok(())
}

pub(crate) fn start(app: &Arc<App>, files: &Arc<Files>) {
    let files = files.clone();
    let mut next_expiry_at = Instant::now();
    background::spawn(app, &app.work_changed, move |app| {
        if Instant::now() >= next_expiry_at {
            app.database.write(accounts::remove_expired)?;
            app.database.write(catalogue::remove_expired)?;
            app.database.write(forms::remove_expired)?;
            next_expiry_at = Instant::now() + EXPIRY_INTERVAL;
        }
        remove_files(app, &files)?;
        Ok(RunAgain::OnChange { poll_interval: POLL_INTERVAL })
    });
}
