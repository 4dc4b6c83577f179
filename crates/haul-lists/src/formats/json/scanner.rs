//! Finds the end of one JSON value by counting brackets and quotes. It does not check the value.

use crate::error::LONGEST_ROW;

#[derive(Default)]
pub(super) struct ValueScanner {
    /// Whether a line's end is also the value's.
    ends_with_line: bool,
    /// The bytes taken so far.
    pub(super) length: usize,
    /// The line breaks among them.
    pub(super) lines: u64,
    depth: usize,
    /// Where the string that is open starts.
    pub(super) open_string: Option<usize>,
    is_escaped: bool,
    /// Where there is an `N` outside a string, which may start `NaN`.
    pub(super) nan_offsets: Vec<usize>,
}

impl ValueScanner {
    pub(super) fn new(ends_with_line: bool) -> Self {
        Self { ends_with_line, ..Self::default() }
    }

    /// Takes bytes up to the value's end, and says whether that is among them.
    pub(super) fn scan(&mut self, mut bytes: &[u8]) -> bool {
        loop {
            if self.open_string.is_some() && !self.is_escaped {
                let plain = memchr::memchr3(b'"', b'\\', b'\n', bytes).unwrap_or(bytes.len());
                self.length += plain;
                bytes = &bytes[plain..];
            }
            let Some((&byte, rest)) = bytes.split_first() else { return false };
            if self.ends_before(byte) || self.take(byte) {
                return true;
            }
            bytes = rest;
        }
    }

    fn is_at_top_level(&self) -> bool {
        self.depth == 0 && self.open_string.is_none()
    }

    /// Whether `byte` is no part of the value, as after a number or a word.
    fn ends_before(&self, byte: u8) -> bool {
        (self.ends_with_line && byte == b'\n')
            || (self.is_at_top_level() && self.length > 0 && (byte.is_ascii_whitespace() || b",]}".contains(&byte)))
    }

    /// Takes a byte, and says whether it closes the value.
    fn take(&mut self, byte: u8) -> bool {
        let in_string = self.open_string.is_some();
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if in_string => self.is_escaped = true,
            b'"' if in_string => self.open_string = None,
            b'"' => self.open_string = Some(self.length),
            _ if in_string => {}
            b'N' if self.length < LONGEST_ROW => self.nan_offsets.push(self.length),
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.length += 1;
        self.lines += u64::from(byte == b'\n');
        self.is_at_top_level() && b"\"]}".contains(&byte)
    }
}
