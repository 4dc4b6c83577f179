//! `haul status`.

use std::io::Write;

use anyhow::Result;
use haul_core::text::{grouped, printable};
use serde_json::json;

use crate::exit::ExitStatus;
use crate::flags::StatusFlags;
use crate::records::RecordSource;
use crate::show::{count, json, size};

pub(crate) fn run(flags: &StatusFlags) -> Result<ExitStatus> {
    let records = RecordSource::open(&flags.place)?;
    let status = records.status()?;
    let mut output = std::io::stdout().lock();
    if flags.json {
        let line = json!({
            "total": status.total,
            "done": status.done,
            "failed": status.failed,
            "failed_updates": status.failed_updates,
            "commands_due": status.commands_due,
            "pending": status.pending,
            "bytes": status.bytes,
            "partial_bytes": status.partial_bytes,
            "lists_complete": status.unread_lists.is_empty(),
            "running": status.is_running,
        });
        output.write_all(json::line(&line).as_bytes())?;
        return Ok(ExitStatus::Done);
    }
    let width = grouped(status.total).len();
    writeln!(output, "done     {:>width$}  {}", grouped(status.done), size(status.bytes))?;
    for (label, count) in [("failed", status.failed), ("pending", status.pending), ("total", status.total)] {
        writeln!(output, "{label:9}{:>width$}", grouped(count))?;
    }
    if status.partial_bytes > 0 {
        writeln!(
            output,
            "Unfinished files hold {} more, which need not be fetched again.",
            size(status.partial_bytes)
        )?;
    }
    if status.failed_updates > 0 {
        writeln!(output, "The earlier file is still there for {}.", count(status.failed_updates, "failed item"))?;
    }
    if status.commands_due > 0 {
        writeln!(output, "The command of --exec has yet to succeed for {}.", count(status.commands_due, "file"))?;
    }
    for list in &status.unread_lists {
        let list = if list.is_empty() { "The command line".into() } else { printable(list) };
        writeln!(output, "{list} has not been read to its end, so there may be more.")?;
    }
    if status.is_running {
        writeln!(output, "A download is running.")?;
    } else if matches!(records, RecordSource::Chunks(_)) && (status.pending > 0 || !status.unread_lists.is_empty()) {
        writeln!(
            output,
            "Items count when their chunk is finished. If nothing is running, run the same command again."
        )?;
    } else if status.pending > 0 || !status.unread_lists.is_empty() {
        writeln!(output, "Run the same download again to go on.")?;
    } else if status.failed > 0 {
        writeln!(output, "`haul report --failed{}` lists what failed.", printable(&flags.place.as_flags()))?;
    }
    Ok(ExitStatus::Done)
}
