//! Tells a file's format from its first bytes.

use std::fmt;

use crate::options::OutputFormat;

/// How far into a text file its first tags are looked for.
const TEXT_WINDOW: usize = 1024;
const PAGE_TAGS: [&str; 4] = ["<!doctype html", "<html", "<head>", "<body"];

/// A format that can be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JPEG, baseline or progressive.
    Jpeg,
    /// PNG. Of an animation, the picture that programs without APNG show.
    Png,
    /// WebP. Of an animation, the first frame.
    Webp,
    /// GIF. Of an animation, the first frame.
    Gif,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::Jpeg, Self::Png, Self::Webp, Self::Gif];

    /// The format whose signature `bytes` starts with.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xFF, 0xD8, 0xFF, ..] => Some(Self::Jpeg),
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => Some(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            _ => None,
        }
    }

    /// The extension of its files, without the dot.
    pub const fn extension(self) -> &'static str {
        match self {
            Self::Jpeg => "jpg",
            Self::Png => "png",
            Self::Webp => "webp",
            Self::Gif => "gif",
        }
    }

    /// Its `Content-Type`.
    pub const fn media_type(self) -> &'static str {
        match self {
            Self::Jpeg => "image/jpeg",
            Self::Png => "image/png",
            Self::Webp => "image/webp",
            Self::Gif => "image/gif",
        }
    }
}

impl From<OutputFormat> for Format {
    fn from(format: OutputFormat) -> Self {
        match format {
            OutputFormat::Jpg => Self::Jpeg,
            OutputFormat::Png => Self::Png,
            OutputFormat::Webp => Self::Webp,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::Webp => "WebP",
            Self::Gif => "GIF",
        })
    }
}

/// What a file that is in no [`Format`] is instead, for a message.
pub(crate) fn describe_other(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [] => Some("empty"),
        [_, _, _, _, b'f', b't', b'y', b'p', brand @ ..] => match brand.first_chunk()? {
            b"avif" | b"avis" => Some("an AVIF picture"),
            b"heic" | b"heix" | b"hevc" | b"mif1" | b"msf1" => Some("a HEIC picture"),
            b"isom" | b"mp41" | b"mp42" | b"qt  " => Some("a video"),
            _ => None,
        },
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => Some("a BMP picture"),
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => Some("a TIFF picture"),
        [0xFF, 0x0A, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Some("a JPEG XL picture"),
        [0, 0, 1, 0, ..] => Some("an ICO picture"),
        [b'%', b'P', b'D', b'F', ..] => Some("a PDF document"),
        _ => describe_text(bytes),
    }
}

fn describe_text(bytes: &[u8]) -> Option<&'static str> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(TEXT_WINDOW)]).to_ascii_lowercase();
    // A page may hold an SVG drawing, so pages come first.
    if PAGE_TAGS.iter().any(|tag| start.contains(tag)) {
        Some("a web page")
    } else if start.contains("<svg") {
        Some("an SVG drawing")
    } else if start.starts_with("<?xml") {
        Some("an XML document")
    } else if start.starts_with("{\"") {
        Some("a JSON document")
    } else {
        None
    }
}
