//! The failures of a job, as printed at its end: counted by cause, with the first few rows of each.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use haul_core::text::{count, excerpt, grouped};
use haul_engine::{Cause, CauseKind, Place};

use super::hints::{hint, hint_for_typed_url};
use super::terminal::say;

/// How many failures or warnings are printed one by one: about a screenful.
pub(crate) const LISTED: usize = 20;
/// With more failures than that, each cause gets up to this many examples.
const EXAMPLES: usize = 3;
/// A cause that is longer than this, and so holds advice, is spelled out once.
const LONG_CAUSE: usize = 72;
/// URLs are padded to line up, but to no more than this many characters, so that one long URL does not widen every line.
const WIDEST_URL_COLUMN: usize = 60;

/// An item that failed, in the engine or in a chunk.
pub(crate) struct FailedItem {
    pub(crate) place: Option<Place>,
    /// Without its secrets.
    pub(crate) url: String,
    pub(crate) name: Option<String>,
    pub(crate) cause: Cause,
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

/// The failures with one kind of cause.
#[derive(Default)]
struct Group {
    count: u64,
    /// The first few by row.
    first: Vec<FailedItem>,
}

#[derive(Default)]
pub(crate) struct FailureList {
    groups: HashMap<CauseKind, Group>,
    hints: BTreeSet<&'static str>,
}

fn row_order(failure: &FailedItem) -> Option<(&str, u64)> {
    failure.place.as_ref().map(|place| (&*place.list, place.line))
}

impl FailureList {
    pub(crate) fn add(&mut self, failure: FailedItem) {
        self.hints.extend(failure.hint());
        let group = self.groups.entry(failure.cause.kind()).or_default();
        group.count += 1;
        let at = group.first.partition_point(|other| row_order(other) <= row_order(&failure));
        group.first.insert(at, failure);
        group.first.truncate(LISTED);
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
        if !self.groups.is_empty() {
            say(&format!("warning: {}", count(self.count(), "accepted failure")));
            self.lines().iter().for_each(|line| say(line));
        }
    }

    fn count(&self) -> u64 {
        self.groups.values().map(|group| group.count).sum()
    }

    fn examples(&self) -> impl Iterator<Item = &FailedItem> {
        self.groups.values().flat_map(|group| &group.first)
    }

    fn print_failures(&self, total: u64) {
        let Some(example) = self.examples().next() else { return };
        if total == 1 && self.count() == 1 && example.row().is_none() {
            say(&format!("error: {}: {}", excerpt(&example.url), example.cause));
        } else {
            say(&format!("error: {} of {} failed", grouped(self.count()), count(total, "item")));
            self.lines().iter().for_each(|line| say(line));
        }
    }

    fn lines(&self) -> Vec<String> {
        let has_nothing_to_group = self.groups.values().all(|group| group.count == 1);
        if !has_nothing_to_group || self.groups.len() > LISTED {
            return self.lines_by_cause();
        }
        let mut failures = Vec::from_iter(self.examples());
        failures.sort_by_key(|&failure| (row_order(failure), &failure.url));
        let mut columns = Columns::fitting(&failures);
        failures.iter().map(|failure| format!("  {}", columns.line(failure))).collect()
    }

    /// The commonest cause comes first.
    fn lines_by_cause(&self) -> Vec<String> {
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by_key(|(kind, group)| (Reverse(group.count), kind.code()));
        let rare_groups = groups.split_off(LISTED.min(groups.len()));
        let per_group = if self.count() <= LISTED as u64 { LISTED } else { (LISTED / groups.len()).min(EXAMPLES) };
        let shown = Vec::from_iter(groups.iter().flat_map(|(_, group)| group.first.iter().take(per_group)));
        let mut columns = Columns::fitting(&shown);
        let width = grouped(self.count()).len();

        let mut lines = Vec::new();
        for (kind, group) in groups {
            lines.push(format!("  {:>width$}  {kind} ({})", grouped(group.count), kind.code()));
            for failure in group.first.iter().take(per_group) {
                lines.push(format!("  {:width$}    {}", "", columns.line(failure)));
            }
        }
        if !rare_groups.is_empty() {
            let failures = grouped(rare_groups.iter().map(|(_, group)| group.count).sum());
            lines.push(format!("  {failures:>width$}  with {}", count(rare_groups.len() as u64, "other cause")));
        }
        lines
    }
}

/// Lines up the rows, the URLs and the causes of failures.
struct Columns {
    place_width: usize,
    url_width: usize,
    /// The long causes that have been spelled out.
    told: HashSet<String>,
}

fn place_column(failure: &FailedItem) -> String {
    failure.row().map(|place| format!("{place}  ")).unwrap_or_default()
}

impl Columns {
    fn fitting(failures: &[&FailedItem]) -> Self {
        let width = |text: fn(&FailedItem) -> String| {
            failures.iter().map(|failure| text(failure).chars().count()).max().unwrap_or_default()
        };
        let url_width = width(|failure| excerpt(&failure.url)).min(WIDEST_URL_COLUMN);
        Self { place_width: width(place_column), url_width, told: HashSet::new() }
    }

    fn line(&mut self, failure: &FailedItem) -> String {
        let mut cause = failure.cause.to_string();
        if cause.len() > LONG_CAUSE && !self.told.insert(cause.clone()) {
            cause = format!("{}, as above", failure.cause.kind());
        }
        let Self { place_width, url_width, .. } = *self;
        format!("{:place_width$}{:url_width$}  {cause}", place_column(failure), excerpt(&failure.url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines for these statuses, which fail from the last to the first.
    fn lines_for(statuses: &[u16]) -> Vec<String> {
        let mut list = FailureList::default();
        for (index, &status) in statuses.iter().enumerate().rev() {
            let place = Some(Place::new("l.csv", index as u64 + 1));
            list.add(FailedItem {
                place,
                url: "http://a/".into(),
                name: None,
                cause: CauseKind::Status(status).into(),
            });
        }
        list.lines()
    }

    #[test]
    fn many_failures_are_counted_by_cause_with_their_first_rows() {
        let statuses = Vec::from_iter((0..200_000).map(|n| if n % 4 == 0 { 403 } else { 404 }));
        let expected = [
            "  150,000  404 Not Found (http_404)",
            "             l.csv:2  http://a/  404 Not Found",
            "             l.csv:3  http://a/  404 Not Found",
            "             l.csv:4  http://a/  404 Not Found",
            "   50,000  403 Forbidden (http_403)",
            "             l.csv:1  http://a/  403 Forbidden",
            "             l.csv:5  http://a/  403 Forbidden",
            "             l.csv:9  http://a/  403 Forbidden",
        ];
        assert_eq!(lines_for(&statuses), expected);
    }

    #[test]
    fn a_few_failures_are_all_named() {
        assert_eq!(
            lines_for(&[404, 403]),
            ["  l.csv:1  http://a/  404 Not Found", "  l.csv:2  http://a/  403 Forbidden"]
        );
        assert_eq!(lines_for(&[404; LISTED]).len(), 1 + LISTED);
    }

    #[test]
    fn rare_causes_share_a_line() {
        let lines = lines_for(&Vec::from_iter(400..700));
        assert_eq!(lines.len(), 2 * LISTED + 1);
        assert_eq!(lines[2 * LISTED], "  280  with 280 other causes");
    }
}
