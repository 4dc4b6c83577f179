//! The names that a download's rows have, so that a corrected row never takes another's file.

use std::collections::BTreeMap;

use haul_core::name::SafeName;
use haul_db::{Result, Tx, params};

use crate::store::JobId;
use crate::store::rows::JobRow;

/// Several rows may have one name, so the key has the row too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameOfRow {
    lowercase_name: String,
    number: u64,
}

/// The names are read once, since a query for each correction would scan the job each time.
pub(super) struct TakenNames {
    lines: BTreeMap<NameOfRow, u64>,
}

impl NameOfRow {
    fn new(name: &str, number: u64) -> Self {
        Self { lowercase_name: name.to_lowercase(), number }
    }
}

impl TakenNames {
    pub(super) fn read(tx: &mut Tx, job: JobId) -> Result<Self> {
        let sql = "SELECT name, number, line FROM job_row WHERE job_id = $1 AND name IS NOT NULL";
        let rows: Vec<(String, u64, u64)> = tx.all(sql, params![job])?;
        Ok(Self { lines: rows.into_iter().map(|(name, number, line)| (NameOfRow::new(&name, number), line)).collect() })
    }

    /// The line of the first row but `row` that has a name from `first` to `last`.
    fn line_between(&self, first: &str, last: &str, row: &JobRow) -> Option<u64> {
        let mut holders = self.lines.range(NameOfRow::new(first, 0)..=NameOfRow::new(last, u64::MAX));
        holders.find(|(holder, _)| holder.number != row.number).map(|(_, line)| *line)
    }

    /// The line of another row that has `name` in any letter case, has a file below it, or has a file where it needs a folder.
    pub(super) fn clashing_line(&self, name: &SafeName, row: &JobRow) -> Option<u64> {
        let name = name.as_str();
        let folders = name.match_indices('/').map(|(at, _)| &name[..at]);
        let same_path = folders.chain([name]).find_map(|path| self.line_between(path, path, row));
        same_path.or_else(|| self.line_between(&format!("{name}/"), &format!("{name}/{}", char::MAX), row))
    }

    /// `wanted`, or else that name with a suffix which depends on `identity`.
    pub(super) fn free_variant(&self, wanted: SafeName, identity: &str, row: &JobRow) -> SafeName {
        let [short, long] = wanted.alternatives(&format!("{identity} {}", row.number));
        [wanted, short].into_iter().find(|name| self.clashing_line(name, row).is_none()).unwrap_or(long)
    }

    pub(super) fn rename(&mut self, row: &JobRow, name: &SafeName) {
        if let Some(old) = &row.name {
            self.lines.remove(&NameOfRow::new(old, row.number));
        }
        self.lines.insert(NameOfRow::new(name.as_str(), row.number), row.line);
    }
}
