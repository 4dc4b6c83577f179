//! Records of text fields, which are only ever added. All but the latest are in a temporary file.

use std::fs::File;
use std::io;

use haul_os::file::FileExt;

/// Records are written out once they take this much memory. A short list never needs the file.
const BUFFER_SIZE: usize = 1 << 20;
/// Most records are shorter than this, and so take one read.
const FIRST_READ: u64 = 512;
/// A record, and each field in it, starts with its length in this many bytes.
const LENGTH_SIZE: usize = size_of::<u32>();

#[derive(Default)]
pub(super) struct RecordLog {
    file: Option<File>,
    written: u64,
    buffer: Vec<u8>,
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a temporary file has been changed")
}

fn length_at_start(bytes: &[u8]) -> io::Result<usize> {
    bytes.first_chunk().map(|&length| u32::from_le_bytes(length) as usize).ok_or_else(damaged)
}

/// What the length at the start of `bytes` covers, and the bytes after that.
fn split_off(bytes: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let length = length_at_start(bytes)?;
    bytes[LENGTH_SIZE..].split_at_checked(length).ok_or_else(damaged)
}

fn decode(bytes: &[u8]) -> io::Result<Vec<String>> {
    let (mut record, _) = split_off(bytes)?;
    let mut fields = Vec::new();
    while !record.is_empty() {
        let (field, rest) = split_off(record)?;
        fields.push(str::from_utf8(field).map_err(|_| damaged())?.to_owned());
        record = rest;
    }
    Ok(fields)
}

impl RecordLog {
    /// Adds a record, and returns its offset.
    pub(super) fn push<'a>(&mut self, fields: impl Iterator<Item = &'a str> + Clone) -> io::Result<u64> {
        if self.buffer.len() >= BUFFER_SIZE {
            self.write_buffer()?;
        }
        let offset = self.written + self.buffer.len() as u64;
        let length: usize = fields.clone().map(|field| LENGTH_SIZE + field.len()).sum();
        self.buffer.extend(u32::try_from(length).map_err(io::Error::other)?.to_le_bytes());
        for field in fields {
            self.buffer.extend((field.len() as u32).to_le_bytes());
            self.buffer.extend_from_slice(field.as_bytes());
        }
        Ok(offset)
    }

    fn write_buffer(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all_at(&self.buffer, self.written)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub(super) fn read(&self, offset: u64) -> io::Result<Vec<String>> {
        let Some(file) = self.file.as_ref().filter(|_| offset < self.written) else {
            return decode(&self.buffer[(offset - self.written) as usize..]);
        };
        let mut bytes = vec![0; FIRST_READ.min(self.written - offset) as usize];
        file.read_exact_at(&mut bytes, offset)?;
        let length = LENGTH_SIZE + length_at_start(&bytes)?;
        if length > bytes.len() {
            bytes.resize(length, 0);
            file.read_exact_at(&mut bytes, offset)?;
        }
        decode(&bytes)
    }
}
