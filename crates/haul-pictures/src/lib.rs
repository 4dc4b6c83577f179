//! Checks, resizes and encodes pictures: bytes and options in, a picture or a refusal out. No I/O and no threads.
//!
//! [`inspect`] decodes no pixels, and says how much memory [`Inspected::convert`] needs, so that a pool can budget.

#[cfg(feature = "codecs")]
mod convert;
#[cfg(feature = "codecs")]
mod decode;
#[cfg(feature = "codecs")]
mod encode;
#[cfg(feature = "codecs")]
mod format;
#[cfg(feature = "codecs")]
mod geometry;
#[cfg(feature = "codecs")]
mod header;
#[cfg(feature = "codecs")]
mod limits;
mod options;
#[cfg(feature = "codecs")]
mod orientation;
#[cfg(feature = "codecs")]
mod raster;
#[cfg(feature = "codecs")]
mod reducer;
#[cfg(feature = "codecs")]
mod refusal;

#[cfg(feature = "codecs")]
pub use convert::{Inspected, Picture, inspect, process};
#[cfg(feature = "codecs")]
pub use format::Format;
#[cfg(feature = "codecs")]
pub use geometry::Size;
#[cfg(feature = "codecs")]
pub use limits::{MAX_FILE_BYTES, MAX_MEMORY, MAX_PIXELS, MAX_SIDE};
pub use options::{InvalidOptions, MAX_SIZE, Options, OutputFormat, Resize};
#[cfg(feature = "codecs")]
pub use refusal::{Refusal, RefusalKind};
