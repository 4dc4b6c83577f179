//! The failures of a job, as printed at its end: the first few by row, and the rest counted by cause.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use haul_core::text::{count, excerpt, grouped};
use haul_engine::{Cause, CauseKind, Place};

use super::hints::{hint, hint_for_typed_url};
use super::terminal::say;

/// How many failures or warnings are printed one by one: about a screenful.
pub(crate) const LISTED: usize = 20;
/// A cause that is longer than this, and so holds advice, is spelled out once.
const LONG_CAUSE: usize = 72;
/// URLs are padded to line up, but to no more than this many characters, so that one long URL does not widen every line.
const WIDEST_URL_COLUMN: usize = 60;

/// An item that failed, in the engine or in a chunk.
pub(crate) struct FailedItem {
    pub(super) place: Option<Place>,
    /// Without its secrets.
    pub(super) url: String,
    pub(super) name: Option<String>,
    pub(super) cause: Cause,
}

impl From<haul_engine::Failure> for FailedItem {
    fn from(haul_engine::Failure { place, url, name, cause, .. }: haul_engine::Failure) -> Self {
        Self { place, url, name, cause }
    }
}

impl FailedItem {
    /// Its place, if that says more than its URL does.
    fn row(&self) -> Option<&Place> {
        self.place.as_ref().filter(|place| place.has_line())
    }

    fn hint(&self) -> Option<&'static str> {
        // A walk's place is the URL that it starts from.
        let is_found_by_walk = self.place.as_ref().is_some_and(|place| {
            place.list.contains("://") && place.list.trim_end_matches('/') != self.url.trim_end_matches('/')
        });
        if self.row().is_some() || is_found_by_walk {
            return hint(&self.cause);
        }
        hint_for_typed_url(&self.url, &self.cause).or_else(|| hint(&self.cause))
    }

    pub(crate) fn of_stored(stored: &haul_fleet::StoredItem) -> Option<Self> {
        let cause = stored.cause()?;
        let item = stored.to_item();
        Some(Self { place: item.place, url: haul_core::address::redact(&item.url), name: item.name, cause })
    }
}

#[derive(Default)]
pub(crate) struct FailureList {
    first: Vec<FailedItem>,
    rest: HashMap<CauseKind, u64>,
    hints: BTreeSet<&'static str>,
}

fn row_order(failure: &FailedItem) -> Option<(Arc<str>, u64)> {
    failure.place.as_ref().map(|place| (place.list.clone(), place.line))
}

impl FailureList {
    pub(crate) fn add(&mut self, failure: FailedItem) {
        self.hints.extend(failure.hint());
        let at = self.first.partition_point(|other| row_order(other) <= row_order(&failure));
        self.first.insert(at, failure);
        for failure in self.first.drain(LISTED.min(self.first.len())..) {
            *self.rest.entry(failure.cause.kind()).or_default() += 1;
        }
    }

    /// Names the failures among `total` items, if there are any, and the flags that may help.
    pub(crate) fn print(&self, total: u64) {
        self.print_failures(total);
        for hint in &self.hints {
            say(&format!("hint: {hint}"));
        }
    }

    /// Names the failures, if there are any, as ones that are accepted.
    pub(super) fn print_accepted(&self) {
        if !self.first.is_empty() {
            say(&format!("warning: {}", count(self.count(), "accepted failure")));
            self.print_rows();
        }
    }

    fn count(&self) -> u64 {
        self.first.len() as u64 + self.rest.values().sum::<u64>()
    }

    fn print_failures(&self, total: u64) {
        match &self.first[..] {
            [] => {}
            [only] if total == 1 && only.row().is_none() => {
                say(&format!("error: {}: {}", excerpt(&only.url), only.cause));
            }
            _ => {
                say(&format!("error: {} of {} failed", grouped(self.count()), count(total, "item")));
                self.print_rows();
            }
        }
    }

    fn print_rows(&self) {
        let place = |failure: &FailedItem| failure.row().map(|place| format!("{place}  ")).unwrap_or_default();
        let width = |text: &dyn Fn(&FailedItem) -> String| {
            self.first.iter().map(|failure| text(failure).chars().count()).max().unwrap_or_default()
        };
        let place_width = width(&place);
        let url_width = width(&|failure| excerpt(&failure.url)).min(WIDEST_URL_COLUMN);
        let mut printed = HashSet::new();
        for failure in &self.first {
            let mut cause = failure.cause.to_string();
            if cause.len() > LONG_CAUSE && !printed.insert(cause.clone()) {
                cause = format!("{}, as above", failure.cause.kind());
            }
            say(&format!("  {:place_width$}{:url_width$}  {cause}", place(failure), excerpt(&failure.url)));
        }
        let mut rest: Vec<(u64, String)> = self.rest.iter().map(|(kind, &count)| (count, kind.to_string())).collect();
        rest.sort_by(|a, b| b.cmp(a));
        for (count, kind) in rest {
            say(&format!("  and {} more: {kind}", grouped(count)));
        }
    }
}
