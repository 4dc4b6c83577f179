//! FTP as a [`Transport`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use haul_core::address::{Address, Host};
use haul_core::cause::CauseKind;
use haul_core::request::{FetchRequest, RequestError};
use parking_lot::Mutex;

use super::login::{Encryption, log_in};
use super::quirks::Quirks;
use super::session::{Account, Session, SessionContext, SessionPool};
use super::{file, folder};
use crate::access::{ItemAccess, JobAccess, login_for};
use crate::connect::{ConnectOptions, Dialer};
use crate::transport::{BoxFuture, Transport, TransportReply};

/// Servers' quirks are forgotten once there are this many, which bounds memory. Chosen, not measured.
const MAX_KNOWN_SERVERS: usize = 4096;

pub(crate) struct FtpTransport {
    dialer: Arc<Dialer>,
    requires_tls: bool,
    pool: Arc<SessionPool>,
    quirks: Mutex<HashMap<Host, Arc<Quirks>>>,
}

impl FtpTransport {
    pub(crate) fn new(dialer: Arc<Dialer>, options: &ConnectOptions) -> Self {
        let pool = Arc::new(SessionPool::new(&dialer));
        Self { dialer, requires_tls: options.ftp_tls, pool, quirks: Mutex::default() }
    }

    /// An idle session, or else a new one. So an account has no more connections than it has had requests at once.
    async fn session(&self, address: &Address, account: Account) -> Result<Box<Session>, RequestError> {
        while let Some(mut session) = self.pool.take(&account) {
            if session.connection.control.is_open() {
                return Ok(session);
            }
        }
        let quirks = self.quirks_of(address.host());
        let encryption = Encryption::of(address, self.requires_tls);
        let connection = match log_in(&self.dialer, address, encryption, account.1.as_ref(), &quirks).await {
            Ok(connection) => connection,
            Err(error) if error.cause.kind() == CauseKind::Busy => return Err(self.make_room(&account, error).await),
            Err(error) => return Err(error),
        };
        let pool = Arc::downgrade(&self.pool);
        let context = SessionContext { dialer: self.dialer.clone(), pool, account, server: address.clone(), quirks };
        Ok(Session::new(connection, context))
    }

    /// A full server also counts the idle sessions of other logins, of which the host's limit knows nothing. If one can
    /// be closed, the refusal was haul's own doing.
    async fn make_room(&self, (host, login): &Account, refusal: RequestError) -> RequestError {
        let Some(idle) = self.pool.take_any(|other| other.0 == *host && other.1 != *login) else { return refusal };
        idle.quit().await;
        RequestError { unprocessed: true, ..refusal }
    }

    fn quirks_of(&self, host: &Host) -> Arc<Quirks> {
        let mut known = self.quirks.lock();
        if known.len() >= MAX_KNOWN_SERVERS {
            known.clear();
        }
        known.entry(host.clone()).or_default().clone()
    }
}

impl Transport for FtpTransport {
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        Box::pin(async move {
            let address = &request.address;
            let session = self.session(address, (address.host().clone(), login_for(request, job, item))).await?;
            // The slash after the host is no part of the path (RFC 1738, section 3.2.2).
            let path = &address.path_bytes()[1..];
            if request.listing.is_some() {
                folder::open(session, path).await
            } else {
                file::open(session, request, path).await
            }
        })
    }

    fn close_idle(&self, now: Instant) {
        self.pool.close_stale(now);
    }
}
