//! `haul user`.

use std::io::Write;

use anyhow::Result;
use haul_server::{DataLocation, ServerState, Users};

use crate::exit::ExitStatus;
use crate::flags::{DEFAULT_TOKEN_LABEL, UserAction, UserFlags};
use crate::show::say;

/// Making accounts before the first `haul serve` is allowed, but the same happens in the wrong folder.
fn unused_database_warning(location: &DataLocation) -> Result<String> {
    let place = match location.database {
        Some(_) => "this database".into(),
        None => format!("the database in {}", std::path::absolute(&location.data)?.display()),
    };
    Ok(format!(
        "warning: no server has used {place} yet. If yours keeps its data elsewhere, this account is of no use there: \
         run the command again with the server's --data or --database."
    ))
}

pub(crate) fn run(UserFlags { action, data }: UserFlags) -> Result<ExitStatus> {
    let location = data.into();
    let users = match action {
        UserAction::Add { .. } => Users::open_or_create(&location)?,
        _ => Users::open(&location)?,
    };
    let mut output = std::io::stdout();
    match action {
        UserAction::Add { name } => {
            let state = users.server_state()?;
            users.add(&name)?;
            match state {
                ServerState::NeverStarted => say(&unused_database_warning(&location)?),
                ServerState::AwaitingFirstAccount => {
                    say("This is the first account, so the link that `haul serve` printed no longer works.");
                }
                ServerState::InUse => {}
            }
            writeln!(output, "{}", users.token(&name, DEFAULT_TOKEN_LABEL)?)?;
            say(&format!(
                "That is {name}'s API token. They can sign in and choose a password at {}",
                users.link(&name)?
            ));
        }
        UserAction::List => users.names()?.iter().try_for_each(|name| writeln!(output, "{name}"))?,
        UserAction::Link { name } => writeln!(output, "{}", users.link(&name)?)?,
        UserAction::Token { name, label } => writeln!(output, "{}", users.token(&name, &label)?)?,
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
