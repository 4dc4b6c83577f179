//! Checks and changes passwords, the same through the API and through the pages.

use axum::http::StatusCode;
use haul_db::Tx;
use tracing::debug;

use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use crate::error::Error;
use crate::secrets;
use crate::store::accounts::{self, Account};
use crate::store::tokens;

/// A password that is to replace an account's own.
pub(super) struct NewPassword {
    hash: String,
    tokens: TokenChoice,
}

/// What a user chooses for their API tokens when they change their password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenChoice {
    Keep,
    Revoke,
}

impl TokenChoice {
    /// A browser sends a checkbox's value only if it is ticked.
    pub(super) fn of_checkbox(revoke_tokens: Option<&str>) -> Self {
        if revoke_tokens.is_some() { Self::Revoke } else { Self::Keep }
    }
}

impl NewPassword {
    /// This blocks while it hashes.
    pub(super) fn new(password: &str, tokens: TokenChoice) -> Result<Self> {
        let hash = secrets::hash_password(password).map_err(|error| ProblemDetails::from(error).at("password"))?;
        Ok(Self { hash, tokens })
    }

    /// Signs every browser out. Returns the number of tokens that were revoked.
    pub(super) fn store(&self, tx: &mut Tx, account: &Account) -> haul_db::Result<u64> {
        accounts::set_password(tx, account, &self.hash)?;
        if self.tokens == TokenChoice::Revoke { tokens::revoke_all(tx, account.id) } else { Ok(0) }
    }
}

impl WebApp {
    /// The account of a name and password, if they are right. Tries at a name are rate limited once several were wrong.
    pub(super) fn check_password(&self, name: &str, password: &str) -> Result<Option<Account>> {
        let (wait, found) =
            self.app.database.write(|tx| Ok((accounts::count_try(tx, name)?, accounts::named(tx, name)?)))?;
        if let Some(seconds) = wait {
            debug!(seconds, "a sign-in has hit the rate limit");
            let mut problem = ProblemDetails::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("Too many tries. Wait {}.", haul_books::progress::roughly(seconds)),
            );
            problem.retry_after = wait;
            return Err(problem);
        }
        let hash = found.as_ref().and_then(|(_, hash)| hash.as_deref());
        if !secrets::verify_password(password, hash) {
            return Ok(None);
        }
        self.app.database.write(|tx| accounts::forget_tries(tx, name))?;
        Ok(found.map(|(account, _)| account))
    }

    /// Signs every browser out. Returns the number of tokens that were revoked.
    pub(super) fn change_password(&self, account: &Account, current: &str, new: &NewPassword) -> Result<u64> {
        if self.check_password(&account.name, current).map_err(|problem| problem.at("current"))?.is_none() {
            return Err(ProblemDetails::from(Error::Refused("This is not your current password.".into())).at("current"));
        }
        Ok(self.app.database.write(|tx| new.store(tx, account))?)
    }
}
