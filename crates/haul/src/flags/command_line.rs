//! The value of `--exec`: a program and its arguments, with a place for a file's path.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use haul_core::text::excerpt;
use haul_os::process::{SHELL_EXAMPLE, is_program, runs_arguments_as_script, split_command};

const PLACEHOLDER: &str = "{}";
/// What may stand beside the placeholder in one argument, apart from letters and digits. With anything else the
/// argument is likely a script, in which a name from a server would be run as code.
const PLAIN_PUNCTUATION: &str = "._-/=:@,+~%";
const SHELL_OPERATORS: [&str; 9] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"];

#[derive(Clone, Debug)]
pub(crate) struct CommandLine {
    program: String,
    /// At least one of them takes the path.
    arguments: Vec<String>,
}

fn takes_path(argument: &str) -> bool {
    let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || PLAIN_PUNCTUATION.contains(c));
    argument.contains(PLACEHOLDER) && argument.split(PLACEHOLDER).all(is_plain)
}

/// Whether the argument after this one is a script, as after `sh -c`, `perl -pe` or `node --eval`.
fn introduces_script(argument: &str) -> bool {
    let is_short_flag = argument.starts_with('-') && !argument.starts_with("--");
    (is_short_flag && argument.ends_with(['c', 'e'])) || ["--eval", "--command"].contains(&argument)
}

/// Refuses a placeholder that would stay as it is outside a script. `mv {} '{} (done)'` would give all files one name.
fn check_placeholders(arguments: &[String]) -> Result<(), String> {
    let mut is_script = false;
    for argument in arguments {
        if argument.contains(PLACEHOLDER) && !takes_path(argument) && !is_script {
            return Err(format!(
                "beside spaces or signs other than {PLAIN_PUNCTUATION}, {{}} does not become the path; \
                 build that argument in a script, as in {SHELL_EXAMPLE}, or write {{ }} for plain braces"
            ));
        }
        is_script = introduces_script(argument);
    }
    Ok(())
}

/// Looks for a program where `execvp` would.
fn check_program(program: &str) -> Result<(), String> {
    let shown = excerpt(program);
    let path = Path::new(program);
    if !program.contains(std::path::is_separator) {
        let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        if std::env::split_paths(&search_path).any(|folder| is_program(&folder.join(program))) {
            return Ok(());
        }
        let advice =
            if path.is_file() { format!("; for the one in this folder write ./{shown}") } else { String::new() };
        return Err(format!("there is no program `{shown}` in PATH{advice}"));
    }
    if is_program(path) {
        Ok(())
    } else if path.exists() {
        Err(format!("`{shown}` is not an executable file"))
    } else {
        Err(format!("there is no program `{shown}`"))
    }
}

impl CommandLine {
    /// Splits `text` at spaces and quotes as a shell does, but expands nothing.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut words =
            split_command(text).ok_or("a quote is not closed, or a backslash ends the command")?.into_iter();
        let program = words.next().ok_or("name a program, as in 'gzip {}'")?;
        let mut arguments = Vec::from_iter(words);
        if !arguments.iter().any(|argument| takes_path(argument)) {
            if arguments.iter().any(|argument| argument.contains(PLACEHOLDER)) {
                return Err(format!(
                    "inside a script, {{}} would let a file's name run as code; pass it as an argument: {SHELL_EXAMPLE}"
                ));
            }
            arguments.push(PLACEHOLDER.into());
        }
        if runs_arguments_as_script(&program, &arguments) {
            return Err(format!(
                "{} would run a file's name as code; put the command in a script file, as in {SHELL_EXAMPLE}",
                excerpt(&program)
            ));
        }
        check_placeholders(&arguments)?;
        check_program(&program)?;
        Ok(Self { program, arguments })
    }

    pub(crate) fn program(&self) -> &str {
        &self.program
    }

    /// All its words, as one text that no other command line has.
    pub(crate) fn identity(&self) -> String {
        format!("{}\0{}", self.program, self.arguments.join("\0"))
    }

    /// The first argument that was likely meant for a shell.
    pub(crate) fn shell_operator(&self) -> Option<&str> {
        self.arguments.iter().map(String::as_str).find(|argument| SHELL_OPERATORS.contains(argument))
    }

    pub(crate) fn for_path(&self, path: &OsStr) -> Command {
        let fill = |argument: &String| -> OsString {
            if !takes_path(argument) {
                return argument.into();
            }
            Vec::from_iter(argument.split(PLACEHOLDER).map(OsStr::new)).join(path)
        };
        let mut command = Command::new(&self.program);
        command.args(self.arguments.iter().map(fill));
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(text: &str) -> Vec<String> {
        let command = CommandLine::parse(text).unwrap().for_path("out/a b".as_ref());
        command.get_args().map(|argument| argument.to_string_lossy().into()).collect()
    }

    #[test]
    fn the_path_goes_where_the_placeholder_is_or_else_last() {
        assert_eq!(arguments("cp {} 'my files/'"), ["out/a b", "my files/"]);
        assert_eq!(arguments("cp -p"), ["-p", "out/a b"]);
        assert_eq!(arguments("dd if={} of={}.copy"), ["if=out/a b", "of=out/a b.copy"]);
    }

    #[test]
    fn the_path_never_goes_into_a_script() {
        assert_eq!(arguments("sh -c 'echo {}' sh {}"), ["-c", "echo {}", "sh", "out/a b"]);
        assert!(CommandLine::parse("sh -c 'cat {}'").unwrap_err().contains("run as code"));
    }
}
