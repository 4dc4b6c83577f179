//! One script of calls, to real aria2 and to haul. `docs/daemon.md` lists the differences that are allowed for here.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use haul_testkit::{Folder, Origin, Reply, sha256};
use serde_json::{Value, json};

use super::client::{Daemon, Program, message, notifications};
use super::{HANGS_AFTER, serve};
use crate::run::small_file;

/// The fields whose values must agree too.
const COMPARED_VALUES: [&str; 12] = [
    "code",
    "id",
    "jsonrpc",
    "errorCode",
    "totalLength",
    "numPieces",
    "pieceLength",
    "numActive",
    "numWaiting",
    "numStopped",
    "index",
    "selected",
];
/// aria2 shows the paths of its own files, and its port and names as options.
const OPTIONS_ONLY_IN_ARIA2: [&str; 11] = [
    "ca-certificate",
    "conf-path",
    "dht-file-path",
    "dht-file-path6",
    "help",
    "netrc-path",
    "optimize-concurrent-downloads",
    "peer-agent",
    "peer-id-prefix",
    "rpc-listen-port",
    "save-session",
];
const ONLY_GLOBAL_IN_ARIA2: &str = "check-certificate";

/// A reply with its keys and types, and the values that do not depend on chance.
fn shape(key: &str, value: &Value) -> Value {
    match value {
        _ if COMPARED_VALUES.contains(&key) => value.clone(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), shape(key, value))).collect(),
        // aria2 lists a URI once for each connection, and has other features.
        Value::Array(items) if key == "uris" || key == "enabledFeatures" => shape("", &items[0]),
        Value::Array(items) => items.iter().map(|item| shape("", item)).collect(),
        Value::String(text) if key == "status" && !["used", "waiting"].contains(&text.as_str()) => value.clone(),
        Value::String(text) if text == "OK" || text == "Unauthorized" || text.contains("aria2.") && key.is_empty() => {
            value.clone()
        }
        Value::String(text) if text.len() != 16 && text.parse::<u64>().is_ok() => "a number in a string".into(),
        Value::String(_) => "a string".into(),
        _ => value.clone(),
    }
}

struct Script {
    daemon: Daemon,
    origin: Origin,
    /// What each step was, and the shape of its reply.
    replies: Vec<(String, Value)>,
}

impl Script {
    fn note(&mut self, step: &str, reply: Value) {
        self.replies.push((format!("step {}, {step}", self.replies.len()), reply));
    }

    fn send(&mut self, step: &str, body: &impl ToString) -> Value {
        let (status, mut reply) = self.daemon.post(body);
        self.note(step, json!([status, shape("", &reply)]));
        reply.get_mut("result").map(Value::take).unwrap_or_default()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, &message(method, &params))
    }

    fn add(&mut self, path: &str, options: Value) -> String {
        self.call("addUri", json!([[self.origin.url(path)], options])).as_str().unwrap().into()
    }

    fn look_at(&mut self, gid: &str) {
        for method in ["tellStatus", "getUris", "getFiles", "getPeers", "getServers"] {
            self.call(method, json!([gid]));
        }
        self.call("tellStatus", json!([gid[..12], ["gid", "status", "infoHash"]]));
        self.call("getGlobalStat", json!([]));
    }

    fn messages(&mut self) {
        let bodies = [
            "x",
            "1",
            "{}",
            "[]",
            "[1]",
            r#"{"id":1}"#,
            r#"{"method":"system.listMethods"}"#,
            r#"{"id":-1,"method":"aria2.getVersion","params":{}}"#,
            r#"{"id":"x","method":"aria2.getVersion","params":["token:wrong"]}"#,
            r#"[{"id":1,"method":"nothing"},{"id":null,"method":"system.listNotifications"}]"#,
        ];
        for body in bodies {
            self.send(body, &body);
        }
        for method in ["system.listMethods", "getVersion", "getSessionInfo", "system.multicall", "nothing"] {
            self.call(method, json!([]));
        }
        let inner =
            json!({ "methodName": "aria2.getGlobalStat", "params": message("getGlobalStat", &json!([]))["params"] });
        self.call("system.multicall", json!([[inner, 1, {}, { "methodName": "system.multicall" }]]));
        let params = STANDARD.encode(message("getVersion", &json!([]))["params"].to_string()).replace('=', "%3D");
        for query in [format!("?method=aria2.getVersion&id=5&params={params}"), String::new()] {
            let reply = self.daemon.http.get(self.daemon.url() + &query).send().unwrap();
            let head = json!([reply.status().as_u16(), reply.headers()["content-type"].to_str().unwrap()]);
            self.note("GET", json!([head, shape("", &reply.json().unwrap())]));
        }
    }

    fn bad_calls(&mut self) {
        let url = self.origin.url("/a");
        let adds = [json!([]), json!([[]]), json!([["x"]]), json!([url]), json!([[url], { "split": "x" }])];
        for params in adds.into_iter().chain([json!([[url], {}, -1]), json!([[url], { "gid": "x" }])]) {
            self.call("addUri", params);
        }
        self.call("addMetalink", json!(["eA=="]));
        for method in ["tellStatus", "remove", "pause", "unpause", "getOption", "removeDownloadResult"] {
            self.call(method, json!(["0123456789abcdef"]));
            self.call(method, json!(["zz"]));
        }
        for params in [json!([]), json!([0, -1]), json!(["0", "1"])] {
            self.call("tellWaiting", params);
        }
    }

    fn queue(&mut self) {
        let paused = json!({ "pause": "true" });
        let gids = ["/q0", "/q1", "/q2"].map(|path| self.add(path, paused.clone()));
        self.look_at(&gids[0]);
        for (offset, whence) in [(1, "POS_SET"), (9, "POS_CUR"), (-2, "POS_END"), (-9, "POS_CUR"), (0, "x")] {
            self.call("changePosition", json!([gids[2], offset, whence]));
        }
        for (offset, count) in [(0, 9), (1, 1), (-1, 2), (-2, 9), (5, 1), (-5, 1), (0, 0)] {
            let page = self.daemon.gids("tellWaiting", json!([offset, count]));
            self.note("a page", page.iter().map(|gid| gids.iter().position(|known| known == gid)).collect());
        }
        let [old, new] = ["/q0", "/other"].map(|path| self.origin.url(path));
        self.call("changeUri", json!([gids[0], 1, [old, "unknown"], ["bad", new], 0]));
        self.call("changeUri", json!([gids[0], 2, [], []]));
        self.call(
            "changeOption",
            json!([gids[0], { "out": "z", "max-download-limit": "9K", "header": ["A: 1", "B: 2"] }]),
        );
        let options = self.daemon.call("getOption", json!([gids[0]]));
        self.note("options", json!([options["out"], options["max-download-limit"], options["header"]]));
        for method in ["pause", "removeDownloadResult", "forceRemove", "tellStatus"] {
            self.call(method, json!([gids[1]]));
        }
        self.call("unpauseAll", json!([]));
        for gid in [&gids[0], &gids[2]] {
            self.daemon.reaches(gid, "complete");
        }
        self.look_at(&gids[0]);
        self.call("removeDownloadResult", json!([gids[2]]));
        self.call("tellStopped", json!([-1, 1000]));
        self.call("purgeDownloadResult", json!([]));
    }

    fn life_of_a_download(&mut self) {
        let mut socket = self.daemon.socket();
        let gid = self.add("/hang", json!({}));
        self.daemon.receives(&gid, HANGS_AFTER);
        self.look_at(&gid);
        self.call("tellActive", json!([]));
        self.call("changePosition", json!([gid, 0, "POS_SET"]));
        for (method, status) in [("forcePause", "paused"), ("unpause", "active"), ("forceRemove", "removed")] {
            self.call(method, json!([gid]));
            self.daemon.reaches(&gid, status);
            self.call("tellStatus", json!([gid, ["status", "errorCode", "errorMessage"]]));
        }
        for method in ["remove", "pause", "unpause"] {
            self.call(method, json!([gid]));
        }
        self.daemon.reaches(&self.daemon.add(&self.origin.url("/status/404"), json!({})), "error");
        self.daemon.reaches(&self.daemon.add(&self.origin.url("/fine"), json!({})), "complete");
        self.note("notifications", notifications(&mut socket, 8).into_iter().map(|(method, _)| method).collect());
    }

    fn failures(&mut self) {
        let once = json!({ "max-tries": "1" });
        let wrong_sum = json!({ "checksum": format!("sha-256={}", sha256(b"other")) });
        let cases = [("/status/404", &once), ("/status/403", &once), ("/status/401", &once), ("/loop", &once)];
        let taken = json!({ "auto-file-renaming": "false" });
        let others = [("/sum", &wrong_sum), ("/fine", &taken), ("/status/500", &once), ("/status/503", &once)];
        for (path, options) in cases.into_iter().chain(others) {
            let gid = self.add(path, options.clone());
            self.daemon.reaches(&gid, "error");
            self.call("tellStatus", json!([gid, ["status", "errorCode", "errorMessage"]]));
        }
    }

    fn names_and_metalinks(&mut self) {
        for _ in 0..3 {
            let name = self.daemon.saves(&self.origin.url("/same.tar.gz"), json!({}));
            self.note("a name", name.into());
        }
        let file = |name: &str| {
            let sum = sha256(&small_file(&format!("/{name}")));
            let url = self.origin.url(&format!("/{name}"));
            format!(r#"<file name="{name}"><hash type="sha-256">{sum}</hash><url>{url}</url></file>"#)
        };
        let xml = format!(r#"<metalink xmlns="urn:ietf:params:xml:ns:metalink">{}{}</metalink>"#, file("m"), file("n"));
        for gid in self.call("addMetalink", json!([STANDARD.encode(xml)])).as_array().unwrap() {
            let name = self.daemon.saved(gid.as_str().unwrap());
            self.note("a Metalink's file", name.into());
        }
    }

    fn option_names(&mut self) {
        let gid = self.add("/options", json!({ "pause": "true" }));
        for (method, params) in [("getOption", json!([gid])), ("getGlobalOption", json!([]))] {
            let options = self.daemon.call(method, params);
            let options = options.as_object().unwrap();
            assert!(options.values().all(Value::is_string));
            let differs = |name: &str| OPTIONS_ONLY_IN_ARIA2.contains(&name) || name == ONLY_GLOBAL_IN_ARIA2;
            let names = options.keys().filter(|name| !differs(name));
            self.note(method, json!(BTreeSet::from_iter(names)));
        }
        self.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "2", "unknown": "1" }]));
        self.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "0" }]));
        self.call("forcePauseAll", json!([]));
        self.call("saveSession", json!([]));
        self.call("forceShutdown", json!([]));
    }
}

fn replies_of(program: Program, flags: &[&str]) -> Vec<(String, Value)> {
    let origin =
        Origin::answering(|request| if request.path() == "/loop" { Reply::redirect("/loop") } else { serve(request) });
    let daemon = Daemon::start_in(Folder::new(), program, flags);
    let mut script = Script { daemon, origin: origin.start(), replies: Vec::new() };
    script.messages();
    script.bad_calls();
    script.queue();
    script.life_of_a_download();
    script.names_and_metalinks();
    script.failures();
    script.option_names();
    script.replies
}

#[test]
#[ignore = "needs aria2; scripts/test runs it"]
fn the_replies_agree_with_those_of_aria2() {
    let expected = replies_of(Program::Aria2, &["--save-session=session"]);
    let found = replies_of(Program::Haul, &[]);
    let differences = expected.iter().zip(&found).filter(|(aria2, haul)| aria2 != haul);
    let differences =
        differences.map(|((step, aria2), (_, haul))| format!("{step}\n  aria2: {aria2}\n  haul:  {haul}\n"));
    let differences = String::from_iter(differences);
    assert!(differences.is_empty() && expected.len() == found.len(), "{differences}");
}
