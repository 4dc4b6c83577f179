//! What saving a file has done to its destination.

/// Whether a saved file has taken the place of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Its name was free.
    New,
    /// Its name had an earlier file.
    Replaced,
}

impl Change {
    /// The word for it in JSON: `new` or `replaced`.
    pub fn code(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Replaced => "replaced",
        }
    }

    pub(crate) fn from_code(code: &str) -> Option<Self> {
        [Self::New, Self::Replaced].into_iter().find(|change| change.code() == code)
    }
}
