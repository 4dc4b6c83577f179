//! The type and the storage class that objects get.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use haul_testkit::{
    Conditions, FakeS3, FakeSqs, Folder, MIB, Origin, Reply, Request, SqsQuirks, aws_variables, content,
};

use crate::run::*;

const CLASS: &str = "x-amz-storage-class";

fn get(folder: &Folder, s3: &FakeS3, flags: &[&str]) -> Ended {
    let mut command = folder.command(HAUL, &["get", "-i", "list.csv", "--to", "s3://bucket/run"]);
    finish(command.args(flags).envs(aws_variables(s3.origin.port())).spawn().unwrap())
}

/// A header of the request that began an object: its PUT, or the start of its upload in parts.
fn stored(s3: &FakeS3, name: &str, header: &str) -> Option<String> {
    let begins = |request: &Request| {
        request.path() == format!("/bucket/run/{name}") && ["PUT", "POST"].contains(&request.method.as_str())
    };
    s3.origin.log().into_iter().find(begins).unwrap().header(header).map(Into::into)
}

#[test]
fn an_object_has_its_servers_type_or_else_that_of_its_extension() {
    // A name, what its server says, and the object's type.
    const FILES: [(&str, &str, &str); 10] = [
        ("a", "image/png", "image/png"),
        ("b.txt", "text/csv;  charset=latin1", "text/csv; charset=latin1"),
        ("c.JPG", "application/octet-stream", "image/jpeg"),
        ("d.pdf", "no type", "application/pdf"),
        ("e.zip", "text/html", "application/zip"),
        ("f", "binary/octet-stream", "application/octet-stream"),
        ("big", "video/mp4", "video/mp4"),
        ("packed.json", "application/gzip", "application/json"),
        ("packed.css", "text/css; charset=utf-8", "text/css; charset=utf-8"),
        ("packed.tar.gz", "application/x-tar", "application/gzip"),
    ];
    let big = Bytes::from(content("big", 17 * MIB));
    let origin = Origin::answering(move |request| {
        let (name, served, _) = FILES.into_iter().find(|(name, ..)| *name == &request.path()[1..]).unwrap();
        let reply = if name.starts_with("packed") {
            let mut packer = GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(&small_file(name)).unwrap();
            Reply::new(200, packer.finish().unwrap()).header("Content-Encoding", "gzip")
        } else if name == "big" {
            Reply::file(request, big.clone())
        } else {
            small(request)
        };
        reply.header("Content-Type", served)
    })
    .start();
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    let folder = with_rows(FILES.map(|(name, ..)| format!("{name},{},", origin.url(&format!("/{name}")))));
    get(&folder, &s3, &["--storage-class", "standard-ia"]).succeeds();
    for (name, _, expected) in FILES {
        assert_eq!(stored(&s3, name, "content-type").as_deref(), Some(expected), "{name}");
        assert_eq!(stored(&s3, name, CLASS).as_deref(), Some("STANDARD_IA"), "{name}");
    }
    assert_eq!(stored(&s3, ".haul/fleet/run.json", CLASS), None);
}

#[test]
fn a_worker_stores_shards_in_the_submitted_class_and_takes_its_own_route() {
    let origin = Origin::answering(small).start();
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    let sqs = FakeSqs::start(SqsQuirks::default());
    let place = format!("files.test:{}", origin.port());
    let folder = with_rows([format!("f,http://{place}/f,")]);
    let haul = |arguments: &[&str]| {
        let mut command = folder.command(HAUL, arguments);
        command.envs(aws_variables(sqs.origin.port())).env("AWS_ENDPOINT_URL_S3", s3.origin.url(""));
        finish(command.env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo")).spawn().unwrap()).succeeds()
    };
    haul(&["submit", "-i", "list.csv", "--to", "s3://bucket/run", "--shards", "--storage-class", "GLACIER_IR", "-4"])
        .says("not sent to the workers");
    folder.write("headers", "X-Key: 1");
    haul(&["worker", "--exit-when-idle", "--resolve", &format!("{place}:127.0.0.1"), "-H", "@headers"]);
    assert_eq!(origin.log()[0].header("x-key"), Some("1"));
    assert_eq!(stored(&s3, "shard-000000.tar", CLASS).as_deref(), Some("GLACIER_IR"));
    assert_eq!(stored(&s3, "shard-000000.tar", "content-type").as_deref(), Some("application/x-tar"));
    assert_eq!(stored(&s3, "shard-000000.jsonl", CLASS), None);
}

#[test]
fn a_storage_class_that_cannot_be_had_is_refused_before_any_download() {
    let origin = Origin::answering(small).start();
    let s3 = FakeS3::start(Conditions::Honoured, |request| {
        request.header(CLASS).map(|_| FakeS3::error(400, "InvalidStorageClass"))
    });
    let folder = with_list(&origin, 2);
    get(&folder, &s3, &["--storage-class", "COLD"]).exits(2).says("no such storage class");
    folder.get_list(&["--storage-class", "GLACIER"]).exits(2).says("goes with a bucket");
    folder.get_list(&["--storage-class", "GLACIER", "--shards"]).exits(2).says("goes with a bucket");
    assert_eq!(origin.requests(), 0);
}
