//! aria2's dialect of JSON-RPC 2.0.

mod message;
mod methods;
mod params;
mod status;

pub(crate) use message::{Answer, Service, notification};
