//! PostgreSQL behind the common interface.

use std::collections::HashMap;
use std::time::Duration;

use postgres::error::SqlState;
use postgres::types::{ToSql, Type};
use postgres::{Client, Config, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::connection::{SqlConnection, TxMode};
use crate::error::{Error, Result};
use crate::postgres_tls;
use crate::value::Value;

/// For connecting and for checking a connection, and the idle time before a keepalive. Chosen, not measured.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A connection whose data goes unacknowledged for this long is closed. Chosen, not measured.
const TCP_TIMEOUT: Duration = Duration::from_secs(30);

/// The timeout frees the locks of a process that is frozen or cut off.
///
/// A sequential scan counts as a read of the whole table, so it would make writers of unrelated rows collide. The
/// planner prices a scan that it cannot avoid so high that it would compile the query, hence `jit = off`.
const WRITE_SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL enable_seqscan = off; SET LOCAL jit = off";
/// "haul" in ASCII.
const MIGRATION_LOCK: u32 = 0x6861_756c;
const SELECT_TIME: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// The statements that begin a transaction and select the time.
fn begin_script(mode: TxMode) -> String {
    // Any number of writers can hold ROW SHARE, so it only makes them wait for one that runs alone. This is a table's
    // lock since an advisory one is taken by a SELECT, which would fix the snapshot before the wait.
    let write = |lock: &str| {
        format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {WRITE_SETTINGS}; LOCK TABLE haul_format IN {lock} MODE")
    };
    let begin = match mode {
        TxMode::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(),
        TxMode::Write => write("ROW SHARE"),
        TxMode::WriteAlone => write("EXCLUSIVE"),
        TxMode::Migrate => format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {WRITE_SETTINGS}; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
        ),
    };
    format!("{begin}; {SELECT_TIME}")
}

pub(crate) struct PostgresConfig {
    config: Config,
    tls: MakeRustlsConnect,
}

struct PostgresConnection {
    client: Client,
    statements: HashMap<String, Statement>,
}

/// The library's own message is no more than `db error`.
fn reason(error: &postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => error.message().into(),
        (_, Some(source)) => source.to_string(),
        _ => error.to_string(),
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        // Two writers that insert the same key at once get a unique violation. A retry sees the other's row.
        let conflicts =
            [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED, SqlState::UNIQUE_VIOLATION];
        if error.code().is_some_and(|code| conflicts.contains(code)) {
            Self::Conflict(reason(&error))
        } else {
            Self::Statement(reason(&error))
        }
    }
}

impl PostgresConfig {
    /// No message repeats the URL, which may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let malformed = || Error::Setting("write the database as postgres://USER:PASSWORD@HOST:PORT/NAME".into());
        let mut url = Url::parse(url).ok().filter(|url| url.scheme().starts_with("postgres")).ok_or_else(malformed)?;
        // The library knows neither `sslrootcert` nor the modes that verify.
        let query = url.query().unwrap_or_default().to_owned();
        let parameter = |key: &str| url.query_pairs().find(|pair| pair.0 == key).map(|pair| pair.1.into_owned());
        let mode = parameter("sslmode");
        let root = parameter("sslrootcert");
        let is_for_library = |pair: &&str| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert=");
        let others = Vec::from_iter(query.split('&').filter(is_for_library)).join("&");
        url.set_query(if others.is_empty() { None } else { Some(&others) });

        let parsed = url.as_str().parse::<Config>();
        let mut config =
            parsed.map_err(|error| Error::Setting(format!("the database's URL is wrong: {}", reason(&error))))?;
        let (mode, verification) = postgres_tls::choose(mode.as_deref(), root.as_deref(), config.get_hosts())?;
        config.ssl_mode(mode).connect_timeout(TIMEOUT).tcp_user_timeout(TCP_TIMEOUT).keepalives_idle(TIMEOUT);
        if config.get_password().is_none()
            && let Some(password) = std::env::var_os("PGPASSWORD")
        {
            config.password(password.as_encoded_bytes());
        }
        let tls = postgres_tls::client_config(verification)
            .map_err(|error| Error::Setting(format!("cannot use the database's sslrootcert: {error}")))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn SqlConnection>> {
        let client = self.config.connect(self.tls.clone()).map_err(|error| {
            let mut reason = reason(&error);
            if reason.contains("not valid for name") {
                reason += "; use a name that is in the certificate, or ?sslmode=verify-ca with sslrootcert=FILE";
            } else if error.to_string().contains("TLS") {
                reason +=
                    "; add ?sslrootcert=FILE to its URL to trust its authority, or ?sslmode=disable to do without TLS";
            }
            Error::Connect(reason)
        })?;
        Ok(Box::new(PostgresConnection { client, statements: HashMap::new() }))
    }
}

fn typed(value: &Value) -> (&(dyn ToSql + Sync), Type) {
    match value {
        Value::Integer(number) => (number, Type::INT8),
        Value::Text(text) => (text, Type::TEXT),
        Value::Bytes(bytes) => (bytes, Type::BYTEA),
    }
}

fn cell(row: &postgres::Row, column: usize) -> std::result::Result<Value, postgres::Error> {
    Ok(match *row.columns()[column].type_() {
        Type::INT8 => Value::Integer(row.try_get(column)?),
        Type::INT4 => Value::Integer(row.try_get::<_, Option<i32>>(column)?.map(i64::from)),
        Type::BOOL => row.try_get::<_, Option<bool>>(column)?.into(),
        Type::BYTEA => Value::Bytes(row.try_get(column)?),
        _ => Value::Text(row.try_get(column)?),
    })
}

impl PostgresConnection {
    fn prepare<'a>(&mut self, sql: &str, params: &'a [Value]) -> Result<(Statement, Vec<&'a (dyn ToSql + Sync)>)> {
        let (values, types): (Vec<_>, Vec<_>) = params.iter().map(typed).unzip();
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql.into(), self.client.prepare_typed(sql, &types)?);
        }
        Ok((self.statements[sql].clone(), values))
    }
}

impl SqlConnection for PostgresConnection {
    fn begin(&mut self, mode: TxMode) -> Result<i64> {
        let replies = self.client.simple_query(&begin_script(mode))?;
        let time = replies.iter().rev().find_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        time.ok_or_else(|| Error::Statement("it did not tell its time".into()))
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql)?)
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        let (statement, values) = self.prepare(sql, params)?;
        Ok(self.client.execute(&statement, &values)?)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let (statement, values) = self.prepare(sql, params)?;
        let rows = self.client.query(&statement, &values)?;
        let rows = rows.iter().map(|row| (0..row.len()).map(|column| cell(row, column)).collect());
        Ok(rows.collect::<std::result::Result<_, _>>()?)
    }

    fn is_alive(&mut self) -> bool {
        self.client.is_valid(TIMEOUT).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use postgres::config::SslMode;

    use super::*;

    #[test]
    fn tls_is_required_unless_the_database_is_on_this_machine_or_the_url_says_otherwise() {
        let is_required = |url| PostgresConfig::parse(url).unwrap().config.get_ssl_mode() == SslMode::Require;
        assert!(is_required("postgres://db.test/haul") && is_required("postgresql://db.test/haul?sslmode=prefer"));
        assert!(is_required("postgres://localhost/haul?application_name=a&sslmode=verify-full"));
        assert!(!is_required("postgres://127.0.0.1/haul") && !is_required("postgres://db.test/haul?sslmode=disable"));
        assert!(!is_required("postgres:///haul?host=/run/postgresql"));
    }

    #[test]
    fn a_refusal_does_not_repeat_the_password() {
        for url in ["mysql://u:hunter2@db.test/", "postgres://u:hunter2@db.test/?colour=red", "u:hunter2"] {
            assert!(PostgresConfig::parse(url).is_err_and(|error| !error.to_string().contains("hunter2")), "{url}");
        }
    }
}
