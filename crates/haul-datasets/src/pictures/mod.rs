//! Pictures: the options, and the step that applies them.

#[cfg(not(feature = "pictures"))]
mod left_out;
mod options;
#[cfg(feature = "pictures")]
mod step;

pub use options::{PictureNames, PictureOptions};
