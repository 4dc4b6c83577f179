//! Stand-ins for AWS: moto for SQS, and SeaweedFS for S3, since that checks signatures.

use std::process::{Command, Stdio};

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::{Folder, Service, free_port, wait_until};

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

/// moto's server.
pub struct Moto(Service);

impl Moto {
    /// Starts it.
    pub fn start() -> Self {
        Self(Service::start(|port| {
            let mut command = Command::new("moto_server");
            command.args(["-H", "127.0.0.1", "-p", &port.to_string()]).stderr(Stdio::null());
            command
        }))
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Calls SQS. moto reads the service from a signature, and does not check it.
    pub fn sqs(&self, action: &str, body: Value) -> Value {
        let signature = format!(
            "AWS4-HMAC-SHA256 Credential={KEY}/20260101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0"
        );
        let request = client().post(format!("http://127.0.0.1:{}/", self.port())).header("authorization", signature);
        let request = request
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

/// SeaweedFS, with one bucket called `bucket`.
pub struct Seaweed {
    service: Service,
    filer: u16,
    _home: Folder,
}

impl Seaweed {
    /// Starts it, and waits until it stores files.
    pub fn start() -> Self {
        let (home, ports) = (Folder::new(), [(); 7].map(|()| free_port()));
        let identity = json!({"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin", "Read", "Write", "List"]});
        home.write("s3.json", json!({"identities": [identity]}).to_string());
        let service = Service::start(|port| {
            let flags = [
                "filer.port",
                "filer.port.grpc",
                "master.port",
                "master.port.grpc",
                "volume.port",
                "volume.port.grpc",
                "s3.port.grpc",
            ];
            let mut command = Command::new("weed");
            command.args(
                "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0".split(' '),
            );
            command.args("-master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=256 -volume.max=64 -volume.minFreeSpace=0".split(' '));
            command
                .args(flags.iter().zip(ports).map(|(flag, port)| format!("-{flag}={port}")))
                .arg(format!("-s3.port={port}"));
            command.current_dir(home.path()).env("TMPDIR", home.path()).stderr(Stdio::null());
            command
        });
        let seaweed = Self { service, filer: ports[0], _home: home };
        wait_until("SeaweedFS stores files", || seaweed.try_put("ready", vec![0; 1 << 16]));
        seaweed
    }

    /// The port of its S3 interface.
    pub fn port(&self) -> u16 {
        self.service.port
    }

    /// Its own interface, which needs no signature and shares no code with the client under test.
    fn url(&self, key: &str) -> reqwest::Url {
        let mut url = reqwest::Url::parse(&format!("http://127.0.0.1:{}/buckets/bucket", self.filer)).unwrap();
        url.path_segments_mut().unwrap().extend(key.split('/'));
        url
    }

    fn try_put(&self, key: &str, bytes: Vec<u8>) -> bool {
        client().put(self.url(key)).body(bytes).send().is_ok_and(|reply| reply.status().is_success())
    }

    /// Stores an object.
    pub fn put(&self, key: &str, bytes: &[u8]) {
        assert!(self.try_put(key, bytes.into()));
    }

    /// An object's bytes, if it is there.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        Some(client().get(self.url(key)).send().unwrap().error_for_status().ok()?.bytes().unwrap().into())
    }

    /// How many multipart uploads have been neither completed nor aborted.
    pub fn open_uploads(&self) -> usize {
        let listing =
            client().get(self.url(".uploads/")).header("accept", "application/json").send().unwrap().json::<Value>();
        listing.unwrap_or_default()["Entries"].as_array().map_or(0, Vec::len)
    }
}
