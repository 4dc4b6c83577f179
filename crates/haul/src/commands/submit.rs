//! `haul submit`.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haul_engine::Progress;
use haul_fleet::{ListOptions, Observer, PlanSummary, Store, StoredItem, Submission};
use haul_queue::SqsQueue;
use haul_walk::Unseen;
use parking_lot::Mutex;
use serde_json::json;

use super::chunk_options::{check_flags, check_object_flags, fetch_options, list_options, note_repeats};
use crate::caller::Caller;
use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{NetworkFlags, SubmitFlags, as_flag};
use crate::inputs::{self, Warn};
use crate::show::{Reporter, StdoutUse, count, json};

/// The time between lines of progress. Chosen, not measured.
const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// Each group ends in a chunk that is not full, so shards get few groups and files many. Chosen, not measured.
const GROUPS_FOR_SHARDS: u64 = 64;
const GROUPS_FOR_FILES: u64 = 4096;

struct SubmitObserver {
    reporter: Arc<Reporter>,
    last_line_at: Mutex<Instant>,
}

impl Observer for SubmitObserver {
    fn warn(&self, warning: String) {
        self.reporter.warn(&warning);
    }

    fn planned(&self, so_far: &PlanSummary) {
        let mut last_line_at = self.last_line_at.lock();
        if last_line_at.elapsed() > LINE_INTERVAL {
            self.reporter.note(&format!("{} sent", count(so_far.items(), "item")));
            *last_line_at = Instant::now();
        }
    }

    fn failed(&self, item: &StoredItem) {
        self.reporter.failed(item);
    }
}

fn warn_of_local_flags(network: &NetworkFlags, reporter: &Reporter) {
    let has_login = network.user.is_some() || network.netrc || network.netrc_file.is_some();
    let has_headers = network.cookies.is_some() || !network.headers.is_empty();
    if has_login || has_headers || network.proxy.is_some() || !network.cacert.is_empty() {
        reporter
            .warn("logins, headers, cookies, proxies and certificates are not sent to the workers; give them to each");
    }
    if !network.ssh_key.is_empty() || network.known_hosts.is_some() {
        reporter.warn("--ssh-key and --known-hosts are not sent to the workers; give them to each");
    }
    for (flag, is_given) in [("--ftp-tls", network.ftp_tls), ("--no-sign-request", network.no_sign_request)] {
        if is_given {
            reporter.warn(&format!("{flag} is not sent to the workers; give it to each"));
        }
    }
    if network.route.is_given() {
        reporter.warn("--resolve, -4, -6 and --interface are not sent to the workers; give them to each");
    }
    if network.jobs.is_some() || network.limit_rate.is_some() {
        reporter.warn("-j and --limit-rate are each worker's own; give them to the workers");
    }
}

pub(crate) fn run(submit: SubmitFlags) -> Result<ExitStatus> {
    let SubmitFlags { queue, retry_failed, host_workers, groups, get: mut flags } = submit;
    if flags.dry_run {
        // To `get`, a plain path would mean a folder with a ledger.
        flags.to = flags.to.map(|to| if Store::is_path(&to) { format!("file://{to}") } else { to });
        return super::get::run(flags, Caller::default());
    }
    if flags.update {
        bail!("--update does not go with a queue; for a bucket, run `haul get --to URL --update` on one machine");
    }
    if flags.trust_server_names {
        bail!(
            "--trust-server-names does not go with a queue, since workers cannot agree on names; \
             give the names in the list, or run `haul get --to` on one machine"
        );
    }
    if flags.check {
        bail!("--check does not go with a queue; `haul get --to URL --check` asks the servers from this machine");
    }
    if flags.cron.max_failures.is_some() {
        bail!("--max-failures does not go with a queue, since no worker knows of the others' failures");
    }
    check_object_flags(&flags, "a queue; for a bucket, run `haul get --to URL` with it on one machine")?;
    check_flags(&flags)?;
    let client = DownloadClient::new(&flags.network)?;
    let failure_rules = flags.cron.failure_rules();
    let reporter = Reporter::accepting(flags.display, StdoutUse::Free, failure_rules.clone(), None);
    let fetch = fetch_options(&flags, &client)?;
    if host_workers > fetch.per_host {
        bail!("--host-workers share --per-host, so there cannot be more of them than that");
    }
    warn_of_local_flags(&flags.network, &reporter);
    let to = flags.to.as_deref().unwrap_or_default();
    let submission = Submission {
        queue: &SqsQueue::open(&queue)?,
        store: &Store::open(to)?,
        list: ListOptions { retry_failed, ..list_options(&flags)? },
        groups: groups.unwrap_or(if flags.shards { GROUPS_FOR_SHARDS } else { GROUPS_FOR_FILES }),
        host_workers,
        fetch,
        accepted: failure_rules,
        observer: Arc::new(SubmitObserver { reporter: reporter.clone(), last_line_at: Mutex::new(Instant::now()) }),
    };
    let warner = reporter.clone();
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let items = inputs::items(&flags, flags.output.clone(), &client, &Unseen::default(), &warn, Caller::default())?;
    let plan = submission.run(items)?;

    let sent = plan.items();
    let known = plan.known + plan.repeated;
    if flags.display.json {
        let line =
            json!({"event": "end", "sent": sent, "chunks": plan.chunks, "known": known, "failed": plan.rejected});
        std::io::stdout().write_all(json::line(&line).as_bytes())?;
    }
    let mut summary = if sent == 0 {
        "Nothing new to send".into()
    } else {
        format!("Sent {} in {}", count(sent, "item"), count(plan.chunks, "chunk"))
    };
    if known > 0 {
        summary += &format!("; {} repeated or submitted before", count(known, "row"));
    }
    let to_retry = plan.earlier.failed.saturating_sub(plan.accepted);
    if to_retry > 0 && !retry_failed {
        summary += &format!("; --retry-failed sends the {} again", count(to_retry, "failed item"));
    }
    reporter.note(&format!("{summary}. Follow the work with `haul status{}`.", as_flag("--to", to)));
    note_repeats(&flags, plan.repeated, &reporter);
    reporter.close().failures.print(sent.max(known) + plan.rejected);
    let mut progress = Progress::default();
    progress.failed = plan.rejected + plan.accepted;
    Ok(ExitStatus::unless_failed(reporter.unaccepted(&progress)))
}
