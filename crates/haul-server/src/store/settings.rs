//! What a running server tells `haul user` through the database.

use haul_db::{Result, Tx, params};

/// Where people reach the server, as it last said. `haul user` makes its links from this.
pub(crate) fn public_url(tx: &mut Tx) -> Result<Option<String>> {
    tx.first("SELECT value FROM setting WHERE name = 'url'", &[])
}

pub(crate) fn set_public_url(tx: &mut Tx, url: &str) -> Result<()> {
    let sql = "INSERT INTO setting VALUES ('url', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
    tx.execute(sql, params![url]).map(drop)
}
