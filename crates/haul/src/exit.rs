//! How a command ends: its exit status, and the message for what stopped it.

use std::io::ErrorKind;

use haul_engine::{Error, PruneRefusal};

use crate::show::say;

/// The exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExitStatus {
    Done = 0,
    ItemsFailed = 1,
    /// Bad usage, or a list that cannot be read.
    BadInput = 2,
    LocalFault = 3,
    Interrupted = 130,
}

impl ExitStatus {
    pub(crate) fn unless_failed(failed: u64) -> Self {
        if failed == 0 { Self::Done } else { Self::ItemsFailed }
    }

    pub(crate) fn of(error: &anyhow::Error) -> Self {
        if is_outside_fault(error) && io_kind(error).is_none() {
            return Self::LocalFault;
        }
        // The reader of the output has closed it, as `head` does once it has enough.
        if io_kind(error) == Some(ErrorKind::BrokenPipe) {
            return Self::Done;
        }
        match engine_error(error) {
            Some(Error::Cancelled) => Self::Interrupted,
            Some(Error::NotPruned(PruneRefusal::UnknownRow { .. } | PruneRefusal::CutShort { .. })) => {
                Self::ItemsFailed
            }
            Some(Error::NotPruned(_)) => Self::BadInput,
            Some(Error::TooManyFailures(_)) => Self::ItemsFailed,
            Some(Error::Setting(_) | Error::List(_) | Error::NoRecords(_)) => Self::BadInput,
            None if io_kind(error).is_none() => Self::BadInput,
            _ => Self::LocalFault,
        }
    }
}

fn fleet_error(error: &anyhow::Error) -> Option<&haul_fleet::Error> {
    #[cfg(feature = "server")]
    if let Some(haul_server::Error::Storage(error)) = error.downcast_ref() {
        return Some(error);
    }
    error.downcast_ref()
}

fn engine_error(error: &anyhow::Error) -> Option<&Error> {
    match fleet_error(error) {
        Some(haul_fleet::Error::Engine(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}

/// Whether a database, a queue, a bucket or a disk has failed, and not the user.
fn is_outside_fault(error: &anyhow::Error) -> bool {
    use haul_fleet::Error::{Damaged, Local, Refused, Service};
    #[cfg(feature = "server")]
    if is_servers_fault(error) {
        return true;
    }
    #[cfg(feature = "daemon")]
    if let Some(error) = error.downcast_ref::<haul_rpc::Error>() {
        return !matches!(error, haul_rpc::Error::Setting(_) | haul_rpc::Error::Engine(Error::Setting(_)));
    }
    #[cfg(any(feature = "fleet", feature = "server"))]
    if let Some(error) = error.downcast_ref::<haul_queue::Error>() {
        return error.is_transient();
    }
    matches!(fleet_error(error), Some(Service(_) | Refused(_) | Local(_) | Damaged(_)))
}

#[cfg(feature = "server")]
fn is_servers_fault(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(haul_server::Error::Database(_)) => true,
        Some(haul_server::Error::Queue(error)) => error.is_transient(),
        _ => matches!(error.downcast_ref(), Some(haul_books::Error::Database(_))),
    }
}

fn io_kind(error: &anyhow::Error) -> Option<ErrorKind> {
    #[cfg(feature = "server")]
    if let (Some(haul_books::Error::System(cause)), _) | (_, Some(haul_server::Error::System(cause))) =
        (error.downcast_ref(), error.downcast_ref())
    {
        return Some(cause.kind());
    }
    match engine_error(error) {
        Some(Error::Disk { cause, .. }) => Some(cause.kind()),
        _ => error.downcast_ref().map(std::io::Error::kind),
    }
}

/// What stopped a command.
pub(crate) fn message(error: &anyhow::Error) -> String {
    without_codes(&format!("{error:#}"))
}

/// Says what stopped a command and what to do about it.
pub(crate) fn explain(error: &anyhow::Error) -> ExitStatus {
    let status = ExitStatus::of(error);
    if !matches!(status, ExitStatus::Done | ExitStatus::Interrupted) {
        say(&format!("error: {}", message(error)));
        if let Some(advice) = advice(error) {
            say(advice);
        }
        if let Some(refusal) = prune_refusal(error) {
            say(&prune_advice(refusal));
        }
    }
    status
}

/// What to do about an error of the engine.
fn advice(error: &anyhow::Error) -> Option<&'static str> {
    if let Some(Error::TooManyFailures(_)) = engine_error(error) {
        return Some("--max-failures sets that limit. Items that a run has recorded as failed do not count again.");
    }
    if let Error::NoRecords(_) = error.downcast_ref()? {
        return Some("Name the download's folder with -d. A run of command-line URLs that ends well keeps no records.");
    }
    match io_kind(error)? {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Some("Make room, then run the same command to go on.")
        }
        ErrorKind::PermissionDenied
        | ErrorKind::ReadOnlyFilesystem
        | ErrorKind::NotADirectory
        | ErrorKind::AlreadyExists
        | ErrorKind::NotFound => Some("Choose a folder that you may write to with -d."),
        _ => None,
    }
}

pub(crate) fn prune_refusal(error: &anyhow::Error) -> Option<&PruneRefusal> {
    if let Error::NotPruned(refusal) = engine_error(error)? { Some(refusal) } else { None }
}

fn prune_advice(refusal: &PruneRefusal) -> String {
    match refusal {
        PruneRefusal::TooMany { going, .. } => {
            format!("If the lists are right and whole, run the same command with --max-prune {going}.")
        }
        PruneRefusal::Queued => "Let the workers finish, or submit the list again if the queue has lost it.".into(),
        PruneRefusal::OtherRun => "Run the same command again when no other is running there.".into(),
        _ => "Correct or remove that row, and run the same command again.".into(),
    }
}

/// Leaves out the `(os error 28)` that says nothing to most people.
fn without_codes(message: &str) -> String {
    let Some((before, after)) = message.split_once(" (os error ") else { return message.into() };
    format!("{before}{}", after.split_once(')').map_or("", |(_, rest)| rest))
}
