//! What `--check` prints: a JSON line for each item, and a line that sums them up. `docs/cli.md` lists the fields,
//! which are a promise.

use std::io::{self, Write};
use std::sync::Arc;

use haul_core::text::{count, grouped, size};
use haul_engine::internals::{Action, PlannedItem};
use parking_lot::Mutex;
use serde::Serialize;

use super::json;

#[derive(Serialize)]
struct PlanLine {
    name: Option<String>,
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
}

/// The items that have one action.
#[derive(Default)]
struct Tally {
    items: u64,
    bytes: u64,
    unknown_sizes: u64,
}

#[derive(Default)]
struct Tallies {
    fetch: Tally,
    replace: Tally,
    keep: Tally,
    prune: Tally,
    fail: Tally,
}

/// What a run would do, as far as a check has come.
#[derive(Default)]
pub(crate) struct Plan(Mutex<Tallies>);

impl Plan {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Prints and counts an item.
    pub(crate) fn add(&self, item: PlannedItem) -> io::Result<()> {
        let PlannedItem { name, url, bytes, action, .. } = item;
        let mut tallies = self.0.lock();
        let (word, tally) = match action {
            Action::Fetch => ("fetch", &mut tallies.fetch),
            Action::Replace => ("replace", &mut tallies.replace),
            Action::Keep => ("keep", &mut tallies.keep),
            Action::Prune => ("prune", &mut tallies.prune),
            Action::Fail(_) => ("fail", &mut tallies.fail),
        };
        tally.items += 1;
        match bytes {
            Some(bytes) => tally.bytes = tally.bytes.saturating_add(bytes),
            None => tally.unknown_sizes += 1,
        }
        let mut line = PlanLine { name, url, bytes, action: word, cause_code: None, cause: None };
        if let Action::Fail(cause) = action {
            line.cause_code = Some(cause.kind().code());
            line.cause = Some(cause.to_string());
        }
        io::stdout().write_all(json::line(&line).as_bytes())
    }

    /// Ends the output, and returns the counts and the size of the download in words.
    pub(crate) fn finish(&self) -> io::Result<String> {
        io::stdout().flush()?;
        let Tallies { fetch, replace, keep, prune, fail } = &*self.0.lock();
        let mut parts = Vec::new();
        for (word, tally) in [("fetch", fetch), ("replace", replace), ("keep", keep), ("prune", prune)] {
            if tally.items > tally.unknown_sizes {
                parts.push(format!("{} to {word} ({})", grouped(tally.items), size(tally.bytes)));
            } else if tally.items > 0 {
                parts.push(format!("{} to {word}", grouped(tally.items)));
            }
        }
        if fail.items > 0 {
            parts.push(format!("{} would fail", grouped(fail.items)));
        }
        let unknown_sizes = fetch.unknown_sizes + replace.unknown_sizes;
        let mut download = size(fetch.bytes.saturating_add(replace.bytes));
        if fetch.items + replace.items == 0 {
            download = "nothing".into();
        } else if unknown_sizes > 0 {
            download += &format!(", and {} of unknown size", count(unknown_sizes, "file"));
        }
        let counts = if parts.is_empty() { "No items".into() } else { parts.join(", ") };
        Ok(format!("{counts}. A run would download {download}."))
    }
}
