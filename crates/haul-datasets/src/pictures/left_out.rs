//! What a build without the codecs answers.

use std::sync::Arc;

use haul_engine::internals::Step;

use super::options::{PictureNames, PictureOptions};
use crate::error::{Error, Result};

impl PictureOptions {
    /// Fails, since there is no step to apply them.
    pub fn step(self, _: PictureNames) -> Result<Arc<dyn Step>> {
        Err(Error::Setting("this haul was built without the feature `pictures`".into()))
    }
}
