//! The flags that decide what counts as a failure of a run that nobody watches.

use clap::Args;
use haul_engine::CauseKind;
use haul_engine::internals::FailureRules;

/// Every status has three digits (RFC 9110, section 15), and some servers use those above 599.
const HTTP_STATUSES: std::ops::Range<u16> = 100..1000;

#[derive(Args)]
#[command(next_help_heading = "Exit status")]
pub(crate) struct CronFlags {
    /// Report these causes, as in http_404,http_410, but exit with 0 and ask again only under --update
    #[arg(long, value_name = "CAUSE_CODE,...", value_delimiter = ',', value_parser = cause_code)]
    pub(crate) accept_failure: Vec<CauseKind>,
    /// Stop after this many new failures; the same command goes on from there
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) max_failures: Option<u64>,
    /// Accept a list that has no rows
    #[arg(long)]
    pub(crate) allow_empty: bool,
}

impl CronFlags {
    pub(crate) fn failure_rules(&self) -> FailureRules {
        FailureRules::new(self.accept_failure.clone(), self.max_failures)
    }
}

fn cause_code(text: &str) -> Result<CauseKind, String> {
    let code = text.trim().to_ascii_lowercase();
    match CauseKind::from_code(&code) {
        Some(CauseKind::Status(status)) if !HTTP_STATUSES.contains(&status) => {
            Err(format!("{status} is no HTTP status"))
        }
        Some(kind) => Ok(kind),
        None if code.parse().is_ok_and(|status| HTTP_STATUSES.contains(&status)) => Err(format!("write http_{code}")),
        None => {
            let others = Vec::from_iter(CauseKind::named_codes()).join(", ");
            Err(format!("a cause code is http_ and a status, as in http_404, or one of {others}"))
        }
    }
}
