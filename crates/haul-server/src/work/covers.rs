//! Fetches covers after their books have been found. Nothing waits for this.

use std::io::Read;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use haul_books::ServiceLimits;
use haul_engine::{CauseKind, Downloader, Event, Item};

use crate::app::App;
use crate::error::Result;
use crate::store::covers;
use crate::store::services::{self, Turn};

const AT_ONCE: usize = 4;
const LARGEST: u64 = 1 << 20;
/// Open Library allows 400 a minute.
const LIMITS: ServiceLimits = ServiceLimits { gap: Duration::from_millis(200), daily: None, batch: 1 };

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
    let ((mut reader, writer), (failures, failed), mut bytes) =
        (std::io::pipe()?, std::sync::mpsc::channel(), Vec::new());
    let job = downloader.stream(writer).max_size(LARGEST).on_event(move |event| {
        if let Event::Failed(failure) = event {
            let _ = failures.send(failure.cause.kind());
        }
    });
    let job = job.start([Item::new(url).named("cover")]).map_err(haul_fleet::Error::from)?;
    reader.read_to_end(&mut bytes)?;
    job.wait().map_err(haul_fleet::Error::from)?;
    Ok(failed.try_recv().map_or(Ok(bytes), Err))
}

fn fetch_next(app: &App, downloader: &Downloader) -> Result<()> {
    if !app.database.read(covers::is_any_due)? {
        thread::sleep(Duration::from_secs(1));
        return Ok(());
    }
    let due = app.database.write(|tx| match services::take_turn(tx, "covers", LIMITS)? {
        Turn::Now => covers::take_due(tx),
        _ => Ok(None),
    })?;
    let Some((isbn, url)) = due else {
        thread::sleep(LIMITS.gap);
        return Ok(());
    };
    let bytes = match fetch(downloader, &url)? {
        Ok(bytes) => bytes,
        Err(CauseKind::Status(404 | 410) | CauseKind::TooLarge | CauseKind::BadRow) => Vec::new(),
        Err(_) => return Ok(()),
    };
    Ok(app.database.write(|tx| covers::settle(tx, isbn, media_type(&bytes).map(|kind| (kind, &bytes[..]))))?)
}

pub(crate) fn start(app: &Arc<App>, downloader: &Downloader) {
    for (app, downloader) in (0..AT_ONCE).map(|_| (app.clone(), downloader.clone())) {
        thread::spawn(move || super::repeat(&app, || fetch_next(&app, &downloader)));
    }
}
