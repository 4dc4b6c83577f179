//! `haul worker`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haul_core::text::grouped;
use haul_fleet::{Observer, Tally, Terms};
use haul_queue::{Consumer, Latch, SqsQueue};

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{NetworkFlags, WorkerFlags};
use crate::show::{log, size};

struct Log {
    is_quiet: bool,
}

impl Log {
    fn note(&self, line: &str) {
        if !self.is_quiet {
            log(line);
        }
    }
}

impl Observer for Log {
    fn warn(&self, warning: String) {
        self.note(&format!("warning: {warning}"));
    }

    fn left(&self, to: &str, chunk: u64, tally: Option<Tally>) {
        let told = |Tally { done, failed, bytes }| {
            format!("{} done ({}), {} failed", grouped(done), size(bytes), grouped(failed))
        };
        self.note(&format!("{to} chunk {chunk}: {}", tally.map_or("left unfinished".into(), told)));
    }
}

/// A chunk's terms, inside the worker's own limits.
fn under(terms: &Terms, own: &NetworkFlags) -> NetworkFlags {
    NetworkFlags {
        per_host: Some(terms.per_host.min(own.per_host.unwrap_or(u32::MAX))),
        rate: terms.rate.into_iter().chain(own.rate).reduce(f64::min),
        retries: terms.retries.or(own.retries),
        timeout: terms.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(own.timeout),
        user_agent: terms.user_agent.clone().or(own.user_agent.clone()),
        ..own.clone()
    }
}

pub(crate) fn run(flags: WorkerFlags) -> Result<ExitStatus> {
    let client = DownloadClient::new(&flags.network)?;
    // A wrong header or cookie file is told now, and not with the first chunk.
    client.authorize(client.downloader.job("")).rehearse()?;
    let (own, log) = (client.limits.clone(), Arc::new(Log { is_quiet: flags.quiet }));
    drop(client);
    let warner = log.clone();
    let consumer = Consumer {
        queue: Arc::new(SqsQueue::open(&flags.queue)?),
        lease: flags.lease,
        capacity: own.jobs.unwrap_or(256).into(),
        stop: Latch::default(),
        exit_when_idle: Latch::default(),
        warn: Arc::new(move |warning| warner.warn(warning)),
    };
    if flags.exit_when_idle {
        consumer.exit_when_idle.set();
    }
    crate::signals::stop_on_interrupt(&consumer.stop);
    log.note(&format!("taking chunks from {}", flags.queue));
    let equip = move |terms: &Terms| {
        DownloadClient::new(&under(terms, &own))
            .map(DownloadClient::into_fetcher)
            .map_err(|error| haul_fleet::Error::Setting(error.to_string()))
    };
    haul_fleet::Worker::new(equip, log.clone()).run(&consumer)?;
    log.note(if consumer.stop.is_set() {
        "stopped; unfinished chunks are back on the queue"
    } else {
        "the queue is empty"
    });
    Ok(ExitStatus::Done)
}
