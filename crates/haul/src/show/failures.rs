//! The failures of a job, for its last words: the first few by row, and the rest counted by cause.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use haul_core::text::{excerpt, grouped};
use haul_engine::{Cause, CauseKind, Place};

use super::{count, say};

pub(crate) const LISTED: usize = 20;
/// A cause that is longer than this, and so holds advice, is spelled out once.
const LONG_CAUSE: usize = 72;

/// An item that failed, in the engine or in a chunk.
pub(crate) struct Failure {
    pub(super) place: Option<Place>,
    /// Without its secrets.
    pub(super) url: String,
    pub(super) name: Option<String>,
    pub(super) cause: Cause,
}

impl From<haul_engine::Failure> for Failure {
    fn from(haul_engine::Failure { place, url, name, cause, .. }: haul_engine::Failure) -> Self {
        Self { place, url, name, cause }
    }
}

impl Failure {
    pub(crate) fn of_entry(entry: &haul_fleet::Entry) -> Option<Self> {
        let (cause, item) = (entry.outcome.as_ref()?.result().err()?, entry.item());
        Some(Self { place: item.place, url: haul_core::address::redact(&item.url), name: item.name, cause })
    }
}

#[derive(Default)]
pub(crate) struct Failures {
    first: Vec<Failure>,
    rest: HashMap<CauseKind, u64>,
}

fn order(failure: &Failure) -> Option<(Arc<str>, u64)> {
    failure.place.as_ref().map(|place| (place.list.clone(), place.line))
}

impl Failures {
    pub(crate) fn add(&mut self, failure: Failure) {
        let at = self.first.partition_point(|other| order(other) <= order(&failure));
        self.first.insert(at, failure);
        for failure in self.first.drain(LISTED.min(self.first.len())..) {
            *self.rest.entry(failure.cause.kind()).or_default() += 1;
        }
    }

    /// Names the failures among `total` items, if there are any.
    pub(crate) fn tell(&self, total: u64) {
        let failed = self.first.len() as u64 + self.rest.values().sum::<u64>();
        match &self.first[..] {
            [] => return,
            [only] if total == 1 && only.place.is_none() => {
                return say(&format!("error: {}: {}", excerpt(&only.url), only.cause));
            }
            _ => say(&format!("error: {} of {} failed", grouped(failed), count(total, "item"))),
        }
        let place = |failure: &Failure| failure.place.as_ref().map(|place| format!("{place}  ")).unwrap_or_default();
        let width = |text: &dyn Fn(&Failure) -> String| {
            self.first.iter().map(|failure| text(failure).chars().count()).max().unwrap_or_default()
        };
        let (places, urls) = (width(&place), width(&|failure| excerpt(&failure.url)).min(60));
        let mut told = HashSet::new();
        for failure in &self.first {
            let mut cause = failure.cause.to_string();
            if cause.len() > LONG_CAUSE && !told.insert(cause.clone()) {
                cause = format!("{}, as above", failure.cause.kind());
            }
            say(&format!("  {:places$}{:urls$}  {cause}", place(failure), excerpt(&failure.url)));
        }
        let mut rest: Vec<(u64, String)> = self.rest.iter().map(|(kind, &count)| (count, kind.to_string())).collect();
        rest.sort_by(|a, b| b.cmp(a));
        for (count, kind) in rest {
            say(&format!("  and {} more: {kind}", grouped(count)));
        }
    }
}
