//! Stand-ins for AWS: moto for SQS, and SeaweedFS or moto for S3.

use std::process::{Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::{Folder, ServerProcess, free_port, wait_until};

const KEY: &str = "test-key";
const SECRET: &str = "test-secret";

/// Static keys and an endpoint on loopback, so that no client looks for either anywhere else.
pub fn aws_variables(port: u16) -> Vec<(&'static str, String)> {
    let fixed = [
        ("AWS_ACCESS_KEY_ID", KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    fixed
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .chain([("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))])
        .collect()
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

fn url(port: u16, path: &str) -> Url {
    let mut url = Url::parse(&format!("http://127.0.0.1:{port}")).unwrap();
    url.path_segments_mut().unwrap().extend(path.split('/'));
    url
}

/// moto's server.
pub struct Moto(ServerProcess);

impl Moto {
    /// Starts it.
    pub fn start() -> Self {
        Self(ServerProcess::start(|port| {
            let mut command = Command::new("moto_server");
            command.args(["-H", "127.0.0.1", "-p", &port.to_string()]).stderr(Stdio::null());
            command
        }))
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// moto reads the service from a signature, and does not check it.
    fn request(&self, service: &str, method: Method, url: Url) -> RequestBuilder {
        let scope = format!("{KEY}/20260101/us-east-1/{service}/aws4_request");
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        client().request(method, url).header("authorization", signature)
    }

    /// Calls SQS.
    pub fn sqs(&self, action: &str, body: Value) -> Value {
        let request = self
            .request("sqs", Method::POST, url(self.port(), ""))
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .header("content-type", "application/x-amz-json-1.0");
        request.body(body.to_string()).send().unwrap().error_for_status().unwrap().json().unwrap_or_default()
    }

    /// Makes a FIFO queue, and returns its URL.
    pub fn queue(&self, name: &str) -> String {
        let made =
            self.sqs("CreateQueue", json!({"QueueName": format!("{name}.fifo"), "Attributes": {"FifoQueue": "true"}}));
        made["QueueUrl"].as_str().unwrap().into()
    }
}

struct Seaweed {
    service: ServerProcess,
    /// The port of its own interface, which needs no signature.
    filer: u16,
    _home: Folder,
}

impl Seaweed {
    fn start() -> Self {
        const FLAGS: &str = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0 \
            -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=256 -volume.max=64 \
            -volume.minFreeSpace=0";
        const PORTS: &str =
            "filer.port filer.port.grpc master.port master.port.grpc volume.port volume.port.grpc s3.port.grpc";
        let home = Folder::new();
        let ports = [(); 7].map(|()| free_port());
        let keys = json!({"accessKey": KEY, "secretKey": SECRET});
        let identity = json!({"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]});
        home.write("s3.json", json!({"identities": [identity]}).to_string());
        let service = ServerProcess::start(|port| {
            let mut command = Command::new("weed");
            command.args(FLAGS.split(' ')).arg(format!("-s3.port={port}"));
            command.args(PORTS.split(' ').zip(ports).map(|(flag, port)| format!("-{flag}={port}")));
            command.current_dir(home.path()).env("TMPDIR", home.path()).stderr(Stdio::null());
            command
        });
        Self { service, filer: ports[0], _home: home }
    }
}

enum S3Server {
    Seaweed(Seaweed),
    Moto(Moto),
}

/// An S3 server with one bucket, called `bucket`. It is SeaweedFS, which checks signatures, unless `HAUL_TEST_S3` is
/// `moto`. Its methods share no code with the client under test.
pub struct S3(S3Server);

impl S3 {
    /// Starts it, and waits until it stores files.
    pub fn start() -> Self {
        let s3 = if std::env::var("HAUL_TEST_S3").is_ok_and(|name| name == "moto") {
            let moto = Moto::start();
            moto.request("s3", Method::PUT, url(moto.port(), "bucket")).send().unwrap().error_for_status().unwrap();
            Self(S3Server::Moto(moto))
        } else {
            Self(S3Server::Seaweed(Seaweed::start()))
        };
        wait_until("the bucket stores files", || s3.try_put("ready", vec![0; 1 << 16]));
        s3
    }

    /// The port of its S3 interface.
    pub fn port(&self) -> u16 {
        match &self.0 {
            S3Server::Seaweed(seaweed) => seaweed.service.port,
            S3Server::Moto(moto) => moto.port(),
        }
    }

    fn request(&self, method: Method, key: &str) -> RequestBuilder {
        match &self.0 {
            S3Server::Seaweed(seaweed) => {
                client().request(method, url(seaweed.filer, &format!("buckets/bucket/{key}")))
            }
            S3Server::Moto(moto) => moto.request("s3", method, url(moto.port(), &format!("bucket/{key}"))),
        }
    }

    fn try_put(&self, key: &str, bytes: Vec<u8>) -> bool {
        self.request(Method::PUT, key).body(bytes).send().is_ok_and(|reply| reply.status().is_success())
    }

    /// Stores an object.
    pub fn put(&self, key: &str, bytes: &[u8]) {
        assert!(self.try_put(key, bytes.into()));
    }

    /// Removes an object.
    pub fn delete(&self, key: &str) {
        self.request(Method::DELETE, key).send().unwrap().error_for_status().unwrap();
    }

    /// An object's bytes, if it is there.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        Some(self.request(Method::GET, key).send().unwrap().error_for_status().ok()?.bytes().unwrap().into())
    }

    /// How many multipart uploads have been neither completed nor aborted.
    pub fn open_uploads(&self) -> usize {
        let (listing, mark) = match &self.0 {
            S3Server::Seaweed(_) => (self.request(Method::GET, ".uploads/"), "\"FullPath\""),
            S3Server::Moto(moto) => {
                (moto.request("s3", Method::GET, url(moto.port(), "bucket").join("?uploads").unwrap()), "<Upload>")
            }
        };
        listing.header("accept", "application/json").send().unwrap().text().unwrap().matches(mark).count()
    }
}
