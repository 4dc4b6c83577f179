//! The simulated web: a few hosts, their files, and the connections to them.

mod body;
mod file;
mod hosts;
mod reply;
mod transport;

pub(crate) use file::{EntityTag, FileId, SizeClass, WebFile, noise};
pub(crate) use hosts::{Intent, RequestLimits, Visitor, Web};
pub(crate) use reply::url;
pub(crate) use transport::WebTransport;
