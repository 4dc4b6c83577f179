//! The limits that bound the time and memory of one picture.

/// The most pixels that a picture may have. The largest phone cameras take 200 million.
pub const MAX_PIXELS: u64 = 250_000_000;

/// The longest side that a picture may have, which is also the most that JPEG and GIF can hold.
pub const MAX_SIDE: u32 = 65_535;

/// The most memory that converting one picture may take, in bytes.
pub const MAX_MEMORY: u64 = 1 << 30;

/// The largest file that is taken as a picture.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// The most scans that a JPEG may have. Each is a pass over the picture, and encoders write about ten.
pub(crate) const MAX_SCANS: u64 = 100;

/// The most pixels that all of a JPEG's scans may pass over: libjpeg's ten scans of the largest picture.
pub(crate) const MAX_SCANNED_PIXELS: u64 = 10 * MAX_PIXELS;
