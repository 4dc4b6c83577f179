//! What a reply says that its body is. Servers often get this wrong, so it never outweighs the bytes.

use std::sync::Arc;

/// A form of compression that haul can undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// RFC 1952.
    Gzip,
    /// RFC 1950, or as some servers have it, RFC 1951.
    Deflate,
    /// RFC 7932.
    Brotli,
    /// RFC 8878.
    Zstd,
}

impl Coding {
    /// Whether `start` begins with the coding's magic number. Deflate and Brotli have none.
    pub fn has_magic(self, start: &[u8]) -> bool {
        match self {
            Self::Gzip => start.starts_with(b"\x1f\x8b\x08"),
            // A frame of data, or one that is to be skipped.
            Self::Zstd => matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]),
            Self::Deflate | Self::Brotli => false,
        }
    }
}

/// The media types that bear on what is done with a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MediaType {
    /// A web page.
    Html,
    /// A compressed file.
    Compressed(Coding),
    /// Any other type, or none.
    #[default]
    Other,
}

/// A body's type and compression, by its reply's word. Codings are in the order in which they were applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BodyLabel {
    /// The body's type.
    pub media_type: MediaType,
    /// That type as the server wrote it, with its parameters.
    pub content_type: Option<Arc<str>>,
    /// Codings that may be the file's own. Offsets and lengths count the bytes that they give.
    pub content_codings: Vec<Coding>,
    /// Codings that were applied after those, for this one message.
    pub transfer_codings: Vec<Coding>,
    /// The directive by which the site asks that the file be kept out of training sets or indexes.
    pub opt_out: Option<&'static str>,
}

impl BodyLabel {
    /// Whether the body is said to be compressed.
    pub fn has_codings(&self) -> bool {
        !self.content_codings.is_empty() || !self.transfer_codings.is_empty()
    }
}
