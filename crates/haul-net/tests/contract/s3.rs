//! S3, against a real store and behind the guard.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::CauseKind;
use haul_core::request::FetchRequest;
use haul_net::{ConnectOptions, FixedAddresses, S3Options};
use haul_testkit::{Origin, S3, aws_variables};
use parking_lot::Mutex;

use crate::client::Client;
use crate::suite::{Subject, run};

fn store_at(port: u16) -> ConnectOptions {
    let variables = aws_variables(port).into_iter().map(|(name, value)| (name.into(), value)).collect();
    ConnectOptions { s3: S3Options { variables: Some(variables), ..S3Options::default() }, ..ConnectOptions::default() }
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn s3_keeps_the_contract() {
    let s3 = S3::start();
    let connect = store_at(s3.port());
    let put = move |name: &[u8], bytes: &[u8]| s3.put(&format!("base/{}", str::from_utf8(name).unwrap()), bytes);
    run(&Subject {
        connect,
        has_byte_names: false,
        is_reachable_with_guard: false,
        ..Subject::new("s3://bucket/base/", Box::new(put))
    });
}

#[tokio::test]
async fn with_a_guard_a_bucket_is_looked_for_at_amazon_only_and_the_guard_decides() {
    let private_store = Origin::serving(b"private").start();
    let fixed = |host: &str, last| FixedAddresses {
        host: host.into(),
        port: 443,
        addresses: vec![IpAddr::from([127, 0, 0, last])],
    };
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    // No name is looked up, and the guard lets no connection be opened.
    let options = ConnectOptions {
        fixed_addresses: vec![fixed("*", 2), fixed("bucket.s3.us-east-1.amazonaws.com", 3)],
        guard: Some(Arc::new(move |address| {
            noted.lock().push(address);
            false
        })),
        ..store_at(private_store.port())
    };
    let request = FetchRequest::new(Address::parse("s3://bucket/a.txt").unwrap());
    assert_eq!(Client::new(&options, None).refusal(&request).await, CauseKind::Barred);
    assert_eq!(*asked.lock(), [SocketAddr::from(([127, 0, 0, 3], 443))]);
    assert_eq!(private_store.requests(), 0);
}
