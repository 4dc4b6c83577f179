//! `s3://` URLs as sources.

use haul_testkit::{Conditions, FakeS3, Folder, MIB, Origin, Reply, Request, S3, aws_variables, content};

use crate::run::{Ended, HAUL, Haul, finish};

const GET: &[&str] = &["s3://bucket/a.txt", "-d", "out"];
/// Keys that a URL or a signature could get wrong.
const ODD_KEYS: [&str; 5] = ["a b+c.txt", "100%25.txt", "what#&=;.txt", "café (1)~'.txt", "deep/er/x.txt"];

/// Runs haul with `server` as its proxy for `https`, so that not even a wrong request can reach Amazon.
pub(crate) fn haul_near(server: &Origin, home: &Folder, variables: &[(&str, &str)], arguments: &[&str]) -> Ended {
    home.haul_with(&[&[("https_proxy", server.url("").as_str())], variables].concat(), arguments)
}

/// Who has signed a request, as `KEY in REGION`.
pub(crate) fn signer(request: &Request) -> String {
    let scope = request.header("authorization").and_then(|value| value.split_once("Credential="));
    let Some((_, scope)) = scope else { return "nobody".into() };
    let parts = Vec::from_iter(scope.split('/'));
    format!("{} in {}", parts[0], parts[2])
}

fn haul_signed(port: u16, folder: &Folder, arguments: &[&str]) -> Ended {
    finish(folder.command(HAUL, arguments).envs(aws_variables(port)).spawn().unwrap())
}

fn store(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Origin {
    Origin::answering(answer).start()
}

#[test]
fn a_public_bucket_is_read_unsigned_without_credentials_or_when_asked() {
    let s3 = store(|request| Reply::file(request, "text"));
    let folder = Folder::new();
    haul_near(&s3, &folder, &[("AWS_ENDPOINT_URL", &s3.url(""))], &["s3://bucket/a b+%41?#.txt", "-o", "f"]).succeeds();
    assert_eq!(folder.read("f"), b"text");
    assert_eq!(s3.log()[0].target, "/bucket/a%20b%2B%2541%3F%23.txt");

    haul_signed(s3.port(), &folder, &[GET, &["--no-sign-request", "--user", "me:hunter2"]].concat()).succeeds();
    assert!(s3.log().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_bucket_s_region_is_learned_once_however_it_is_told() {
    let refusals: [fn(&Request) -> Reply; 3] = [
        |_| FakeS3::error(301, "PermanentRedirect").header("x-amz-bucket-region", "af-south-1"),
        |_| Reply::new(400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>af-south-1</Region></Error>"),
        |request| match request.path() {
            "/bucket" => Reply::status(400).header("x-amz-bucket-region", "af-south-1"),
            _ => FakeS3::error(400, "IllegalLocationConstraintException"),
        },
    ];
    for refuse in refusals {
        let s3 =
            store(
                move |request| {
                    if signer(request).ends_with("af-south-1") { Reply::file(request, "text") } else { refuse(request) }
                },
            );
        let urls = ["s3://bucket/a.txt", "s3://bucket/b.txt", "s3://bucket/c.txt", "--per-host", "1"];
        haul_signed(s3.port(), &Folder::new(), &urls).succeeds();
        assert_eq!(s3.log().iter().filter(|request| signer(request).ends_with("us-east-1")).count(), 1);
    }
}

#[test]
fn a_refusal_is_told_with_its_code_and_what_it_means() {
    for (status, code, words) in [
        (404, "NoSuchKey", "-r fetches"),
        (404, "NoSuchBucket", "no such bucket"),
        (403, "InvalidObjectState", "must be restored"),
        (400, "ExpiredToken", "the credentials have expired"),
        (403, "AccessDenied", "--no-sign-request"),
        (301, "PermanentRedirect", "another region"),
    ] {
        let s3 = store(move |_| FakeS3::error(status, code));
        haul_signed(s3.port(), &Folder::new(), GET).exits(1).says(code).says(words);
    }
}

#[test]
fn slow_down_and_request_timeout_are_retried() {
    for (status, code) in [(503, "SlowDown"), (400, "RequestTimeout")] {
        let s3 = store(move |request| match request.header("range") {
            None if request.nth < 2 => FakeS3::error(status, code),
            None => Reply::file(request, "text"),
            Some(_) => Reply::status(404),
        });
        haul_signed(s3.port(), &Folder::new(), GET).succeeds();
    }
}

#[test]
fn a_session_token_is_in_no_message_and_follows_no_redirect() {
    let elsewhere = store(|request| Reply::file(request, "text"));
    let location = elsewhere.url("/a.txt");
    let s3 = store(move |request| match request.path() {
        "/bucket/a.txt" => Reply::redirect(&location),
        _ => Reply::new(400, "<Error><Code>Odd</Code><Message>token hunter2 is odd</Message></Error>"),
    });
    let folder = Folder::new();
    let arguments = ["s3://bucket/a.txt", "s3://bucket/b.txt", "-vv", "-H", "x-amz-request-payer: requester"];
    let mut command = folder.command(HAUL, &arguments);
    command.envs(aws_variables(s3.port())).env("AWS_SESSION_TOKEN", "hunter2");
    finish(command.spawn().unwrap()).exits(1).says("token *** is odd").never_says("hunter2").never_says("Signature=");
    assert_eq!(folder.read("a.txt"), b"text");
    assert!(s3.log()[0].header("authorization").unwrap().contains("x-amz-request-payer"));
    for name in ["authorization", "x-amz-security-token", "x-amz-request-payer"] {
        assert_eq!(elsewhere.log()[0].header(name), None);
    }
}

#[test]
fn an_object_is_saved_as_it_is_stored() {
    // `{}` in gzip.
    const PACKED: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xae\x05\0\x43\xbf\xa6\xa3\x02\0\0\0";
    let s3 = store(|request| {
        let reply = Reply::file(request, PACKED.to_vec()).header("Content-Encoding", "gzip");
        reply.header("Content-Disposition", "attachment; filename=other.json")
    });
    let folder = Folder::new();
    haul_signed(s3.port(), &folder, &["s3://bucket/a.json"]).succeeds();
    assert_eq!(folder.read("a.json"), PACKED);
}

#[test]
fn an_object_is_checked_against_the_store_s_checksum() {
    let s3 = store(|request| match request.header("x-amz-checksum-mode") {
        Some("ENABLED") => Reply::file(request, "text").header("x-amz-checksum-crc32", "AAAAAA=="),
        _ => Reply::file(request, "text"),
    });
    haul_signed(s3.port(), &Folder::new(), GET).exits(1).says("the server says");
}

#[test]
fn a_key_that_a_url_would_change_is_not_requested() {
    let s3 = store(|request| Reply::file(request, "another object"));
    haul_signed(s3.port(), &Folder::new(), &["s3://bucket/a/../b.txt", "-o", "f"]).exits(1).says("`..`");
    assert_eq!(s3.requests(), 0);
}

#[test]
fn a_prefix_is_fetched_without_its_neighbours_and_markers() {
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    for key in ["pub/a.txt", "pub/sub/b.txt", "public.txt"] {
        s3.put(key, key.as_bytes());
    }
    s3.put("pub/empty/", b"");
    let folder = Folder::new();
    let haul = |arguments: &[&str]| haul_signed(s3.origin.port(), &folder, arguments);
    haul(&["-r", "s3://bucket/pub", "-d", "out"]).succeeds();
    assert_eq!(folder.names("out"), ["a.txt", "sub/b.txt"]);
    haul(&["-r", "s3://bucket/typo/", "-d", "none"]).exits(1).says("no object below this prefix");
    haul(&["s3://bucket/pub/", "-d", "none"]).exits(1).says("-r");
}

#[test]
fn a_bucket_that_haul_has_filled_is_fetched_without_its_records() {
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    s3.put("pub/sub/a.txt", b"text");
    let folder = Folder::new();
    let haul = |arguments: &[&str]| haul_signed(s3.origin.port(), &folder, arguments);
    haul(&["-r", "s3://bucket/pub/", "--to", "s3://bucket/copy"]).succeeds();
    haul(&["-r", "s3://bucket/copy/", "-d", "out"]).succeeds().says("holds haul's own records");
    assert_eq!(folder.read("out/sub/a.txt"), b"text");
}

#[test]
fn a_glob_or_a_url_that_misses_what_it_was_meant_for_is_pointed_out() {
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    s3.put("pub/2025/old/a.txt", b"text");
    let folder = Folder::new();
    let haul = |arguments: &[&str]| haul_signed(s3.origin.port(), &folder, arguments);
    let exclude = |glob| haul(&["-r", "s3://bucket/pub/", "--dry-run", "--exclude", glob]).succeeds();
    exclude("old").says("2025/old is a folder, and globs match files");
    exclude("old/").says("'**/old/' matches at any depth");
    exclude("/old/").never_says("warning");
    haul(&["s3://bucket/pub/*.txt"]).exits(1).says("is no pattern");
    haul(&["-r", "s3://bucket/pub/2025/old/a.txt"]).exits(1).says("for a file, leave it out");
}

#[test]
fn the_report_of_a_tree_is_read_back_without_a_warning() {
    let listing = "<ListBucketResult><Contents><Key>p/gone</Key><Size>1</Size></Contents></ListBucketResult>";
    let s3 = store(move |request| match request.path() {
        "/bucket/p/gone" => FakeS3::error(404, "NoSuchKey"),
        _ => Reply::new(200, listing),
    });
    let folder = Folder::new();
    let haul = |arguments: &[&str]| haul_signed(s3.port(), &folder, arguments);
    haul(&["-r", "s3://bucket/p/", "-d", "out"]).exits(1);
    folder.write("failed.csv", haul(&["report", "--failed", "-d", "out"]).text());
    haul(&["-i", "failed.csv", "--dry-run"]).succeeds().says("1 item").never_says("warning");
}

#[test]
fn a_depth_of_one_lists_no_keys_of_subfolders() {
    let listing = "<ListBucketResult><Contents><Key>p/a</Key><Size>1</Size></Contents>\
                   <CommonPrefixes><Prefix>p/sub/</Prefix></CommonPrefixes></ListBucketResult>";
    let s3 = store(move |_| Reply::new(200, listing));
    let dry_run = haul_signed(s3.port(), &Folder::new(), &["-r", "s3://bucket/p/", "--depth", "1", "--dry-run"]);
    assert_eq!(dry_run.succeeds().json_lines().len(), 1);
    assert_eq!(s3.log().len(), 1);
    assert!(s3.log()[0].target.contains("delimiter=%2F"));
}

#[test]
fn keys_that_no_folder_can_hold_fail_alone() {
    let s3 = FakeS3::start(Conditions::Honoured, |_| None);
    for key in ["pub/a.txt", "pub/both", "pub/both/b.txt", "pub/../up.txt"] {
        s3.put(key, b"text");
    }
    let folder = Folder::new();
    haul_signed(s3.origin.port(), &folder, &["-r", "s3://bucket/pub/", "-d", "out"])
        .exits(1)
        .says("both")
        .says("up.txt");
    assert_eq!(folder.read("out/a.txt"), b"text");
    assert_eq!(folder.names("out").len(), 2);
    assert!(!folder.join("up.txt").exists());
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_real_store_s_prefix_is_mirrored_page_by_page_and_updated() {
    let s3 = S3::start();
    let mut names = Vec::from_iter((0..1001).map(|n| format!("many/{n}.txt")));
    names.extend(ODD_KEYS.map(String::from));
    for name in &names {
        s3.put(&format!("p q+/{name}"), name.as_bytes());
    }
    let big = content("big", 40 * MIB);
    s3.put("p q+/big.bin", &big);
    let folder = Folder::new();
    let mirror = ["-r", "s3://bucket/p q+/", "-d", "out", "--update"];
    haul_signed(s3.port(), &folder, &mirror).succeeds();
    for name in &names {
        assert_eq!(folder.read(&format!("out/{name}")), name.as_bytes());
    }
    assert!(folder.read("out/big.bin") == big);

    s3.put("p q+/many/7.txt", b"changed");
    let events = haul_signed(s3.port(), &folder, &[&mirror[..], &["--json"]].concat()).succeeds().json_lines();
    assert_eq!(events.iter().filter(|event| event["change"] == "replaced").count(), 1);
    assert_eq!(folder.read("out/many/7.txt"), b"changed");
}

#[test]
#[ignore = "needs SeaweedFS; scripts/test runs it"]
fn a_wrong_signature_is_told_for_a_source() {
    let s3 = S3::start();
    s3.put("a.txt", b"text");
    let folder = Folder::new();
    let mut command = folder.command(HAUL, GET);
    command.envs(aws_variables(s3.port())).env("AWS_SECRET_ACCESS_KEY", "hunter2");
    finish(command.spawn().unwrap()).exits(1).says("the secret key is wrong").never_says("hunter2");
}
