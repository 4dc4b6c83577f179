//! Pictures as a step of the engine's pipeline.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use haul_core::content::BodyLabel;
use haul_engine::internals::{Hasher, Processed, Step, StepMemory, StepRecord};
use haul_engine::{Algorithm, Cause, CauseKind};
use haul_pictures::{Format, MAX_FILE_BYTES, OutputFormat, Refusal, RefusalKind};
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
    /// The step that applies them.
    pub fn step(self, names: PictureNames) -> Arc<dyn Step> {
        let extensions = if names == PictureNames::Kept { &[] } else { self.extensions() };
        Arc::new(PictureStep { options: self, extensions })
    }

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

struct PictureStep {
    options: PictureOptions,
    extensions: &'static [&'static str],
}

fn cause_of(refusal: Refusal) -> Cause {
    let kind = match refusal.kind() {
        RefusalKind::NotImage => CauseKind::NotImage,
        RefusalKind::Filtered => CauseKind::Filtered,
        RefusalKind::TooLarge => CauseKind::TooLarge,
    };
    Cause::new(kind, refusal.to_string())
}

impl Step for PictureStep {
    fn extensions(&self) -> &'static [&'static str] {
        self.extensions
    }

    fn largest_file(&self) -> u64 {
        MAX_FILE_BYTES
    }

    fn record(&self) -> StepRecord {
        let settings = serde_json::to_string(&self.options).expect("options are words and numbers");
        StepRecord { settings, description: self.options.to_string() }
    }

    fn may_follow(&self, earlier: &StepRecord) -> bool {
        PictureOptions::of_record(earlier).is_ok_and(|earlier| self.options.may_follow(&earlier))
    }

    fn screen_label(&self, label: &BodyLabel) -> std::result::Result<(), Cause> {
        let Some(directive) = label.opt_out.filter(|_| !self.options.ignore_opt_out) else { return Ok(()) };
        Err(Cause::new(
            CauseKind::OptedOut,
            format!("the site has opted the picture out, with X-Robots-Tag: {directive}"),
        ))
    }

    fn screen_opening(&self, opening: &[u8]) -> std::result::Result<&'static str, Cause> {
        let Some(format) = Format::of(opening) else {
            // This refusal says what the file is instead.
            let refusal = haul_pictures::inspect(opening, &self.options.picture).err();
            return Err(refusal.map_or_else(|| CauseKind::NotImage.into(), cause_of));
        };
        Ok(self.options.picture.output_format().map_or(format, Format::from).extension())
    }

    fn run(&self, file: Bytes, memory: &StepMemory) -> std::result::Result<(Bytes, Processed), Cause> {
        let inspected = haul_pictures::inspect(&file, &self.options.picture).map_err(cause_of)?;
        let reservation = memory.reserve(inspected.memory());
        let picture = inspected.convert().map_err(cause_of)?;
        drop(reservation);

        let mut hasher = Hasher::new(Algorithm::Sha256);
        hasher.update(&file);
        let facts = vec![
            ("width", picture.size.width.into()),
            ("height", picture.size.height.into()),
            ("original_width", picture.original_size.width.into()),
            ("original_height", picture.original_size.height.into()),
            ("sha256", hasher.checksum().hex().into()),
        ];
        let bytes = picture.encoded.map_or_else(|| file.clone(), Bytes::from);
        let format = picture.format;
        let size = bytes.len() as u64;
        Ok((bytes, Processed { extension: format.extension(), media_type: format.media_type(), size, facts }))
    }
}
