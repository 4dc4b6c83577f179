//! Removes what nobody needs any more: deleted jobs' files, ended jobs' ledgers, and expired rows.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::app::{App, Files};
use crate::error::Result;
use crate::store::{self, JobId, jobs};

const TIDY_EVERY: Duration = Duration::from_secs(3600);

fn remove_files(app: &App, files: &Files) -> Result<()> {
    for job in app.database.read(jobs::discarded)? {
        files.output.remove_all(&job.to_string())?;
        app.database.write(|tx| jobs::forget_discarded(tx, job))?;
    }
    for scratch in std::fs::read_dir(&files.scratch)?.flatten() {
        let name = scratch.file_name().to_string_lossy().into_owned();
        if let Ok(job) = name.split('-').next().unwrap_or_default().parse::<JobId>()
            && !app.database.read(|tx| jobs::is_at_work(tx, job))?
        {
            files.of(job).sweep(&name);
            std::fs::remove_dir_all(scratch.path())?;
        }
    }
    Ok(())
}

pub(crate) fn start(app: &Arc<App>, files: &Arc<Files>) {
    let (app, files, mut tidied_at) = (app.clone(), files.clone(), None::<Instant>);
    thread::spawn(move || {
        super::repeat(&app, || {
            thread::sleep(Duration::from_secs(1));
            if tidied_at.is_none_or(|at| at.elapsed() > TIDY_EVERY) {
                app.database.write(store::tidy)?;
                tidied_at = Some(Instant::now());
            }
            remove_files(&app, &files)
        })
    });
}
