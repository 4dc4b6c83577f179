//! What every transport must do, tried on each of them against its servers.

#![allow(clippy::unwrap_used)]

mod client;
mod ftp;
mod http;
mod s3;
mod sftp;
mod suite;
