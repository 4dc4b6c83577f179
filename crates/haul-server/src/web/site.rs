//! What every handler is given, and how it runs work that blocks.

use std::sync::Arc;

use axum::http::StatusCode;
use haul_db::Tx;
use tokio::sync::Notify;

use super::problem::{ProblemDetails, Result};
use crate::app::{App, Files};

/// What every handler is given.
#[derive(Clone)]
pub(super) struct WebApp {
    pub(super) app: Arc<App>,
    pub(super) files: Arc<Files>,
    /// Where people reach the server.
    pub(super) url: Arc<str>,
    /// Wakes the repeats that wait for a form which this process has acted on.
    pub(super) form_answered: Arc<Notify>,
}

impl WebApp {
    /// Tells the operator of a problem that is the server's fault.
    pub(super) fn warn_of(&self, problem: &ProblemDetails) {
        if let Some(fault) = &problem.fault {
            (self.app.warn)(fault.clone());
        }
    }

    /// Runs work that blocks.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WebApp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        let ended = tokio::task::spawn_blocking(move || work(&site)).await;
        ended.unwrap_or_else(|_| Err(StatusCode::INTERNAL_SERVER_ERROR.into()))
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> haul_db::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|site| Ok(site.app.database.read(work)?)).await
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Tx) -> haul_db::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|site| Ok(site.app.database.write(work)?)).await
    }
}
