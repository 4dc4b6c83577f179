//! This process, its shell and its terminal, and the programs that it runs.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use rustix::fs::Access;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shared_child::SharedChild;
use shared_child::unix::SharedChildExt;
use signal_hook::consts::SIGTERM;

/// Whether a terminal may not know ANSI. Here each that moves its cursor does.
pub const TERMINAL_MAY_LACK_ANSI: bool = false;

/// Whether a terminal refuses what is not UTF-8. Here it takes any bytes.
pub const TERMINAL_NEEDS_UTF8: bool = false;

/// A command for each file that uses a shell, such that no name can be run as code.
pub const SHELL_EXAMPLE: &str = r#"--exec "sh -c 'gzip < \"\$1\" >> all.gz' sh {}""#;

/// Raises the limit on open files to `wanted` if it can, and returns the limit that holds afterwards.
pub fn raise_open_file_limit(wanted: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let wanted = wanted.min(maximum.unwrap_or(u64::MAX));
    let is_raised = wanted > current && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    if is_raised { wanted } else { current }
}

/// Whether the terminal, if there is one, can move its cursor.
pub fn terminal_moves_cursor() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Splits a command at spaces and quotes as a shell does, but expands nothing. It fails if a quote is not closed.
pub fn split_command(text: &str) -> Option<Vec<String>> {
    shlex::split(text)
}

/// A word as the user's shell must be given it.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-+:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Whether a path names a program that can be run.
pub fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// Whether a program joins its arguments, and runs them as a script. The shells here keep them apart.
pub fn runs_arguments_as_script(_program: &str, _arguments: &[String]) -> bool {
    false
}

/// Asks a child to end.
pub fn terminate(child: &SharedChild) -> io::Result<()> {
    child.send_signal(SIGTERM)
}

/// The signal that has ended a child, if one has.
pub fn ending_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}
