//! The flags of `haul submit` and `haul worker`.

use std::time::Duration;

use clap::{Arg, Args, value_parser};

use super::{GetFlags, NetworkFlags, values};

pub(super) const SUBMIT_EXAMPLE: &str = "\
Example:
  haul submit -i list.parquet --queue https://sqs.eu-west-1.amazonaws.com/123456789012/haul.fifo --to s3://bucket/run

Run the same command again after a crash, or with a longer list: it sends only what is missing.
The limits on a host hold for the whole fleet. Logins, headers and proxies are not sent; give those to the workers.";

/// Hides the flags of `get` that mean nothing to `submit`.
fn hide_local(flag: Arg) -> Arg {
    const OWN_TO_A_MACHINE: [&str; 4] = ["dir", "state", "jobs", "limit_rate"];
    const REFUSED: [&str; 8] =
        ["update", "trust_server_names", "exec", "archive", "prune", "max_prune", "check", "max_failures"];
    let id = flag.get_id().as_str();
    let is_local = OWN_TO_A_MACHINE.contains(&id) || REFUSED.contains(&id);
    if is_local { flag.hide(true) } else { flag }
}

#[derive(Args)]
#[command(mut_args(hide_local))]
pub(crate) struct SubmitFlags {
    /// The URL of an SQS FIFO queue
    #[arg(long, value_name = "URL", env = "HAUL_QUEUE", requires = "to")]
    pub(crate) queue: String,
    /// Send the list's items that have failed again
    #[arg(long)]
    pub(crate) retry_failed: bool,
    /// Let this many workers share each host, and its limits
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub(crate) host_workers: u32,
    /// Hash the hosts into this many groups; fewer make fuller chunks, and more keep more workers busy
    /// [default: 64 with --shards, else 4096]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=65_536))]
    pub(crate) groups: Option<u64>,
    #[command(flatten)]
    pub(crate) get: GetFlags,
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  haul worker --queue https://sqs.eu-west-1.amazonaws.com/123456789012/haul.fifo --exit-when-idle"
)]
pub(crate) struct WorkerFlags {
    /// The URL of an SQS FIFO queue
    #[arg(long, value_name = "URL", env = "HAUL_QUEUE")]
    pub(crate) queue: String,
    /// How long a chunk stays with a worker that has died
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = lease)]
    pub(crate) lease: Duration,
    /// Exit once the queue is empty
    #[arg(long)]
    pub(crate) exit_when_idle: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) network: NetworkFlags,
}

/// SQS counts in whole seconds, and a poll takes up to one of them.
fn lease(text: &str) -> Result<Duration, String> {
    let seconds = Some(values::time(text)?.as_secs()).filter(|seconds| (2..=3600).contains(seconds));
    seconds.map(Duration::from_secs).ok_or_else(|| "a lease is from 2s to 1h".into())
}
