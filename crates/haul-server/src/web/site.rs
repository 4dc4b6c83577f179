//! What every handler is given, and how it runs work that blocks.

use std::sync::Arc;

use axum::http::StatusCode;
use haul_db::Tx;

use super::problem::Result;
use crate::app::{App, Files};

/// What every handler is given.
#[derive(Clone)]
pub(super) struct WebApp {
    pub(super) app: Arc<App>,
    pub(super) files: Arc<Files>,
    /// Where people reach the server.
    pub(super) url: Arc<str>,
}

impl WebApp {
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
