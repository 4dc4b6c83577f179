//! Why a file gives no picture.

use std::fmt::Display;

use crate::format::{Format, describe_other};

/// Why a file gives no picture, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    kind: RefusalKind,
    message: String,
}

/// The cause under which a refusal is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The file is no picture that can be decoded, or is cut short or damaged.
    NotImage,
    /// The picture is too small or too odd in shape for the options.
    Filtered,
    /// The picture is past a limit on time or memory.
    TooLarge,
}

impl Refusal {
    /// The cause under which it is reported.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    pub(crate) fn not_image(message: String) -> Self {
        Self { kind: RefusalKind::NotImage, message }
    }

    pub(crate) fn filtered(message: String) -> Self {
        Self { kind: RefusalKind::Filtered, message }
    }

    pub(crate) fn too_large(message: String) -> Self {
        Self { kind: RefusalKind::TooLarge, message }
    }

    pub(crate) fn other_format(bytes: &[u8]) -> Self {
        Self::not_image(match describe_other(bytes) {
            Some(what) => format!("the file is {what}, not a JPEG, PNG, WebP or GIF picture"),
            None => "the file is not a JPEG, PNG, WebP or GIF picture".to_owned(),
        })
    }

    pub(crate) fn cut_short(format: Format) -> Self {
        Self::not_image(format!("the {format} is cut short"))
    }

    pub(crate) fn damaged(format: Format, detail: impl Display) -> Self {
        // A decoder's message may quote bytes of the file.
        let detail = detail.to_string().replace(char::is_control, " ");
        Self::not_image(format!("the {format} is damaged: {}", detail.trim_matches([' ', '"'])))
    }
}
