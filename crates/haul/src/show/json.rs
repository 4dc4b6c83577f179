//! Progress as JSON lines. `docs/cli.md` lists their fields, which are a promise.

use std::io::Write;
use std::time::Duration;

use haul_engine::internals::FailureRules;
use haul_engine::{Progress, SavedFile};
use serde::Serialize;
use serde_json::{Value, json};

use super::failures::FailedItem;
use super::meter::Estimate;
use super::terminal::write_stderr;
use crate::exit::ExitStatus;

/// Where the JSON lines go.
pub(super) enum JsonLines {
    Stdout,
    Stderr,
}

/// JSON with nothing in it that a terminal would act on. serde_json escapes only the controls of ASCII.
pub(crate) fn line(value: &impl Serialize) -> String {
    let mut line = serde_json::to_string(value).expect("a line is text and numbers");
    if !line.is_ascii() || line.contains('\u{7f}') {
        let escape =
            |c: char| if haul_core::text::is_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        line = line.chars().map(escape).collect();
    }
    line + "\n"
}

fn counts(event: &str, progress: &Progress, elapsed: Duration) -> Value {
    json!({
        "event": event,
        "total": progress.total,
        "done": progress.done,
        "failed": progress.failed,
        "pending": progress.pending(),
        "kept": progress.kept,
        "repeated": progress.repeated,
        "bytes": progress.bytes,
        "received": progress.received,
        "seconds": elapsed.as_millis() as f64 / 1000.0,
    })
}

impl JsonLines {
    /// A reader that has gone away does not stop the download.
    fn write(&self, value: &Value) {
        let line = line(value);
        match self {
            Self::Stdout => {
                let _ = std::io::stdout().write_all(line.as_bytes());
            }
            Self::Stderr => write_stderr(&line),
        }
    }

    pub(super) fn progress(&self, progress: &Progress, estimate: &Estimate, elapsed: Duration) {
        let mut line = counts("progress", progress, elapsed);
        line["listing"] = progress.is_listing.into();
        line["bytes_per_second"] = (estimate.speed as u64).into();
        line["eta_seconds"] = estimate.left.map(|left| left.as_secs()).into();
        line["waiting"] = progress.waits.first().map(ToString::to_string).into();
        self.write(&line);
    }

    pub(super) fn warning(&self, warning: &str) {
        self.write(&json!({"event": "warning", "message": warning}));
    }

    pub(super) fn saved(&self, file: &SavedFile) {
        let SavedFile { name, url, bytes, change, .. } = file;
        self.write(&json!({"event": "saved", "name": name, "url": url, "bytes": bytes, "change": change.code()}));
    }

    pub(super) fn failure(&self, failure: &FailedItem, rules: &FailureRules) {
        let mut event = json!({
            "event": "failed",
            "row": failure.place.as_ref().map(ToString::to_string),
            "name": failure.name,
            "url": failure.url,
            "cause_code": failure.cause.kind().code(),
            "cause": failure.cause.to_string(),
        });
        if rules.accepts(&failure.cause) {
            event["accepted"] = true.into();
        }
        self.write(&event);
    }

    pub(super) fn pruned(&self, name: &str) {
        self.write(&json!({"event": "pruned", "name": name}));
    }

    pub(super) fn end(
        &self,
        progress: &Progress,
        elapsed: Duration,
        status: ExitStatus,
        error: Option<&anyhow::Error>,
    ) {
        let mut line = counts("end", progress, elapsed);
        line["exit_status"] = (status as u8).into();
        line["error"] = error.map(ToString::to_string).into();
        self.write(&line);
    }
}
