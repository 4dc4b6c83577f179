//! A program that prints credentials: a profile's `credential_process`, or the AWS command line.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use haul_core::text::printable;

use super::issued::Issued;
use crate::error::Error;

/// How much of a failed program's last line is told. Enough for the AWS command line's advice.
const LONGEST_COMPLAINT: usize = 300;

/// A program to run.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Process {
    program: String,
    /// They may hold a secret, so no message has them.
    arguments: Vec<String>,
    profile: String,
    /// What the profile signs in with, if that takes the AWS command line.
    delegated: Option<&'static str>,
}

impl Process {
    /// The `credential_process` of a profile. It is split into words, and not given to a shell.
    pub(super) fn of_profile(profile: &str, command: &str) -> Result<Self, Error> {
        let mut words = haul_os::process::split_command(command).unwrap_or_default().into_iter();
        let program = words.next().ok_or_else(|| {
            Error::Setting(format!("the credential_process of the AWS profile `{profile}` has an unclosed quote"))
        })?;
        Ok(Self { program, arguments: words.collect(), profile: profile.into(), delegated: None })
    }

    /// The AWS command line, for a profile that signs in with `method`. It keeps the sessions that those need.
    pub(super) fn aws_command_line(profile: &str, method: &'static str) -> Self {
        let arguments = ["configure", "export-credentials", "--format", "process", "--profile", profile];
        Self {
            program: "aws".into(),
            arguments: arguments.map(Into::into).into(),
            profile: profile.into(),
            delegated: Some(method),
        }
    }

    /// Waits for the program, which may ask the user on the terminal. Standard input is not its: a list may come there.
    pub(super) fn run(&self) -> Result<Issued, Error> {
        let Self { program, profile, .. } = self;
        let failed = |why: String| Error::Setting(format!("the AWS profile `{profile}` gives no credentials: {why}"));
        let output = Command::new(program).args(&self.arguments).stdin(Stdio::null()).output();
        let output = output.map_err(|error| match self.delegated {
            Some(method) if error.kind() == ErrorKind::NotFound => {
                failed(format!("it uses {method}, which needs the AWS command line (`aws`, 2.9 or later) on the PATH"))
            }
            _ => failed(format!("cannot run `{program}`: {error}")),
        })?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let last_line = stderr.trim().lines().next_back().unwrap_or("it does not say why");
            let complaint = String::from_iter(last_line.chars().take(LONGEST_COMPLAINT));
            return Err(failed(format!("`{program}` failed ({}): {}", output.status, printable(&complaint))));
        }
        Issued::from_json(&output.stdout).map_err(|why| failed(format!("`{program}` ran, but {why}")))
    }
}
