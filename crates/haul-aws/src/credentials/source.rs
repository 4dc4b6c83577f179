//! The places that credentials come from.

use std::path::PathBuf;

use super::issued::Issued;
use super::metadata::{Container, fetch_from_instance};
use super::process::Process;
use super::sts::Role;
use crate::error::Error;

/// All that it takes to fetch credentials, now and when they expire.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Source {
    Keys(Issued),
    Process(Process),
    Role { role: Role, source: Box<Source> },
    WebIdentity { role: Role, token_file: PathBuf },
    Container(Container),
    Instance { endpoint: String },
}

impl Source {
    /// For the log.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Keys(_) => "keys",
            Self::Process(_) => "a program",
            Self::Role { .. } => "a role",
            Self::WebIdentity { .. } => "a web identity",
            Self::Container(_) => "the container's role",
            Self::Instance { .. } => "the instance's role",
        }
    }

    pub(super) async fn fetch(&self) -> Result<Issued, Error> {
        match self {
            Self::Keys(issued) => Ok(issued.clone()),
            Self::Process(process) => tokio::task::block_in_place(|| process.run()),
            Self::Role { role, source } => role.assume_with_keys(&Box::pin(source.fetch()).await?.keys).await,
            Self::WebIdentity { role, token_file } => role.assume_with_web_identity(token_file).await,
            Self::Container(container) => container.fetch().await,
            Self::Instance { endpoint } => fetch_from_instance(endpoint).await,
        }
    }
}
