//! An FTP server for a folder, whose answer to any command a test can replace.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::KIB;

const PIECE: usize = 16 * KIB;

/// A command that the server has had, or one of two moments that a script sees as commands: `HELLO` before the greeting,
/// and `SENT` between a transfer's last byte and its 226.
#[derive(Clone, Debug)]
pub struct FtpCommand {
    /// Such as `RETR`.
    pub verb: String,
    /// What follows the verb. For `SENT` it is that of the transfer's command.
    pub argument: String,
    /// What `USER` has said on this connection.
    pub user: String,
    /// How many connections are open, with this one.
    pub connections: usize,
    /// How many transfers this connection has had.
    pub transfers: usize,
}

/// What the server does about a command.
pub enum FtpAnswer {
    /// What a good server would.
    Usual,
    /// Sends these lines and nothing else.
    Reply(String),
    /// Sends these lines, if any, and closes the connection.
    Close(&'static str),
    /// Starts a reply that never ends.
    Endless,
    /// Sends these bytes on the data connection, in place of a file or listing.
    Data(Vec<u8>),
}

impl From<&str> for FtpAnswer {
    fn from(reply: &str) -> Self {
        Self::Reply(reply.into())
    }
}

type Script = Box<dyn Fn(&FtpCommand) -> FtpAnswer + Send + Sync>;

/// The settings of a [`FakeFtp`].
pub struct FakeFtpBuilder {
    root: PathBuf,
    script: Script,
    pause_per_piece: Duration,
    loses_pipelined_commands: bool,
}

impl FakeFtpBuilder {
    /// Lets `script` answer each command.
    pub fn script(self, script: impl Fn(&FtpCommand) -> FtpAnswer + Send + Sync + 'static) -> Self {
        Self { script: Box::new(script), ..self }
    }

    /// Sends at most this many bytes a second on each data connection.
    pub fn rate(self, rate: usize) -> Self {
        Self { pause_per_piece: Duration::from_secs_f64(PIECE as f64 / rate as f64), ..self }
    }

    /// Takes only the first command of each read.
    pub fn losing_pipelined_commands(self) -> Self {
        Self { loses_pipelined_commands: true, ..self }
    }

    /// Starts the server.
    pub fn start(self) -> FakeFtp {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared =
            Arc::new(Shared { settings: self, commands: Mutex::default(), open: 0.into(), is_stopped: false.into() });
        let server = FakeFtp { port, shared: shared.clone() };
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.is_stopped.load(SeqCst)) {
                let shared = shared.clone();
                let connections = shared.open.fetch_add(1, SeqCst) + 1;
                thread::spawn(move || {
                    let mut connection = Connection::new(&shared, &socket);
                    let _ = connection.serve(connections);
                    shared.open.fetch_sub(1, SeqCst);
                });
            }
        });
        server
    }
}

struct Shared {
    settings: FakeFtpBuilder,
    commands: Mutex<Vec<FtpCommand>>,
    open: AtomicUsize,
    is_stopped: AtomicBool,
}

/// A server on loopback that takes any login, and lists as `ls` does.
pub struct FakeFtp {
    port: u16,
    shared: Arc<Shared>,
}

impl FakeFtp {
    /// A server for the files under `root`, which is where a login starts.
    pub fn serving(root: &Path) -> FakeFtpBuilder {
        let script = Box::new(|_: &FtpCommand| FtpAnswer::Usual);
        FakeFtpBuilder { root: root.into(), script, pause_per_piece: Duration::ZERO, loses_pipelined_commands: false }
    }

    /// The URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("ftp://127.0.0.1:{}{path}", self.port)
    }

    /// The commands with this verb that it has had.
    pub fn commands(&self, verb: &str) -> Vec<FtpCommand> {
        self.shared.commands.lock().iter().filter(|command| command.verb == verb).cloned().collect()
    }
}

impl Drop for FakeFtp {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

struct Connection<'a> {
    shared: &'a Shared,
    socket: &'a TcpStream,
    user: String,
    folder: PathBuf,
    passive: Option<TcpListener>,
    offset: u64,
    transfers: usize,
}

impl<'a> Connection<'a> {
    fn new(shared: &'a Shared, socket: &'a TcpStream) -> Self {
        let folder = shared.settings.root.clone();
        Self { shared, socket, user: String::new(), folder, passive: None, offset: 0, transfers: 0 }
    }

    fn serve(&mut self, connections: usize) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        self.handle("HELLO", b"", connections)?;
        let mut reader = BufReader::new(self.socket);
        loop {
            let mut line = Vec::new();
            if reader.read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            if self.shared.settings.loses_pipelined_commands {
                reader.consume(reader.buffer().len());
            }
            let mut words = line.strip_suffix(b"\r\n").unwrap_or(&line).splitn(2, |&byte| byte == b' ');
            let verb = String::from_utf8_lossy(words.next().unwrap());
            self.handle(&verb, words.next().unwrap_or_default(), self.shared.open.load(SeqCst))?;
        }
    }

    fn reply(&mut self, lines: &str) -> io::Result<()> {
        self.socket.write_all(format!("{lines}\r\n").as_bytes())
    }

    fn handle(&mut self, verb: &str, argument: &[u8], connections: usize) -> io::Result<()> {
        let text = String::from_utf8_lossy(argument).into_owned();
        if verb == "USER" {
            self.user = text.clone();
        }
        let user = self.user.clone();
        let command = FtpCommand { verb: verb.into(), argument: text, user, connections, transfers: self.transfers };
        self.shared.commands.lock().push(command.clone());
        match (self.shared.settings.script)(&command) {
            FtpAnswer::Usual => self.answer(verb, argument),
            FtpAnswer::Reply(lines) => self.reply(&lines),
            FtpAnswer::Close(lines) => self.reply(lines).and(Err(io::ErrorKind::ConnectionAborted.into())),
            FtpAnswer::Endless => loop {
                self.reply("220-and there is more")?;
            },
            FtpAnswer::Data(bytes) => self.transfer(&bytes[..], argument),
        }
    }

    fn answer(&mut self, verb: &str, argument: &[u8]) -> io::Result<()> {
        let path = match argument.strip_prefix(b"/") {
            Some(from_root) => self.shared.settings.root.join(OsStr::from_bytes(from_root)),
            None => self.folder.join(OsStr::from_bytes(argument)),
        };
        let reply = match verb {
            "HELLO" => "220-Welcome.\r\n220x is no end,\r\n230 and nor is this.\r\n220 Ready.".into(),
            "USER" => "331 Password, please.".into(),
            "PASS" => "230 Logged in.".into(),
            "TYPE" => "200 Binary.".into(),
            "PWD" => "257 \"/\"".into(),
            "SENT" => "226 Done.".into(),
            "QUIT" => return self.reply("221 Goodbye.").and(Err(io::ErrorKind::ConnectionAborted.into())),
            "EPSV" => format!("229 Passive (|||{}|)", self.listen()?),
            "PASV" => {
                let [high, low] = self.listen()?.to_be_bytes();
                // As behind NAT, nothing listens at this address.
                format!("227 Passive (127,0,0,99,{high},{low})")
            }
            "REST" => {
                self.offset = String::from_utf8_lossy(argument).parse().unwrap();
                "350 Restarting.".into()
            }
            "CWD" if path.is_dir() => {
                self.folder = path;
                "250 Entered.".into()
            }
            "SIZE" if path.is_file() => format!("213 {}", path.metadata()?.len()),
            "MDTM" if path.is_file() => {
                let date = chrono::DateTime::<chrono::Utc>::from(path.metadata()?.modified()?);
                format!("213 {}", date.format("%Y%m%d%H%M%S"))
            }
            "RETR" if path.is_file() => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(std::mem::take(&mut self.offset)))?;
                return self.transfer(file, argument);
            }
            "LIST" => return self.transfer(&listing(&self.folder)?[..], argument),
            "CWD" | "SIZE" | "MDTM" | "RETR" => "550 No such file.".into(),
            _ => "500 Unknown command.".into(),
        };
        self.reply(&reply)
    }

    fn listen(&mut self) -> io::Result<u16> {
        Ok(self.passive.insert(TcpListener::bind("127.0.0.1:0")?).local_addr()?.port())
    }

    fn transfer(&mut self, mut source: impl Read, argument: &[u8]) -> io::Result<()> {
        let Some(listener) = self.passive.take() else { return self.reply("425 Use PASV first.") };
        let (mut data, _) = listener.accept()?;
        self.reply("150 Sending.")?;
        self.transfers += 1;
        let mut piece = vec![0; PIECE];
        while let count @ 1.. = source.read(&mut piece)? {
            if data.write_all(&piece[..count]).is_err() {
                return self.reply("426 Aborted.\r\n226 Closed.");
            }
            thread::sleep(self.shared.settings.pause_per_piece);
        }
        drop(data);
        self.handle("SENT", argument, self.shared.open.load(SeqCst))
    }
}

fn listing(folder: &Path) -> io::Result<Vec<u8>> {
    let mut lines = b"total 8\r\n".to_vec();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let kind = match entry.file_type()? {
            kind if kind.is_symlink() => 'l',
            kind if kind.is_dir() => 'd',
            _ => '-',
        };
        write!(lines, "{kind}rwxr-xr-x   1 ftp  ftp  {:8} Nov 14  2023 ", entry.metadata()?.len())?;
        lines.extend_from_slice(entry.file_name().as_bytes());
        lines.extend_from_slice(b"\r\n");
    }
    Ok(lines)
}
