//! Server-sent events that follow a job, or all of a user's jobs.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use haul_queue::Latch;
use serde::Serialize;

use super::problem::Result;
use super::site::WebApp;
use crate::app::until_set;
use crate::store::status::{JobStatus, JobsOverview};

/// A job's events are at least this far apart, however fast it changes. Chosen, not measured.
const MIN_JOB_GAP: Duration = Duration::from_millis(250);
/// The same for all of a user's jobs, whose page costs more to make. Chosen, not measured.
const MIN_OVERVIEW_GAP: Duration = Duration::from_secs(1);
/// Counting rows takes a time that grows with them, so each this many rows add one more gap. Chosen, not measured.
const ROWS_PER_GAP: u64 = 25_000;
/// This process announces its own changes. Those of other servers, and the countdowns in a status, are found by polling
/// this long after the gap.
const POLL_INTERVAL: Duration = Duration::from_millis(750);

/// What a stream's events hold.
pub(super) trait Followed: Clone + PartialEq + Serialize + Send + Sync + 'static {
    /// The least time until the next event, or none if this is the last.
    fn gap(&self) -> Option<Duration>;
}

fn gaps_for(rows: u64) -> u32 {
    (1 + rows / ROWS_PER_GAP) as u32
}

impl Followed for JobStatus {
    fn gap(&self) -> Option<Duration> {
        if self.has_ended() { None } else { Some(MIN_JOB_GAP * gaps_for(self.total)) }
    }
}

impl Followed for JobsOverview {
    fn gap(&self) -> Option<Duration> {
        Some(MIN_OVERVIEW_GAP * gaps_for(self.unfinished.iter().map(|job| job.total).sum()))
    }
}

/// Follows one thing for one client.
struct Follower<T, Read> {
    site: WebApp,
    read: Read,
    last: T,
    /// Set when this process has changed any job since `last` was read.
    changed: Latch,
}

impl<T: Followed, Read: Fn(&WebApp) -> Result<T> + Clone + Send + Sync + 'static> Follower<T, Read> {
    /// The next value that differs from the last. None once it has ended or is gone, or the server is stopping.
    async fn next(&mut self) -> Option<T> {
        let app = &self.site.app;
        loop {
            let gap = self.last.gap()?;
            let is_time = async {
                tokio::time::sleep(gap).await;
                let _ = tokio::time::timeout(POLL_INTERVAL, until_set(&self.changed)).await;
            };
            tokio::select! {
                () = is_time => {}
                () = until_set(&app.stop) => return None,
            }
            self.changed = app.progress_changed.listen();
            let value = self.site.run(self.read.clone()).await.ok()?;
            if value != self.last {
                self.last = value.clone();
                return Some(value);
            }
        }
    }
}

/// Sends what `read` gives as JSON: at once, and then after each change.
pub(super) async fn follow<T: Followed>(
    site: WebApp,
    read: impl Fn(&WebApp) -> Result<T> + Clone + Send + Sync + 'static,
) -> Result<Response> {
    let changed = site.app.progress_changed.listen();
    let first = site.run(read.clone()).await?;
    let follower = Follower { site, read, last: first.clone(), changed };
    let changes = stream::unfold(follower, |mut follower| async move { Some((follower.next().await?, follower)) });
    let event =
        |value: T| Ok::<_, Infallible>(Event::default().data(serde_json::to_string(&value).unwrap_or_default()));
    let events = Sse::new(stream::iter([first]).chain(changes).map(event)).keep_alive(KeepAlive::default());
    // nginx would otherwise hold the events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}
