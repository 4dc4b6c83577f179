//! What a server has shown about itself. haul tries a command and does not ask `FEAT`, which is often incomplete.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// What all connections to one server share, so that only the first pays for finding it out.
#[derive(Default)]
pub(super) struct Quirks {
    /// Whether it loses commands that are sent before it has answered the one before.
    pub(super) loses_pipelined_commands: AtomicBool,
    /// The command that has led to a data connection.
    pub(super) passive_command: OnceLock<PassiveCommand>,
    /// The command that has given the most useful listing.
    pub(super) list_command: OnceLock<ListCommand>,
}

/// The ways to ask for the port of a data connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PassiveCommand {
    Epsv,
    Pasv,
}

impl PassiveCommand {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Epsv => "EPSV",
            Self::Pasv => "PASV",
        }
    }
}

/// The ways to ask for a listing of the current folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListCommand {
    /// With the names that start with a dot. A server that knows no options looks for a file called `-a`.
    ListAll,
    List,
    Mlsd,
}

impl ListCommand {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::ListAll => "LIST -a",
            Self::List => "LIST",
            Self::Mlsd => "MLSD",
        }
    }
}
