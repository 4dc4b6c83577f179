//! Reads a form before its handler does, to tell it from all others and to keep what was typed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use axum::body::Body;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use url::form_urlencoded;

use crate::error::Error;
use crate::web::headers::{content_length, header_text};
use crate::web::list_form::{BODY_LIMIT, LARGEST_BODY};
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;
use crate::web::{auth, local_address};

/// The default limit of axum's `Form`.
const MAX_URLENCODED_BYTES: usize = 2 << 20;
/// What is kept of one form: enough for as many pasted ISBNs as a list may have. `docs/jobs.md` states it.
const MAX_TYPED_BYTES: usize = 4 << 20;
/// About what a field takes in memory besides its text, so that many empty fields reach the limit too.
const FIELD_OVERHEAD_BYTES: usize = 64;
/// An upload goes from its temporary file to the handler in pieces of this size. Chosen, not measured.
const PIECE_BYTES: usize = 64 << 10;

/// A form as it has arrived.
#[derive(Default)]
pub(super) struct Submission {
    /// The hidden field that ties it to a session.
    pub(super) key: String,
    /// The hidden field that is random for each rendering of a page. A script need not send it.
    pub(super) once: Option<String>,
    /// The hidden field with the address of the page that it was on.
    pub(super) page: Option<String>,
    /// The other fields' text or file names, without passwords.
    pub(super) typed: BTreeMap<String, String>,
    /// Whether some of it was too long to keep.
    pub(super) is_incomplete: bool,
    typed_bytes: usize,
    /// Has taken in the address and all fields, but not the boundary, which differs each time that an upload is sent.
    hasher: blake3::Hasher,
}

/// Only the start counts, since the name of a shelf's checkbox ends in the user's own words.
fn is_password(field: &str) -> bool {
    field == "current" || field.starts_with("password")
}

fn body_of(file: File) -> Body {
    Body::from_stream(stream::try_unfold(file, async |mut file| {
        let mut piece = vec![0; PIECE_BYTES];
        let length = file.read(&mut piece)?;
        piece.truncate(length);
        io::Result::Ok(if length == 0 { None } else { Some((piece, file)) })
    }))
}

impl Submission {
    /// Is equal for two forms only if they have the same address and content, and come from the same rendering.
    pub(super) fn fingerprint(&self) -> blake3::Hash {
        self.hasher.finalize()
    }

    /// Reads a request's body, and returns the same for the handler.
    pub(super) async fn read(&mut self, site: &WebApp, head: &Parts, body: Body) -> Result<Body> {
        self.hasher.update(blake3::hash(local_address::of(&head.uri).as_bytes()).as_bytes());
        let media_type = header_text(&head.headers, header::CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        if media_type.starts_with("application/x-www-form-urlencoded") {
            return self.read_urlencoded(body).await;
        }
        // The handler refuses what is no form or is too large, and knows best how.
        if content_length(&head.headers).is_some_and(|length| length > LARGEST_BODY) {
            self.is_incomplete = true;
        } else if media_type.starts_with("multipart/form-data") {
            return self.read_upload(site, head, body).await;
        }
        Ok(body)
    }

    async fn read_urlencoded(&mut self, body: Body) -> Result<Body> {
        let bytes = axum::body::to_bytes(body, MAX_URLENCODED_BYTES).await.map_err(|_| {
            ProblemDetails::new(StatusCode::PAYLOAD_TOO_LARGE, "The form was cut off, or has more than 2 MiB of text.")
        })?;
        self.hasher.update(&bytes);
        for (name, text) in form_urlencoded::parse(&bytes) {
            self.keep(&name, text.into_owned());
        }
        Ok(bytes.into())
    }

    async fn read_upload(&mut self, site: &WebApp, head: &Parts, body: Body) -> Result<Body> {
        // Only someone who is signed in may use the disk. For anyone else, the handler does not look at the body.
        if auth::signed_in(site, &head.headers).await?.is_none() {
            return self.read_parts(head, body).await.map(|()| Body::empty());
        }
        let mut copy = tempfile::tempfile_in(&site.files.scratch).map_err(Error::from)?;
        let mut writer = copy.try_clone().map_err(Error::from)?;
        let (fault_sender, faults) = std::sync::mpsc::channel();
        let copied = body.into_data_stream().map(move |piece| -> std::result::Result<Bytes, axum::Error> {
            let piece = piece?;
            if let Err(fault) = writer.write_all(&piece) {
                let _ = fault_sender.send(fault);
                return Err(axum::Error::new("the upload cannot be stored"));
            }
            Ok(piece)
        });
        let read = self.read_parts(head, Body::from_stream(copied)).await;
        // A full disk is the server's fault, and not that of the form.
        if let Ok(fault) = faults.try_recv() {
            return Err(Error::from(fault).into());
        }
        read?;
        copy.rewind().map_err(Error::from)?;
        Ok(body_of(copy))
    }

    async fn read_parts(&mut self, head: &Parts, body: Body) -> Result<()> {
        let mut request = Request::from_parts(head.clone(), body);
        BODY_LIMIT.apply(&mut request);
        let form = Multipart::from_request(request, &()).await;
        let mut form = form.map_err(|_| ProblemDetails::new(StatusCode::BAD_REQUEST, "This is not a proper form."))?;
        while let Some(mut field) = form.next_field().await? {
            let name = field.name().unwrap_or_default().to_owned();
            let file_name = field.file_name().map(str::to_owned);
            let mut content = blake3::Hasher::new();
            let mut text = Vec::new();
            while let Some(piece) = field.chunk().await? {
                content.update(&piece);
                if file_name.is_none() && text.len() <= MAX_TYPED_BYTES {
                    text.extend_from_slice(&piece);
                }
            }
            self.hasher.update(blake3::hash(name.as_bytes()).as_bytes());
            self.hasher.update(blake3::hash(file_name.as_deref().unwrap_or_default().as_bytes()).as_bytes());
            self.hasher.update(content.finalize().as_bytes());
            self.keep(&name, file_name.unwrap_or_else(|| String::from_utf8_lossy(&text).into_owned()));
        }
        Ok(())
    }

    fn keep(&mut self, name: &str, text: String) {
        let bytes = name.len() + text.len() + FIELD_OVERHEAD_BYTES;
        match name {
            "key" => self.key = text,
            "once" => self.once = Some(text).filter(|once| !once.is_empty()),
            "page" => self.page = Some(text).filter(|page| local_address::is_local(page)),
            _ if is_password(name) => {}
            _ if self.typed_bytes + bytes > MAX_TYPED_BYTES => self.is_incomplete = true,
            _ => {
                self.typed_bytes += bytes;
                self.typed.insert(name.into(), text);
            }
        }
    }
}
