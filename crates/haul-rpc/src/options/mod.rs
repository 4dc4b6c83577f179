//! aria2's options: which there are, and the values that a download or the daemon has.

mod table;
mod values;

pub(crate) use values::{Changes, Options, Target, bad_value};
