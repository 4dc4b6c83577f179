//! What the user asks for, as plain values.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The largest size to which a picture can be resized.
pub const MAX_SIZE: u32 = 8192;

/// The same as img2dataset's.
const DEFAULT_QUALITY: u8 = 95;

/// Which pictures are accepted, and what is made of them. The default keeps every whole picture as it came.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The side of the square to resize to, from 1 to [`MAX_SIZE`]. Without it, pictures keep their size.
    pub size: Option<u32>,
    /// How a picture is brought to `size`.
    pub resize: Resize,
    /// The format to encode. Without a `size`, a file that is in this format, upright and plain is kept as it came.
    pub format: Option<OutputFormat>,
    /// The quality of JPEG and WebP, from 1 to 100.
    pub quality: u8,
    /// A picture whose shorter side is below this is filtered out.
    pub min_size: u32,
    /// A picture whose longer side is more than this many times its shorter side is filtered out.
    pub max_aspect: Option<f64>,
}

/// `validate` refuses NaN, the one value that differs from itself.
impl Eq for Options {}

impl Default for Options {
    fn default() -> Self {
        Self { size: None, resize: Resize::Pad, format: None, quality: DEFAULT_QUALITY, min_size: 0, max_aspect: None }
    }
}

impl Options {
    /// Checks that each value is in its range.
    pub fn validate(&self) -> Result<(), InvalidOptions> {
        if let Some(size) = self.size.filter(|size| !(1..=MAX_SIZE).contains(size)) {
            return Err(InvalidOptions(format!("the image size must be from 1 to {MAX_SIZE}, not {size}")));
        }
        if !(1..=100).contains(&self.quality) {
            return Err(InvalidOptions(format!("the quality must be from 1 to 100, not {}", self.quality)));
        }
        if let Some(aspect) = self.max_aspect.filter(|aspect| !(1.0..f64::INFINITY).contains(aspect)) {
            return Err(InvalidOptions(format!("the largest aspect ratio must be a number from 1 up, not {aspect}")));
        }
        Ok(())
    }

    /// The format of every result, or `None` if each picture keeps its own.
    pub fn output_format(&self) -> Option<OutputFormat> {
        self.format.or(self.size.map(|_| OutputFormat::Jpg))
    }
}

/// An option that is out of its range, or a word that names no choice.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidOptions(String);

/// How a picture is brought to a size. Each way keeps its proportions, and enlarges a small picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resize {
    /// The longer side gets the size, and the picture is centred on a white square.
    #[default]
    Pad,
    /// The shorter side gets the size, and the middle square is kept.
    Crop,
    /// The longer side gets the size.
    Fit,
}

impl Resize {
    /// Every way.
    pub const ALL: [Self; 3] = [Self::Pad, Self::Crop, Self::Fit];

    /// The word that users type.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Pad => "pad",
            Self::Crop => "crop",
            Self::Fit => "fit",
        }
    }
}

impl FromStr for Resize {
    type Err = InvalidOptions;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|resize| word.eq_ignore_ascii_case(resize.as_str()));
        found.ok_or_else(|| InvalidOptions(format!("the way to resize must be pad, crop or fit, not {word:?}")))
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// A format that can be encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    /// Baseline JPEG, with the colour at half resolution (4:2:0).
    Jpg,
    /// PNG, in 8-bit RGB.
    Png,
    /// Lossy WebP.
    Webp,
}

impl OutputFormat {
    /// Every format.
    pub const ALL: [Self; 3] = [Self::Jpg, Self::Png, Self::Webp];

    /// The word that users type, which is also the extension.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Jpg => "jpg",
            Self::Png => "png",
            Self::Webp => "webp",
        }
    }
}

impl FromStr for OutputFormat {
    type Err = InvalidOptions;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word.to_ascii_lowercase().as_str() {
            "jpg" | "jpeg" => Ok(Self::Jpg),
            "png" => Ok(Self::Png),
            "webp" => Ok(Self::Webp),
            _ => Err(InvalidOptions(format!("the image format must be jpg, png or webp, not {word:?}"))),
        }
    }
}

impl fmt::Display for OutputFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
