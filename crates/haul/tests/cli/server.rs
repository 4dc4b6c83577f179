//! Runs `haul serve` in a scratch folder, and calls its API.

use std::process::Child;
use std::time::Duration;

use haul_testkit::{Folder, Origin, free_port, wait_until};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::run::*;

/// On a loaded machine, a debug build takes longer over the largest list than reqwest's 30 s.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(180);

pub(crate) struct Server {
    pub(crate) folder: Folder,
    pub(crate) url: String,
    pub(crate) child: Option<Child>,
    program: String,
    flags: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

/// One user's calls.
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) token: String,
}

pub(crate) fn client() -> Client {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

impl Server {
    pub(crate) fn start(library: &Origin, flags: &[&str], variables: &[(&'static str, String)]) -> Self {
        Self::start_program(HAUL, library, flags, variables)
    }

    /// Starts another build than the one under test.
    pub(crate) fn start_program(
        program: &str,
        library: &Origin,
        flags: &[&str],
        variables: &[(&'static str, String)],
    ) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        let own = ["serve", "--listen", &listen, "--open-library", &library.url(""), "--contact", "ops@example.org"]
            .map(String::from);
        let flags = own.into_iter().chain(flags.iter().map(ToString::to_string)).collect();
        let mut server = Self {
            folder: Folder::new(),
            url: format!("http://{listen}"),
            child: None,
            program: program.into(),
            flags,
            variables: variables.into(),
        };
        server.run();
        server
    }

    pub(crate) fn run(&mut self) {
        let mut command = self.folder.command(&self.program, &[]);
        let child = self.child.insert(command.args(&self.flags).envs(self.variables.clone()).spawn().unwrap());
        let is_up = || client().get(format!("{}/healthz", self.url)).send().is_ok_and(|reply| reply.status() == 200);
        wait_until("the server answers", || is_up() || child.try_wait().unwrap().is_some());
        assert!(is_up(), "{}", finish(self.child.take().unwrap()).stderr);
    }

    pub(crate) fn kill(&mut self) -> Ended {
        let mut child = self.child.take().unwrap();
        child.kill().unwrap();
        finish(child)
    }

    pub(crate) fn haul_user(&self, arguments: &[&str]) -> Ended {
        finish(
            self.folder.command(&self.program, &["user"]).args(arguments).envs(self.variables.clone()).spawn().unwrap(),
        )
    }

    pub(crate) fn user(&self, name: &str) -> Api {
        Api { url: self.url.clone(), token: self.haul_user(&["add", name]).succeeds().text().trim().into() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.is_some() {
            self.kill();
        }
    }
}

/// A form with one file, and its media type.
pub(crate) fn multipart(name: &str, bytes: &[u8]) -> (&'static str, Vec<u8>) {
    let head = format!("--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n");
    ("multipart/form-data; boundary=edge", [head.as_bytes(), bytes, b"\r\n--edge--\r\n"].concat())
}

pub(crate) fn counts(job: &Value) -> [u64; 4] {
    ["total", "done", "failed", "waiting"].map(|key| job[key].as_u64().unwrap())
}

impl Api {
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        client().request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token)
    }

    pub(crate) fn status(&self, method: Method, path: &str) -> u16 {
        self.request(method, path).send().unwrap().status().as_u16()
    }

    #[track_caller]
    pub(crate) fn bytes(&self, path: &str) -> Vec<u8> {
        self.request(Method::GET, path).send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.bytes(path)).unwrap()
    }

    pub(crate) fn act(&self, job: &str, action: &str) -> Value {
        self.request(Method::POST, &format!("{job}/{action}"))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .unwrap()
    }

    pub(crate) fn correct(&self, job: &str, row: u64, value: &str) -> u16 {
        self.request(Method::PUT, &format!("{job}/rows/{row}"))
            .json(&serde_json::json!({"value": value}))
            .send()
            .unwrap()
            .status()
            .as_u16()
    }

    pub(crate) fn try_upload(&self, path: &str, list: &[u8]) -> (u16, Value) {
        let (media_type, body) = multipart("list.csv", list);
        let request = self.request(Method::POST, path).header("content-type", media_type).timeout(UPLOAD_TIMEOUT);
        let reply = request.body(body).send().unwrap();
        (reply.status().as_u16(), reply.json().unwrap())
    }

    /// Returns the job's path.
    #[track_caller]
    pub(crate) fn upload(&self, path: &str, lines: impl IntoIterator<Item = String>) -> String {
        let (status, job) = self.try_upload(path, Vec::from_iter(lines).join("\n").as_bytes());
        assert_eq!(status, 202, "{job}");
        format!("/jobs/{}", job["id"].as_str().unwrap())
    }

    pub(crate) fn until(&self, job: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until("the job has come so far", || {
            std::thread::sleep(Duration::from_millis(40));
            status = self.request(Method::GET, job).send().unwrap().json().unwrap();
            status["state"].is_string() && holds(&status)
        });
        status
    }

    pub(crate) fn finished(&self, job: &str) -> [u64; 4] {
        counts(&self.until(job, |status| status["state"] == "finished"))
    }

    /// The ISBNs of the books that a query finds, sorted.
    pub(crate) fn library(&self, query: &str) -> Vec<String> {
        let mut isbns = Vec::new();
        let mut cursor = Some(String::new());
        while let Some(page) = cursor.map(|cursor| self.get(&format!("/books?{query}&cursor={cursor}"))) {
            isbns.extend(
                page["books"].as_array().unwrap().iter().map(|book| book["isbn13"].as_str().unwrap().to_owned()),
            );
            cursor = page["next"].as_str().map(Into::into);
        }
        isbns.sort();
        isbns
    }
}

/// Defines two tests for each function, which is given the variables that choose its store.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name(&[]);
            }

            #[test]
            #[ignore = "needs PostgreSQL; scripts/test runs it"]
            fn postgres() {
                let postgres = haul_testkit::Postgres::start();
                super::$name(&[("HAUL_DATABASE", postgres.url())]);
            }
        }
    )*};
}
pub(crate) use on_both_stores;

pub(crate) type StoreVariables<'a> = &'a [(&'static str, String)];
