//! An S3 store in memory, for the replies that real stores give and emulators do not.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Url;

use crate::{Origin, Reply, Request};

/// What a store does with `If-None-Match` and `If-Match` on a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conditions {
    /// It answers 412 unless the condition holds.
    Honoured,
    /// It writes all the same.
    Ignored,
    /// It answers 501.
    NotImplemented,
}

#[derive(Clone, Default)]
struct Object {
    bytes: Bytes,
    metadata: Vec<(String, String)>,
    etag: String,
}

#[derive(Default)]
struct Upload {
    metadata: Vec<(String, String)>,
    parts: BTreeMap<usize, Vec<u8>>,
}

struct Contents {
    conditions: Conditions,
    objects: BTreeMap<String, Object>,
    uploads: BTreeMap<String, Upload>,
}

/// A store with one bucket, called `bucket`, whose keys need no escapes. Like R2, it completes an upload only if all
/// parts but the last have one size.
pub struct FakeS3 {
    /// The server, with its log.
    pub origin: Origin,
    contents: Arc<Mutex<Contents>>,
}

impl FakeS3 {
    /// Starts it. A request that `intercept` answers does not reach the bucket.
    pub fn start(
        conditions: Conditions,
        intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let contents =
            Arc::new(Mutex::new(Contents { conditions, objects: BTreeMap::new(), uploads: BTreeMap::new() }));
        let served = contents.clone();
        let origin = Origin::answering(move |request| {
            let reply = intercept(request).unwrap_or_else(|| served.lock().answer(request));
            // An origin leaves a body out only by closing the connection.
            if request.method == "HEAD" { reply.header("Connection", "close").cut_after(0) } else { reply }
        });
        Self { origin: origin.start(), contents }
    }

    /// An error as S3 words it.
    pub fn error(status: u16, code: &str) -> Reply {
        Reply::new(status, format!("<Error><Code>{code}</Code></Error>"))
    }

    /// Stores an object.
    pub fn put(&self, key: &str, bytes: &[u8]) {
        let object = Object { bytes: Bytes::copy_from_slice(bytes), etag: "\"put\"".into(), ..Object::default() };
        self.contents.lock().objects.insert(key.into(), object);
    }

    /// Removes an object.
    pub fn remove(&self, key: &str) {
        self.contents.lock().objects.remove(key);
    }

    /// Every key, with its object's ETag.
    pub fn etags(&self) -> BTreeMap<String, String> {
        self.contents.lock().objects.iter().map(|(key, object)| (key.clone(), object.etag.clone())).collect()
    }

    /// An object's bytes, if it is there.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        Some(self.contents.lock().objects.get(key)?.bytes.to_vec())
    }
}

fn metadata_of(request: &Request) -> Vec<(String, String)> {
    request.headers.iter().filter(|header| header.0.starts_with("x-amz-meta-")).cloned().collect()
}

impl Contents {
    fn answer(&mut self, request: &Request) -> Reply {
        let url = Url::parse(&format!("http://store.test{}", request.target)).unwrap();
        let parameter = |name: &str| url.query_pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into_owned());
        let key = request.path().trim_start_matches("/bucket").trim_start_matches('/');
        match (request.method.as_str(), parameter("uploadId")) {
            ("GET", None) if key.is_empty() => self.list(&parameter("prefix").unwrap_or_default()),
            ("GET" | "HEAD", None) => self.read(key),
            ("PUT", None) => self.write(request, key, request.body.clone(), metadata_of(request)),
            ("POST", None) if key.is_empty() => self.delete(&String::from_utf8_lossy(&request.body)),
            ("POST", None) => {
                let id = request.nth.to_string();
                self.uploads.insert(id.clone(), Upload { metadata: metadata_of(request), ..Upload::default() });
                Reply::new(200, format!("<Result><UploadId>{id}</UploadId></Result>"))
            }
            ("PUT", Some(id)) => {
                let number = parameter("partNumber").unwrap().parse().unwrap();
                self.uploads.entry(id).or_default().parts.insert(number, request.body.clone());
                Reply::status(200).header("ETag", "\"part\"")
            }
            ("POST", Some(id)) => self.complete(request, key, &id),
            ("DELETE", Some(id)) => {
                self.uploads.remove(&id);
                Reply::status(204)
            }
            _ => FakeS3::error(405, "MethodNotAllowed"),
        }
    }

    fn list(&self, prefix: &str) -> Reply {
        let entry = |(key, object): (&String, &Object)| {
            let date = "<LastModified>2025-01-01T00:00:00Z</LastModified>";
            format!("<Contents><Key>{key}</Key><Size>{}</Size>{date}</Contents>", object.bytes.len())
        };
        let entries = String::from_iter(self.objects.iter().filter(|(key, _)| key.starts_with(prefix)).map(entry));
        Reply::new(200, format!("<ListBucketResult>{entries}</ListBucketResult>"))
    }

    fn read(&self, key: &str) -> Reply {
        let Some(object) = self.objects.get(key) else { return FakeS3::error(404, "NoSuchKey") };
        let reply = Reply::new(200, object.bytes.clone())
            .header("ETag", &object.etag)
            .header("Last-Modified", "Wed, 01 Jan 2025 00:00:00 GMT");
        object.metadata.iter().fold(reply, |reply, (name, value)| reply.header(name, value))
    }

    fn write(&mut self, request: &Request, key: &str, bytes: Vec<u8>, metadata: Vec<(String, String)>) -> Reply {
        let stored_etag = self.objects.get(key).map(|object| object.etag.as_str());
        let holds = match (request.header("if-none-match"), request.header("if-match")) {
            (Some(_), _) => Some(stored_etag.is_none()),
            (None, Some(etag)) => Some(stored_etag == Some(etag)),
            (None, None) => None,
        };
        match (self.conditions, holds) {
            (Conditions::Honoured, Some(false)) => FakeS3::error(412, "PreconditionFailed"),
            (Conditions::NotImplemented, Some(_)) => FakeS3::error(501, "NotImplemented"),
            _ => {
                let etag = format!("\"{}\"", request.nth);
                let reply = Reply::new(200, format!("<Result><ETag>{etag}</ETag></Result>")).header("ETag", &etag);
                self.objects.insert(key.into(), Object { bytes: bytes.into(), metadata, etag });
                reply
            }
        }
    }

    fn complete(&mut self, request: &Request, key: &str, id: &str) -> Reply {
        let Some(upload) = self.uploads.remove(id) else { return FakeS3::error(404, "NoSuchUpload") };
        let parts = Vec::from_iter(upload.parts.into_values());
        let (last, others) = parts.split_last().unwrap();
        if others.iter().any(|part| part.len() != others[0].len() || part.len() < last.len()) {
            return FakeS3::error(400, "InvalidPart");
        }
        self.write(request, key, parts.concat(), upload.metadata)
    }

    fn delete(&mut self, request: &str) -> Reply {
        let mut deleted = String::new();
        for (key, _) in request.split("<Key>").filter_map(|rest| rest.split_once("</Key>")) {
            self.objects.remove(key);
            deleted += &format!("<Deleted><Key>{key}</Key></Deleted>");
        }
        Reply::new(200, format!("<DeleteResult>{deleted}</DeleteResult>"))
    }
}
