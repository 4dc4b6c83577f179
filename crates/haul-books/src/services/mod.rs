//! The look-up services, one module each, and what they have in common.

mod amazon;
mod endpoint;
mod google;
mod json;
mod open_library;
mod open_library_search;
mod service;

pub use amazon::{Amazon, AmazonKeys};
pub use google::GoogleBooks;
pub use open_library::OpenLibrary;
pub use service::{Answer, LookupResult, RateLimiter, Service, ServiceLimits, Unavailable};
