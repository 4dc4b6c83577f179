//! The flags that check, resize and encode pictures.

use anyhow::Result;
use clap::{Args, value_parser};
use haul_fleet::PictureOptions;
use haul_pictures::{MAX_SIZE, Options, OutputFormat, Resize};

/// The same as img2dataset's.
const DEFAULT_SIZE: u32 = 256;

#[derive(Args)]
#[command(next_help_heading = "Pictures")]
pub(crate) struct PictureFlags {
    /// Save only whole JPEG, PNG, WebP and GIF pictures, under their true extensions. The flags below imply it
    #[arg(long)]
    pictures: bool,
    /// Resize each picture to this many pixels a side [default: 256 with --resize, else as it came]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SIZE)))]
    image_size: Option<u32>,
    /// pad to a square with white, crop to the middle square, or fit the longer side [default: pad]
    #[arg(long, value_name = "pad|crop|fit")]
    resize: Option<Resize>,
    /// Encode each picture in this format [default: jpg with --image-size or --quality, else as it came]
    #[arg(long, value_name = "jpg|png|webp")]
    image_format: Option<OutputFormat>,
    /// The quality of JPEG and WebP, from 1 to 100 [default: 95]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=100))]
    quality: Option<u8>,
    /// Fail a picture whose shorter side has fewer pixels than this
    #[arg(long, value_name = "N")]
    min_image_size: Option<u32>,
    /// Fail a picture whose longer side is more than this many times its shorter one, as in 2.5
    #[arg(long, value_name = "RATIO")]
    max_aspect: Option<f64>,
    /// Take pictures although their X-Robots-Tag says noai, noimageai, noindex or noimageindex
    #[arg(long)]
    ignore_opt_out: bool,
}

impl PictureFlags {
    /// What is to be made of pictures, unless no flag speaks of them.
    pub(crate) fn options(&self) -> Result<Option<PictureOptions>> {
        let mut picture = Options::default();
        picture.size = self.image_size.or(self.resize.map(|_| DEFAULT_SIZE));
        picture.resize = self.resize.unwrap_or(picture.resize);
        picture.format = self.image_format;
        picture.quality = self.quality.unwrap_or(picture.quality);
        picture.min_size = self.min_image_size.unwrap_or(picture.min_size);
        picture.max_aspect = self.max_aspect;
        picture.validate()?;
        if self.quality.is_some() && picture.output_format().is_none() {
            picture.format = Some(OutputFormat::Jpg);
        }
        let options = PictureOptions { picture, ignore_opt_out: self.ignore_opt_out };
        let is_given = self.pictures || self.min_image_size.is_some() || options != PictureOptions::default();
        if is_given {
            PictureOptions::check_is_built_in()?;
        }
        Ok(is_given.then_some(options))
    }
}
