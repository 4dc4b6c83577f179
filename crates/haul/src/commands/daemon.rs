//! `haul daemon`.

use std::env::VarError;
use std::sync::Arc;

use anyhow::{Result, bail};
use haul_core::text::{count, grouped};
use haul_rpc::{Daemon, DaemonSettings};

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{DaemonFlags, NetworkFlags};
use crate::show::{log, say};
use crate::signals::interruptible;

/// It is no flag, since other users of the machine can read those.
const SECRET_VARIABLE: &str = "HAUL_RPC_SECRET";

fn secret() -> Result<Option<String>> {
    match std::env::var(SECRET_VARIABLE) {
        Ok(secret) => Ok(Some(secret).filter(|secret| !secret.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{SECRET_VARIABLE} is not UTF-8"),
    }
}

/// The flags that have an option of aria2 for them, as a client would set that.
fn as_options(flags: &NetworkFlags) -> Vec<(&'static str, String)> {
    let options = [
        ("check-certificate", flags.insecure.then(|| false.to_string())),
        ("lowest-speed-limit", flags.min_speed.map(|speed| speed.to_string())),
        ("max-tries", flags.retries.map(|retries| retries.saturating_add(1).to_string())),
        ("timeout", flags.timeout.map(|timeout| timeout.as_secs().max(1).to_string())),
        ("user-agent", flags.user_agent.clone()),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub(crate) fn run(flags: DaemonFlags) -> Result<ExitStatus> {
    let secret = secret()?;
    let has_secret = secret.is_some();
    let client = DownloadClient::new(&flags.network)?;
    let downloader_options = as_options(&client.limits);
    let fetcher = client.into_fetcher();
    let daemon = Daemon::start(DaemonSettings {
        folder: flags.dir,
        allowed_folders: flags.allow_dir,
        state: flags.state,
        listen: flags.listen,
        secret,
        allowed_origins: flags.allow_origin,
        sessions: flags.input,
        downloader: fetcher.downloader,
        downloader_options,
        authorize: fetcher.authorize,
        warn: Arc::new(|warning| log(&format!("warning: {warning}"))),
    })?;
    say(&format!("haul is answering aria2's JSON-RPC at {}", daemon.url));
    if !has_secret {
        say(&format!("{SECRET_VARIABLE} is not set, so every user of this machine can call it."));
    }
    if daemon.imported > 0 {
        say(&format!("It has taken over {} from aria2.", count(daemon.imported, "download")));
    }
    if daemon.unfinished > 0 {
        say(&format!("Unfinished downloads in its queue: {}", grouped(daemon.unfinished as u64)));
    }
    let stopper = daemon.stopper();
    interruptible(move || stopper.stop(), || daemon.run())?;
    log("stopped; unfinished downloads go on at the next start");
    Ok(ExitStatus::Done)
}
