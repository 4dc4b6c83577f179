//! `haul get` for a program in another language. The Python package is built on it.
//!
//! A [`Request`] is read by the command line's own definitions. A [`Download`] then runs the code of `haul get`, and a
//! [`Fetch`] brings the same items into memory.
//!
//! Neither takes signals, prints or calls into the program. The program hands over its rows when there is room, and
//! polls; a [`Waker`](std::task::Waker) tells it when to look again. So all of its own code runs on its own thread.

mod download;
mod error;
mod fetch;
mod keywords;
mod order;
mod request;
mod rows;
mod startup;

pub use download::{Download, DownloadResult};
pub use error::{Error, ErrorKind, Failure};
pub use fetch::{Fetch, FetchedItem};
pub use keywords::{Function, Keyword, KeywordKind, KeywordValue, keywords};
pub use request::{Request, Source};
pub use rows::RowSender;

pub use crate::show::ProgressLine;
