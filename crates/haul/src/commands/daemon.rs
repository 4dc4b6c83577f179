//! `haul daemon`.

use std::env::VarError;
use std::sync::Arc;

use anyhow::{Result, bail};
use haul_core::text::{count, grouped};
use haul_rpc::{Daemon, DaemonSettings};

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::DaemonFlags;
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

pub(crate) fn run(flags: DaemonFlags) -> Result<ExitStatus> {
    let secret = secret()?;
    let has_secret = secret.is_some();
    let fetcher = DownloadClient::new(&flags.network)?.into_fetcher();
    let daemon = Daemon::start(DaemonSettings {
        folder: flags.dir,
        allowed_folders: flags.allow_dir,
        state: flags.state,
        listen: flags.listen,
        secret,
        allowed_origins: flags.allow_origin,
        sessions: flags.input,
        downloader: fetcher.downloader,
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
