//! FTP servers: a scripted one for faults, real ones, and a relay that puts them far away.

mod fake;
mod real;
mod relay;

pub use fake::{FakeFtp, FakeFtpBuilder, FtpAnswer, FtpCommand};
pub use real::{FtpServer, FtpTls};
pub use relay::FtpRelay;
