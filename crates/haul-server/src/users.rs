//! What an operator does to accounts, whether or not the server is running.

use haul_db::{Database, Tx};

use crate::account_name;
use crate::error::{Error, Result};
use crate::store::accounts::{self, SecretKind};
use crate::store::location::DataLocation;
use crate::store::{settings, tokens};

/// How far the server of a database has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerState {
    /// No server has run on it.
    NeverStarted,
    /// A server has printed the link for making the first account, and there is none yet.
    AwaitingFirstAccount,
    /// A server has run on it, and it has accounts.
    InUse,
}

/// A server's accounts.
pub struct Users(Database);

impl Users {
    /// Where the server listens unless it is told otherwise.
    pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

    /// Opens the database, and makes it if it is missing.
    pub fn open_or_create(location: &DataLocation) -> Result<Self> {
        location.open().map(Self)
    }

    /// Opens the database. A data folder that has none is refused.
    pub fn open(location: &DataLocation) -> Result<Self> {
        if location.database.is_none() && !location.sqlite_file().exists() {
            return Err(Error::Refused(format!(
                "there is no server's data in {}; name its folder with --data",
                location.data.display()
            )));
        }
        location.open().map(Self)
    }

    fn with_account<T>(&self, name: &str, work: impl Fn(&mut Tx, i64) -> haul_db::Result<T>) -> Result<T> {
        let done =
            self.0.write(|tx| accounts::named(tx, name)?.map(|(account, _)| work(tx, account.id)).transpose())?;
        done.ok_or_else(|| Error::Refused(format!("there is no user called {name}; `haul user list` names them")))
    }

    /// How far the server of these accounts has come.
    pub fn server_state(&self) -> Result<ServerState> {
        Ok(self.0.read(|tx| {
            if settings::public_url(tx)?.is_none() {
                return Ok(ServerState::NeverStarted);
            }
            Ok(if accounts::any_exists(tx)? { ServerState::InUse } else { ServerState::AwaitingFirstAccount })
        })?)
    }

    /// Makes an account, which has no password yet.
    pub fn add(&self, name: &str) -> Result<()> {
        account_name::check(name)?;
        let taken = || {
            Error::Refused(format!("there is a user called {name} already; see `haul user token` and `haul user link`"))
        };
        self.0.write(|tx| accounts::create(tx, name))?.map(drop).ok_or_else(taken)
    }

    /// The names of all accounts.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.0.read(accounts::names)?)
    }

    /// Makes an API token. The account's page lists it under `label`.
    pub fn token(&self, name: &str, label: &str) -> Result<String> {
        self.with_account(name, |tx, id| Ok(tokens::issue(tx, id, label)?.secret))
    }

    /// Makes a link that works once, for choosing a password and signing in. The account's earlier link ends.
    pub fn link(&self, name: &str) -> Result<String> {
        self.with_account(name, |tx, id| {
            let base = settings::public_url(tx)?.unwrap_or(format!("http://{}", Self::DEFAULT_ADDRESS));
            Ok(format!("{base}/welcome/{}", accounts::issue(tx, SecretKind::Link, Some(id), "")?.1))
        })
    }

    /// Ends an account's tokens, links and sessions.
    pub fn revoke(&self, name: &str) -> Result<()> {
        self.with_account(name, accounts::revoke_all)
    }

    /// Removes an account with its jobs and library. A running server removes its files.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.with_account(name, accounts::remove)
    }
}
