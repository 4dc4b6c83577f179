//! The control connection: commands out, replies in, and both in the log.

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Waker};

use haul_core::address::Host;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::RequestError;
use haul_core::text::{excerpt, printable};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::reply::{CLOSING, Reply};
use crate::connect::Socket;
use crate::error::broken;

/// In bytes. The longest real replies are greetings that quote a page of terms.
const LONGEST_REPLY: u64 = 256 << 10;
/// How many preliminary or late replies may come before the one that is waited for. Chosen, not measured.
const MOST_SKIPPED_REPLIES: usize = 16;
const HIDDEN: &str = "***";

/// A verb and its argument, which may be in any encoding.
pub(super) struct Command {
    verb: &'static str,
    argument: Option<Vec<u8>>,
}

impl Command {
    pub(super) fn new(verb: &'static str) -> Self {
        Self { verb, argument: None }
    }

    pub(super) fn with(verb: &'static str, argument: impl Into<Vec<u8>>) -> Self {
        Self { verb, argument: Some(argument.into()) }
    }

    /// A command about a file or folder, whose path is spelled so that no server takes it for something else.
    pub(super) fn on_path(verb: &'static str, path: &[u8]) -> Self {
        let is_misread = match path.first() {
            // Servers skip spaces, and take a dash for an option.
            Some(b' ' | b'-') => true,
            // To vsftpd, `MDTM 20240101120000 name` is an order to set the date of `name`.
            Some(b'0'..=b'9') => path.contains(&b' '),
            _ => false,
        };
        Self::with(verb, if is_misread { [b"./", path].concat() } else { path.to_vec() })
    }

    /// Whether the argument would end the line, so that the rest of it would be another command.
    pub(super) fn breaks_line(&self) -> bool {
        self.argument.iter().flatten().any(|byte| matches!(byte, b'\r' | b'\n' | 0))
    }

    fn password(&self) -> Option<&[u8]> {
        self.argument.as_deref().filter(|_| self.verb == "PASS")
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.argument {
            None => f.write_str(self.verb),
            // A user's name may be a token, so it is hidden as it is in a URL.
            Some(argument) if matches!(self.verb, "USER" | "PASS") && argument != b"anonymous" => {
                write!(f, "{} {HIDDEN}", self.verb)
            }
            Some(argument) => write!(f, "{} {}", self.verb, printable(&String::from_utf8_lossy(argument))),
        }
    }
}

pub(super) struct Control {
    stream: BufReader<Socket>,
    host: Host,
    /// Tells this connection's lines in the log from those of others.
    number: u64,
    /// The password that has just been sent. A server may quote a command that it does not like.
    unanswered_password: Option<String>,
}

impl Control {
    pub(super) fn new(socket: Socket, host: Host) -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(1);
        Self { stream: BufReader::new(socket), host, number: OPENED.fetch_add(1, Relaxed), unanswered_password: None }
    }

    /// Goes on over the socket that `encrypt` makes of this one.
    pub(super) async fn start_tls<F>(self, encrypt: impl FnOnce(Socket) -> F) -> Result<Self, Cause>
    where
        F: Future<Output = Result<Socket, Cause>>,
    {
        // Anyone on the way could have added what has come since the last reply, so it goes with the old buffer.
        let socket = encrypt(self.stream.into_inner()).await?;
        Ok(Self { stream: BufReader::new(socket), ..self })
    }

    /// Whether an idle connection can take a command, as far as is known without waiting. If the server has sent
    /// anything meanwhile, that is its goodbye.
    pub(super) fn is_open(&mut self) -> bool {
        Pin::new(&mut self.stream).poll_fill_buf(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Sends commands in one write.
    pub(super) async fn send(&mut self, commands: &[Command]) -> Result<(), RequestError> {
        let mut lines = Vec::new();
        for command in commands {
            if command.breaks_line() {
                return Err(Cause::new(CauseKind::BadRow, "FTP cannot send a name that has a line break").into());
            }
            tracing::trace!(host = %self.host.authority(), connection = self.number, "sending {command}");
            self.unanswered_password = command.password().map(|password| String::from_utf8_lossy(password).into());
            lines.extend_from_slice(command.verb.as_bytes());
            if let Some(argument) = &command.argument {
                lines.push(b' ');
                lines.extend_from_slice(argument);
            }
            lines.extend_from_slice(b"\r\n");
        }
        self.stream.write_all(&lines).await.map_err(|error| broken(&error))?;
        self.stream.flush().await.map_err(|error| broken(&error))
    }

    /// Sends a command that starts no transfer, and waits for its answer.
    pub(super) async fn ask(&mut self, command: Command) -> Result<Reply, RequestError> {
        self.send(&[command]).await?;
        self.answer().await
    }

    /// The answer to the oldest unanswered command, which starts no transfer.
    pub(super) async fn answer(&mut self) -> Result<Reply, RequestError> {
        self.reply_after(|reply| reply.is_preliminary() || reply.is_about_closed_data()).await
    }

    /// The next reply that is not skipped. One that closes the connection is an error.
    pub(super) async fn reply_after(&mut self, is_skipped: impl Fn(&Reply) -> bool) -> Result<Reply, RequestError> {
        for _ in 0..=MOST_SKIPPED_REPLIES {
            let mut reply = self.read_reply().await?;
            if let Some(password) = self.unanswered_password.take() {
                reply.text = hide(&password, &String::from_utf8_lossy(&reply.text)).into();
            }
            tracing::trace!(host = %self.host.authority(), connection = self.number, "got {reply}");
            if reply.code == CLOSING {
                return Err(reply.refusal().into());
            }
            if !is_skipped(&reply) {
                return Ok(reply);
            }
        }
        Err(endless_reply())
    }

    /// A reply of several lines starts with `123-`, and ends with the first line that starts with `123 `
    /// (RFC 959, section 4.2).
    async fn read_reply(&mut self) -> Result<Reply, RequestError> {
        let mut room = LONGEST_REPLY;
        let mut line = Vec::new();
        while line.is_empty() {
            line = self.read_line(&mut room).await?;
        }
        let Some(first) = CodedLine::parse(&line) else {
            let said = hide(self.unanswered_password.as_deref().unwrap_or_default(), &String::from_utf8_lossy(&line));
            let message = format!("the server does not speak FTP, and says: {}", excerpt(&said));
            return Err(Cause::new(CauseKind::BadReply, message).into());
        };
        let mut reply = Reply { code: first.code, text: first.text.to_vec() };
        let mut is_continued = first.is_continued;
        while is_continued {
            let line = self.read_line(&mut room).await?;
            reply.text.push(b'\n');
            match CodedLine::parse(&line).filter(|coded| coded.code == reply.code) {
                Some(coded) => {
                    reply.text.extend_from_slice(coded.text);
                    is_continued = coded.is_continued;
                }
                None => reply.text.extend_from_slice(&line),
            }
        }
        Ok(reply)
    }

    /// Reads a line of at most `room` bytes, and takes its length off that.
    async fn read_line(&mut self, room: &mut u64) -> Result<Vec<u8>, RequestError> {
        let mut line = Vec::new();
        (&mut self.stream).take(*room).read_until(b'\n', &mut line).await.map_err(|error| broken(&error))?;
        *room -= line.len() as u64;
        match line.strip_suffix(b"\n") {
            Some(line) => Ok(line.strip_suffix(b"\r").unwrap_or(line).to_vec()),
            None if *room == 0 => Err(endless_reply()),
            None => Err(Cause::new(CauseKind::Broken, "the server closed the connection before it had replied").into()),
        }
    }
}

/// A line that starts with a reply's code.
struct CodedLine<'a> {
    code: u16,
    is_continued: bool,
    text: &'a [u8],
}

impl<'a> CodedLine<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (digits, rest) = line.split_at_checked(3)?;
        let code = str::from_utf8(digits).ok()?.parse().ok().filter(|code| (100..700).contains(code))?;
        match rest {
            [] => Some(Self { code, is_continued: false, text: rest }),
            [b' ', text @ ..] => Some(Self { code, is_continued: false, text }),
            [b'-', text @ ..] => Some(Self { code, is_continued: true, text }),
            _ => None,
        }
    }
}

fn endless_reply() -> RequestError {
    Cause::new(CauseKind::BadReply, "the server's reply does not end").into()
}

/// Hides `password` wherever it stands by itself. Hiding it inside a longer word would give it away.
fn hide(password: &str, text: &str) -> String {
    let mut shown = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(password).filter(|_| !password.is_empty()) {
        let end = start + password.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            shown.push_str(&text[copied..start]);
            shown.push_str(HIDDEN);
            copied = end;
        }
    }
    shown + &text[copied..]
}
