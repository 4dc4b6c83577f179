//! Takes a body's bytes out of what has been read from its connection.

use bytes::{Bytes, BytesMut};

/// The most for a chunk's size with its extensions, and for all trailers together. Chosen, not measured.
const LONGEST_LINES: usize = 64 << 10;

/// How much of a body is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Length(u64),
    Chunked(ChunkPart),
    UntilClose,
}

/// What comes next in a chunked body (RFC 9112, section 7.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChunkPart {
    Size,
    Data {
        left: u64,
    },
    EndOfData,
    /// haul has no use for them.
    Trailers {
        skipped: usize,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum BodyStep {
    Piece(Bytes),
    NeedsInput,
    End,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply's chunks are invalid")]
pub(super) struct InvalidChunks;

/// Takes up to `left` bytes of `input`.
fn take(input: &mut BytesMut, left: &mut u64) -> BodyStep {
    if input.is_empty() {
        return BodyStep::NeedsInput;
    }
    let count = (*left).min(input.len() as u64);
    *left -= count;
    BodyStep::Piece(input.split_to(count as usize).freeze())
}

fn take_line(input: &mut BytesMut) -> Result<Option<BytesMut>, InvalidChunks> {
    match input.iter().take(LONGEST_LINES).position(|&byte| byte == b'\n') {
        Some(end) => Ok(Some(input.split_to(end + 1))),
        None if input.len() < LONGEST_LINES => Ok(None),
        None => Err(InvalidChunks),
    }
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|&byte| byte == b';').next()?.trim_ascii();
    u64::from_str_radix(str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_hexdigit))?, 16).ok()
}

impl Framing {
    pub(super) fn chunked() -> Self {
        Self::Chunked(ChunkPart::Size)
    }

    /// Whether all of the body's data has come, so that the connection's end loses nothing (RFC 9112, section 8).
    pub(super) fn has_all_data(self) -> bool {
        matches!(self, Self::Length(0) | Self::Chunked(ChunkPart::Trailers { .. }))
    }

    pub(super) fn step(&mut self, input: &mut BytesMut) -> Result<BodyStep, InvalidChunks> {
        loop {
            let part = match self {
                Self::Length(0) => return Ok(BodyStep::End),
                Self::Length(left) => return Ok(take(input, left)),
                Self::UntilClose => return Ok(take(input, &mut (input.len() as u64))),
                Self::Chunked(ChunkPart::Data { left: 0 }) => ChunkPart::EndOfData,
                Self::Chunked(ChunkPart::Data { left }) => return Ok(take(input, left)),
                Self::Chunked(part) => *part,
            };
            let Some(line) = take_line(input)? else { return Ok(BodyStep::NeedsInput) };
            *self = Self::after_line(part, &line).ok_or(InvalidChunks)?;
        }
    }

    fn after_line(part: ChunkPart, line: &[u8]) -> Option<Self> {
        let is_empty = matches!(line, b"\r\n" | b"\n");
        let next = match part {
            ChunkPart::Size => match chunk_size(line)? {
                0 => ChunkPart::Trailers { skipped: 0 },
                left => ChunkPart::Data { left },
            },
            ChunkPart::EndOfData if is_empty => ChunkPart::Size,
            ChunkPart::Trailers { .. } if is_empty => return Some(Self::Length(0)),
            ChunkPart::Trailers { skipped } if skipped < LONGEST_LINES => {
                ChunkPart::Trailers { skipped: skipped + line.len() }
            }
            ChunkPart::Data { .. } | ChunkPart::EndOfData | ChunkPart::Trailers { .. } => return None,
        };
        Some(Self::Chunked(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The body in `wire` if that comes `at_once` bytes at a time, whether it has ended, and the bytes after it.
    fn read(mut framing: Framing, wire: &str, at_once: usize) -> Result<(String, bool, String), InvalidChunks> {
        let mut reads = wire.as_bytes().chunks(at_once);
        let mut input = BytesMut::new();
        let mut body = Vec::new();
        let has_ended = loop {
            match framing.step(&mut input)? {
                BodyStep::Piece(piece) => body.extend(piece),
                BodyStep::End => break true,
                BodyStep::NeedsInput => match reads.next() {
                    Some(read) => input.extend(read),
                    None => break false,
                },
            }
        };
        input.extend(reads.flatten());
        Ok((String::from_utf8(body).unwrap(), has_ended, String::from_utf8(input.into()).unwrap()))
    }

    #[test]
    fn a_body_is_the_same_however_it_is_cut_and_leaves_what_follows() {
        let chunked = "3;a=b\r\nabc\r\n00A \r\n\r\n23456789\r\n1\n!\n0\r\nTrailer: x\r\n\r\nnext";
        for at_once in 1..=chunked.len() {
            assert_eq!(
                read(Framing::chunked(), chunked, at_once),
                Ok(("abc\r\n23456789!".into(), true, "next".into()))
            );
            assert_eq!(read(Framing::Length(3), "abcnext", at_once), Ok(("abc".into(), true, "next".into())));
        }
    }

    #[test]
    fn a_body_that_is_cut_short_has_not_ended() {
        let wire = "3\r\nabc\r\n0\r\n\r\n";
        assert!((0..wire.len()).all(|end| !read(Framing::chunked(), &wire[..end], 2).unwrap().1));
        assert!(!read(Framing::Length(4), "abc", 2).unwrap().1);
    }

    #[test]
    fn chunks_that_are_not_as_long_as_they_say_or_have_no_end_are_refused() {
        let endless_size = "1".repeat(LONGEST_LINES);
        let endless_trailers = format!("0\r\n{}", "a: b\r\n".repeat(LONGEST_LINES));
        let too_large = "10000000000000000\r\n";
        for wire in ["2\r\nabc\r\n", "\r\n", "+2\r\nab", "x\r\n", too_large, &endless_size, &endless_trailers] {
            assert_eq!(read(Framing::chunked(), wire, 4096), Err(InvalidChunks));
        }
    }
}
