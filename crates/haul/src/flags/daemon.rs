//! The flags of `haul daemon`.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use haul_rpc::AllowedOrigin;

use super::network::NetworkFlags;

pub(super) const DAEMON_HELP: &str = "\
If HAUL_RPC_SECRET is set, each call must bring it as aria2's secret token. It is needed to listen beyond loopback.

Example:
  HAUL_RPC_SECRET=s3cret haul daemon -d ~/Downloads --allow-origin http://localhost:8080";

#[derive(Args)]
pub(crate) struct DaemonFlags {
    /// The folder that downloads go to, or to a subfolder of
    #[arg(short = 'd', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) dir: PathBuf,
    /// Let downloads go to this folder too. May be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) allow_dir: Vec<PathBuf>,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6800")]
    pub(crate) listen: String,
    /// Let web pages from this address use the daemon; null means pages in files, and '*' all. May be repeated
    #[arg(long, value_name = "URL")]
    pub(crate) allow_origin: Vec<AllowedOrigin>,
    /// Take over the downloads of aria2's session or input file, each only once. May be repeated
    #[arg(short = 'i', long, alias = "input-file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) input: Vec<PathBuf>,
    /// Keep the queue in this folder, as it must be if DIR is on a network file system [default: DIR/.haul/daemon]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) state: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) network: NetworkFlags,
}
