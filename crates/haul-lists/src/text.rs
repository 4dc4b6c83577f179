//! A list's text, by lines or by bytes, which can tell when a slow pipe has nothing more for now.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::str::FromStr;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use haul_core::text::NUL_SYMBOL;

use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, Result, kept_start};
use crate::input::PeekedInput;
use crate::parser_thread::ParserThread;

/// What is decoded at a time, and how much of the start tells the format: a pipe's buffer on Linux.
const BLOCK_SIZE: usize = 64 << 10;
/// After a pipe has been quiet for this long, the lines that it has given are used without waiting for more. Chosen,
/// not measured.
const STALL_TIMEOUT: Duration = Duration::from_millis(200);

/// A line that starts with a NUL among this many shows UTF-16 or a picture. Further down, it fails at most its row.
const BINARY_SEARCH_LINES: u64 = 3;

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
pub(crate) struct TextLine {
    pub(crate) number: u64,
    pub(crate) text: String,
    /// Set if the line is over the limit. `text` is then only its start.
    pub(crate) overlong: Option<OverlongLine>,
}

/// What is known of the whole of a line that was not kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OverlongLine {
    pub(crate) length: usize,
    /// If so, it opens or closes a quoted cell of several lines.
    pub(crate) has_odd_quotes: bool,
}

/// UTF-8 text, in which undecodable bytes have become U+FFFD.
#[derive(Default)]
pub(crate) struct TextReader {
    blocks: Option<ParserThread<Vec<u8>>>,
    may_stall: bool,
    block: Vec<u8>,
    /// How much of `block` has been consumed.
    at: usize,
    /// What went wrong after `block`.
    error: Option<ListProblem>,
    /// Lines that were read and put back.
    unread: VecDeque<TextLine>,
    lines_read: u64,
    /// Whether the last line ended in CR, so that an LF after it belongs to that line.
    ended_in_cr: bool,
}

impl TextReader {
    pub(crate) fn decode(input: PeekedInput, encoding: Encoding) -> Result<Self> {
        let may_stall = input.may_stall;
        let blocks = ParserThread::start(move |output| {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Some(encoding.0)).bom_override(true).strip_bom(true);
            let mut text = decoder.build_with_buffer(input.into_stream(), vec![0; BLOCK_SIZE])?;
            let mut buffer = vec![0; BLOCK_SIZE];
            loop {
                match text.read(&mut buffer)? {
                    0 => return Ok(()),
                    count => output.send(buffer[..count].to_vec())?,
                }
            }
        })?;
        Ok(Self { blocks: Some(blocks), may_stall, ..Self::default() })
    }

    pub(crate) fn of_lines(lines: &[TextLine]) -> Self {
        Self { unread: lines.iter().cloned().collect(), ..Self::default() }
    }

    /// The bytes that are at hand, and none only at the end. They do not include lines that were put back.
    pub(crate) fn fill(&mut self) -> Result<&[u8]> {
        if self.at == self.block.len() {
            if let Some(problem) = self.error.clone() {
                return Err(problem);
            }
            self.block = self.blocks.as_mut().and_then(ParserThread::next).transpose()?.unwrap_or_default();
            self.at = 0;
        }
        Ok(&self.block[self.at..])
    }

    /// The text's start without spaces before it: 64 KiB, or what a slow pipe has. Nothing is used up.
    pub(crate) fn peek_start(&mut self) -> &[u8] {
        self.peek(BLOCK_SIZE)
    }

    /// The same, with `length` bytes.
    pub(crate) fn peek(&mut self, length: usize) -> &[u8] {
        while self.block.len() < length && self.error.is_none() {
            let Some(blocks) = &mut self.blocks else { break };
            let has_line = || memchr::memchr(b'\n', self.block.trim_ascii_start()).is_some();
            if self.may_stall && has_line() && blocks.is_stalled(STALL_TIMEOUT) {
                break;
            }
            match blocks.next() {
                Some(Ok(more)) => self.block.extend(more),
                Some(Err(problem)) => self.error = Some(problem),
                None => break,
            }
        }
        self.block.trim_ascii_start()
    }

    /// Whether the next line would have to be waited for.
    pub(crate) fn is_stalled(&mut self) -> bool {
        let rest = &self.block[self.at..];
        let rest = if self.ended_in_cr { rest.strip_prefix(b"\n").unwrap_or(rest) } else { rest };
        self.may_stall
            && self.unread.is_empty()
            && memchr::memchr2(b'\n', b'\r', rest).is_none()
            && self.blocks.as_mut().is_some_and(|blocks| blocks.is_stalled(STALL_TIMEOUT))
    }

    /// The next line, which may end in LF, CRLF or CR.
    pub(crate) fn next_line(&mut self) -> Result<Option<TextLine>> {
        if let Some(line) = self.unread.pop_front() {
            return Ok(Some(line));
        }
        if std::mem::take(&mut self.ended_in_cr) && self.fill()?.first() == Some(&b'\n') {
            self.at += 1;
        }
        let number = self.lines_read + 1;
        let mut line = Vec::new();
        // Past the limit, bytes are only counted.
        let mut skipped_bytes = 0;
        let mut skipped_quotes = 0;
        let terminator = loop {
            let rest = self.fill()?;
            if rest.is_empty() {
                if line.is_empty() {
                    return Ok(None);
                }
                break None;
            }
            let length = memchr::memchr3(b'\n', b'\r', 0, rest).unwrap_or(rest.len());
            let terminator = rest.get(length).copied();
            if line.len() <= LONGEST_ROW {
                line.extend_from_slice(&rest[..length]);
            } else {
                skipped_bytes += length;
                skipped_quotes += count_quotes(&rest[..length]);
            }
            self.at += length + usize::from(terminator.is_some());
            if terminator == Some(0) {
                if number == 1 || (number <= BINARY_SEARCH_LINES && line.is_empty()) {
                    let message = "it has NUL bytes, so it is binary data; if it is UTF-16, pass --encoding utf-16le";
                    return Err(ListProblem::at(number, message));
                }
                if line.len() <= LONGEST_ROW {
                    line.extend_from_slice(NUL_SYMBOL.encode_utf8(&mut [0; 4]).as_bytes());
                } else {
                    // So that a file that ends in nothing but zeros is not read a byte at a time.
                    let zeros = self.block[self.at..].iter().take_while(|&&byte| byte == 0).count();
                    self.at += zeros;
                    skipped_bytes += zeros + 1;
                }
            }
            if skipped_bytes > LONGEST_SKIPPED_ROW {
                return Err(ListProblem::endless_row(number));
            }
            if terminator.is_some_and(|byte| byte != 0) {
                break terminator;
            }
        };
        self.lines_read = number;
        self.ended_in_cr = terminator == Some(b'\r');
        if line.len() > LONGEST_ROW {
            let has_odd_quotes = !(count_quotes(&line) + skipped_quotes).is_multiple_of(2);
            let overlong = Some(OverlongLine { length: line.len() + skipped_bytes, has_odd_quotes });
            return Ok(Some(TextLine { number, text: kept_start(&line), overlong }));
        }
        let text = String::from_utf8(line).map_err(|error| ListProblem::at(number, error.to_string()))?;
        Ok(Some(TextLine { number, text, overlong: None }))
    }

    /// Has `problem` come again, after any lines that are put back.
    pub(crate) fn fail_with(&mut self, problem: ListProblem) {
        self.at = self.block.len();
        self.error = Some(problem);
    }

    pub(crate) fn may_stall(&self) -> bool {
        self.may_stall
    }

    pub(crate) fn put_back(&mut self, lines: impl IntoIterator<Item = TextLine, IntoIter: DoubleEndedIterator>) {
        for line in lines.into_iter().rev() {
            self.unread.push_front(line);
        }
    }
}

impl TextLine {
    /// Its length in the list, however much of it was kept.
    pub(crate) fn length(&self) -> usize {
        self.overlong.map_or(self.text.len(), |overlong| overlong.length)
    }
}

pub(crate) fn count_quotes(text: &[u8]) -> usize {
    memchr::memchr_iter(b'"', text).count()
}

impl Read for TextReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for TextReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill().map_err(|problem| io::Error::other(problem.message))
    }

    fn consume(&mut self, count: usize) {
        self.at += count;
    }
}
