//! Hands each request to the transport of its scheme.

use std::sync::Arc;
use std::time::Instant;

use haul_core::address::Scheme;
use haul_core::request::{FetchRequest, RequestError};

use crate::access::{ItemAccess, JobAccess, login_for};
use crate::connect::{ConnectOptions, ConnectionLimits, Dialer};
use crate::error::SettingError;
use crate::ftp::FtpTransport;
use crate::http::HttpTransport;
use crate::s3::S3Transport;
use crate::sftp::SftpTransport;
use crate::transport::{BoxFuture, Transport, TransportReply};

/// All transports, on one dialer.
pub(crate) struct Router {
    dialer: Arc<Dialer>,
    http: Arc<HttpTransport>,
    ftp: FtpTransport,
    s3: S3Transport,
    sftp: SftpTransport,
}

impl Router {
    pub(crate) fn new(options: &ConnectOptions, limits: ConnectionLimits) -> Result<Self, SettingError> {
        let dialer = Arc::new(Dialer::new(options, limits)?);
        let http = Arc::new(HttpTransport::new(dialer.clone()));
        let ftp = FtpTransport::new(dialer.clone(), options);
        let s3 = S3Transport::new(http.clone(), options);
        let sftp = SftpTransport::new(dialer.clone(), options);
        Ok(Self { dialer, http, ftp, s3, sftp })
    }

    fn of(&self, scheme: Scheme) -> &dyn Transport {
        match scheme {
            Scheme::Http | Scheme::Https => &*self.http,
            Scheme::Ftp | Scheme::Ftps => &self.ftp,
            Scheme::Sftp => &self.sftp,
            Scheme::S3 => &self.s3,
        }
    }
}

impl Transport for Router {
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        let scheme = request.address.scheme();
        let transport = self.of(scheme);
        // These protocols sign each request, and have no login that holds for a connection.
        if scheme.is_http() || scheme == Scheme::S3 {
            return transport.open(request, job, item);
        }
        Box::pin(async move {
            let gate = job.login_gates.of(request.address.host(), login_for(request, job, item));
            let pass = gate.enter().await?;
            let mut result = transport.open(request, job, item).await;
            pass.handle_result(result.as_mut().map(|reply| &mut reply.head.kind));
            result
        })
    }

    fn close_idle(&self, now: Instant) {
        self.http.close_idle(now);
        self.ftp.close_idle(now);
        self.sftp.close_idle(now);
    }

    fn queued_lookups(&self) -> usize {
        self.dialer.queued_lookups()
    }
}
