//! Replies that are written as they are sent, and that a browser saves and never shows.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::mpsc::{Sender, channel};

use super::site::WebApp;

/// A reply's thread writes this many pieces of this size ahead of the client. Both are chosen, not measured.
const PIECES_AHEAD: usize = 4;
const PIECE_BYTES: usize = 64 << 10;

/// Passes what a thread writes on to the reply's body.
struct BodyWriter(Sender<io::Result<Bytes>>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A plain form of the name for old clients, and the exact one for the others (RFC 6266, section 4.3).
fn content_disposition(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name);
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-_()".contains(c), "_");
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

/// Runs `write` on a thread of its own, since a slow reader would hold a shared one. If it fails, the connection is
/// broken off, so that nobody takes the part for the whole.
pub(super) fn attachment(
    site: &WebApp,
    name: &str,
    media_type: &'static str,
    write: impl FnOnce(&WebApp, &mut dyn Write) -> crate::error::Result<()> + Send + 'static,
) -> Response {
    let site = site.clone();
    let (pieces, mut written) = channel(PIECES_AHEAD);
    std::thread::spawn(move || {
        let mut output = BufWriter::with_capacity(PIECE_BYTES, BodyWriter(pieces.clone()));
        if let Err(error) = write(&site, &mut output).and_then(|()| Ok(output.flush()?)) {
            // What is left may be the end of an archive, which its writer adds even when it is dropped.
            drop(output.into_parts());
            if pieces.blocking_send(Err(io::ErrorKind::Other.into())).is_ok() {
                (site.app.warn)(error.to_string());
            }
        }
    });
    let headers =
        [(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox")];
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| written.poll_recv(context)));
    (headers, [(header::CONTENT_DISPOSITION, content_disposition(name))], body).into_response()
}
