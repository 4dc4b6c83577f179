//! Receives an uploaded list, and makes a job of it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{StatusCode, header};
use haul_lists::{Input, ListSource, Options};
use parking_lot::Mutex;
use tracing::debug;

use super::headers::content_length;
use super::list_refusal::{RefusedList, refusal};
use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use crate::error::Error;
use crate::list_advice::{ENCODING, FORMAT, NAME_COLUMN, URL_COLUMN, UploadOption, without_flags};
use crate::store::JobId;
use crate::store::jobs::{self, FileNames, JobKind, NewJob, PASTED};
use crate::upload::{self, LARGEST_UPLOAD};

/// With room for the form around the list.
pub(super) const LARGEST_BODY: usize = LARGEST_UPLOAD as usize + (64 << 10);
pub(super) const BODY_LIMIT: DefaultBodyLimit = DefaultBodyLimit::max(LARGEST_BODY);
/// A client that is still sending may see a broken connection in place of the reply. So a body of up to this size is
/// read to its end before it is refused. Chosen, not measured.
const MAX_DRAINED_BYTES: usize = 4 * LARGEST_BODY;
/// These bound what one upload stores or shows besides its rows. All are chosen, not measured.
const MAX_WARNINGS: usize = 10;
const MAX_FIELD_BYTES: usize = 1024;
const MAX_LABEL_CHARS: usize = 200;
/// Storing this many rows takes about a second, in which a busy server's other writes are sure to collide with it. So
/// they wait, which is quicker than storing the rows twice.
const ROWS_STORED_ALONE: usize = 20_000;
const FIELDS: [&str; 6] = ["key", "server_names", ENCODING.field, FORMAT.field, URL_COLUMN.field, NAME_COLUMN.field];

/// A list's rows are all in memory until they are stored, so one list is read at a time.
static READING: Mutex<()> = Mutex::new(());

/// A form with a list in its field `file` or `text`.
pub(super) struct ListForm {
    /// Each list's name and bytes.
    lists: Vec<(String, File)>,
    fields: HashMap<&'static str, String>,
}

fn too_large() -> ProblemDetails {
    ProblemDetails::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "The list is over the limit of 64 MiB. Split it, or pack it with gzip.",
    )
}

impl From<MultipartError> for ProblemDetails {
    fn from(error: MultipartError) -> Self {
        match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            _ => Self::new(StatusCode::BAD_REQUEST, "The upload was cut off or is not a proper form."),
        }
    }
}

impl FromRequest<WebApp> for ListForm {
    type Rejection = ProblemDetails;

    async fn from_request(request: Request, site: &WebApp) -> Result<Self> {
        if let Some(length) = content_length(request.headers())
            && length > LARGEST_BODY
        {
            // A client that sent `Expect: 100-continue` has not begun to send.
            if length <= MAX_DRAINED_BYTES && !request.headers().contains_key(header::EXPECT) {
                futures_util::StreamExt::count(request.into_body().into_data_stream()).await;
            }
            return Err(too_large());
        }
        let no_form = |_| {
            ProblemDetails::new(
                StatusCode::BAD_REQUEST,
                "Send the list as the field `file` of a multipart form, as in curl -F file=@list.csv.",
            )
        };
        let mut form = Multipart::from_request(request, site).await.map_err(no_form)?;
        let mut upload = Self { lists: Vec::new(), fields: HashMap::new() };
        while let Some(mut field) = form.next_field().await? {
            if let Some(name) = FIELDS.into_iter().find(|name| field.name() == Some(name)) {
                let mut bytes = Vec::new();
                while let Some(piece) = field.chunk().await? {
                    bytes.extend(piece.iter().take(MAX_FIELD_BYTES.saturating_sub(bytes.len())));
                }
                upload.fields.insert(name, String::from_utf8_lossy(&bytes).trim().into());
            } else if matches!(field.name(), Some("file" | "text")) && upload.lists.len() < 2 {
                let name =
                    field.file_name().and_then(|name| name.rsplit(['/', '\\']).next()).filter(|name| !name.is_empty());
                let name = name.map(|name| {
                    String::from_iter(name.chars().filter(|&c| !haul_core::text::is_control(c)).take(MAX_LABEL_CHARS))
                });
                let mut file = tempfile::tempfile_in(&site.files.scratch).map_err(Error::from)?;
                let mut is_blank = true;
                while let Some(piece) = field.chunk().await? {
                    is_blank &= piece.trim_ascii().is_empty();
                    file.write_all(&piece).map_err(Error::from)?;
                }
                // A browser sends the fields that were left empty too.
                if !is_blank || name.is_some() {
                    upload.lists.push((name.unwrap_or(PASTED.into()), file));
                }
            }
        }
        Ok(upload)
    }
}

impl ListForm {
    pub(super) fn field(&self, name: &str) -> Option<String> {
        self.fields.get(name).filter(|value| !value.is_empty()).cloned()
    }

    fn option<T: FromStr<Err = &'static str>>(&self, option: &UploadOption) -> Result<Option<T>> {
        let parsed = self.field(option.field).map(|text| text.parse()).transpose();
        parsed.map_err(|why| refusal(format!("For {}, {why}.", option.mention()), option.field))
    }

    pub(super) fn into_job(mut self, site: &WebApp, account: i64, kind: JobKind) -> Result<JobId> {
        let Some((label, mut file)) = self.lists.pop() else {
            return Err(refusal("There is no list. Choose a file, or paste some text.", "file"));
        };
        if !self.lists.is_empty() {
            return Err(refusal("Give one list at a time: a file or pasted text, not both.", "text"));
        }
        file.rewind().map_err(Error::from)?;
        let is_pasted = label == PASTED;
        // A browser sends pasted text in UTF-8.
        let encoding = if is_pasted { None } else { self.option(&ENCODING)? };
        let (warner, warnings) = std::sync::mpsc::sync_channel(MAX_WARNINGS);
        let source = ListSource {
            encoding: encoding.unwrap_or_default(),
            format: self.option(&FORMAT)?,
            warn: Arc::new(move |warning: String| _ = warner.try_send(without_flags(&warning))),
            ..ListSource::new(&label)
        };
        let options = Options {
            url_column: self.field(URL_COLUMN.field),
            name_column: self.field(NAME_COLUMN.field),
            ..Options::default()
        };
        let file_names = FileNames::from_field(self.field("server_names").as_deref())?;
        let _one_at_a_time = READING.lock();
        let input = Input::File(file.try_clone().map_err(Error::from)?);
        let rows = upload::read(kind, &source, input, &options).map_err(|error| match error {
            Error::Refused(cause) => {
                let field = if is_pasted { "text" } else { "file" };
                RefusedList { kind, label: &label, file: &file, field, options: &options }.explain(&cause)
            }
            fault => fault.into(),
        })?;
        let warnings = Vec::from_iter(warnings.try_iter());
        let job = NewJob { account, kind, label: &label, warnings: &warnings, rows: &rows, file_names };
        let create = |tx: &mut haul_db::Tx| jobs::create(tx, site.app.services(), &job);
        let database = &site.app.database;
        let id = if rows.len() < ROWS_STORED_ALONE { database.write(create)? } else { database.write_alone(create)? };
        site.app.work_changed.notify();
        debug!(job = %id, ?kind, rows = rows.len(), "made a job");
        Ok(id)
    }
}
