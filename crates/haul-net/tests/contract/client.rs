//! Sends single requests through the transport that haul itself uses.

use std::sync::Arc;
use std::time::Duration;

use haul_core::cause::CauseKind;
use haul_core::request::{BodySpan, ContentHead, FetchRequest, ReplyKind, RequestError};
use haul_net::{AccessOptions, ConnectOptions, ConnectionLimits, ItemAccess, JobAccess, Transport, TransportReply};

/// No transport times out, so a test must.
const PATIENCE: Duration = Duration::from_secs(60);
/// A transport may leave it to its caller to ask again when a kept connection turns out to be closed.
const MAX_UNPROCESSED: usize = 16;

#[derive(Clone)]
pub(crate) struct Client {
    transport: Arc<dyn Transport>,
    job: Arc<JobAccess>,
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the transport hangs")
}

fn job(login: Option<(&str, &str)>) -> Arc<JobAccess> {
    let login = login.map(|(user, password)| (user.into(), password.into()));
    Arc::new(JobAccess::new(&AccessOptions { login, ..AccessOptions::default() }, &[]).unwrap())
}

impl Client {
    pub(crate) fn new(options: &ConnectOptions, login: Option<(&str, &str)>) -> Self {
        let limits = ConnectionLimits { max_idle: 16, max_lookups: 2, max_hung_lookups: 0 };
        Self { transport: haul_net::transport(options, limits).unwrap(), job: job(login) }
    }

    /// Another job on the same connections.
    pub(crate) fn signed_in_as(&self, user: &str, password: &str) -> Self {
        Self { transport: self.transport.clone(), job: job(Some((user, password))) }
    }

    /// The reply, unless it is a refusal.
    pub(crate) async fn open(&self, request: &FetchRequest) -> Result<TransportReply, RequestError> {
        for _ in 0..MAX_UNPROCESSED {
            let reply = match in_time(self.transport.open(request, &self.job, &ItemAccess::default())).await {
                Err(error) if error.unprocessed => continue,
                result => result?,
            };
            let ReplyKind::Refused(error) = reply.head.kind else { return Ok(reply) };
            in_time(reply.body.discard()).await;
            return Err(error);
        }
        panic!("no request for {} was processed", request.address);
    }

    /// The head and all of the body.
    pub(crate) async fn get(&self, request: &FetchRequest) -> (ContentHead, Vec<u8>) {
        let opened = self.open(request).await;
        let mut reply = opened.unwrap_or_else(|error| panic!("{}: {}", request.address, error.cause));
        let ReplyKind::Content(head) = reply.head.kind else { panic!("{}: {:?}", request.address, reply.head) };
        let mut bytes = Vec::new();
        while let Some(piece) = in_time(reply.body.piece()).await.unwrap() {
            bytes.extend_from_slice(&piece);
        }
        reply.body.finish();
        if let BodySpan::Range(range) = &head.span {
            assert_eq!(bytes.len() as u64, range.end - range.start, "the body is not the span of its head");
        }
        (head, bytes)
    }

    pub(crate) async fn refusal(&self, request: &FetchRequest) -> CauseKind {
        match self.open(request).await {
            Ok(reply) => panic!("{} is not refused: {:?}", request.address, reply.head),
            Err(error) => error.cause.kind(),
        }
    }
}
