//! From received bytes to a final name: the writer threads, the parts that they fill, and the commit.

pub(crate) mod buffers;
pub(crate) mod commit;
pub(crate) mod digest;
pub(crate) mod open_part;
pub(crate) mod step_pool;
pub(crate) mod writer;
