//! HTTP/1.1 (RFC 9112) on httparse.
//!
//! A general client passes each request and each piece of a body through channels to a task that owns the connection.
//! Here the task that sends a request owns its connection, which makes a small file cheaper. And a dropped reply closes
//! its socket at once, so a server never counts a connection that haul has given up.

mod connection;
mod encode;
mod framing;
mod head;

pub(super) use connection::{Http1Body, Http1Connection};
