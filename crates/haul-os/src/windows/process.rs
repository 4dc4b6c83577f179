//! This process, its shell and its console, and the programs that it runs.

use std::io;
use std::path::Path;
use std::process::ExitStatus;

use shared_child::SharedChild;

/// Whether a terminal may not know ANSI. An old console does not, and Wine's only says that it does.
pub const TERMINAL_MAY_LACK_ANSI: bool = true;

/// Whether a terminal refuses what is not UTF-8. A console does.
pub const TERMINAL_NEEDS_UTF8: bool = true;

/// A command for each file that uses a shell, such that no name can be run as code.
pub const SHELL_EXAMPLE: &str = r#"--exec "powershell -File script.ps1 {}""#;

/// What may come before PowerShell's `-File`.
const POWERSHELL_SETTINGS: [&str; 6] =
    ["-nologo", "-noninteractive", "-noprofile", "-executionpolicy", "bypass", "remotesigned"];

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
    let extension = path.extension().unwrap_or_default();
    let has_extension = ["exe", "com", "bat", "cmd"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    if has_extension { path.is_file() } else { path.with_added_extension("exe").is_file() }
}

/// Whether a program joins its arguments, and runs them as a script. cmd does, wsl does without `--exec`, and
/// PowerShell does unless `-File` comes before any command.
pub fn runs_arguments_as_script(program: &str, arguments: &[String]) -> bool {
    let name = Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut arguments = arguments.iter().map(|argument| argument.to_lowercase());
    match name.as_str() {
        "cmd" => true,
        "wsl" => !matches!(arguments.next().as_deref(), Some("--exec" | "-e")),
        "powershell" | "pwsh" => {
            arguments.find(|argument| !POWERSHELL_SETTINGS.contains(&argument.as_str())).as_deref() != Some("-file")
        }
        _ => false,
    }
}

/// Ends a child. Windows has no way to ask.
pub fn terminate(child: &SharedChild) -> io::Result<()> {
    child.kill()
}

/// The signal that has ended a child. Here each has an exit status.
pub fn ending_signal(_status: ExitStatus) -> Option<i32> {
    None
}
