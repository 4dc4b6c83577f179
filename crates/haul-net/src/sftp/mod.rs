//! SFTP over SSH. russh speaks SSH, and the few SFTP packets that a download needs are written here.

mod channel;
mod connection;
mod file;
mod keys;
mod known_hosts;
mod listing;
mod login;
mod packet;
mod pool;
mod read_ahead;
mod ssh;
mod transport;

pub(crate) use transport::SftpTransport;
