//! This process, its shell and its console, and the programs that it runs.

use std::io;
use std::path::Path;
use std::process::ExitStatus;

use shared_child::SharedChild;

/// Windows has no limit on open files that a download could reach.
pub fn raise_open_file_limit(wanted: u64) -> u64 {
    wanted
}

/// Whether the terminal, if there is one, can move its cursor. A console can, also one that knows no ANSI.
pub fn terminal_moves_cursor() -> bool {
    std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Splits a command at spaces and quotes, but expands nothing. It fails if a quote is not closed.
pub fn split_command(text: &str) -> Option<Vec<String>> {
    // A backslash belongs to a path here and escapes nothing, so it is hidden as a zero, which no command can have.
    let words = shlex::split(&text.replace('\\', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "\\")).collect())
}

/// A word as cmd and PowerShell must be given it.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || r"/\._-+:".contains(c));
    // A backslash before the closing quote would escape it.
    if is_plain { word.into() } else { format!("\"{}\"", word.trim_end_matches('\\')) }
}

/// Whether a path names a program that can be run. As for [`std::process::Command`], only `.exe` may be left out.
pub fn is_program(path: &Path) -> bool {
    (path.extension().is_some() && path.is_file()) || path.with_added_extension("exe").is_file()
}

/// Whether a program joins its arguments, and runs them as a script. cmd does, and PowerShell without `-File`.
pub fn runs_arguments_as_script(program: &str, arguments: &[String]) -> bool {
    let name = Path::new(program).file_stem().unwrap_or_default();
    let is_powershell = name.eq_ignore_ascii_case("powershell") || name.eq_ignore_ascii_case("pwsh");
    let runs_file = arguments.iter().any(|argument| argument.eq_ignore_ascii_case("-File"));
    name.eq_ignore_ascii_case("cmd") || (is_powershell && !runs_file)
}

/// Ends a child. Windows has no way to ask.
pub fn terminate(child: &SharedChild) -> io::Result<()> {
    child.kill()
}

/// The signal that has ended a child. Here each has an exit status.
pub fn ending_signal(_status: ExitStatus) -> Option<i32> {
    None
}
