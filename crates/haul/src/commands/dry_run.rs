//! `haul get --dry-run`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use haul_core::text::excerpt;
use haul_engine::{JobBuilder, Prediction};
use haul_lists::Items;
use serde::Serialize;

use crate::exit::ExitStatus;
use crate::show::{self, Reporter, count, say};

/// This many lines are flushed one by one, so that a slow pipe's rows show as they come. The rest of a long list is
/// written in blocks. Chosen, not measured.
const UNBUFFERED_LINES: u64 = 1000;
/// Large enough that writing costs little beside the rest.
const OUTPUT_BLOCK: usize = 64 << 10;

#[derive(Serialize)]
struct PlannedLine {
    name: Option<String>,
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mirrors: Vec<String>,
}

/// Prints what `job` would do with each item.
pub(super) fn run(job: JobBuilder, items: Items, reporter: &Reporter) -> Result<ExitStatus> {
    let predictions = job.dry_run()?.take_all(items)?;
    let mut output = BufWriter::with_capacity(OUTPUT_BLOCK, std::io::stdout().lock());
    let mut to_fetch = 0;
    let mut failed = 0;
    let mut repeated = 0;
    for prediction in predictions {
        match prediction? {
            Prediction::Fetched(item) => {
                let checksum = item.checksum.map(|checksum| checksum.to_string());
                let line = PlannedLine { name: item.name, url: item.url, checksum, mirrors: item.mirrors };
                output.write_all(show::json::line(&line).as_bytes())?;
                to_fetch += 1;
                if to_fetch < UNBUFFERED_LINES {
                    output.flush()?;
                }
            }
            Prediction::Failed(failure) => {
                let place = failure.place.map(|place| format!("{place}  ")).unwrap_or_default();
                say(&format!("error: {place}{}  {}", excerpt(&failure.url), failure.cause));
                failed += 1;
            }
            _ => repeated += 1,
        }
    }
    output.flush()?;
    reporter.close();
    let mut line = format!("{} to download", count(to_fetch, "item"));
    if failed > 0 {
        line += &format!(", {}", count(failed, "bad row"));
    }
    if repeated > 0 {
        line += &format!(", {}", count(repeated, "repeated row"));
    }
    reporter.note(&(line + "."));
    Ok(ExitStatus::unless_failed(failed))
}
