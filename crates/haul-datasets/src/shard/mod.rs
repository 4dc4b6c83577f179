//! Tar files in WebDataset's layout, one for each chunk of a list.

mod buffer;
mod layout;
mod picture_json;
mod picture_sink;
mod reader;
mod sink;
mod writer;

pub use layout::{ShardId, is_usable_extension, tar_name};
pub use picture_sink::{HeldPicture, PictureSink};
pub use reader::{ShardSample, ShardScan, scan};
pub use sink::{ShardSink, ShardSlot};
pub use writer::{PackedShard, ShardWriter};
