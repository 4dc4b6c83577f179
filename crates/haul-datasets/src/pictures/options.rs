//! What is made of pictures, as haul's records have it.

use std::fmt;

use haul_engine::internals::StepRecord;
use haul_pictures::OutputFormat;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Which files count as pictures, and what is made of them. Ledgers, manifests and workers' messages store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PictureOptions {
    /// The filters, the size and the format.
    pub picture: haul_pictures::Options,
    /// Whether a picture is taken although its `X-Robots-Tag` opts it out.
    pub ignore_opt_out: bool,
}

/// Whether a picture's format shows in its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PictureNames {
    /// It does not, as in a shard, where the member has the extension.
    Kept,
    /// The name gets the format's extension.
    WithExtension,
}

impl PictureOptions {
    /// The options of the step that has left `record` in a folder's ledger.
    pub fn of_record(record: &StepRecord) -> Result<Self> {
        serde_json::from_str(&record.settings)
            .map_err(|_| Error::Setting("the folder's pictures are from a newer haul; upgrade this one".into()))
    }

    /// The extensions that the results can have, the likeliest first.
    pub fn extensions(&self) -> &'static [&'static str] {
        match self.picture.output_format() {
            None => &["jpg", "png", "webp", "gif"],
            Some(OutputFormat::Jpg) => &["jpg"],
            Some(OutputFormat::Png) => &["png"],
            Some(OutputFormat::Webp) => &["webp"],
        }
    }

    /// Whether a run with these options would have saved every picture of an `earlier` one, and just as that did.
    pub fn may_follow(&self, earlier: &Self) -> bool {
        let [now, before] = [self.picture, earlier.picture];
        let form =
            |options: haul_pictures::Options| (options.size, options.resize, options.output_format(), options.quality);
        let widest = |options: haul_pictures::Options| options.max_aspect.unwrap_or(f64::INFINITY);
        form(now) == form(before)
            && now.min_size <= before.min_size
            && widest(now) >= widest(before)
            && (self.ignore_opt_out || !earlier.ignore_opt_out)
    }
}

/// As the flags that give them.
impl fmt::Display for PictureOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.picture;
        let default = haul_pictures::Options::default();
        f.write_str("--pictures")?;
        if let Some(size) = options.size {
            write!(f, " --image-size {size}")?;
        }
        if options.resize != default.resize {
            write!(f, " --resize {}", options.resize)?;
        }
        if let Some(format) = options.format {
            write!(f, " --image-format {format}")?;
        }
        if options.quality != default.quality {
            write!(f, " --quality {}", options.quality)?;
        }
        if options.min_size != default.min_size {
            write!(f, " --min-image-size {}", options.min_size)?;
        }
        if let Some(aspect) = options.max_aspect {
            write!(f, " --max-aspect {aspect}")?;
        }
        if self.ignore_opt_out {
            f.write_str(" --ignore-opt-out")?;
        }
        Ok(())
    }
}
