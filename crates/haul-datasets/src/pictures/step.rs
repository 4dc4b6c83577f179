//! Pictures as a step of the engine's pipeline.

use std::sync::Arc;

use bytes::Bytes;
use haul_core::content::BodyLabel;
use haul_engine::internals::{Hasher, Processed, Step, StepMemory, StepRecord};
use haul_engine::{Algorithm, Cause, CauseKind};
use haul_pictures::{Format, MAX_FILE_BYTES, Refusal, RefusalKind};

use super::options::{PictureNames, PictureOptions};
use crate::error::Result;

impl PictureOptions {
    /// The step that applies them. It fails only in a build without pictures.
    pub fn step(self, names: PictureNames) -> Result<Arc<dyn Step>> {
        let extensions = if names == PictureNames::Kept { &[] } else { self.extensions() };
        Ok(Arc::new(PictureStep { options: self, extensions }))
    }

    /// Fails only in a build without pictures.
    pub fn check_is_built_in() -> Result<()> {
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
