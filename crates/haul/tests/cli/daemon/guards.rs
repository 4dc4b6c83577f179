//! Who may call the daemon, and where it may write.

use std::os::unix::fs::{PermissionsExt, symlink};

use haul_testkit::Folder;
use rustix::process::Signal;
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;

use super::client::{Daemon, Program, message};
use super::origin;
use crate::run::Haul;

#[test]
fn every_call_needs_the_secret() {
    let origin = origin();
    let daemon = Daemon::start();
    let uris = json!([origin.url("/1")]);
    for params in [json!([uris]), json!(["token:", uris]), json!(["token:wrong", uris])] {
        let (status, reply) = daemon.post(&json!({ "id": 1, "method": "aria2.addUri", "params": params }));
        assert_eq!((status, &reply["error"]["message"]), (400, &json!("Unauthorized")));
        let inner = daemon.call("system.multicall", json!([[{ "methodName": "aria2.addUri", "params": params }]]));
        assert_eq!(inner[0]["message"], "Unauthorized");
    }
    assert!(daemon.is_idle() && origin.requests() == 0);
}

#[test]
fn beyond_loopback_it_listens_only_with_a_secret() {
    Folder::new().haul(&["daemon", "-d", "out", "--listen", "0.0.0.0:0"]).exits(2).says("HAUL_RPC_SECRET");
}

#[test]
fn two_daemons_cannot_share_a_queue() {
    let daemon = Daemon::start();
    assert!(daemon.is_idle());
    daemon.home.haul(&["daemon", "-d", "out", "--listen", "127.0.0.1:0"]).exits(2).says("another daemon");
}

#[test]
fn a_page_needs_its_origin_allowed() {
    let mut daemon = Daemon::start_in(Folder::new(), Program::Haul, &["--allow-origin", "http://front.example/page"]);
    let from = |page: &str| {
        let call = message("getVersion", &json!([])).to_string();
        let preflight = daemon.http.request(reqwest::Method::OPTIONS, daemon.url());
        let replies = [daemon.http.post(daemon.url()).body(call), preflight].map(|request| {
            let reply = request.header("origin", page).send().unwrap();
            (reply.status().as_u16(), reply.headers().get("access-control-allow-origin").is_some_and(|it| it == page))
        });
        let mut upgrade = daemon.url().replace("http", "ws").into_client_request().unwrap();
        upgrade.headers_mut().insert("origin", page.parse().unwrap());
        (replies, tungstenite::connect(upgrade).is_ok())
    };
    assert_eq!(from("http://front.example"), ([(200, true); 2], true));
    assert_eq!(from("http://other.example"), ([(403, false); 2], false));
    daemon.end_with(Signal::TERM).says("--allow-origin http://other.example");
}

#[test]
fn nothing_is_written_outside_the_allowed_folders() {
    let origin = origin();
    let home = Folder::new();
    home.write("beside/f", "the user's");
    home.write("out/f", "");
    symlink(home.join("beside"), home.join("out/link")).unwrap();
    let daemon = Daemon::start_in(home, Program::Haul, &["--allow-dir", "other"]);
    let url = origin.url("/f");
    let paused = daemon.add(&url, json!({ "pause": "true" }));
    let beside = daemon.home.join("beside");
    let ways =
        [json!({ "dir": beside }), json!({ "dir": "link" }), json!({ "dir": ".haul" }), json!({ "out": "../f" })];
    for options in ways {
        daemon.refusal("addUri", json!([[url], options]));
        daemon.refusal("changeOption", json!([paused, options]));
    }
    daemon.refusal("changeGlobalOption", json!([{ "dir": beside }]));
    assert_eq!(daemon.fails(&url, json!({ "out": "link/f", "allow-overwrite": "true" })), 16);
    assert_eq!(daemon.home.read("beside/f"), b"the user's");
    assert_eq!(daemon.saves(&url, json!({ "dir": daemon.home.join("other/new").to_str() })), "other/new/f");
}

#[test]
fn a_request_past_the_limit_is_refused() {
    let daemon = Daemon::start();
    let (status, reply) = daemon.post(&" ".repeat((16 << 20) + 1));
    assert_eq!((status, reply["error"]["message"].as_str()), (413, Some("A request may have at most 16 MiB.")));
    let (status, _) = daemon.post(&Value::from(vec![0; 200_001]));
    assert_eq!(status, 400);
    assert!(daemon.is_idle());
}

#[test]
fn secrets_stay_out_of_the_log_and_from_other_users() {
    let origin = origin();
    let mut daemon = Daemon::start_in(Folder::new(), Program::Haul, &["-vv"]);
    let options = json!({ "http-user": "ann", "http-passwd": "sesame", "header": "Cookie: sesame" });
    let failed = daemon.reaches(&daemon.add(&origin.url("/status/403?token=sesame"), options), "error");
    assert!(!failed["errorMessage"].as_str().unwrap().contains("sesame"));
    daemon.end_with(Signal::TERM).says("403").never_says("sesame").never_says("s3cret");
    assert_eq!(daemon.home.join("out/.haul/daemon").metadata().unwrap().permissions().mode() & 0o077, 0);
}
