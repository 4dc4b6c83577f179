//! HTTP, in the clear and over TLS.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use haul_net::ConnectOptions;
use haul_testkit::{Authority, Folder, Origin, Reply, Request, sha256};
use percent_encoding::percent_decode_str;

use crate::suite::{Subject, files_in, run};

/// `ann:secret`.
const AUTHORIZATION: &str = "Basic YW5uOnNlY3JldA==";

fn file_behind_login(root: &Path, request: &Request) -> Reply {
    if request.header("authorization") != Some(AUTHORIZATION) {
        return Reply::status(401);
    }
    let path = Vec::from_iter(percent_decode_str(&request.path()[1..]));
    let Ok(bytes) = std::fs::read(root.join(OsStr::from_bytes(&path))) else { return Reply::status(404) };
    Reply::ranged(request, bytes.clone()).header("ETag", &format!("\"{}\"", sha256(&bytes)))
}

#[test]
fn http_keeps_the_contract() {
    let folder = Folder::new();
    let root = PathBuf::from(folder.path());
    let origin = Origin::answering(move |request| file_behind_login(&root, request)).start();
    run(&Subject { login: Some(("ann", "secret")), ..Subject::new(&origin.url("/"), files_in(folder.path())) });
}

#[test]
fn https_keeps_the_contract() {
    let folder = Folder::new();
    let root = PathBuf::from(folder.path());
    let authority = Authority::new();
    let origin = Origin::answering(move |request| file_behind_login(&root, request)).secured_by(&authority).start();
    run(&Subject {
        login: Some(("ann", "secret")),
        connect: ConnectOptions { ca_files: vec![authority.cacert().into()], ..ConnectOptions::default() },
        ..Subject::new(&origin.url("/"), files_in(folder.path()))
    });
}
