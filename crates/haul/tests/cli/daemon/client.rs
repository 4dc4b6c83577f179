//! Starts haul's daemon or aria2's, and calls it.

use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use haul_testkit::{Folder, free_port, wait_until};
use reqwest::blocking::Client;
use rustix::process::Signal;
use serde_json::{Value, json};
use tungstenite::WebSocket;

use crate::run::{Ended, HAUL, Haul, finish, signal};

pub(crate) const SECRET: &str = "s3cret";
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Haul,
    Aria2,
}

/// A daemon that saves into `out`.
pub(crate) struct Daemon {
    pub(crate) home: Folder,
    pub(crate) port: u16,
    pub(crate) child: Option<Child>,
    pub(crate) http: Client,
    program: Program,
    pub(crate) flags: Vec<String>,
}

pub(crate) fn message(method: &str, params: &Value) -> Value {
    let mut params = params.as_array().unwrap().clone();
    if !method.starts_with("system.") {
        params.insert(0, format!("token:{SECRET}").into());
    }
    let method = if method.contains('.') { method.into() } else { format!("aria2.{method}") };
    json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params })
}

pub(crate) fn number(value: &Value) -> usize {
    value.as_str().unwrap().parse().unwrap()
}

impl Daemon {
    pub(crate) fn start() -> Self {
        Self::start_in(Folder::new(), Program::Haul, &[])
    }

    pub(crate) fn start_in(home: Folder, program: Program, flags: &[&str]) -> Self {
        let http = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let flags = flags.iter().map(|&flag| flag.into()).collect();
        let mut daemon = Self { home, port: 0, child: None, http, program, flags };
        daemon.run();
        daemon
    }

    pub(crate) fn run(&mut self) {
        self.port = free_port();
        let port = self.port;
        let (program, usual) = match self.program {
            Program::Haul => (HAUL, format!("daemon -d out --listen 127.0.0.1:{port}")),
            Program::Aria2 => {
                ("aria2c", format!("--no-conf -q -d out --enable-rpc --rpc-listen-port={port} --rpc-secret={SECRET}"))
            }
        };
        let mut command = self.home.command(program, &Vec::from_iter(usual.split(' ')));
        command.args(&self.flags).env("HAUL_RPC_SECRET", SECRET).stdout(Stdio::null());
        let child = self.child.insert(command.spawn().unwrap());
        wait_until("the daemon listens", || {
            assert!(child.try_wait().unwrap().is_none(), "the daemon has ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
    }

    pub(crate) fn end_with(&mut self, sent: Signal) -> Ended {
        let child = self.child.take().unwrap();
        signal(&child, sent);
        finish(child)
    }

    pub(crate) fn kill_and_restart(&mut self) {
        self.end_with(Signal::KILL);
        self.run();
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/jsonrpc", self.port)
    }

    /// The HTTP status and the reply.
    pub(crate) fn post(&self, body: &impl ToString) -> (u16, Value) {
        let reply = self.http.post(self.url()).body(body.to_string()).send().unwrap();
        (reply.status().as_u16(), reply.json().unwrap())
    }

    #[track_caller]
    pub(crate) fn call(&self, method: &str, params: Value) -> Value {
        let (status, mut reply) = self.post(&message(method, &params));
        assert_eq!(status, 200, "{method}: {reply}");
        reply["result"].take()
    }

    /// The message with which a call is refused.
    #[track_caller]
    pub(crate) fn refusal(&self, method: &str, params: Value) -> String {
        let (status, reply) = self.post(&message(method, &params));
        assert_eq!((status, &reply["error"]["code"]), (400, &json!(1)), "{method} {params}: {reply}");
        reply["error"]["message"].as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn add(&self, url: &str, options: Value) -> String {
        self.call("addUri", json!([[url], options])).as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn status(&self, gid: &str) -> Value {
        self.call("tellStatus", json!([gid]))
    }

    #[track_caller]
    fn until(&self, gid: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until(what, || {
            status = self.status(gid);
            let has_stopped = status.get("errorCode").is_some();
            assert!(holds(&status) || !has_stopped, "it has stopped before it was {what}: {status}");
            holds(&status)
        });
        status
    }

    #[track_caller]
    pub(crate) fn reaches(&self, gid: &str, wanted: &str) -> Value {
        self.until(gid, wanted, |status| status["status"] == wanted)
    }

    #[track_caller]
    pub(crate) fn receives(&self, gid: &str, bytes: usize) -> Value {
        self.until(gid, "far enough", |status| number(&status["completedLength"]) >= bytes)
    }

    /// Waits for a download to be complete, and returns its path below the home.
    #[track_caller]
    pub(crate) fn saved(&self, gid: &str) -> String {
        let status = self.reaches(gid, "complete");
        let home = format!("{}/", self.home.path().canonicalize().unwrap().display());
        status["files"][0]["path"].as_str().unwrap().trim_start_matches(&home).into()
    }

    #[track_caller]
    pub(crate) fn saves(&self, url: &str, options: Value) -> String {
        self.saved(&self.add(url, options))
    }

    /// Waits for a new download to fail, and returns its error code.
    #[track_caller]
    pub(crate) fn fails(&self, url: &str, options: Value) -> usize {
        number(&self.reaches(&self.add(url, options), "error")["errorCode"])
    }

    pub(crate) fn gids(&self, method: &str, params: Value) -> Vec<String> {
        let statuses = self.call(method, params);
        statuses.as_array().unwrap().iter().map(|status| status["gid"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn waiting(&self) -> Vec<String> {
        self.gids("tellWaiting", json!([0, 1000]))
    }

    pub(crate) fn is_idle(&self) -> bool {
        let counts = self.call("getGlobalStat", json!([]));
        counts["numActive"] == "0" && counts["numWaiting"] == "0"
    }

    pub(crate) fn socket(&self) -> WebSocket<TcpStream> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        tungstenite::client(self.url().replace("http", "ws"), stream).unwrap().0
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// The next notifications on a socket, each as the end of its method's name and an id.
pub(crate) fn notifications(socket: &mut WebSocket<TcpStream>, count: usize) -> Vec<(String, String)> {
    let mut next = || {
        let told: Value = serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap();
        let method = told["method"].as_str().unwrap().trim_start_matches("aria2.onDownload");
        (method.to_owned(), told["params"][0]["gid"].as_str().unwrap().to_owned())
    };
    (0..count).map(|_| next()).collect()
}
