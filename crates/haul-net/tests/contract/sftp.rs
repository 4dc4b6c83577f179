//! SFTP, against OpenSSH and against a server that takes passwords.

use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::CauseKind;
use haul_core::request::FetchRequest;
use haul_net::{ConnectOptions, SshOptions};
use haul_testkit::{FakeSftp, Folder, SftpQuirks, Sshd};

use crate::client::Client;
use crate::suite::{self, Subject, files_in};

/// Options with a key that may log in, and with the host known.
fn options_for(sshd: &Sshd) -> ConnectOptions {
    sshd.state.write("hosts", sshd.known_host("ed25519"));
    let ssh = SshOptions { keys: vec![sshd.state.join("user")], known_hosts: Some(sshd.state.join("hosts")) };
    ConnectOptions { ssh, ..ConnectOptions::default() }
}

fn guarded(options: ConnectOptions) -> Client {
    Client::new(&ConnectOptions { guard: Some(Arc::new(|address| address.ip().is_loopback())), ..options }, None)
}

fn request(url: &str) -> FetchRequest {
    FetchRequest::new(Address::parse(url).unwrap())
}

#[test]
#[ignore = "needs OpenSSH"]
fn sshd_keeps_the_contract() {
    let sshd = Sshd::start();
    // With a guard, a URL without a password is refused before the guard is asked. This server takes none.
    let base = sshd.url("").replace('@', ":unused@");
    suite::run(&Subject {
        connect: options_for(&sshd),
        is_reachable_with_guard: false,
        ..Subject::new(&base, files_in(sshd.files.path()))
    });
}

#[tokio::test]
#[ignore = "needs OpenSSH"]
async fn with_a_guard_no_key_is_lent() {
    let sshd = Sshd::start();
    sshd.files.write("f", "bytes");
    let client = guarded(options_for(&sshd));
    for url in [sshd.url("f"), sshd.url("f").replace('@', ":wrong@")] {
        assert_eq!(client.refusal(&request(&url)).await, CauseKind::Login);
    }
    assert_eq!(sshd.logged("Accepted"), 0);
}

#[test]
fn with_a_guard_a_url_brings_its_own_password_and_learns_no_paths() {
    let server = FakeSftp::start(SftpQuirks::default());
    server.put("f", "bytes");
    let folder = Folder::new();
    let ssh = SshOptions { keys: Vec::new(), known_hosts: Some(folder.join("hosts")) };
    let client = guarded(ConnectOptions { ssh, ..ConnectOptions::default() });
    let with_password = |password: &str| request(&server.url("f").replace("//", &format!("//ann:{password}@")));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let Err(unknown) = client.open(&with_password(FakeSftp::PASSWORD)).await else { panic!("the host is known") };
        assert!(unknown.cause.to_string().ends_with("have the administrator add the key to known_hosts"));

        folder.write("hosts", server.known_host());
        assert_eq!(client.get(&with_password(FakeSftp::PASSWORD)).await.1, b"bytes");
        // Another user's URL does not get the connection that is logged in.
        assert_eq!(client.refusal(&with_password("wrong")).await, CauseKind::Login);
    });
}
