//! `haul worker`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haul_core::text::grouped;
use haul_fleet::{ChunkOptions, Observer, ReportCounts, RunSettings, Worker};
use haul_queue::{Consumer, Latch, SqsQueue};

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{NetworkFlags, WorkerFlags};
use crate::show::{log, size};

struct WorkerLog {
    is_quiet: bool,
}

impl WorkerLog {
    fn note(&self, line: &str) {
        if !self.is_quiet {
            log(line);
        }
    }
}

impl Observer for WorkerLog {
    fn warn(&self, warning: String) {
        self.note(&format!("warning: {warning}"));
    }

    fn chunk_ended(&self, to: &str, chunk: u64, counts: Option<ReportCounts>) {
        let result = match counts {
            Some(ReportCounts { done, failed, bytes }) => {
                format!("{} done ({}), {} failed", grouped(done), size(bytes), grouped(failed))
            }
            None => "left unfinished".into(),
        };
        self.note(&format!("{to} chunk {chunk}: {result}"));
    }
}

/// A chunk's options, inside the worker's `own` limits.
fn within_limits(options: &ChunkOptions, own: &NetworkFlags) -> NetworkFlags {
    let duration = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?).ok();
    NetworkFlags {
        per_host: Some(options.per_host.min(own.per_host.unwrap_or(u32::MAX))),
        rate: options.rate.into_iter().chain(own.rate).reduce(f64::min),
        retries: options.retries.or(own.retries),
        timeout: duration(options.timeout).or(own.timeout),
        max_time: duration(options.max_time).into_iter().chain(own.max_time).min(),
        min_speed: options.min_speed.max(own.min_speed),
        user_agent: options.user_agent.clone().or(own.user_agent.clone()),
        expects_dead_hosts: options.pictures.is_some(),
        ..own.clone()
    }
}

pub(crate) fn run(flags: WorkerFlags) -> Result<ExitStatus> {
    let client = DownloadClient::new(&flags.network)?;
    // A wrong header or cookie file is told now, and not with the first chunk.
    client.authorize(client.downloader.job("")).rehearse()?;
    let log = Arc::new(WorkerLog { is_quiet: flags.quiet });
    let warner = log.clone();
    let consumer = Consumer {
        queue: Arc::new(SqsQueue::open(&flags.queue)?),
        lease: flags.lease,
        capacity: client.limits.jobs.map_or(RunSettings::default().capacity, u64::from),
        stop: Latch::default(),
        exit_when_idle: Latch::default(),
        warn: Arc::new(move |warning| warner.warn(warning)),
    };
    if flags.exit_when_idle {
        consumer.exit_when_idle.set();
    }
    crate::signals::stop_on_interrupt(&consumer.stop);
    log.note(&format!("taking chunks from {}", flags.queue));
    let make_fetcher = move |options: &ChunkOptions| {
        client
            .sibling(&within_limits(options, &client.limits))
            .map(DownloadClient::into_fetcher)
            .map_err(|error| haul_fleet::Error::Setting(error.to_string()))
    };
    Worker::new(make_fetcher, log.clone()).run(&consumer)?;
    log.note(if consumer.stop.is_set() {
        "stopped; unfinished chunks are back on the queue"
    } else {
        "the queue is empty"
    });
    Ok(ExitStatus::Done)
}
