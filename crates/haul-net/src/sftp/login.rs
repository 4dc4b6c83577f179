//! Logs in to an SSH server with a password, an agent or key files (RFC 4252 and RFC 4256).

use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg};
use russh::{MethodKind, MethodSet};

use super::channel::{Channel, connection_closed};
use super::keys::{LocalSetup, connect_to_agent};
use super::packet::server_words;
use super::ssh::Ssh;
use crate::access::Login;

/// A server may send notices between its questions, but not without end.
const MOST_DIALOGUE_ROUNDS: usize = 8;

#[derive(Clone, Copy)]
enum Credential<'a> {
    Password(&'a str),
    /// The same, in answer to a question.
    TypedPassword(&'a str),
    Agent,
    KeyFiles,
}

impl Credential<'_> {
    fn method(self) -> MethodKind {
        match self {
            Self::Password(_) => MethodKind::Password,
            Self::TypedPassword(_) => MethodKind::KeyboardInteractive,
            Self::Agent | Self::KeyFiles => MethodKind::PublicKey,
        }
    }
}

/// The login to use: the one that was given, or else that of the local user.
pub(super) fn complete(given: Option<Login>, setup: &LocalSetup) -> Result<Login, Cause> {
    let refused = |message| Cause::new(CauseKind::Login, message);
    if !setup.lends_credentials() {
        let given = given.filter(|login| login.password.is_some());
        return given
            .ok_or_else(|| refused("the URL needs a user and a password, as in sftp://user:password@host/file"));
    }
    if let Some(login) = given {
        return Ok(login);
    }
    let user = setup.user().ok_or_else(|| refused("the URL needs a user, as in sftp://user@host/file"))?;
    Ok(Login { user: user.to_owned(), password: None })
}

/// What the user has named comes first, since a server takes only a few tries: six for sshd.
fn credentials<'a>(login: &'a Login, setup: &LocalSetup) -> Vec<Credential<'a>> {
    let mut credentials = Vec::new();
    if let Some(password) = login.password.as_deref() {
        credentials.extend([Credential::Password(password), Credential::TypedPassword(password)]);
    }
    if setup.lends_credentials() && setup.has_named_keys() {
        credentials.insert(0, Credential::KeyFiles);
        credentials.push(Credential::Agent);
    } else if setup.lends_credentials() {
        credentials.extend([Credential::Agent, Credential::KeyFiles]);
    }
    credentials
}

pub(super) async fn log_in(
    ssh: &mut Ssh,
    channel: &Channel,
    login: &Login,
    setup: &Arc<LocalSetup>,
) -> Result<(), Cause> {
    let mut attempt = Attempt { ssh, user: &login.user, is_in: false, methods: MethodSet::empty(), notes: Vec::new() };
    // This asks which methods the server takes.
    let answer = attempt.ssh.authenticate_none(&login.user).await;
    attempt.handle_answer(None, answer.ok());
    if !attempt.is_in && attempt.methods.is_empty() && attempt.ssh.is_closed() {
        return Err(channel.end_cause().unwrap_or_else(connection_closed));
    }
    // A server that wants two credentials changes its methods after the first.
    let mut untried = credentials(login, setup);
    while let Some(index) = untried.iter().position(|credential| attempt.may_try(credential.method())) {
        match untried.remove(index) {
            Credential::Password(password) => attempt.try_password(password).await,
            Credential::TypedPassword(password) => attempt.try_dialogue(password).await,
            Credential::Agent => attempt.try_agent().await,
            Credential::KeyFiles => attempt.try_key_files(setup).await?,
        }
    }
    if attempt.is_in {
        return Ok(());
    }
    match channel.end_cause() {
        // A connection that is lost without a word says nothing about the login.
        Some(cause) if cause.kind() == CauseKind::Busy || cause == connection_closed() => Err(cause),
        end => Err(attempt.refusal(end)),
    }
}

struct Attempt<'a> {
    ssh: &'a mut Ssh,
    user: &'a str,
    is_in: bool,
    /// Those that the server takes now. There are none once the connection has ended.
    methods: MethodSet,
    /// What became of each credential, for the message if none works.
    notes: Vec<String>,
}

impl Attempt<'_> {
    fn may_try(&self, method: MethodKind) -> bool {
        !self.is_in && self.methods.contains(&method)
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Takes the answer to the credential called `tried`. There is none if the connection has ended.
    fn handle_answer(&mut self, tried: Option<&str>, answer: Option<AuthResult>) {
        match answer {
            Some(AuthResult::Success) => {
                tracing::debug!(with = tried, "logged in over SSH");
                self.is_in = true;
            }
            Some(AuthResult::Failure { remaining_methods, partial_success }) => {
                self.methods = remaining_methods;
                let verdict = if partial_success { "is not enough" } else { "is refused" };
                if let Some(tried) = tried {
                    self.note(format!("{tried} {verdict}"));
                }
            }
            None => self.methods = MethodSet::empty(),
        }
    }

    async fn try_password(&mut self, password: &str) {
        let answer = self.ssh.authenticate_password(self.user, password).await;
        self.handle_answer(Some("the password"), answer.ok());
    }

    /// Gives the password once, to a single question whose answer is hidden.
    async fn try_dialogue(&mut self, password: &str) {
        let mut unsent = Some(password);
        let mut turn = self.ssh.authenticate_keyboard_interactive_start(self.user, None::<String>).await;
        for _ in 0..MOST_DIALOGUE_ROUNDS {
            let questions = match turn {
                Ok(Dialogue::InfoRequest { prompts, .. }) => prompts,
                Ok(Dialogue::Success) => return self.handle_answer(Some("the password"), Some(AuthResult::Success)),
                Ok(Dialogue::Failure { remaining_methods, partial_success }) => {
                    let tried = unsent.is_none().then_some("the password");
                    return self.handle_answer(tried, Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Err(_) => break,
            };
            let answers = match (questions.as_slice(), unsent) {
                ([], _) => Vec::new(),
                ([question], Some(password)) if !question.echo => {
                    unsent = None;
                    vec![password.to_owned()]
                }
                ([.., question], _) => {
                    let question = server_words(question.prompt.as_bytes());
                    self.note(format!("the server asks \"{question}\", which haul cannot answer"));
                    break;
                }
            };
            turn = self.ssh.authenticate_keyboard_interactive_respond(answers).await;
        }
        // No other method can follow a dialogue that is broken off.
        self.methods = MethodSet::empty();
    }

    async fn try_agent(&mut self) {
        let mut agent = match connect_to_agent().await {
            Ok(Some(agent)) => agent,
            Ok(None) => return,
            Err(error) => return self.note(format!("the agent at SSH_AUTH_SOCK cannot be reached: {error}")),
        };
        let identities = match agent.request_identities().await {
            Ok(identities) => identities,
            Err(error) => return self.note(format!("the agent lists no keys: {error}")),
        };
        for identity in identities {
            if !self.may_try(MethodKind::PublicKey) {
                return;
            }
            let algorithm = identity.public_key().algorithm();
            let hash = self.hash_for(algorithm).await;
            let answer = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    self.ssh.authenticate_publickey_with(self.user, key, hash, &mut agent).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.ssh.authenticate_certificate_with(self.user, certificate, hash, &mut agent).await
                }
            };
            match answer {
                Ok(answer) => self.handle_answer(Some("what the agent holds"), Some(answer)),
                Err(error) => self.note(format!("the agent does not sign: {error}")),
            }
        }
    }

    async fn try_key_files(&mut self, setup: &Arc<LocalSetup>) -> Result<(), Cause> {
        for file in setup.key_files().await? {
            let name = file.path.display().to_string();
            match file.key {
                Err(why) => self.note(format!("{name} {why}")),
                Ok(key) if self.may_try(MethodKind::PublicKey) => {
                    let hash = self.hash_for(key.algorithm()).await;
                    let answer =
                        self.ssh.authenticate_publickey(self.user, PrivateKeyWithHashAlg::new(key, hash)).await;
                    self.handle_answer(Some(&name), answer.ok());
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// The hash for an RSA signature. None is SHA-1, which is all that a server knows that names no other (RFC 8332).
    async fn hash_for(&mut self, algorithm: Algorithm) -> Option<HashAlg> {
        if !algorithm.is_rsa() {
            return None;
        }
        self.ssh.best_supported_rsa_hash().await.ok().flatten().flatten()
    }

    fn refusal(mut self, end: Option<Cause>) -> Cause {
        if self.notes.is_empty() {
            self.notes.push("there is no key or password to give".into());
        }
        self.notes.extend(end.map(|cause| cause.to_string()));
        if !self.methods.is_empty() {
            let methods = Vec::from_iter(self.methods.iter().map(<&str>::from));
            self.notes.push(format!("the server takes {}", methods.join(", ")));
        }
        let user = server_words(self.user.as_bytes());
        Cause::new(CauseKind::Login, format!("cannot log in as {user}: {}", self.notes.join("; ")))
    }
}
