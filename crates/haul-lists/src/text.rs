//! A list's text, by lines or by bytes, which can tell when a slow pipe has nothing more for now.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::str::FromStr;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::bytes::Bytes;
use crate::error::{LONGEST_ROW, Problem, Result};
use crate::worker::Worker;

const CHUNK: usize = 64 << 10;
/// A pipe that is quiet for this long is not waited for before what it has given is used.
const PATIENCE: Duration = Duration::from_millis(200);

/// How a list's text is encoded. A byte-order mark overrides it.
#[derive(Clone, Copy, Debug)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> std::result::Result<Self, &'static str> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("use a name such as utf-8, windows-1252, utf-16le or shift_jis")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) text: String,
}

/// UTF-8 text, in which undecodable bytes have become U+FFFD.
#[derive(Default)]
pub(crate) struct Text {
    chunks: Option<Worker<Vec<u8>>>,
    may_stall: bool,
    chunk: Vec<u8>,
    at: usize,
    /// What went wrong after `chunk`.
    broken: Option<Problem>,
    /// Lines that were read and put back.
    unread: VecDeque<Line>,
    lines_read: u64,
    ended_in_cr: bool,
}

impl Text {
    pub(crate) fn decode(bytes: Bytes, encoding: Encoding) -> Result<Self> {
        let may_stall = bytes.may_stall;
        let chunks = Worker::start(move |outlet| {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Some(encoding.0)).bom_override(true).strip_bom(true);
            let mut text = decoder.build_with_buffer(bytes.into_stream(), vec![0; CHUNK])?;
            let mut buffer = vec![0; CHUNK];
            loop {
                match text.read(&mut buffer)? {
                    0 => return Ok(()),
                    count => outlet.send(buffer[..count].to_vec())?,
                }
            }
        })?;
        Ok(Self { chunks: Some(chunks), may_stall, ..Self::default() })
    }

    pub(crate) fn of_lines(lines: &[Line]) -> Self {
        Self { unread: lines.iter().cloned().collect(), ..Self::default() }
    }

    /// The bytes that are at hand, and none only at the end. They do not include lines that were put back.
    pub(crate) fn fill(&mut self) -> Result<&[u8]> {
        if self.at == self.chunk.len() {
            if let Some(problem) = self.broken.clone() {
                return Err(problem);
            }
            (self.chunk, self.at) = (self.chunks.as_mut().and_then(Worker::next).transpose()?.unwrap_or_default(), 0);
        }
        Ok(&self.chunk[self.at..])
    }

    /// The text's start without spaces before it: 64 KiB, or what a slow pipe has. Nothing is used up.
    pub(crate) fn opening(&mut self) -> &[u8] {
        while let Some(chunks) = self.chunks.as_mut().filter(|_| self.chunk.len() < CHUNK && self.broken.is_none()) {
            if self.may_stall && self.chunk.trim_ascii_start().contains(&b'\n') && chunks.is_stalled(PATIENCE) {
                break;
            }
            match chunks.next() {
                Some(Ok(more)) => self.chunk.extend(more),
                Some(Err(problem)) => self.broken = Some(problem),
                None => break,
            }
        }
        self.chunk.trim_ascii_start()
    }

    /// Whether the next line would have to be waited for.
    pub(crate) fn is_stalled(&mut self) -> bool {
        let rest = &self.chunk[self.at..];
        let rest = if self.ended_in_cr { rest.strip_prefix(b"\n").unwrap_or(rest) } else { rest };
        self.may_stall
            && self.unread.is_empty()
            && memchr::memchr2(b'\n', b'\r', rest).is_none()
            && self.chunks.as_mut().is_some_and(|chunks| chunks.is_stalled(PATIENCE))
    }

    /// The next line, which may end in LF, CRLF or CR.
    pub(crate) fn next_line(&mut self) -> Result<Option<Line>> {
        if let Some(line) = self.unread.pop_front() {
            return Ok(Some(line));
        }
        if std::mem::take(&mut self.ended_in_cr) && self.fill()?.first() == Some(&b'\n') {
            self.at += 1;
        }
        let (number, mut line) = (self.lines_read + 1, Vec::new());
        loop {
            let rest = self.fill()?;
            if rest.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr3(b'\n', b'\r', 0, rest);
            let (taken, ending) = (&rest[..end.unwrap_or(rest.len())], end.map(|end| rest[end]));
            line.extend_from_slice(taken);
            let is_over = ending.is_some() || rest.is_empty();
            self.at += taken.len() + usize::from(ending.is_some());
            if ending == Some(0) {
                return Err(Problem::at(
                    number,
                    "this is binary data, not text; if it is UTF-16, pass --encoding utf-16le",
                ));
            }
            if line.len() > LONGEST_ROW {
                return Err(Problem::too_long(number));
            }
            if is_over {
                (self.lines_read, self.ended_in_cr) = (number, ending == Some(b'\r'));
                return Ok(Some(Line {
                    number,
                    text: String::from_utf8(line).map_err(|error| Problem::at(number, error.to_string()))?,
                }));
            }
        }
    }

    /// Has `problem` come again, after any lines that are put back.
    pub(crate) fn fail_with(&mut self, problem: Problem) {
        (self.at, self.broken) = (self.chunk.len(), Some(problem));
    }

    pub(crate) fn may_stall(&self) -> bool {
        self.may_stall
    }

    pub(crate) fn put_back(&mut self, lines: impl IntoIterator<Item = Line, IntoIter: DoubleEndedIterator>) {
        lines.into_iter().rev().for_each(|line| self.unread.push_front(line));
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill().map_err(|problem| io::Error::other(problem.message))
    }

    fn consume(&mut self, count: usize) {
        self.at += count;
    }
}
