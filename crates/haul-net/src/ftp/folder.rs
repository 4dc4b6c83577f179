//! A request for a folder's listing.

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, StreamExt};
use haul_core::cause::{Cause, CauseKind};
use haul_core::listing::{self, EntryKind};
use haul_core::request::RequestError;

use super::control::Command;
use super::data::DataConnection;
use super::entry::{is_filler, parse_dos, parse_mlsd, parse_unix};
use super::quirks::ListCommand;
use super::reply::Reply;
use super::session::{Session, TransferStart};
use crate::connect::Socket;
use crate::error::broken;
use crate::transport::TransportReply;

/// In bytes. A line holds a name and perhaps a link's target, and systems allow a path 4 KiB.
const LONGEST_LINE: usize = 16 << 10;

/// Lists the folder at `path`, which is empty for the login's own.
pub(super) async fn open(mut session: Box<Session>, path: &[u8]) -> Result<TransportReply, RequestError> {
    // With a path, `LIST` would take `*` and `-` for patterns and options, and call a missing folder empty.
    let enter = match path {
        [] => Vec::new(),
        [name @ .., b'/'] if !name.is_empty() => vec![Command::on_path("CWD", name)],
        _ => vec![Command::on_path("CWD", path)],
    };
    let (socket, entered) = session.connect_data(enter).await?;
    if let Some(refusal) = entered.iter().find(|reply| !reply.is_success()) {
        if let Some(error) = session.lapse(refusal) {
            return Err(error);
        }
        drop(socket);
        session.release();
        return Err(refusal.refusal().into());
    }
    let start = match session.context.quirks.list_command.get().copied() {
        Some(command) => start(&mut session, socket, command).await?,
        None => start_with_best_command(&mut session, socket).await?,
    };
    let pieces = match start {
        ListingStart::Lines(lines) => stream::try_unfold((session, lines), next_piece).boxed(),
        ListingStart::Empty => {
            session.release_at_home().await;
            stream::empty().boxed()
        }
        ListingStart::Refused(cause) => {
            session.release_at_home().await;
            return Err(cause.into());
        }
    };
    Ok(TransportReply::streaming(listing::head(), pieces))
}

/// What came of a command that asks for a listing.
enum ListingStart {
    /// At least one line is ready.
    Lines(Box<Lines>),
    Empty,
    Refused(Cause),
}

async fn start(session: &mut Session, socket: Socket, command: ListCommand) -> Result<ListingStart, RequestError> {
    let data = match session.start_transfer(socket, &[Command::new(command.verb())]).await? {
        TransferStart::Sending(data) => data,
        // The folder has been entered, so it exists.
        TransferStart::Refused(reply) if reply.says_any(&["no files"]) => return Ok(ListingStart::Empty),
        TransferStart::Refused(reply) => return Ok(ListingStart::Refused(reply.refusal())),
    };
    let mut lines = Box::new(Lines { data, command, unfinished: BytesMut::new(), ready: Vec::new() });
    if lines.fill().await? {
        return Ok(ListingStart::Lines(lines));
    }
    let reply = session.end_transfer(lines.data).await?;
    if let Some(error) = session.lapse(&reply) {
        return Err(error);
    }
    Ok(failure_in(&reply).map_or(ListingStart::Empty, ListingStart::Refused))
}

/// Finds out how the server is best asked. `MLSD` is the one listing that has a standard, but servers such as pyftpdlib
/// give a link to a folder in it as a folder, which makes a loop endless. So a `LIST` in the form of `ls` comes first.
async fn start_with_best_command(session: &mut Session, socket: Socket) -> Result<ListingStart, RequestError> {
    let mut unused_socket = Some(socket);
    let mut in_other_form = None;
    let mut without_lines = ListingStart::Empty;
    for command in [ListCommand::ListAll, ListCommand::List, ListCommand::Mlsd] {
        if command == ListCommand::List && in_other_form.is_some() {
            continue;
        }
        let socket = match unused_socket.take() {
            Some(socket) => socket,
            None => session.connect_data(Vec::new()).await?.0,
        };
        match start(session, socket, command).await? {
            ListingStart::Lines(lines) if command == ListCommand::Mlsd || parse_unix(&lines.ready[0]).is_some() => {
                session.context.quirks.list_command.get_or_init(|| command);
                return Ok(ListingStart::Lines(lines));
            }
            ListingStart::Lines(lines) => {
                in_other_form = Some(command);
                let no_reply = || Cause::new(CauseKind::Broken, "the server does not end its listing");
                session.abort_transfer(lines.data).await.ok_or_else(no_reply)?;
            }
            // A fault that passes says nothing about the command, and the next one may leave out names.
            ListingStart::Refused(cause) if matches!(cause.kind(), CauseKind::ServerFault | CauseKind::Busy) => {
                return Ok(ListingStart::Refused(cause));
            }
            // Every server should know plain `LIST`, so its answer counts.
            other if command == ListCommand::List => without_lines = other,
            ListingStart::Empty if command == ListCommand::Mlsd => without_lines = ListingStart::Empty,
            _ => {}
        }
    }
    let Some(command) = in_other_form else { return Ok(without_lines) };
    session.context.quirks.list_command.get_or_init(|| command);
    let (socket, _) = session.connect_data(Vec::new()).await?;
    start(session, socket, command).await
}

/// Why a listing is not whole, going by its last reply. vsftpd reports success for a folder that it cannot read, and
/// Pure-FTPd for one that has more entries than it lists.
fn failure_in(reply: &Reply) -> Option<Cause> {
    if !reply.is_success() {
        return Some(reply.refusal());
    }
    let is_partial = reply.says_any(&["failed to open", "unable to read", "truncated"]);
    is_partial.then(|| Cause::new(CauseKind::Denied, format!("the server does not list all of the folder: {reply}")))
}

/// The lines of a listing as they come.
struct Lines {
    data: DataConnection,
    command: ListCommand,
    unfinished: BytesMut,
    /// Lines that stand for entries, without their ends.
    ready: Vec<Bytes>,
}

impl Lines {
    /// Reads until a line is ready, and returns false if the listing ends first.
    async fn fill(&mut self) -> Result<bool, RequestError> {
        while self.ready.is_empty() {
            match self.data.piece().await.map_err(|error| broken(&error))? {
                Some(piece) => self.unfinished.extend_from_slice(&piece),
                None if self.unfinished.is_empty() => return Ok(false),
                None => self.unfinished.extend_from_slice(b"\n"),
            }
            let whole = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let whole = self.unfinished.split_to(whole).freeze();
            let lines = whole.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            self.ready.extend(lines.filter(|line| !is_filler(line)).map(|line| whole.slice_ref(line)));
            if self.unfinished.len() > LONGEST_LINE || self.ready.iter().any(|line| line.len() > LONGEST_LINE) {
                return Err(Cause::new(CauseKind::BadReply, "a line of the listing does not end").into());
            }
        }
        Ok(true)
    }

    /// Takes the lines that are ready, in the encoding that all listings share.
    fn take_entries(&mut self) -> Bytes {
        let mut entries = Vec::new();
        for line in self.ready.drain(..) {
            let entry = match self.command {
                ListCommand::Mlsd => parse_mlsd(&line),
                ListCommand::ListAll | ListCommand::List => parse_unix(&line).or_else(|| parse_dos(&line)),
            };
            let (kind, name) = entry.unwrap_or((EntryKind::Unreadable, &line));
            listing::encode(kind, name, &mut entries);
        }
        entries.into()
    }
}

type RunningListing = (Box<Session>, Box<Lines>);

async fn next_piece((mut session, mut lines): RunningListing) -> Result<Option<(Bytes, RunningListing)>, RequestError> {
    if lines.fill().await? {
        return Ok(Some((lines.take_entries(), (session, lines))));
    }
    let reply = session.end_transfer(lines.data).await?;
    session.release_at_home().await;
    failure_in(&reply).map_or(Ok(None), |cause| Err(cause.into()))
}
