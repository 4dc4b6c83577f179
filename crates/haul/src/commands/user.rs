//! `haul user`.

use std::io::Write;

use anyhow::Result;
use haul_server::Users;

use crate::exit::ExitStatus;
use crate::flags::{UserAction, UserFlags};
use crate::show::say;

pub(crate) fn run(UserFlags { action, data }: UserFlags) -> Result<ExitStatus> {
    let location = data.into();
    let users = match action {
        UserAction::Add { .. } => Users::open_or_create(&location)?,
        _ => Users::open(&location)?,
    };
    let mut output = std::io::stdout();
    match action {
        UserAction::Add { name } => {
            users.add(&name)?;
            writeln!(output, "{}", users.token(&name)?)?;
            say(&format!(
                "That is {name}'s API token. They can sign in and choose a password at {}",
                users.link(&name)?
            ));
        }
        UserAction::List => users.names()?.iter().try_for_each(|name| writeln!(output, "{name}"))?,
        UserAction::Link { name } => writeln!(output, "{}", users.link(&name)?)?,
        UserAction::Token { name } => writeln!(output, "{}", users.token(&name)?)?,
        UserAction::Revoke { name } => {
            users.revoke(&name)?;
            say(&format!("{name}'s tokens, links and sessions have ended."));
        }
        UserAction::Remove { name } => {
            users.remove(&name)?;
            say(&format!("{name} has been removed."));
        }
    }
    Ok(ExitStatus::Done)
}
