//! Why there are no credentials or settings to go by.

/// No message repeats a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No source has any.
    #[error("there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")]
    NoCredentials,
    /// A setting is wrong, or the source of the credentials has refused.
    #[error("{0}")]
    Setting(String),
    /// The source of the credentials is out of reach for now.
    #[error("{0}")]
    Unavailable(String),
}

/// The message of the innermost error, which says the most and holds no URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
