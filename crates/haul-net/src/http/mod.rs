//! HTTP/1.1 and HTTP/2. Nothing here retries, follows a redirect or decodes a body.

mod client;
mod http1;
mod http2;
mod log;
mod pool;
mod reply;
mod request;
mod transport;

pub(crate) use transport::HttpTransport;
