//! Runs the command of `--exec` for one file, and shows what it prints.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::future::BoxFuture;
use haul_core::address::redact_cell;
use haul_core::text::excerpt;
use haul_engine::internals::Hook;
use haul_engine::{Cause, CauseKind};
use haul_fleet::Store;
use haul_os::file::FileExt;
use haul_os::process::{SHELL_EXAMPLE, TERMINAL_NEEDS_UTF8};
use parking_lot::Mutex;
use shared_child::SharedChild;

use crate::flags::CommandLine;
use crate::show::{Reporter, above_bars};

/// Enough that commands which wait for a network overlap, and few enough for those that need a core. Chosen, not measured.
const AT_ONCE: usize = 4;
/// Ctrl-C on a terminal reaches the commands too, and they get this long to act on it before SIGTERM follows.
const GRACE: Duration = Duration::from_secs(2);
/// How much of the end of a failed command's standard error is searched for its last line.
const TAIL_BYTES: u64 = 4096;

pub(crate) struct Runner {
    command: CommandLine,
    /// The folder or the bucket's URL that the files' names are joined to.
    location: PathBuf,
    /// Whether standard output carries haul's JSON, and so is not for the commands.
    is_stdout_taken: bool,
    /// The commands that are running.
    children: Arc<Mutex<Vec<Arc<SharedChild>>>>,
}

/// `location`, written so that no program takes it for an option, as it would `-x`, `+x` or `@x`.
fn unmistakable(location: PathBuf) -> PathBuf {
    let starts_plainly = location.to_string_lossy().starts_with(|c: char| c.is_alphanumeric() || c == '.' || c == '/');
    if starts_plainly { location } else { Path::new(".").join(location) }
}

impl Runner {
    pub(crate) fn new(command: CommandLine, location: OsString, reporter: &Reporter) -> Arc<Self> {
        if let Some(operator) = command.shell_operator() {
            let program = excerpt(command.program());
            reporter.warn(&format!(
                "--exec has no shell, so {program} gets `{operator}` as it is; for one use {SHELL_EXAMPLE}"
            ));
        }
        let location = unmistakable(location.into());
        Arc::new(Self { command, location, is_stdout_taken: reporter.is_json(), children: Arc::default() })
    }

    /// A file's path in the system's spelling, or its object's URL.
    fn path_of(&self, name: &str) -> OsString {
        match self.location.to_str().filter(|location| Store::is_bucket_url(location)) {
            Some(url) => format!("{}/{name}", url.strip_suffix('/').unwrap_or(url)).into(),
            None => self.location.join(name.replace('/', MAIN_SEPARATOR_STR)).into(),
        }
    }

    /// Returns what went wrong with the command, if anything.
    ///
    /// Its output gathers in files without a name. So it takes no memory and does not mix with another's, and a
    /// process that the command leaves behind holds nothing up.
    fn run_to_end(&self, name: &str) -> io::Result<Option<String>> {
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        let mut command = self.command.for_path(&self.path_of(name));
        // Standard input may carry the list.
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let status = self.run_child(&mut command)?;
        // A reader that has gone away does not stop the work.
        let _ = show(&stdout, if self.is_stdout_taken { Stream::Stderr } else { Stream::Stdout });
        let _ = show(&stderr, Stream::Stderr);
        if status.success() {
            return Ok(None);
        }
        let ending = match status.code() {
            Some(code) => format!("exited with status {code}"),
            None => format!("was ended by signal {}", haul_os::process::ending_signal(status).unwrap_or_default()),
        };
        Ok(Some(match last_line(&stderr) {
            Some(line) => format!("{ending}: {}", excerpt(&redact_cell("", &line))),
            None => ending,
        }))
    }

    fn run_child(&self, command: &mut Command) -> io::Result<ExitStatus> {
        let child = Arc::new(SharedChild::spawn(command)?);
        self.children.lock().push(child.clone());
        let status = child.wait();
        self.children.lock().retain(|other| !Arc::ptr_eq(other, &child));
        status
    }
}

impl Hook for Runner {
    fn identity(&self) -> String {
        self.command.identity()
    }

    fn at_once(&self) -> usize {
        AT_ONCE
    }

    fn run<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), Cause>> {
        Box::pin(async move {
            let problem = match self.run_to_end(name) {
                Ok(None) => return Ok(()),
                Ok(Some(problem)) => problem,
                Err(error) => format!("could not be run: {error}"),
            };
            // The arguments are left out, since they may hold secrets.
            Err(Cause::new(CauseKind::Command, format!("{} {problem}", excerpt(self.command.program()))))
        })
    }

    fn interrupt(&self) {
        let children = self.children.clone();
        std::thread::spawn(move || {
            std::thread::sleep(GRACE);
            for child in children.lock().iter() {
                let _ = haul_os::process::terminate(child);
            }
        });
    }
}

#[derive(Clone, Copy)]
enum Stream {
    Stdout,
    Stderr,
}

/// Copies what a command has printed to one of haul's streams, in one piece.
fn show(mut output: &File, stream: Stream) -> io::Result<()> {
    let Some(last_offset) = output.metadata()?.len().checked_sub(1) else { return Ok(()) };
    let mut last_byte = [0];
    output.read_exact_at(&mut last_byte, last_offset)?;
    output.rewind()?;
    above_bars(|| {
        let mut target: Box<dyn Write> = match stream {
            Stream::Stdout => Box::new(io::stdout().lock()),
            Stream::Stderr => Box::new(io::stderr().lock()),
        };
        let is_terminal = match stream {
            Stream::Stdout => io::stdout().is_terminal(),
            Stream::Stderr => io::stderr().is_terminal(),
        };
        let mut output = output.take(last_offset + 1);
        if is_terminal && TERMINAL_NEEDS_UTF8 {
            io::copy(&mut DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).build(output), &mut target)?;
        } else {
            io::copy(&mut output, &mut target)?;
        }
        // The bars and haul's own lines would overwrite or continue an open line. Data in a pipe must stay as it is.
        let is_text = matches!(stream, Stream::Stderr) || is_terminal;
        if is_text && last_byte != *b"\n" {
            writeln!(target)?;
        }
        target.flush()
    })
}

fn last_line(output: &File) -> Option<String> {
    let length = output.metadata().ok()?.len();
    let start = length.saturating_sub(TAIL_BYTES);
    let mut tail = vec![0; (length - start) as usize];
    output.read_exact_at(&mut tail, start).ok()?;
    String::from_utf8_lossy(&tail).lines().map(str::trim).rfind(|line| !line.is_empty()).map(String::from)
}
