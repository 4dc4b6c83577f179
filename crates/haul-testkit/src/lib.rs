//! Loopback servers that can misbehave, and scratch folders, for haul's tests and benchmarks.

// A test's tool has no better answer to a failure than to panic.
#![allow(clippy::unwrap_used)]

pub mod books;
mod certificate;
mod cloud;
mod directory_pages;
mod fake_s3;
mod fake_sftp;
mod fake_sqs;
mod folder;
mod ftp;
mod http2;
mod origin;
mod postgres;
mod raw;
mod relay;
mod reply;
mod request;
mod self_signed;
mod services;
mod socks;
mod sshd;

pub use certificate::Authority;
pub use cloud::{Moto, S3, aws_variables};
pub use directory_pages::DirectoryPages;
pub use fake_s3::{Conditions, FakeS3};
pub use fake_sftp::{FakeSftp, SftpLog, SftpQuirks};
pub use fake_sqs::{FakeSqs, SqsQuirks};
pub use folder::Folder;
pub use ftp::{FakeFtp, FakeFtpBuilder, FtpAnswer, FtpCommand, FtpRelay, FtpServer, FtpTls};
pub use http2::Http2Origin;
pub use origin::{Origin, OriginBuilder};
pub use postgres::Postgres;
pub use raw::{RawOrigin, RawTls};
pub use relay::Relay;
pub use reply::{Body, Reply};
pub use request::Request;
pub use self_signed::SelfSigned;
pub use services::{Nginx, ServerProcess, UnusedPort, free_port};
pub use socks::Socks;
pub use sshd::{SshAgent, Sshd, ssh_keygen};

/// A kibibyte.
pub const KIB: usize = 1 << 10;
/// A mebibyte.
pub const MIB: usize = 1 << 20;

/// Bytes that look random and are the same for the same seed.
pub fn content(seed: &str, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // FNV-1a, which unlike the standard hasher is the same in every version of Rust.
    let seed = seed
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}

/// Waits until `holds`, and panics if that takes a minute.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}
