//! Bodies that a server compresses unasked, and files that are compressed themselves.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use haul_testkit::{Folder, KIB, MIB, Origin, Reply, Request, content, sha256};

use crate::run::*;
use crate::shards::samples;

const TEXT: &[u8] = b"[\"a small file of JSON\"]";

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One block that is not compressed, and an empty last one (RFC 7932, section 9.2).
fn brotli(bytes: &[u8]) -> Vec<u8> {
    let header = ((bytes.len() as u32 - 1) << 4) | (1 << 20);
    [&header.to_le_bytes()[..3], bytes, &[0x03]].concat()
}

fn labelled(request: &Request, body: impl Into<Bytes>) -> Reply {
    Reply::file(request, body.into()).header("Content-Encoding", "gzip")
}

/// An origin that sends `file` in gzip under every name.
fn gzipping(file: &[u8]) -> Origin {
    let packed = Bytes::from(gzip(file));
    Origin::answering(move |request| labelled(request, packed.clone())).start()
}

#[test]
fn every_coding_is_undone_and_a_false_label_is_ignored() {
    let file = content("file", 40 * KIB);
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(&file).unwrap();
    let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all(&file).unwrap();
    let bodies = [
        ("X-GZIP", gzip(&file)),
        ("gzip", [gzip(&file[..100]), gzip(&file[100..]), b"\n".into()].concat()),
        ("deflate", zlib.finish().unwrap()),
        ("deflate", deflate.finish().unwrap()),
        ("br", brotli(&file)),
        ("zstd", zstd::encode_all(&file[..], 1).unwrap()),
        ("br, gzip", gzip(&brotli(&file))),
        ("gzip", file.clone()),
        ("UTF-8", file.clone()),
    ];
    let count = bodies.len();
    let origin = Origin::answering(move |request| {
        let (coding, body) = &bodies[request.path()[1..].parse::<usize>().unwrap() / 2];
        let reply = Reply::new(200, body.clone()).header("Content-Encoding", coding);
        if request.path().ends_with(['0', '2', '4', '6', '8']) { reply } else { reply.chunked().at_rate(200 * KIB) }
    })
    .start();
    let folder = with_list(&origin, 2 * count);
    folder.get_list(&[]).succeeds();
    for n in 0..2 * count {
        assert!(folder.read(&format!("out/f{n}")) == file, "f{n}");
    }
}

#[test]
fn a_compressed_file_stays_so_in_every_sink() {
    let packed = gzip(TEXT);
    let origin = Origin::answering(|request| match request.path() {
        "/twice.json.gz" => labelled(request, gzip(&gzip(TEXT))),
        _ => labelled(request, gzip(TEXT)),
    })
    .start();
    let expected = [("a.json", TEXT), ("a.json.gz", &packed), ("twice.json.gz", &packed)];
    let folder = with_rows(expected.map(|(name, _)| format!(",{},", origin.url(&format!("/{name}")))));
    folder.haul(&["-i", "list.csv", "-d", "plain"]).succeeds().never_says("warning");
    folder.get_list(&["--shards"]).succeeds();
    assert_eq!(samples(&folder), expected.map(|(name, bytes)| (name.to_owned(), bytes.to_vec())));
    for (name, bytes) in expected {
        assert_eq!(folder.read(&format!("plain/{name}")), bytes);
        assert_eq!(folder.haul(&[&origin.url(&format!("/{name}")), "-o", "-"]).succeeds().stdout, bytes);
    }
}

#[test]
fn a_checksum_decides_against_the_name_at_any_size() {
    for size in [KIB, 2 * MIB] {
        let file = content("file", size);
        let origin = gzipping(&file);
        let folder = Folder::new();
        for (name, bytes) in [("a.json", gzip(&file)), ("a.gz", file)] {
            let get = [&origin.url(&format!("/{name}")), "--checksum", &format!("sha256:{}", sha256(&bytes))];
            folder.haul(&get).succeeds();
            assert!(folder.read(name) == bytes);
            assert!(folder.haul(&[&get[..], &["-o", "-"]].concat()).succeeds().stdout == bytes);
        }
        folder
            .haul(&[&origin.url("/b.json"), "--checksum", &format!("sha256:{}", sha256(b""))])
            .exits(1)
            .says("SHA-256");
    }
}

#[test]
fn the_servers_digest_may_be_of_either_form_but_must_be_of_one() {
    let origin = Origin::answering(|request| {
        let hashed = match request.path() {
            "/packed" => gzip(TEXT),
            "/plain" => TEXT.into(),
            _ => Vec::new(),
        };
        labelled(request, gzip(TEXT))
            .header("x-amz-checksum-sha256", &STANDARD.encode(hex::decode(sha256(&hashed)).unwrap()))
    })
    .start();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/{packed,plain,stale}")]).exits(1).says("1 of 3").says("--no-server-digest");
    assert_eq!([folder.read("packed"), folder.read("plain")], [TEXT; 2]);
}

#[test]
fn a_body_that_was_asked_to_be_compressed_is_saved_as_it_comes() {
    let origin = gzipping(TEXT);
    let get = |accepted| Folder::new().haul(&[&origin.url("/a.json"), "-o", "-", "-H", accepted]).succeeds().stdout;
    assert_eq!(get("Accept-Encoding: gzip"), gzip(TEXT));
    assert_eq!(get("Accept-Encoding: identity"), TEXT);
}

#[test]
fn after_a_break_an_unpacked_body_starts_over_and_a_compressed_file_resumes() {
    let file = content("file", 2 * MIB);
    let packed = Bytes::from(gzip(&file));
    for (name, expected, resumes) in [("a.bin", &file[..], false), ("a.gz", &packed[..], true)] {
        let served = packed.clone();
        let origin = Origin::answering(move |request| {
            labelled(request, served.clone()).cut_after(if request.nth == 0 { MIB } else { usize::MAX })
        })
        .start();
        let folder = Folder::new();
        folder.haul(&[&origin.url(&format!("/{name}"))]).succeeds();
        assert!(folder.read(name) == expected);
        assert_eq!(origin.log()[1].first_byte() > 0, resumes);
    }
}

#[test]
fn a_body_that_is_cut_short_or_damaged_is_never_saved() {
    let origin = Origin::answering(|request| {
        let mut packed = gzip(&content("file", 20 * KIB));
        match request.path() {
            "/0" => packed.truncate(10 * KIB),
            "/1" => packed[10 * KIB] ^= 1,
            _ => packed.extend(b"more"),
        }
        labelled(request, packed)
    })
    .start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--retries", "0"]).exits(1).says("3 of 3").says("cannot be unpacked").says("Accept-Encoding");
    assert!(folder.names("out").is_empty());
}

#[test]
fn a_bomb_fails_at_the_size_limit_or_by_its_ratio() {
    let bomb = Bytes::from(zstd::encode_all(&vec![0; 8 * MIB][..], 1).unwrap().repeat(1000));
    let origin = Origin::answering(move |_| Reply::new(200, bomb.clone()).header("Content-Encoding", "zstd")).start();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/a"), "--max-size", "1M"]).exits(1).says("larger than the limit");
    let unlimited = folder.shell(&format!("haul {} -o - >/dev/null", origin.url("/a")));
    unlimited.exits(1).says("times its size").says("Accept-Encoding").never_says("--max-size");
    assert_eq!((origin.requests(), folder.names("").len()), (2, 0));
}

#[test]
fn an_update_knows_an_unpacked_file_for_unchanged() {
    let origin = Origin::answering(|_| {
        Reply::new(200, gzip(TEXT)).header("Content-Encoding", "gzip").header("ETag", "\"ignores conditions\"")
    })
    .start();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/a.json"), "--update"]).succeeds();
    folder.haul(&[&origin.url("/a.json"), "--update"]).succeeds().says("is up to date");
    assert_eq!(folder.read("a.json"), TEXT);
}
