//! Checks, resizes and encodes pictures: bytes and options in, a picture or a refusal out. No I/O and no threads.
//!
//! [`inspect`] decodes no pixels, and says how much memory [`Inspected::convert`] needs, so that a pool can budget.

mod convert;
mod decode;
mod encode;
mod format;
mod geometry;
mod header;
mod limits;
mod options;
mod orientation;
mod raster;
mod reducer;
mod refusal;

pub use convert::{Inspected, Picture, inspect, process};
pub use format::Format;
pub use geometry::Size;
pub use limits::{MAX_FILE_BYTES, MAX_MEMORY, MAX_PIXELS, MAX_SIDE, MAX_SIZE};
pub use options::{InvalidOptions, Options, OutputFormat, Resize};
pub use refusal::{Refusal, RefusalKind};
