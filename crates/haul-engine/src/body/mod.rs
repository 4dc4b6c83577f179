//! A reply's body on its way to the writer: held back while its opening is looked at, and unpacked if need be.

mod decoder;
mod reader;
mod trial;

pub(crate) use reader::{Body, Piece};
pub(crate) use trial::{MOST_CODINGS, Trial};
