//! What the S3 and SQS clients share: credentials and settings, found as the AWS command line finds them.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod credentials;
mod endpoint;
mod error;
mod ini;
mod runtime;
mod settings;
mod sign;
mod store;
pub mod xml;

pub use credentials::Credentials;
pub use endpoint::{Addressing, DEFAULT_REGION, Provider, S3Endpoint, is_region};
pub use error::{Error, root_cause};
pub use object_store::aws::AwsCredential as Keys;
pub use runtime::{ProcessRuntime, RUNTIME};
pub use settings::{Settings, Variables, process_variable};
pub use sign::sign_get;
pub use store::StoreSettings;
