//! Turns a request for an `sftp://` URL into a file's bytes or a folder's listing.

use std::sync::Arc;
use std::time::Instant;

use futures_util::stream;
use haul_core::cause::{Cause, CauseKind};
use haul_core::listing;
use haul_core::request::{FetchRequest, RequestError};
use tokio::sync::Semaphore;

use super::connection::Connection;
use super::file;
use super::keys::LocalSetup;
use super::listing::FolderReader;
use super::login;
use super::pool::{Lease, Pool};
use crate::access::{ItemAccess, JobAccess, login_for};
use crate::connect::{ConnectOptions, Dialer};
use crate::transport::{BoxFuture, Transport, TransportReply};

/// The bytes that all transfers together may read ahead, beside one small read each.
const READ_AHEAD_MEMORY: usize = 64 << 20;

pub(crate) struct SftpTransport {
    dialer: Arc<Dialer>,
    setup: Arc<LocalSetup>,
    pool: Pool,
    memory: Arc<Semaphore>,
}

impl SftpTransport {
    pub(crate) fn new(dialer: Arc<Dialer>, options: &ConnectOptions) -> Self {
        Self {
            setup: Arc::new(LocalSetup::new(options)),
            pool: Pool::new(&dialer),
            memory: Arc::new(Semaphore::new(READ_AHEAD_MEMORY)),
            dialer,
        }
    }

    async fn lease(&self, request: &FetchRequest, job: &JobAccess, item: &ItemAccess) -> Result<Lease, Cause> {
        let login = login::complete(login_for(request, job, item), &self.setup)?;
        let key = (request.address.host().clone(), login.clone());
        // The handshake's future is large, and few requests need it.
        let open = async { Box::pin(Connection::open(&self.dialer, &self.setup, &request.address, &login)).await };
        self.pool.lease(key, request.connection, open).await.map_err(|cause| match cause.kind() {
            // A server with which no session can be had is no better for the next item.
            CauseKind::BadReply => Cause::new(CauseKind::Login, cause.to_string()),
            _ => cause,
        })
    }

    async fn ask(&self, lease: Lease, request: &FetchRequest) -> Result<TransportReply, Cause> {
        let path = request.address.path_bytes();
        let path = path_on_server(&path);
        if request.listing.is_some() {
            let pages = stream::try_unfold(FolderReader::open(lease, path).await?, |mut folder| async {
                Ok(folder.next().await?.map(|page| (page, folder)))
            });
            return Ok(TransportReply::streaming(listing::head(), pages));
        }
        let (kind, reader) = file::open(lease, &self.memory, request, path).await?;
        let Some(reader) = reader else { return Ok(TransportReply::without_body(kind)) };
        let pieces = stream::try_unfold(reader, |mut file| async { Ok(file.next().await?.map(|piece| (piece, file))) });
        Ok(TransportReply::streaming(kind.into(), pieces))
    }
}

impl Transport for SftpTransport {
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        Box::pin(async move {
            let lease = self.lease(request, job, item).await?;
            let is_fresh = lease.is_fresh;
            tracing::trace!(url = %request.address, range = ?request.range, "SFTP request");
            self.ask(lease, request).await.map_err(|cause| {
                // A connection that other requests have used may have ended before this one was sent.
                let unprocessed = !is_fresh && cause.kind() == CauseKind::Broken;
                RequestError { unprocessed, ..cause.into() }
            })
        })
    }

    fn close_idle(&self, now: Instant) {
        self.pool.close_idle(now);
    }
}

/// A URL's path starts at the server's root, and after `/~/` at the folder where a login starts, as in curl.
fn path_on_server(path: &[u8]) -> &[u8] {
    match path {
        b"/~" | b"/~/" => b".",
        [b'/', b'~', b'/', relative @ ..] => relative,
        absolute => absolute,
    }
}
