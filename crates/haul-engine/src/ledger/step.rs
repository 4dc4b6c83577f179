//! The record of the step that a folder's files have been through, which keeps a run from adding files of another kind.

use rusqlite::{Connection, OptionalExtension, Result};

use crate::step::{Step, StepRecord};

/// Only a ledger that has had a step has this table.
const CREATE_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS step (id INTEGER PRIMARY KEY, settings TEXT NOT NULL, description TEXT NOT NULL)";

pub(super) fn recorded(connection: &Connection) -> Result<Option<StepRecord>> {
    if !connection.table_exists(None, "step")? {
        return Ok(None);
    }
    let read = |row: &rusqlite::Row<'_>| Ok(StepRecord { settings: row.get(0)?, description: row.get(1)? });
    connection.query_row("SELECT settings, description FROM step", [], read).optional()
}

/// A pending item may have a file that a killed run could not record.
fn may_have_files(connection: &Connection) -> Result<bool> {
    connection.query_row("SELECT EXISTS (SELECT 1 FROM item WHERE state != 2 OR size NOT NULL)", [], |row| row.get(0))
}

/// Records the step of a run that begins, or returns why the run does not fit the folder.
pub(super) fn record_or_refuse(connection: &Connection, step: Option<&dyn Step>) -> Result<Option<String>> {
    let earlier = recorded(connection)?;
    let record = step.map(Step::record);
    if earlier == record {
        return Ok(None);
    }
    let follows = step.zip(earlier.as_ref()).is_some_and(|(step, earlier)| step.may_follow(earlier));
    if !follows && may_have_files(connection)? {
        return Ok(Some(match earlier {
            Some(StepRecord { description, .. }) => {
                format!("the folder's files were saved with {description}; give the same, or choose another folder")
            }
            None => {
                "the folder's files were saved as they came, and the two kinds would mix; choose another folder".into()
            }
        }));
    }
    connection.execute_batch(CREATE_TABLE)?;
    match record {
        Some(record) => connection.execute("REPLACE INTO step VALUES (1, ?, ?)", [record.settings, record.description]),
        None => connection.execute("DELETE FROM step", []),
    }?;
    Ok(None)
}
