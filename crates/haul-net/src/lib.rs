//! The transports that fetch URLs, and what they share: DNS, TLS, proxies, the address guard and logins.
//!
//! A [`Transport`] sends one request and yields its reply. It may take several exchanges to sign in, but it never
//! retries a failure, follows a redirect or times out, since `haul-core` decides those things for every protocol alike.
//! A protocol is one module, such as `http`, and one line in `router`. [`ApiClient`] makes small calls to web APIs in
//! the same way.
//!
//! This crate is an inner part of haul. Depend on `haul-engine`, which re-exports the types that are stable.

mod access;
mod connect;
mod error;
mod ftp;
mod http;
mod remote_file;
mod router;
mod s3;
mod sftp;
pub mod site;
mod transport;

use std::sync::Arc;

pub use self::http::{ApiClient, ApiError, ApiReply, ApiRequest};
pub use access::{AccessOptions, ItemAccess, JobAccess, check_header};
pub use connect::{
    AddressGuard, ClientCert, ConnectOptions, ConnectionLimits, FixedAddresses, IpVersion, S3Options, SshOptions,
};
pub use error::SettingError;
pub use site::Site;
pub use transport::{BoxFuture, ReplyBody, Transport, TransportReply};

/// The transport for every URL that haul can fetch. Its requests must run on a tokio runtime.
pub fn transport(options: &ConnectOptions, limits: ConnectionLimits) -> Result<Arc<dyn Transport>, SettingError> {
    Ok(Arc::new(router::Router::new(options, limits)?))
}
