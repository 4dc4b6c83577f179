//! This machine's SSH set-up: the user's name, agent, key files and `known_hosts`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use russh::keys::agent::client::{AgentClient, AgentStream};
use russh::keys::{PrivateKey, decode_secret_key};

use super::known_hosts::KnownHost;
use crate::connect::{ConnectOptions, SshOptions};

/// In the order in which OpenSSH tries them.
const USUAL_KEY_FILES: [&str; 3] = ["id_rsa", "id_ecdsa", "id_ed25519"];
const PASSPHRASE_VARIABLE: &str = "HAUL_SSH_PASSPHRASE";

pub(super) type Agent = AgentClient<Box<dyn AgentStream + Send + Unpin>>;

pub(super) struct LocalSetup {
    options: SshOptions,
    lends_credentials: bool,
    /// Read once, since decrypting a key is slow by design.
    key_files: OnceLock<Vec<KeyFile>>,
    user: OnceLock<Option<String>>,
}

#[derive(Clone)]
pub(super) struct KeyFile {
    pub(super) path: PathBuf,
    /// The key, or why it cannot be used.
    pub(super) key: Result<Arc<PrivateKey>, String>,
}

fn in_ssh_folder(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".ssh").join(name))
}

impl LocalSetup {
    pub(super) fn new(options: &ConnectOptions) -> Self {
        Self {
            options: options.ssh.clone(),
            lends_credentials: options.lends_credentials(),
            key_files: OnceLock::new(),
            user: OnceLock::new(),
        }
    }

    pub(super) fn lends_credentials(&self) -> bool {
        self.lends_credentials
    }

    /// The name of the local user. One in a container may have none.
    pub(super) fn user(&self) -> Option<&str> {
        self.user.get_or_init(|| whoami::username().ok()).as_deref()
    }

    /// Whether the user has chosen the key files.
    pub(super) fn has_named_keys(&self) -> bool {
        !self.options.keys.is_empty()
    }

    /// The files are read anew for each connection, so that a program that runs for long sees a key that is added.
    pub(super) async fn known_host(&self, address: &Address) -> Result<KnownHost, Cause> {
        let own_file = self.options.known_hosts.clone().or_else(|| in_ssh_folder("known_hosts"));
        let system_file = haul_os::paths::system_ssh_folder().map(|folder| folder.join("ssh_known_hosts"));
        let files = Vec::from_iter(own_file.clone().into_iter().chain(system_file));
        let shown_file = own_file.filter(|_| self.lends_credentials);
        let (host, port) = (address.server().to_string(), address.port());
        off_thread(move || KnownHost::read(&host, port, &files, shown_file)).await?
    }

    pub(super) async fn key_files(self: &Arc<Self>) -> Result<Vec<KeyFile>, Cause> {
        let setup = self.clone();
        off_thread(move || setup.key_files.get_or_init(|| setup.read_key_files()).clone()).await
    }

    fn read_key_files(&self) -> Vec<KeyFile> {
        let paths = if self.has_named_keys() {
            self.options.keys.clone()
        } else {
            USUAL_KEY_FILES.into_iter().filter_map(in_ssh_folder).filter(|path| path.exists()).collect()
        };
        let passphrase = std::env::var(PASSPHRASE_VARIABLE).ok().filter(|passphrase| !passphrase.is_empty());
        let read = |path: PathBuf| KeyFile { key: read_key(&path, passphrase.as_deref()).map(Arc::new), path };
        paths.into_iter().map(read).collect()
    }
}

/// Runs work that blocks, away from the network's threads.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Cause> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Cause::new(CauseKind::Abandoned, format!("cannot read SSH's files: {error}")))
}

fn read_key(path: &Path, passphrase: Option<&str>) -> Result<PrivateKey, String> {
    let bytes = std::fs::read(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be read: {error}"),
    })?;
    let text = String::from_utf8_lossy(&bytes);
    let error = match decode_secret_key(&text, None) {
        Ok(key) => return Ok(key),
        Err(error) => error,
    };
    // russh says so only of OpenSSH's format. PEM and PuTTY's format say it in their text.
    let is_encrypted = matches!(error, russh::keys::Error::KeyIsEncrypted)
        || text.contains("ENCRYPTED")
        || text.contains("Encryption: aes");
    if !is_encrypted {
        return Err("holds no private key that haul can use".into());
    }
    let Some(passphrase) = passphrase else {
        return Err(format!("is encrypted, so add it to ssh-agent or set {PASSPHRASE_VARIABLE}"));
    };
    decode_secret_key(&text, Some(passphrase)).map_err(|_| format!("cannot be decrypted with {PASSPHRASE_VARIABLE}"))
}

/// The agent that `SSH_AUTH_SOCK` names, if it names one.
#[cfg(unix)]
pub(super) async fn connect_to_agent() -> Result<Option<Agent>, russh::keys::Error> {
    let Some(socket) = std::env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()) else { return Ok(None) };
    Ok(Some(AgentClient::connect_uds(socket).await?.dynamic()))
}

#[cfg(not(unix))]
pub(super) async fn connect_to_agent() -> Result<Option<Agent>, russh::keys::Error> {
    Ok(None)
}
