//! The simulated web as the engine's transport.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use haul_core::request::{FetchRequest, RequestError};
use haul_net::{BoxFuture, ItemAccess, JobAccess, ReplyBody, Transport, TransportReply};

use super::body::WebBody;
use super::hosts::{OpenGuard, Visitor, Web};

pub(crate) struct WebTransport {
    pub(crate) web: Arc<Web>,
    pub(crate) visitor: Visitor,
}

/// A request counts against its host's limit until the engine lets go of its body.
struct OpenBody {
    body: WebBody,
    _open: OpenGuard,
}

impl Transport for WebTransport {
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        _: &'a JobAccess,
        _: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        Box::pin(async move {
            let (kind, body, open) = self.web.send(&self.visitor, request).await?;
            Ok(TransportReply { head: kind.into(), body: Box::new(OpenBody { body, _open: open }) })
        })
    }
}

impl ReplyBody for OpenBody {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        self.body.poll_next(context)
    }
}
