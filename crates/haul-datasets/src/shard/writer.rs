//! Writes a shard, one sample after another.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::time::SystemTime;

use super::buffer::{READ_SIZE, for_each_piece};
use super::layout::{BLOCK, CAPTION_FIELD, END_MARKER, JSON_FIELD, ShardId, file_field, padding};
use crate::error::{Error, Result};
use crate::item::StoredItem;
use crate::store::{IfExists, NewFile, Store, Written};

/// Small members are gathered into writes of this size. Chosen, not measured.
const WRITE_SIZE: usize = 256 << 10;
/// Read-only for everyone, as WebDataset's own writer has it.
const MEMBER_MODE: u32 = 0o444;

/// A shard that is being written. Nothing shows under its name until it is finished and committed.
pub struct ShardWriter {
    pub(super) store: Store,
    pub(super) owner: String,
    pub(super) id: ShardId,
    /// What the headers of all members share.
    header: tar::Header,
    uniform_extension: Option<String>,
    file: NewFile,
    buffer: Vec<u8>,
    /// The bytes so far, with those in `buffer`.
    size: u64,
    has_samples: bool,
    metadata_crc32s: BTreeMap<usize, u32>,
}

/// A shard that has all of its samples.
pub struct PackedShard {
    file: NewFile,
    /// Whether it has any.
    pub has_samples: bool,
    /// The [`StoredItem::metadata_crc32`] of each sample that was added, by its line.
    pub metadata_crc32s: BTreeMap<usize, u32>,
}

impl ShardWriter {
    /// Starts a shard whose members have the date `time`. `owner` is what to [sweep](Store::sweep) for after a crash.
    pub fn create(store: &Store, id: ShardId, owner: &str, time: SystemTime) -> Result<Self> {
        let mut header = tar::Header::new_ustar();
        header.set_mode(MEMBER_MODE);
        header.set_mtime(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs());
        header.set_uid(0);
        header.set_gid(0);
        header.set_groupname(&id.group()).map_err(Error::from_io)?;
        Ok(Self {
            store: store.clone(),
            owner: owner.into(),
            id,
            header,
            uniform_extension: None,
            file: store.create(&id.tar_name(), owner)?,
            buffer: Vec::new(),
            size: 0,
            has_samples: false,
            metadata_crc32s: BTreeMap::new(),
        })
    }

    /// Gives all samples the same fields, as Hugging Face's loader requires: each file goes under `extension`, and a
    /// row without a caption gets an empty one.
    pub fn make_uniform(&mut self, extension: &str) {
        self.uniform_extension = Some(extension.into());
    }

    /// Copies whole samples from the shard that this one is to replace. `spans` say where they are in it.
    pub fn copy_samples(&mut self, mut spans: Vec<Range<u64>>) -> Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        self.has_samples = true;
        let name = self.id.tar_name();
        let changed = || Error::Damaged(format!("{name} changed while it was being repaired"));
        let mut old = BufReader::with_capacity(READ_SIZE, self.store.read(&name)?.ok_or_else(changed)?.reader);
        let mut offset = 0;
        spans.sort_by_key(|span| span.start);
        for span in spans {
            offset += for_each_piece((&mut old).take(span.start - offset), |_| Ok(()))?;
            offset += for_each_piece((&mut old).take(span.end - span.start), |piece| self.write(piece))?;
            if offset != span.end {
                return Err(changed());
            }
        }
        Ok(())
    }

    /// Where the bytes of the next sample's file will start.
    pub(super) fn next_file_offset(&self) -> u64 {
        self.size + BLOCK as u64
    }

    /// Adds the members of a done item side by side, its file first.
    pub(super) fn add_sample(&mut self, line: usize, item: &StoredItem, file: impl BufRead) -> Result<()> {
        self.has_samples = true;
        let key = self.id.key_of(line, item);
        let picture_extension = item.picture.as_ref().map(|picture| picture.extension.as_str());
        let field = file_field(&item.name, self.uniform_extension.as_deref().or(picture_extension));
        self.add_member(&format!("{key}.{field}"), item.size().unwrap_or_default(), file)?;

        let mut crc32 = crc32fast::Hasher::new();
        let json = self.id.describe(line, item);
        crc32.update(&json);
        self.add_member(&format!("{key}.{JSON_FIELD}"), json.len() as u64, &json[..])?;
        if let Some(caption) = self.caption(item)
            && field != CAPTION_FIELD
        {
            crc32.update(caption.as_bytes());
            self.add_member(&format!("{key}.{CAPTION_FIELD}"), caption.len() as u64, caption.as_bytes())?;
        }
        self.metadata_crc32s.insert(line, crc32.finalize());
        Ok(())
    }

    /// What goes into a sample's `txt`, if it has one.
    fn caption<'a>(&self, item: &'a StoredItem) -> Option<&'a str> {
        if item.picture.is_some() || item.caption_column.is_some() {
            return Some(item.caption().unwrap_or_default());
        }
        let column = item.columns.iter().find(|(heading, _)| heading.eq_ignore_ascii_case("caption"));
        column.map(|(_, cell)| cell.as_str()).or(self.uniform_extension.is_some().then_some(""))
    }

    fn add_member(&mut self, name: &str, size: u64, bytes: impl BufRead) -> Result<()> {
        let mut header = self.header.clone();
        header.set_path(name).map_err(Error::from_io)?;
        header.set_size(size);
        header.set_cksum();
        self.write(header.as_bytes())?;
        for_each_piece(bytes, |piece| self.write(piece))?;
        self.write(&END_MARKER[..padding(size)])
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        if self.buffer.len() + bytes.len() > WRITE_SIZE {
            self.file.append(&self.buffer)?;
            self.buffer.clear();
        }
        if bytes.len() >= WRITE_SIZE {
            return self.file.append(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Ends the shard.
    pub fn finish(mut self) -> Result<PackedShard> {
        self.buffer.extend_from_slice(&END_MARKER);
        self.file.append(&self.buffer)?;
        Ok(PackedShard { file: self.file, has_samples: self.has_samples, metadata_crc32s: self.metadata_crc32s })
    }
}

impl PackedShard {
    /// Makes the shard appear under its name.
    pub fn commit(self, if_exists: IfExists) -> Result<Written> {
        self.file.commit(if_exists)
    }
}
