//! Where sources, sinks and queues get their AWS credentials and settings.

use std::os::unix::fs::PermissionsExt;

use haul_testkit::{Conditions, FakeS3, Folder, Origin, Reply, Request};

use crate::bucket_sources::{haul_near, signer};
use crate::run::{small, with_list};

const GET: &[&str] = &["s3://bucket/a.txt", "-d", "out"];
const FAR_OFF: &str = "2099-01-01T00:00:00Z";

fn store_with(intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> FakeS3 {
    let s3 = FakeS3::start(Conditions::Honoured, intercept);
    s3.put("a.txt", b"text");
    s3
}

/// Gives `home` a config file whose default profile has the store's endpoint, and then `more`.
fn configure(home: &Folder, s3: &FakeS3, more: &str) {
    home.write(".aws/config", format!("[default]\nendpoint_url = {}\n{more}\n", s3.origin.url("")));
}

fn home_with(s3: &FakeS3, more: &str) -> Folder {
    let home = Folder::new();
    configure(&home, s3, more);
    home
}

fn keys_as_json(key_id: &str, token_field: &str) -> String {
    let keys = format!(r#""AccessKeyId":"{key_id}","SecretAccessKey":"hunter2","{token_field}":"hunter3""#);
    format!(r#"{{"Version":1,{keys},"Expiration":"{FAR_OFF}"}}"#)
}

fn write_program(home: &Folder, name: &str, script: &str) {
    home.write(name, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(home.join(name), PermissionsExt::from_mode(0o755)).unwrap();
}

fn signers(s3: &FakeS3) -> Vec<String> {
    let mut signers = Vec::from_iter(s3.origin.log().iter().map(signer));
    signers.dedup();
    signers
}

#[test]
fn a_source_and_a_sink_take_keys_region_and_endpoint_from_the_named_profile() {
    let s3 = store_with(|_| None);
    let home = Folder::new();
    let services = format!("[services local]\ns3 =\n  endpoint_url = {}", s3.origin.url(""));
    home.write(".aws/config", format!("[profile work]\nregion = eu-west-3\nservices = local\n{services}"));
    let keys =
        |id| format!("aws_access_key_id = {id}\r\naws_secret_access_key = hunter2\r\naws_session_token = hunter3");
    home.write(".aws/credentials", format!("[default]\r\n{}\r\n[work]\r\n{}", keys("home"), keys("work")));

    let copy = ["s3://bucket/a.txt", "--to", "s3://bucket/copy", "-vv"];
    haul_near(&s3.origin, &home, &[("AWS_PROFILE", "work")], &copy).succeeds().never_says("hunter");
    assert_eq!(s3.get("copy/a.txt").unwrap(), b"text");
    assert_eq!(signers(&s3), ["work in eu-west-3"]);
    assert!(s3.origin.log().iter().all(|request| request.header("x-amz-security-token") == Some("hunter3")));
}

#[test]
fn a_queue_takes_its_keys_from_the_profile_too() {
    let sqs = Origin::answering(|_| Reply::new(400, r#"{"__type":"QueueDoesNotExist"}"#)).start();
    let home = Folder::new();
    home.write(".aws/config", "[default]\nregion=eu-west-3\naws_access_key_id=work\naws_secret_access_key=s");
    haul_near(&sqs, &home, &[], &["worker", "--queue", &sqs.url("/1/q.fifo")]).exits(2).says("no such queue");
    assert_eq!(signer(&sqs.log()[0]), "work in eu-west-3");
}

#[test]
fn a_sink_finds_its_bucket_outside_the_profile_s_region() {
    let s3 = store_with(|request| {
        let moved = FakeS3::error(301, "PermanentRedirect").header("x-amz-bucket-region", "ap-south-1");
        (!signer(request).ends_with("ap-south-1")).then_some(moved)
    });
    let origin = Origin::answering(small).start();
    let home = with_list(&origin, 1);
    configure(&home, &s3, "region=eu-west-3\naws_access_key_id=k\naws_secret_access_key=s");
    haul_near(&s3.origin, &home, &[], &["-i", "list.csv", "--to", "s3://bucket/run"]).succeeds();
    assert!(s3.get("run/f0").is_some());
}

#[test]
fn a_credential_process_runs_once_for_a_source_and_a_sink() {
    let s3 = store_with(|_| None);
    let home = home_with(&s3, "credential_process = sh 'get keys'");
    home.write("get keys", format!("echo >> runs; echo '{}'", keys_as_json("made", "SessionToken")));
    haul_near(&s3.origin, &home, &[], &["s3://bucket/a.txt", "--to", "s3://bucket/copy"]).succeeds();
    assert_eq!(signers(&s3), ["made in us-east-1"]);
    assert_eq!(home.read("runs"), b"\n");
}

#[test]
fn a_failing_process_is_told_and_not_run_for_each_item() {
    let s3 = store_with(|_| None);
    let home = home_with(&s3, "credential_process = sh keys --secret hunter2");
    home.write("keys", "echo >> runs; echo 'the vault is locked' >&2; exit 3");
    let urls = Vec::from_iter((0..50).map(|n| format!("s3://bucket/{n}.txt")));
    let ended = haul_near(&s3.origin, &home, &[], &Vec::from_iter(urls.iter().map(String::as_str)));
    ended.exits(1).says("the vault is locked").says("--no-sign-request").never_says("hunter2");
    assert_eq!((home.read("runs").len(), s3.origin.requests()), (1, 0));
}

#[test]
fn keys_that_the_store_calls_expired_are_fetched_again() {
    // The delay outlasts the pause between two fetches of keys.
    let expired = || FakeS3::error(400, "ExpiredToken").after(std::time::Duration::from_millis(1100));
    let s3 = store_with(move |request| signer(request).starts_with("old").then(expired));
    let home = home_with(&s3, "credential_process = sh keys");
    let [old, new] = ["old", "new"].map(|id| keys_as_json(id, "SessionToken"));
    home.write("keys", format!("if [ -e ran ]; then echo '{new}'; else echo > ran; echo '{old}'; fi"));
    haul_near(&s3.origin, &home, &[], GET).succeeds();
    assert_eq!(signers(&s3), ["old in us-east-1", "new in us-east-1"]);
}

#[test]
fn sso_goes_through_the_aws_command_line() {
    let s3 = store_with(|_| None);
    let home = home_with(&s3, "sso_session = work\nsso_account_id = 1\nsso_role_name = reader");
    let programs = home.join("bin").display().to_string();
    let path = [("PATH", programs.as_str())];
    haul_near(&s3.origin, &home, &path, GET).exits(1).says("it uses SSO, which needs the AWS command line");

    write_program(&home, "bin/aws", &format!("echo \"$@\" > asked; echo '{}'", keys_as_json("sso", "SessionToken")));
    haul_near(&s3.origin, &home, &path, GET).succeeds();
    assert_eq!(home.read("asked"), b"configure export-credentials --format process --profile default\n");
    assert_eq!(signers(&s3), ["sso in us-east-1"]);
}

#[test]
fn a_role_is_assumed_with_the_keys_of_a_web_identity() {
    let s3 = store_with(|request| {
        let form = String::from_utf8_lossy(&request.body);
        let role = form.split('&').find_map(|field| field.strip_prefix("RoleArn="))?;
        let keys = format!("<AccessKeyId>{role}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>");
        let rest = format!("<SessionToken>t</SessionToken><Expiration>{FAR_OFF}</Expiration>");
        Some(Reply::new(200, format!("<Response><Credentials>{keys}{rest}</Credentials></Response>")))
    });
    let pod = "[profile pod]\nrole_arn = pod\nweb_identity_token_file = token";
    let home = home_with(&s3, &format!("role_arn = reader\nsource_profile = pod\nexternal_id = a b\n{pod}"));
    home.write("token", "proof\n");
    haul_near(&s3.origin, &home, &[], GET).succeeds();
    assert_eq!(signers(&s3), ["nobody", "pod in us-east-1", "reader in us-east-1"]);
    let log = s3.origin.log();
    assert!(log[0].body.ends_with(b"&WebIdentityToken=proof") && log[1].body.ends_with(b"&ExternalId=a+b"));
}

#[test]
fn a_container_s_agent_gets_its_token() {
    let s3 = store_with(|request| {
        let is_for_agent = request.path() == "/agent" && request.header("authorization") == Some("proof");
        is_for_agent.then(|| Reply::new(200, keys_as_json("task", "Token")))
    });
    let agent = s3.origin.url("/agent");
    let variables = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*agent), ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "proof")];
    haul_near(&s3.origin, &home_with(&s3, ""), &variables, GET).succeeds();
    assert_eq!(signers(&s3), ["nobody", "task in us-east-1"]);
}

#[test]
fn the_instance_s_role_is_asked_for_only_when_a_bucket_at_amazon_refuses() {
    let metadata = Origin::answering(|request| match request.path().rsplit('/').next() {
        Some("role") => Reply::new(200, keys_as_json("machine", "Token")),
        _ => Reply::new(200, "role"),
    })
    .start();
    let s3 = store_with(|request| {
        let is_refused = request.path().contains("private") && signer(request) == "nobody";
        is_refused.then(|| FakeS3::error(403, "AccessDenied"))
    });
    s3.put("private.txt", b"text");
    let host = format!("s3.test.amazonaws.com:{}", s3.origin.port());
    let variables = [
        ("AWS_ENDPOINT_URL", &*format!("http://{host}")),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*metadata.url("")),
        ("AWS_EC2_METADATA_DISABLED", "false"),
    ];
    let fixed = format!("{host}:127.0.0.1");
    let get = |url| haul_near(&s3.origin, &Folder::new(), &variables, &[url, "--resolve", &fixed]).succeeds();
    get("s3://bucket/a.txt");
    assert_eq!(metadata.requests(), 0);
    get("s3://bucket/private.txt");
    assert_eq!(signers(&s3), ["nobody", "machine in us-east-1"]);
}
