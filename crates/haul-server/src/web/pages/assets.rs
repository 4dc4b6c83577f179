//! The style sheet, the scripts and the icon, which are built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

use crate::web::site::WebApp;

/// Each area has a file of its own, and a browser gets them as one.
const STYLE_SHEET: &str = concat!(
    include_str!("../../../assets/base.css"),
    include_str!("../../../assets/forms.css"),
    include_str!("../../../assets/account.css"),
    include_str!("../../../assets/jobs.css"),
    include_str!("../../../assets/library.css"),
    include_str!("../../../assets/rows.css"),
);

/// Each script's address and text.
const SCRIPTS: &[(&str, &str)] = &[
    ("/assets/forms.js", include_str!("../../../assets/forms.js")),
    ("/assets/in-use.js", include_str!("../../../assets/in-use.js")),
    ("/assets/live.js", include_str!("../../../assets/live.js")),
    ("/assets/passwords.js", include_str!("../../../assets/passwords.js")),
    ("/assets/patch.js", include_str!("../../../assets/patch.js")),
    ("/assets/rows.js", include_str!("../../../assets/rows.js")),
    ("/assets/upload.js", include_str!("../../../assets/upload.js")),
];

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<WebApp> {
    get(async move || ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")], text))
}

pub(super) fn routes() -> Router<WebApp> {
    let mut assets = Router::new()
        .route("/assets/style.css", asset("text/css; charset=utf-8", STYLE_SHEET))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../../assets/icon.svg")));
    for &(address, text) in SCRIPTS {
        assets = assets.route(address, asset("text/javascript; charset=utf-8", text));
    }
    assets
}
