//! Reads a shard back. It is stricter than a general tar reader, so that no changed byte goes unnoticed.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};
use std::ops::Range;

use haul_core::checksum::{Algorithm, Checksum};
use haul_engine::internals::Hasher;
use serde::Deserialize;

use super::buffer::{READ_SIZE, for_each_piece};
use super::layout::{BLOCK, JSON_FIELD, ShardId, padding};
use crate::error::Result;
use crate::item::StoredItem;
use crate::store::Store;
use crate::stored_picture::{PictureFacts, StoredPicture};

/// No row is larger than a chunk, whose limit is 16 MiB. A larger `json` member is not parsed.
const LARGEST_JSON: u64 = 32 << 20;
const CUT_SHORT: &str = "the shard is cut short";

/// A sample that was read to its end.
#[derive(Clone, Debug)]
pub struct ShardSample {
    /// The name that its `json` gives.
    pub name: Option<String>,
    /// Its picture, if the shard is one of a picture set.
    pub picture: Option<Box<StoredPicture>>,
    /// The size of its file.
    pub size: u64,
    /// The CRC-32 of its file.
    pub crc32: u32,
    /// Its file's checksum, if one was asked for.
    pub checksum: Option<Checksum>,
    /// The CRC-32 of its other members.
    pub metadata_crc32: u32,
    /// Whether the padding of its members is all zeros, as it was written.
    pub has_clean_padding: bool,
    /// Where its members are in the tar, with their headers.
    pub span: Range<u64>,
}

/// What a shard holds.
#[derive(Debug, Default)]
pub struct ShardScan {
    /// The samples, by their lines in the chunk.
    pub samples: BTreeMap<usize, ShardSample>,
    /// Why the shard could not be read to a proper end. The samples are those before that point.
    pub damage: Option<&'static str>,
    /// Whether its first member belongs to these records.
    pub is_own: bool,
}

/// Reads a shard, if it is there. `listed` are the items of its chunk, which only a picture set needs for their keys.
/// `algorithm_of` tells which checksum to take of the file of each line.
pub fn scan(
    store: &Store,
    id: ShardId,
    listed: &[StoredItem],
    algorithm_of: &dyn Fn(usize) -> Option<Algorithm>,
) -> Result<Option<ShardScan>> {
    let Some(file) = store.read(&id.tar_name())? else { return Ok(None) };
    let mut scanner = ShardScanner {
        id,
        group: id.group(),
        lines_by_key: listed.iter().zip(0..).filter_map(|(item, line)| Some((item.key.clone()?, line))).collect(),
        reader: BufReader::with_capacity(READ_SIZE, file.reader),
        offset: 0,
        size: file.size,
        current_line: None,
        current_field: String::new(),
        scan: ShardScan::default(),
    };
    scanner.scan.damage = scanner.read_members(algorithm_of)?;
    // A file without its `json` is the start of a sample that was cut off.
    scanner.scan.samples.retain(|_, sample| sample.name.is_some());
    Ok(Some(scanner.scan))
}

struct ShardScanner {
    id: ShardId,
    group: String,
    /// It is empty unless the shard is one of a picture set.
    lines_by_key: HashMap<String, usize>,
    reader: BufReader<Box<dyn Read + Send>>,
    offset: u64,
    size: u64,
    current_line: Option<usize>,
    /// The field of that line's file.
    current_field: String,
    scan: ShardScan,
}

struct MemberHeader {
    line: usize,
    field: String,
    size: u64,
}

/// A sample's other fields are not parsed, since a list's column may hold any JSON.
#[derive(Deserialize)]
struct NamedSample {
    name: String,
}

impl ShardScanner {
    fn left(&self) -> u64 {
        self.size.saturating_sub(self.offset)
    }

    fn read(&mut self, count: u64, mut take: impl FnMut(&[u8])) -> Result<()> {
        self.offset += count;
        let pieces = for_each_piece((&mut self.reader).take(count), |piece| {
            take(piece);
            Ok(())
        });
        pieces.map(drop)
    }

    fn read_zeros(&mut self, count: usize) -> Result<bool> {
        let mut is_clean = true;
        self.read(count as u64, |piece| is_clean &= piece.iter().all(|&byte| byte == 0))?;
        Ok(is_clean)
    }

    /// Returns the damage that it stopped at, if any.
    fn read_members(&mut self, algorithm_of: &dyn Fn(usize) -> Option<Algorithm>) -> Result<Option<&'static str>> {
        loop {
            if self.left() < BLOCK as u64 {
                return Ok(Some(CUT_SHORT));
            }
            let mut block = Vec::with_capacity(BLOCK);
            self.read(BLOCK as u64, |piece| block.extend_from_slice(piece))?;
            if block.iter().all(|&byte| byte == 0) {
                let is_proper_end = self.left() == BLOCK as u64 && self.read_zeros(BLOCK)?;
                return Ok(if is_proper_end { None } else { Some("the shard does not end as it was written") });
            }
            let Some(header) = self.parse_header(&block) else {
                return Ok(Some("the shard has a header that haul did not write"));
            };
            self.scan.is_own = true;
            if header.size.saturating_add(padding(header.size) as u64) > self.left() {
                self.scan.samples.remove(&header.line);
                return Ok(Some(CUT_SHORT));
            }
            if self.current_line == Some(header.line) {
                self.read_metadata(&header)?;
            } else if self.scan.samples.contains_key(&header.line) {
                return Ok(Some("the shard has a sample twice"));
            } else {
                self.read_file(&header, algorithm_of(header.line))?;
            }
        }
    }

    fn parse_header(&self, block: &[u8]) -> Option<MemberHeader> {
        let mut header = tar::Header::new_old();
        *header.as_mut_bytes() = block.try_into().ok()?;
        header.set_cksum();
        if header.as_bytes() != block || header.groupname_bytes() != Some(self.group.as_bytes()) {
            return None;
        }
        let path = header.path_bytes();
        let (key, field) = std::str::from_utf8(&path).ok()?.split_once('.')?;
        let line = if self.lines_by_key.is_empty() { self.id.line_of(key)? } else { *self.lines_by_key.get(key)? };
        Some(MemberHeader { line, field: field.into(), size: header.size().ok()? })
    }

    /// Reads the first member of a sample.
    fn read_file(&mut self, header: &MemberHeader, algorithm: Option<Algorithm>) -> Result<()> {
        let start = self.offset - BLOCK as u64;
        let mut crc32 = crc32fast::Hasher::new();
        let mut hasher = algorithm.map(Hasher::new);
        self.read(header.size, |piece| {
            crc32.update(piece);
            if let Some(hasher) = &mut hasher {
                hasher.update(piece);
            }
        })?;
        let has_clean_padding = self.read_zeros(padding(header.size))?;
        let sample = ShardSample {
            name: None,
            picture: None,
            size: header.size,
            crc32: crc32.finalize(),
            checksum: hasher.map(|hasher| hasher.checksum()),
            metadata_crc32: 0,
            has_clean_padding,
            span: start..self.offset,
        };
        self.scan.samples.insert(header.line, sample);
        self.current_line = Some(header.line);
        self.current_field.clone_from(&header.field);
        Ok(())
    }

    /// Reads a later member of the current sample.
    fn read_metadata(&mut self, header: &MemberHeader) -> Result<()> {
        let Some(mut sample) = self.scan.samples.remove(&header.line) else { return Ok(()) };
        let mut crc32 = crc32fast::Hasher::new_with_initial(sample.metadata_crc32);
        let mut json = Vec::new();
        self.read(header.size, |piece| {
            crc32.update(piece);
            if header.field == JSON_FIELD && header.size <= LARGEST_JSON {
                json.extend_from_slice(piece);
            }
        })?;
        if let Ok(NamedSample { name }) = serde_json::from_slice(&json) {
            sample.name = Some(name);
        }
        if !self.lines_by_key.is_empty()
            && let Ok(facts) = serde_json::from_slice::<PictureFacts>(&json)
        {
            sample.picture = Some(Box::new(StoredPicture {
                chunk: self.id.number,
                line: header.line,
                offset: sample.span.start + BLOCK as u64,
                extension: self.current_field.clone(),
                facts,
            }));
        }
        sample.metadata_crc32 = crc32.finalize();
        sample.has_clean_padding &= self.read_zeros(padding(header.size))?;
        sample.span.end = self.offset;
        self.scan.samples.insert(header.line, sample);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use haul_testkit::Folder;

    use super::*;
    use crate::item::ItemResult;
    use crate::shard::writer::ShardWriter;
    use crate::store::IfExists;

    const ID: ShardId = ShardId { number: 3, stamp: 7 };

    /// All that a check compares with the records.
    fn summary(folder: &Folder) -> String {
        format!("{:?}", scan(&Store::folder(folder.path()).unwrap(), ID, &[], &|_| None).unwrap().unwrap())
    }

    #[test]
    fn every_changed_byte_and_a_cut_in_every_block_shows() {
        let folder = Folder::new();
        let store = Store::folder(folder.path()).unwrap();
        let mut writer = ShardWriter::create(&store, ID, "test", SystemTime::UNIX_EPOCH).unwrap();
        let item = StoredItem {
            name: "a.jpg".into(),
            columns: vec![("caption".into(), "A cat".into())],
            result: Some(ItemResult::Done(4)),
            ..StoredItem::default()
        };
        writer.add_sample(5, &item, &b"meow"[..]).unwrap();
        let packed = writer.finish().unwrap();
        let metadata_crc32 = packed.metadata_crc32s[&5];
        packed.commit(IfExists::Keep).unwrap();
        let whole = scan(&store, ID, &[], &|_| None).unwrap().unwrap();
        assert_eq!(whole.damage, None);
        assert_eq!(whole.samples[&5].crc32, crc32fast::hash(b"meow"));
        assert_eq!(whole.samples[&5].metadata_crc32, metadata_crc32);

        let expected = summary(&folder);
        let bytes = folder.read(&ID.tar_name());
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            folder.write(&ID.tar_name(), changed);
            assert_ne!(summary(&folder), expected, "byte {at} was changed");
        }
        for at in (0..bytes.len()).step_by(BLOCK / 4) {
            folder.write(&ID.tar_name(), &bytes[..at]);
            assert_ne!(summary(&folder), expected, "the shard was cut at {at}");
        }
    }
}
