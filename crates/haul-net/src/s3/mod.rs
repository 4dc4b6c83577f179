//! `s3://` URLs, as requests to S3 or to a store that speaks its protocol. They go through haul's own HTTP.

mod account;
mod listing;
mod refusal;
mod target;
mod transport;

pub(crate) use transport::S3Transport;
