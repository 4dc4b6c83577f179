//! Fetches covers after their books have been found. Nothing waits for this.

use std::sync::Arc;
use std::time::Duration;

use haul_books::ServiceLimits;
use haul_books::rate_limit::{self, RateDecision};
use haul_engine::{CauseKind, Downloader, Event, Item};
use parking_lot::Mutex;
use tracing::debug;

use super::background::{self, RunAgain};
use crate::app::App;
use crate::error::Result;
use crate::store::covers;

/// Enough to reach the rate limit while a cover takes up to 800 ms.
pub(crate) const THREADS: u32 = 4;
/// A cover that still fails falls due again later.
pub(crate) const IMMEDIATE_RETRIES: u32 = 1;
/// Covers are kept in the database, and a real one is a small fraction of this. Chosen, not measured.
const MAX_COVER_BYTES: u64 = 1 << 20;
/// The name under which all servers count their requests for covers.
const RATE_LIMIT_KEY: &str = "covers";
/// Open Library allows 400 a minute.
const LIMITS: ServiceLimits = ServiceLimits { gap: Duration::from_millis(200), daily: None, batch: 1 };
/// How soon a cover is noticed whose book another server has found, or whose retry is due. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A picture's media type, by its first bytes. Only kinds that cannot hold a script are kept.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        // A GIF of one pixel is how Open Library says that it has none.
        [b'G', b'I', b'F', _, _, _, 1, 0, 1, 0, ..] => None,
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn fetch(downloader: &Downloader, url: &str) -> Result<std::result::Result<Vec<u8>, CauseKind>> {
    let mut builder = downloader.fetch().max_size(MAX_COVER_BYTES);
    let events = builder.events();
    let job = builder.start([Item::new(url).named("cover")]).map_err(haul_datasets::Error::from)?;
    let mut result = Err(CauseKind::Abandoned);
    for event in events {
        match event {
            Event::Done { data: Some(data), .. } => result = Ok(data.into()),
            Event::Failed(failure) => result = Err(failure.cause.kind()),
            _ => {}
        }
    }
    job.wait().map_err(haul_datasets::Error::from)?;
    Ok(result)
}

/// `admission` is held while a thread waits for the rate limit, so that the others do not ask the database meanwhile.
fn fetch_next(app: &App, downloader: &Downloader, admission: &Mutex<()>) -> Result<RunAgain> {
    let idle = RunAgain::OnChange { poll_interval: POLL_INTERVAL };
    let first_in_queue = admission.lock();
    if !app.database.read(covers::is_any_due)? {
        return Ok(idle);
    }
    while let RateDecision::TooSoon(wait) = app.database.write(|tx| rate_limit::admit(tx, RATE_LIMIT_KEY, LIMITS))? {
        if app.stop.wait_timeout(wait) {
            return Ok(idle);
        }
    }
    let Some((isbn, url)) = app.database.write(covers::take_due)? else { return Ok(idle) };
    drop(first_in_queue);

    let bytes = match fetch(downloader, &url)? {
        Ok(bytes) => bytes,
        Err(CauseKind::Status(404 | 410) | CauseKind::NotFound | CauseKind::TooLarge | CauseKind::BadRow) => Vec::new(),
        Err(cause) => {
            debug!(%isbn, %cause, "cannot fetch a cover; will retry later");
            return Ok(RunAgain::Now);
        }
    };
    let cover = media_type(&bytes).map(|media_type| (media_type, &bytes[..]));
    debug!(%isbn, is_kept = cover.is_some(), "fetched a cover");
    app.database.write(|tx| covers::settle(tx, isbn, cover))?;
    Ok(RunAgain::Now)
}

pub(crate) fn start(app: &Arc<App>, downloader: &Downloader) {
    let admission = Arc::new(Mutex::new(()));
    for _ in 0..THREADS {
        let downloader = downloader.clone();
        let admission = admission.clone();
        background::spawn(app, &app.work_changed, move |app| fetch_next(app, &downloader, &admission));
    }
}
