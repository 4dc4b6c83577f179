//! The packets of SFTP version 3 that a download needs (draft-ietf-secsh-filexfer-02), and OpenSSH's `limits`.

use bytes::{Buf, BufMut, Bytes};
use haul_core::cause::{Cause, CauseKind};
use haul_core::text::excerpt;

const VERSION: u32 = 3;
/// The id under which the server's version is awaited. That packet alone has none.
pub(super) const VERSION_ID: u32 = 0;
/// OpenSSH sends no more than 256 KiB, and some servers put a whole folder in one packet.
const LONGEST_PACKET: usize = 4 << 20;
/// What the reply to a read may have beside its data: room for a refusal that quotes a path.
const READ_REPLY_SLACK: usize = 4 << 10;
const LIMITS_EXTENSION: &[u8] = b"limits@openssh.com";
const OPEN_FOR_READING: u32 = 1;

/// The types of packet (section 3).
mod kind {
    pub(super) const INIT: u8 = 1;
    pub(super) const VERSION: u8 = 2;
    pub(super) const OPEN: u8 = 3;
    pub(super) const CLOSE: u8 = 4;
    pub(super) const READ: u8 = 5;
    pub(super) const FSTAT: u8 = 8;
    pub(super) const OPENDIR: u8 = 11;
    pub(super) const READDIR: u8 = 12;
    pub(super) const STAT: u8 = 17;
    pub(super) const STATUS: u8 = 101;
    pub(super) const HANDLE: u8 = 102;
    pub(super) const DATA: u8 = 103;
    pub(super) const NAME: u8 = 104;
    pub(super) const ATTRS: u8 = 105;
    pub(super) const EXTENDED: u8 = 200;
    pub(super) const EXTENDED_REPLY: u8 = 201;
}

/// The flags that say which attributes follow (section 5).
mod has {
    pub(super) const SIZE: u32 = 1;
    pub(super) const OWNER: u32 = 2;
    pub(super) const PERMISSIONS: u32 = 4;
    pub(super) const TIMES: u32 = 8;
    pub(super) const EXTENSIONS: u32 = 1 << 31;
}

/// The codes of a status (section 7).
mod code {
    pub(super) const EOF: u32 = 1;
    pub(super) const NO_SUCH_FILE: u32 = 2;
    pub(super) const PERMISSION_DENIED: u32 = 3;
    pub(super) const BAD_MESSAGE: u32 = 5;
    pub(super) const OP_UNSUPPORTED: u32 = 8;
    /// From version 4, which some servers use with version 3 too.
    pub(super) const NO_SUCH_PATH: u32 = 10;
}

/// The bits of POSIX's `st_mode` that give a file's type.
mod mode {
    pub(super) const TYPE_MASK: u32 = 0o170_000;
    pub(super) const FOLDER: u32 = 0o040_000;
    pub(super) const FILE: u32 = 0o100_000;
    pub(super) const LINK: u32 = 0o120_000;
}

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Init,
    Limits,
    Stat { path: &'a [u8] },
    Open { path: &'a [u8] },
    OpenFolder { path: &'a [u8] },
    Read { handle: &'a [u8], offset: u64, length: u32 },
    ReadFolder { handle: &'a [u8] },
    StatHandle { handle: &'a [u8] },
    Close { handle: &'a [u8] },
}

impl Request<'_> {
    /// How long its reply may be. Thousands of reads are in flight, and their replies wait in memory for their turn.
    pub(super) fn longest_reply(self) -> usize {
        match self {
            Self::Read { length, .. } => length as usize + READ_REPLY_SLACK,
            _ => LONGEST_PACKET,
        }
    }

    pub(super) fn encode(self, id: u32) -> Vec<u8> {
        let (kind, first_field) = match self {
            Self::Init => (kind::INIT, None),
            Self::Limits => (kind::EXTENDED, Some(LIMITS_EXTENSION)),
            Self::Stat { path } => (kind::STAT, Some(path)),
            Self::Open { path } => (kind::OPEN, Some(path)),
            Self::OpenFolder { path } => (kind::OPENDIR, Some(path)),
            Self::Read { handle, .. } => (kind::READ, Some(handle)),
            Self::ReadFolder { handle } => (kind::READDIR, Some(handle)),
            Self::StatHandle { handle } => (kind::FSTAT, Some(handle)),
            Self::Close { handle } => (kind::CLOSE, Some(handle)),
        };
        let mut body = vec![kind];
        body.put_u32(if kind == kind::INIT { VERSION } else { id });
        if let Some(field) = first_field {
            body.put_u32(field.len() as u32);
            body.put_slice(field);
        }
        match self {
            Self::Open { .. } => {
                body.put_u32(OPEN_FOR_READING);
                // No attributes follow.
                body.put_u32(0);
            }
            Self::Read { offset, length, .. } => {
                body.put_u64(offset);
                body.put_u32(length);
            }
            _ => {}
        }
        [&(body.len() as u32).to_be_bytes()[..], &body].concat()
    }
}

/// What a server answers. `H` is what stands for an open file or folder.
pub(super) enum Reply<H> {
    Version {
        has_limits: bool,
    },
    Limits(Limits),
    Handle(H),
    Data(Bytes),
    Names(Vec<(Bytes, Attributes)>),
    Attributes(Attributes),
    /// The file or folder has no more to read.
    End,
    Refused(Cause),
}

impl<H> Reply<H> {
    /// Why this reply, which is not the kind that was hoped for, fails its request.
    pub(super) fn into_cause(self) -> Cause {
        match self {
            Self::Refused(cause) => cause,
            _ => Cause::new(CauseKind::BadReply, "the server's SFTP reply does not fit the request"),
        }
    }
}

/// What a server says that it can do. None stands for no known limit.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) read_length: Option<u64>,
    pub(super) open_handles: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileType {
    File,
    Folder,
    Link,
    Special,
}

/// A server may leave any of these out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Attributes {
    pub(super) size: Option<u64>,
    pub(super) file_type: Option<FileType>,
    /// In seconds since 1970.
    pub(super) modified: Option<u64>,
}

/// Cuts a stream of bytes into packets.
#[derive(Default)]
pub(super) struct Framer {
    length: Vec<u8>,
    body: Vec<u8>,
}

impl Framer {
    /// Takes bytes from `input` until a packet is whole, and returns that without its length.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Bytes>, Cause> {
        fill(&mut self.length, size_of::<u32>(), input);
        let Ok(length) = <[u8; 4]>::try_from(self.length.as_slice()) else { return Ok(None) };
        let length = u32::from_be_bytes(length) as usize;
        if length > LONGEST_PACKET {
            let text = server_words(&[self.length.as_slice(), *input].concat());
            let message = format!("the server sends something other than SFTP, as a login script may: {text}");
            return Err(Cause::new(CauseKind::BadReply, message));
        }
        self.body.reserve_exact(length - self.body.len());
        fill(&mut self.body, length, input);
        if self.body.len() < length {
            return Ok(None);
        }
        self.length.clear();
        Ok(Some(std::mem::take(&mut self.body).into()))
    }
}

fn fill(buffer: &mut Vec<u8>, length: usize, input: &mut &[u8]) {
    let (taken, rest) = input.split_at((length - buffer.len()).min(input.len()));
    buffer.extend_from_slice(taken);
    *input = rest;
}

/// A server's text, fit for a message of one line.
pub(super) fn server_words(text: &[u8]) -> String {
    excerpt(String::from_utf8_lossy(text).trim())
}

/// The id and the meaning of a packet, unless it is malformed. `own` makes the owner of a handle.
pub(super) fn decode<H>(mut packet: Bytes, own: impl FnOnce(Bytes) -> H) -> Option<(u32, Reply<H>)> {
    let packet = &mut packet;
    let kind = packet.try_get_u8().ok()?;
    let id = packet.try_get_u32().ok()?;
    let reply = match kind {
        kind::VERSION => {
            let has_limits = std::iter::from_fn(|| string(packet)).any(|name| name == LIMITS_EXTENSION);
            return Some((VERSION_ID, Reply::Version { has_limits }));
        }
        kind::STATUS => status(packet)?,
        kind::HANDLE => Reply::Handle(own(string(packet)?)),
        kind::DATA => Reply::Data(string(packet)?),
        kind::NAME => {
            let count = packet.try_get_u32().ok()?;
            Reply::Names((0..count).map(|_| name(packet)).collect::<Option<_>>()?)
        }
        kind::ATTRS => Reply::Attributes(attributes(packet)?),
        kind::EXTENDED_REPLY => Reply::Limits(limits(packet)?),
        _ => return None,
    };
    Some((id, reply))
}

fn string(packet: &mut Bytes) -> Option<Bytes> {
    let length = packet.try_get_u32().ok()? as usize;
    (length <= packet.len()).then(|| packet.split_to(length))
}

fn status<H>(packet: &mut Bytes) -> Option<Reply<H>> {
    let code = packet.try_get_u32().ok()?;
    let kind = match code {
        code::EOF => return Some(Reply::End),
        code::NO_SUCH_FILE | code::NO_SUCH_PATH => CauseKind::NotFound,
        // OpenSSH calls a name that is too long a bad message.
        code::PERMISSION_DENIED | code::BAD_MESSAGE | code::OP_UNSUPPORTED => CauseKind::Denied,
        _ => CauseKind::ServerFault,
    };
    let words = string(packet).map(|words| server_words(&words)).filter(|words| !words.is_empty());
    let words = words.unwrap_or_else(|| kind.to_string());
    Some(Reply::Refused(Cause::new(kind, format!("{words} (SFTP status {code})"))))
}

fn name(packet: &mut Bytes) -> Option<(Bytes, Attributes)> {
    let name = string(packet)?;
    let _line_for_people = string(packet)?;
    Some((name, attributes(packet)?))
}

fn attributes(packet: &mut Bytes) -> Option<Attributes> {
    let flags = packet.try_get_u32().ok()?;
    let mut attributes = Attributes::default();
    if flags & has::SIZE != 0 {
        attributes.size = Some(packet.try_get_u64().ok()?);
    }
    if flags & has::OWNER != 0 {
        let _user_and_group = packet.try_get_u64().ok()?;
    }
    if flags & has::PERMISSIONS != 0 {
        attributes.file_type = match packet.try_get_u32().ok()? & mode::TYPE_MASK {
            0 => None,
            mode::FILE => Some(FileType::File),
            mode::FOLDER => Some(FileType::Folder),
            mode::LINK => Some(FileType::Link),
            _ => Some(FileType::Special),
        };
    }
    if flags & has::TIMES != 0 {
        let _accessed = packet.try_get_u32().ok()?;
        attributes.modified = Some(packet.try_get_u32().ok()?.into());
    }
    if flags & has::EXTENSIONS != 0 {
        for _ in 0..packet.try_get_u32().ok()? {
            let _name_and_value = (string(packet)?, string(packet)?);
        }
    }
    Some(attributes)
}

/// OpenSSH's PROTOCOL, section 4.8.
fn limits(packet: &mut Bytes) -> Option<Limits> {
    let _packet_length = packet.try_get_u64().ok()?;
    let read_length = packet.try_get_u64().ok()?;
    let _write_length = packet.try_get_u64().ok()?;
    let open_handles = packet.try_get_u64().ok()?;
    let stated = |limit: u64| (limit > 0).then_some(limit);
    Some(Limits { read_length: stated(read_length), open_handles: stated(open_handles) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A listing of one link, whose name is Latin-1 and which has every kind of attribute.
    const NAMES: &[u8] = b"\x68\0\0\0\x07\0\0\0\x01\0\0\0\x04caf\xe9\0\0\0\x01l\x80\0\0\x0f\0\0\0\0\0\0\0\x05\
        \0\0\0\x01\0\0\0\x02\0\0\xa1\xff\0\0\0\x03\0\0\0\x04\0\0\0\x01\0\0\0\x01k\0\0\0\x01v";

    #[test]
    fn a_name_keeps_its_bytes() {
        let Some((7, Reply::Names(names))) = decode(NAMES.into(), drop) else { panic!("these are no names") };
        let link = Attributes { size: Some(5), file_type: Some(FileType::Link), modified: Some(4) };
        assert_eq!(names, [(Bytes::from_static(b"caf\xe9"), link)]);
    }

    #[test]
    fn a_packet_that_is_cut_anywhere_is_malformed() {
        for length in 0..NAMES.len() {
            assert!(decode(NAMES[..length].into(), drop).is_none(), "{length}");
        }
    }

    #[test]
    fn packets_are_found_however_the_stream_is_cut() {
        let stream = b"\0\0\0\x03one\0\0\0\x05three";
        for size in 1..=stream.len() {
            let mut framer = Framer::default();
            let mut packets = Vec::new();
            for mut piece in stream.chunks(size) {
                packets.extend(std::iter::from_fn(|| framer.next(&mut piece).unwrap()));
            }
            assert_eq!(packets, ["one", "three"]);
        }
    }

    #[test]
    fn text_in_place_of_a_packet_is_quoted() {
        let cause = Framer::default().next(&mut &b"Welcome\x1b home\r\n"[..]).unwrap_err();
        assert!(cause.to_string().ends_with("as a login script may: Welcome\\u{1b} home"), "{cause}");
    }
}
