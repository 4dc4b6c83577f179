//! `haul serve`.

use std::sync::Arc;

use anyhow::Result;
use haul_engine::Downloader;
use haul_server::{Server, ServerSettings};

use crate::exit::ExitStatus;
use crate::flags::ServeFlags;
use crate::show::{log, say};

pub(crate) fn run(flags: ServeFlags) -> Result<ExitStatus> {
    let lookups = flags.lookups;
    let services = crate::services::of(&lookups)?;
    let mut downloader = Downloader::builder().jobs(flags.jobs).per_host(flags.per_host);
    for file in lookups.cacert {
        downloader = downloader.cacert(file);
    }
    let server = Server::start(ServerSettings {
        location: flags.data.into(),
        listen: flags.listen,
        public_url: flags.public_url,
        to: flags.to,
        queue: flags.queue,
        services,
        service_urls: [lookups.open_library, lookups.google_books].into_iter().flatten().collect(),
        allowed_networks: flags.allow_network,
        quota: flags.quota,
        downloader,
        warn: Arc::new(|warning| log(&format!("warning: {warning}"))),
    })?;
    crate::signals::stop_on_interrupt(&server.stop);
    say(&format!("haul is serving at {}", server.url));
    if lookups.contact.is_none() {
        say("With --contact EMAIL, Open Library allows imports to run three times as fast.");
    }
    if let Some(link) = &server.setup_link {
        say("The link below lasts a week. Each start prints a new one, until there is an account.");
        say(&format!("Make the first account at {link}"));
    } else if !server.has_passwords {
        say("No account has a password yet. `haul user link NAME` prints a link for choosing one.");
    }
    server.run()?;
    log("stopped; unfinished jobs go on at the next start");
    Ok(ExitStatus::Done)
}
