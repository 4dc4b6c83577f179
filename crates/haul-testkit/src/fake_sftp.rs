//! An SFTP server in this process, for what sshd cannot do in a test: take a password, and misbehave on cue.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::{Mutex, MutexGuard};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Response, Session};
use russh::{Channel, ChannelId, MethodKind};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Runtime;

// The types of packet and the codes of a status (draft-ietf-secsh-filexfer-02).
const INIT: u8 = 1;
const VERSION: u8 = 2;
const OPEN: u8 = 3;
const CLOSE: u8 = 4;
const READ: u8 = 5;
const STATUS: u8 = 101;
const HANDLE: u8 = 102;
const DATA: u8 = 103;
const ATTRS: u8 = 105;
const OK: u32 = 0;
const EOF: u32 = 1;
const NO_SUCH_FILE: u32 = 2;
const HAS_SIZE: u32 = 1;
const HAS_TIMES: u32 = 8;
/// The date of every file, until it is changed.
const FIRST_DATE: u32 = 1_700_000_000;

/// How a [`FakeSftp`] differs from a plain server.
#[derive(Clone, Default)]
pub struct SftpQuirks {
    /// It asks these questions in turn, in place of taking a password. The answer to each is the password.
    pub questions: &'static [&'static str],
    /// It sends no more than this for a read.
    pub largest_read: Option<usize>,
    /// It gives no file's size.
    pub hides_sizes: bool,
    /// It refuses every login after this many.
    pub most_logins: Option<usize>,
    /// Once, when it has sent this many bytes, it ends the session.
    pub breaks_after: Option<usize>,
    /// Once, when it has sent this many bytes, it stops answering that session.
    pub stalls_after: Option<usize>,
    /// When it has sent this many bytes, the file that is being read is overwritten with these.
    pub changes_after: Option<(usize, Vec<u8>)>,
}

/// What a [`FakeSftp`] has seen.
#[derive(Default)]
pub struct SftpLog {
    /// The user of each password that was tried, right or wrong.
    pub passwords_from: Vec<String>,
    /// The logins that succeeded.
    pub logins: usize,
    /// The bytes of files that were sent.
    pub sent: usize,
    /// The files that were opened.
    pub opened: usize,
}

/// It serves files from memory to any user with the password [`PASSWORD`](Self::PASSWORD).
pub struct FakeSftp {
    port: u16,
    host_key: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    quirks: Mutex<SftpQuirks>,
    /// The bytes and the date of each path.
    files: Mutex<HashMap<Bytes, (Vec<u8>, u32)>>,
    log: Mutex<SftpLog>,
}

impl FakeSftp {
    /// What it takes as a password.
    pub const PASSWORD: &str = "sesame";

    /// Starts one without files.
    pub fn start(quirks: SftpQuirks) -> Self {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&std::array::from_fn(|_| fastrand::u8(..))));
        let host_key = key.public_key().to_openssh().unwrap();
        let method = if quirks.questions.is_empty() { MethodKind::Password } else { MethodKind::KeyboardInteractive };
        let mut config = Config::default();
        config.keys = vec![key];
        config.methods = [method].as_slice().into();
        config.auth_rejection_time = Duration::ZERO;
        let config = Arc::new(config);
        let shared = Arc::new(Shared { quirks: quirks.into(), files: Mutex::default(), log: Mutex::default() });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let for_clients = shared.clone();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let client = Client { shared: for_clients.clone(), asked: 0 };
                tokio::spawn(russh::server::run_stream(config.clone(), socket, client));
            }
        });
        Self { port, host_key, shared, _runtime: runtime }
    }

    /// Serves `bytes` as `/name`.
    pub fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.shared.files.lock().insert(format!("/{name}").into(), (bytes.into(), FIRST_DATE));
    }

    /// The URL of a file, without a login.
    pub fn url(&self, name: &str) -> String {
        format!("sftp://127.0.0.1:{}/{name}", self.port)
    }

    /// Its line of `known_hosts`.
    pub fn known_host(&self) -> String {
        format!("[127.0.0.1]:{} {}\n", self.port, self.host_key)
    }

    /// What it has seen so far.
    pub fn log(&self) -> MutexGuard<'_, SftpLog> {
        self.shared.log.lock()
    }
}

struct Client {
    shared: Arc<Shared>,
    /// The questions that it has been asked.
    asked: usize,
}

impl Client {
    fn is_password(&self, user: &str, password: &[u8]) -> bool {
        self.shared.log.lock().passwords_from.push(user.into());
        password == FakeSftp::PASSWORD.as_bytes()
    }

    fn admit(&self) -> Auth {
        let most_logins = self.shared.quirks.lock().most_logins;
        let mut log = self.shared.log.lock();
        if most_logins == Some(log.logins) {
            return Auth::reject();
        }
        log.logins += 1;
        Auth::Accept
    }
}

impl Handler for Client {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Self::Error> {
        Ok(if self.is_password(user, password.as_bytes()) { self.admit() } else { Auth::reject() })
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        user: &str,
        _: &str,
        answers: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        if answers.into_iter().flatten().any(|answer| !self.is_password(user, &answer)) {
            return Ok(Auth::reject());
        }
        let questions = self.shared.quirks.lock().questions;
        let Some(&question) = questions.get(self.asked) else { return Ok(self.admit()) };
        self.asked += 1;
        Ok(Auth::Partial { name: "".into(), instructions: "".into(), prompts: vec![(question.into(), false)].into() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        tokio::spawn(serve(self.shared.clone(), channel.into_stream()));
        Ok(())
    }

    async fn subsystem_request(&mut self, id: ChannelId, _: &str, session: &mut Session) -> Result<(), Self::Error> {
        session.channel_success(id)
    }
}

async fn serve(shared: Arc<Shared>, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    loop {
        let mut request = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut request).await?;
        let sent = shared.log.lock().sent;
        if shared.quirks.lock().breaks_after.take_if(|after| sent >= *after).is_some() {
            return Ok(());
        }
        if shared.quirks.lock().stalls_after.take_if(|after| sent >= *after).is_some() {
            return std::future::pending().await;
        }
        let reply = shared.answer(request.into());
        stream.write_all(&with_length(&reply)).await?;
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
}

impl Shared {
    /// A file's handle is its path, so a request for attributes is the same for both.
    fn answer(&self, mut request: Bytes) -> Vec<u8> {
        let kind = request.get_u8();
        let id = request.get_u32();
        let reply = |kind: u8, fields: &[u8]| [&[kind][..], &id.to_be_bytes(), fields].concat();
        let status = |code: u32| reply(STATUS, &code.to_be_bytes());
        if kind == INIT {
            // In place of an id there is the client's version, which is agreed to.
            return reply(VERSION, &[]);
        }
        let path_length = request.get_u32() as usize;
        let path = request.split_to(path_length);
        let mut files = self.files.lock();
        let Some((bytes, date)) = files.get_mut(&path) else { return status(NO_SUCH_FILE) };
        let mut quirks = self.quirks.lock();
        let mut log = self.log.lock();
        match kind {
            OPEN => {
                log.opened += 1;
                reply(HANDLE, &with_length(&path))
            }
            CLOSE => status(OK),
            READ => {
                if let Some((_, new)) = quirks.changes_after.take_if(|(after, _)| log.sent >= *after) {
                    *bytes = new;
                    *date += 1;
                }
                let start = bytes.len().min(request.get_u64() as usize);
                let length = (request.get_u32() as usize).min(quirks.largest_read.unwrap_or(usize::MAX));
                let data = &bytes[start..bytes.len().min(start + length)];
                log.sent += data.len();
                if data.is_empty() { status(EOF) } else { reply(DATA, &with_length(data)) }
            }
            _ => {
                let mut fields = Vec::new();
                if quirks.hides_sizes {
                    fields.put_u32(HAS_TIMES);
                } else {
                    fields.put_u32(HAS_SIZE | HAS_TIMES);
                    fields.put_u64(bytes.len() as u64);
                }
                fields.extend([date.to_be_bytes(); 2].concat());
                reply(ATTRS, &fields)
            }
        }
    }
}
