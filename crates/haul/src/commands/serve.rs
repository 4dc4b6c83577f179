//! `haul serve`.

use std::sync::Arc;

use anyhow::Result;
use haul_engine::{Builder, Downloader};
use haul_server::{Server, Settings};

use crate::exit::ExitStatus;
use crate::flags::ServeFlags;
use crate::show::{log, say};

pub(crate) fn run(flags: ServeFlags) -> Result<ExitStatus> {
    let (services, lookups) = (crate::services::of(&flags.lookups)?, flags.lookups);
    let downloader = Downloader::builder().jobs(flags.jobs).per_host(flags.per_host);
    let server = Server::start(Settings {
        location: flags.data.into(),
        listen: flags.listen,
        public_url: flags.public_url,
        to: flags.to,
        queue: flags.queue,
        services,
        service_urls: [lookups.open_library, lookups.google_books].into_iter().flatten().collect(),
        allowed_networks: flags.allow_network,
        quota: flags.quota,
        downloader: lookups.cacert.into_iter().fold(downloader, Builder::cacert),
        warn: Arc::new(|warning| log(&format!("warning: {warning}"))),
    })?;
    crate::signals::stop_on_interrupt(&server.stop);
    say(&format!("haul is serving at {}", server.url));
    if lookups.contact.is_none() {
        say("With --contact EMAIL, Open Library allows imports to run three times as fast.");
    }
    server.setup_link.iter().for_each(|link| say(&format!("Make the first account at {link}")));
    server.run()?;
    log("stopped; unfinished jobs go on at the next start");
    Ok(ExitStatus::Done)
}
