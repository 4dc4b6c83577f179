//! What was typed into a refused form, kept so that its page can show it again after a redirect, a reload or Back.
//!
//! The page's address names the draft, and a cookie holds the rest of its key. So the address alone shows nothing.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, HeaderValue};
use cookie::time::Duration;
use serde::{Deserialize, Serialize};

use super::seal::Seal;
use crate::secrets::{self, new_secret};
use crate::store::forms;
use crate::web::cookies;
use crate::web::problem::{FieldError, Result};
use crate::web::site::WebApp;

/// The query parameter that names a draft.
pub(in crate::web) const DRAFT_PARAMETER: &str = "draft";
const COOKIE: &str = "haul_drafts";
const COOKIE_LIFETIME: Duration = Duration::days(1);
/// Anyone can have a form refused, so once drafts come to more than this, the older half goes. Chosen, not measured,
/// and `docs/jobs.md` states it.
const MAX_STORED_BYTES: u64 = 256 << 20;

/// A refused form.
#[derive(Default, Deserialize, Serialize)]
pub(in crate::web) struct Draft {
    /// Each field's text, or the name of its file. Passwords are left out.
    pub(in crate::web) typed: BTreeMap<String, String>,
    /// Whether some text was too long to keep.
    pub(in crate::web) is_incomplete: bool,
    /// What is wrong with the form as a whole.
    pub(in crate::web) error: Option<String>,
    pub(in crate::web) field_errors: Vec<FieldError>,
}

/// What a browser needs to find a draft again.
pub(super) struct KeptDraft {
    pub(super) name: String,
    pub(super) cookie: HeaderValue,
}

fn browser_secret(request: &HeaderMap) -> Option<blake3::Hash> {
    cookies::get(request, COOKIE)?.parse().ok()
}

fn seal(browser_secret: blake3::Hash, name: &str) -> Seal {
    Seal::of(&[browser_secret.as_bytes(), name.as_bytes()].concat())
}

impl Draft {
    pub(super) async fn keep(self, site: &WebApp, request: &HeaderMap) -> Result<KeptDraft> {
        if site.read(forms::draft_bytes).await? > MAX_STORED_BYTES {
            site.write(|tx| forms::trim_drafts(tx, MAX_STORED_BYTES / 2)).await?;
        }
        let browser_secret = browser_secret(request).unwrap_or_else(|| secrets::random::<32>().into());
        let name = new_secret();
        let seal = seal(browser_secret, &name);
        let sealed = seal.close(&self);
        site.write(move |tx| forms::keep_draft(tx, &seal.id, &sealed)).await?;
        Ok(KeptDraft { name, cookie: cookies::set(site, request, COOKIE, &browser_secret.to_hex(), COOKIE_LIFETIME) })
    }

    /// None if the draft has expired or is another browser's.
    pub(super) async fn find(site: &WebApp, request: &HeaderMap, name: &str) -> Result<Option<Self>> {
        let Some(browser_secret) = browser_secret(request) else { return Ok(None) };
        let seal = seal(browser_secret, name);
        let sealed = site.read(move |tx| forms::draft(tx, &seal.id)).await?;
        Ok(sealed.and_then(|sealed| seal.open(&sealed)))
    }

    /// The header that puts all of a browser's drafts out of its reach.
    pub(super) fn remove_cookie(site: &WebApp, request: &HeaderMap) -> HeaderValue {
        cookies::remove(site, request, COOKIE)
    }
}
