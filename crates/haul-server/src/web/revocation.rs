//! Ends a streamed reply, such as a job's events or a ZIP, when the session or token that asked for it ends.

use std::io;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::auth::Credential;
use super::site::WebApp;
use crate::store::accounts;

/// `haul user` and other servers end sessions and tokens too, which only the database shows. Chosen, not measured.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamKind {
    /// Each event is news, so it is checked before it goes out. The stream may end after any of them.
    Events,
    /// A file that stops short must break its connection, so that nobody takes the part for the whole.
    File,
}

struct GuardedStream {
    site: WebApp,
    credential: Credential,
    kind: StreamKind,
    pieces: BodyDataStream,
    next_check: Instant,
}

impl GuardedStream {
    /// A database that cannot be read just now ends nothing.
    async fn is_revoked(&mut self) -> bool {
        let Credential { kind, secret } = self.credential.clone();
        let holder = self.site.read(move |tx| accounts::holder(tx, kind, &secret)).await;
        self.next_check = Instant::now() + CHECK_INTERVAL;
        matches!(holder, Ok(None))
    }

    async fn next_piece(&mut self) -> Option<Result<Bytes, axum::Error>> {
        loop {
            let piece = timeout_at(self.next_check, self.pieces.next()).await;
            let is_check_due = self.kind == StreamKind::Events || Instant::now() >= self.next_check;
            if is_check_due && self.is_revoked().await {
                return match self.kind {
                    StreamKind::Events => None,
                    StreamKind::File => Some(Err(axum::Error::new(io::Error::from(io::ErrorKind::PermissionDenied)))),
                };
            }
            if let Ok(piece) = piece {
                return piece;
            }
        }
    }
}

pub(super) async fn guard_streams(State(site): State<WebApp>, request: Request, next: Next) -> Response {
    let credential = Credential::of(request.headers(), request.method());
    let response = next.run(request).await;
    let is_streamed = response.status().is_success() && response.body().size_hint().exact().is_none();
    let Some(credential) = credential.filter(|_| is_streamed) else { return response };
    let is_events = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    let kind = if is_events { StreamKind::Events } else { StreamKind::File };
    response.map(|body| {
        let next_check = Instant::now() + CHECK_INTERVAL;
        let guarded = GuardedStream { site, credential, kind, pieces: body.into_data_stream(), next_check };
        Body::from_stream(stream::unfold(guarded, async |mut guarded| Some((guarded.next_piece().await?, guarded))))
    })
}
