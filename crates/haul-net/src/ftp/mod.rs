//! FTP (RFC 959) with passive data connections (RFC 2428), sizes, dates and resuming (RFC 3659), and TLS (RFC 4217).

mod control;
mod data;
mod entry;
mod file;
mod folder;
mod login;
mod quirks;
mod reply;
mod session;
mod transport;

pub(crate) use transport::FtpTransport;
