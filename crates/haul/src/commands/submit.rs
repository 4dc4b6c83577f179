//! `haul submit`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haul_core::address::redact;
use haul_fleet::{Entry, Observer, Output, Submission, Submitted, Terms};
use haul_queue::{Queue, SqsQueue};
use parking_lot::Mutex;
use serde_json::json;

use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{GetFlags, SubmitFlags, as_flag};
use crate::inputs::{self, Warn};
use crate::show::{FailedItem, Reporter, StdoutUse, count, json};

const LINE_EVERY: Duration = Duration::from_secs(5);

struct Teller {
    reporter: Arc<Reporter>,
    told_at: Mutex<Instant>,
}

impl Observer for Teller {
    fn warn(&self, warning: String) {
        self.reporter.warn(&warning);
    }

    fn submitted(&self, so_far: &Submitted) {
        let mut told_at = self.told_at.lock();
        if told_at.elapsed() > LINE_EVERY {
            self.reporter.note(&format!("{} sent", count(so_far.items, "item")));
            *told_at = Instant::now();
        }
    }

    fn refused(&self, entry: &Entry) {
        FailedItem::of_entry(entry).into_iter().for_each(|failure| self.reporter.fail(failure));
    }
}

/// Refuses the flags of `get` that need a ledger or a stream.
pub(super) fn check_for_chunks(flags: &GetFlags) -> Result<()> {
    let unfit = [
        (flags.update, "--update"),
        (flags.folder.state.is_some(), "--state"),
        (flags.output.as_deref() == Some("-"), "-o -"),
    ];
    match unfit.iter().find(|flag| flag.0) {
        Some((_, flag)) => bail!("{flag} does not go with a bucket, shards or a queue"),
        None => Ok(()),
    }
}

/// What the lists are called together.
pub(super) fn label(flags: &GetFlags) -> String {
    // However its path is typed, a file is the same list.
    let lists = flags.lists.iter().map(|list| match list.canonicalize() {
        Ok(path) if path.is_file() => path.to_string_lossy().into(),
        _ => redact(&list.to_string_lossy()),
    });
    Some(Vec::from_iter(lists).join(", ")).filter(|label| !label.is_empty()).unwrap_or("The command line".into())
}

/// A submission of `get`'s flags, in the list's order and with failed items tried again.
pub(super) fn submission<'a>(
    (flags, client, list): (&GetFlags, &DownloadClient, &'a str),
    output: &'a Output,
    queue: &'a dyn Queue,
    observer: &'a dyn Observer,
) -> Submission<'a> {
    let limits = &client.limits;
    Submission {
        output,
        queue,
        list,
        chunk: flags.chunk.unwrap_or(if flags.shards { 10_000 } else { 1000 }),
        groups: None,
        host_workers: 1,
        shards: flags.shards,
        keep_paths: flags.keep_paths,
        retry_failed: true,
        terms: Terms {
            per_host: limits.per_host.unwrap_or(32),
            rate: limits.rate,
            retries: limits.retries,
            timeout: limits.timeout.map(|timeout| timeout.as_secs_f64()),
            user_agent: limits.user_agent.clone(),
            max_size: flags.max_size,
            overwrite: flags.overwrite,
            assume_unchanged: flags.assume_unchanged,
            no_sync: flags.no_sync,
        },
        observer,
    }
}

pub(crate) fn run(
    SubmitFlags { queue, retry_failed, host_workers, groups, get: flags }: SubmitFlags,
) -> Result<ExitStatus> {
    if flags.dry_run {
        return super::get::run(flags);
    }
    check_for_chunks(&flags)?;
    let (client, reporter, network) =
        (DownloadClient::new(&flags.network)?, Reporter::new(flags.display, StdoutUse::Free), &flags.network);
    if host_workers > client.limits.per_host.unwrap_or(32) {
        bail!("--host-workers share --per-host, so there cannot be more of them than that");
    }
    let has_access =
        network.user.is_some() || network.netrc || network.netrc_file.is_some() || network.cookies.is_some();
    if has_access || !network.headers.is_empty() || network.proxy.is_some() || !network.cacert.is_empty() {
        reporter
            .warn("logins, headers, cookies, proxies and certificates are not sent to the workers; give them to each");
    }
    if network.jobs.is_some() || network.limit_rate.is_some() {
        reporter.warn("-j and --limit-rate are each worker's own; give them to the workers");
    }
    let to = flags.to.as_deref().unwrap_or_default();
    let (queue, output, warner) = (SqsQueue::open(&queue)?, Output::open(to)?, reporter.clone());
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let (items, list) = (inputs::items(&flags, flags.output.clone(), &client, &warn)?, label(&flags));

    let teller = Teller { reporter: reporter.clone(), told_at: Mutex::new(Instant::now()) };
    let groups = groups.or(Some(if flags.shards { 64 } else { 4096 }));
    let submission = Submission {
        groups,
        host_workers,
        retry_failed,
        ..submission((&flags, &client, &list), &output, &queue, &teller)
    };
    let Submitted { items, chunks, known, bad, earlier } = submission.run(items)?;

    if flags.display.json {
        let line = json!({"event": "end", "sent": items, "chunks": chunks, "known": known, "failed": bad});
        std::io::Write::write_all(&mut std::io::stdout(), json::line(&line).as_bytes())?;
    }
    let mut summary = if items == 0 {
        "Nothing new to send".into()
    } else {
        format!("Sent {} in {}", count(items, "item"), count(chunks, "chunk"))
    };
    summary.extend((known > 0).then(|| format!("; {} repeated or submitted before", count(known, "row"))));
    summary.extend(
        (earlier.failed > 0 && !retry_failed)
            .then(|| format!("; --retry-failed sends the {} again", count(earlier.failed, "failed item"))),
    );
    reporter.note(&format!("{summary}. Follow the work with `haul status{}`.", as_flag("--to", to)));
    reporter.close().failures.print((items + bad).max(known + bad));
    Ok(ExitStatus::unless_failed(bad))
}
