//! What a build without the codecs answers.

use std::sync::Arc;

use haul_engine::internals::Step;

use super::options::{PictureNames, PictureOptions};
use crate::error::{Error, Result};

impl PictureOptions {
    /// Fails, since there is no step to apply them.
    pub fn step(self, _: PictureNames) -> Result<Arc<dyn Step>> {
        Err(left_out())
    }

    /// Fails likewise, for those who ask before they begin.
    pub fn check_is_built_in() -> Result<()> {
        Err(left_out())
    }
}

fn left_out() -> Error {
    Error::Setting("this haul was built without the feature `pictures`".into())
}
