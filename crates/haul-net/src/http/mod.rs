//! HTTP/1.1 and HTTP/2. Nothing here retries a failure, follows a redirect or decodes a body.

mod api;
mod client;
mod http1;
mod http2;
mod log;
mod pool;
mod reply;
mod request;
mod transport;

pub use api::{ApiClient, ApiError, ApiReply, ApiRequest};
pub(crate) use reply::interpret;
pub(crate) use request::headers_without_logins;
pub(crate) use transport::HttpTransport;
