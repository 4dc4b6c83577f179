//! Gives rows the names that their servers suggest, so that no two files of a job get the same one.

use haul_core::name::SafeName;
use haul_datasets::StoredItem;
use haul_db::{Result, Tx, params};

use super::job_id::JobId;

/// Gives `name` to the row with this `number`, and to the rows that repeat it and are not done. Returns false if another
/// file of the job has that name in any letter case, or the job is gone.
pub(crate) fn reserve(tx: &mut Tx, job: JobId, number: u64, name: &SafeName) -> Result<bool> {
    let sql = "SELECT name FROM job_row WHERE job_id = $1 AND number = $2 AND name IS NOT NULL";
    let Some(former_name) = tx.first::<String>(sql, params![job, number])? else { return Ok(false) };
    let sql = "SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND lower(name) = lower($2) AND name <> $3)";
    if tx.one(sql, params![job, name.as_str(), &*former_name])? {
        return Ok(false);
    }
    let sql = "SELECT number, entry FROM job_row WHERE name = $2 AND job_id = $1 AND state + 0 <> 1";
    for (number, entry) in tx.all::<(u64, String)>(sql, params![job, &*former_name])? {
        let Ok(entry) = serde_json::from_str::<StoredItem>(&entry) else { continue };
        let entry = serde_json::to_string(&StoredItem { name: name.to_string(), ..entry }).unwrap_or_default();
        let sql = "UPDATE job_row SET name = $3, entry = $4 WHERE job_id = $1 AND number = $2";
        tx.execute(sql, params![job, number, name.as_str(), &*entry])?;
    }
    Ok(true)
}
