//! `sftp://` against OpenSSH: keys, the agent, `known_hosts`, paths and folders.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use haul_testkit::{Folder, MIB, Relay, SshAgent, Sshd, content, ssh_keygen};

use crate::run::{Haul, assert_has_small_files, small_file};

/// A server with the file `f`, and a home folder that knows it and has no key.
fn without_key() -> (Sshd, Folder) {
    let sshd = Sshd::start();
    sshd.files.write("f", "bytes");
    let home = Folder::new();
    sshd.trust(&home);
    (sshd, home)
}

fn with_key() -> (Sshd, Folder) {
    let (sshd, home) = without_key();
    sshd.give_key(&home, ".ssh/id_ed25519");
    (sshd, home)
}

#[track_caller]
fn assert_fetches(sshd: &Sshd, home: &Folder, variables: &[(&str, &str)], flags: &[&str]) {
    let ended = home.haul_with(variables, &[&[sshd.url("f").as_str(), "-o", "-"], flags].concat());
    assert_eq!(ended.succeeds().text(), "bytes");
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_usual_key_files_log_in() {
    for (kind, format) in [("ed25519", "RFC4716"), ("ecdsa", "PEM"), ("rsa", "RFC4716"), ("rsa", "PEM")] {
        let (sshd, home) = without_key();
        let file = format!(".ssh/id_{kind}");
        ssh_keygen(&home, &["-t", kind, "-m", format, "-N", "", "-f", &file]);
        home.haul(&[&sshd.url("f")]).exits(1).says(&format!("{file} is refused"));
        sshd.state.write("authorized_keys", home.read(&format!("{file}.pub")));
        assert_fetches(&sshd, &home, &[], &[]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_flag_or_the_settings_name_other_files() {
    let (sshd, home) = without_key();
    home.haul(&[&sshd.url("f")]).exits(1).says("no key or password to give; the server takes publickey");
    home.haul(&[&sshd.url("f"), "--ssh-key", "missing"]).exits(1).says("missing does not exist");
    sshd.give_key(&home, "key");
    fs::rename(home.join(".ssh/known_hosts"), home.join("hosts")).unwrap();
    assert_fetches(&sshd, &home, &[], &["--ssh-key", "key", "--known-hosts", "hosts"]);
    home.write(".config/haul/config.toml", "ssh-key = '~/key'\nknown-hosts = '~/hosts'");
    assert_fetches(&sshd, &home, &[], &[]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_encrypted_key_needs_its_passphrase_or_the_agent() {
    let (sshd, home) = with_key();
    let agent = SshAgent::holding(&[&sshd.state.join("user")]);
    ssh_keygen(&home, &["-p", "-a", "1", "-N", "open sesame", "-f", ".ssh/id_ed25519"]);
    home.haul(&[&sshd.url("f")]).exits(1).says("is encrypted, so add it to ssh-agent or set HAUL_SSH_PASSPHRASE");
    home.haul_with(&[("HAUL_SSH_PASSPHRASE", "wrong")], &[&sshd.url("f")]).exits(1).says("cannot be decrypted");
    assert_fetches(&sshd, &home, &[("HAUL_SSH_PASSPHRASE", "open sesame"), ("SSH_AUTH_SOCK", "gone")], &[]);
    assert_fetches(&sshd, &home, &[("SSH_AUTH_SOCK", &agent.socket())], &[]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_named_key_comes_before_an_agent_with_too_many() {
    let (sshd, home) = without_key();
    let names = ["1", "2", "3", "4", "5", "6", "7"];
    for name in names {
        ssh_keygen(&home, &["-t", "ed25519", "-N", "", "-f", name]);
    }
    let keys = names.map(|name| home.join(name));
    let agent = SshAgent::holding(&keys.each_ref().map(|key| key.as_path()));
    let variables = [("SSH_AUTH_SOCK", &*agent.socket())];
    home.haul_with(&variables, &[&sshd.url("f")]).exits(1).says("Too many authentication failures");
    sshd.give_key(&home, "key");
    assert_fetches(&sshd, &home, &variables, &["--ssh-key", "key"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_commands_that_a_refused_host_key_comes_with_work() {
    let (sshd, home) = with_key();
    let fingerprint = ssh_keygen(&sshd.state, &["-l", "-f", "ed25519.pub"]).split(' ').nth(1).unwrap().to_owned();
    let old_key = String::from_utf8(sshd.state.read("user.pub")).unwrap();
    home.write(".ssh/known_hosts", format!("[127.0.0.1]:{} {old_key}", sshd.port()));
    for problem in ["has changed", "is unknown"] {
        let refused = home.haul(&[&sshd.url("f")]).exits(1).says(problem).says(&fingerprint);
        assert_eq!(sshd.logged("Accepted"), 0);
        home.shell(refused.stderr.split_once(" with: ").unwrap().1.lines().next().unwrap()).succeeds();
    }
    ssh_keygen(&home, &["-H", "-f", ".ssh/known_hosts"]);
    assert_fetches(&sshd, &home, &[], &[]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_host_with_several_keys_shows_the_one_that_is_known() {
    let (sshd, home) = with_key();
    home.write(".ssh/known_hosts", sshd.known_host("ecdsa"));
    assert_fetches(&sshd, &home, &[], &[]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_authority_vouches_for_the_hosts_and_users_that_it_names() {
    for (certified, is_trusted) in [("127.0.0.1", true), ("other.test", false)] {
        let sshd = Sshd::serving(Folder::new(), |state| {
            ssh_keygen(state, &["-t", "ed25519", "-N", "", "-f", "ca"]);
            ssh_keygen(state, &["-s", "ca", "-I", "host", "-h", "-n", certified, "ed25519.pub"]);
            format!(
                "HostCertificate {:?}\nTrustedUserCAKeys {:?}",
                state.join("ed25519-cert.pub"),
                state.join("ca.pub")
            )
        });
        sshd.files.write("f", "bytes");
        sshd.state.write("authorized_keys", "");
        ssh_keygen(&sshd.state, &["-s", "ca", "-I", "user", "-n", &sshd.user, "user.pub"]);
        let agent = SshAgent::holding(&[&sshd.state.join("user")]);
        let home = Folder::new();
        home.write(".ssh/known_hosts", format!("@cert-authority {}", sshd.known_host("ca")));
        let ended = home.haul_with(&[("SSH_AUTH_SOCK", &agent.socket())], &[&sshd.url("f"), "-o", "-"]);
        if is_trusted {
            assert_eq!(ended.succeeds().text(), "bytes");
        } else {
            ended.exits(1).says("is unknown");
        }
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_without_the_favourite_algorithms_serves_too() {
    for settings in [
        "Ciphers chacha20-poly1305@openssh.com",
        "Ciphers aes256-ctr\nMACs hmac-sha2-256\nKexAlgorithms ecdh-sha2-nistp384",
        "RekeyLimit 256K",
    ] {
        let sshd = Sshd::serving(Folder::new(), |_| settings.into());
        sshd.files.write("f", content("f", 2 * MIB));
        let home = Folder::new();
        sshd.trust(&home);
        sshd.give_key(&home, ".ssh/id_ed25519");
        home.haul(&[&sshd.url("f"), "--retries", "0"]).succeeds();
        assert!(home.read("f") == sshd.files.read("f"), "{settings}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn one_login_serves_a_list_whose_bad_rows_fail_alone() {
    let (sshd, home) = with_key();
    (0..300).for_each(|n| sshd.files.write(&format!("d/{n}"), small_file(&format!("/{n}"))));
    fs::set_permissions(sshd.files.join("f"), Permissions::from_mode(0o000)).unwrap();
    let absolute = sshd.url("d").replace("/~", &sshd.files.path().display().to_string());
    let rows = String::from_iter((0..300).map(|n| format!("f{n},{absolute}/{n}\n")));
    let bad_rows = String::from_iter(["f", "d", "missing"].map(|name| format!("{name},{}\n", sshd.url(name))));
    home.write("list.csv", format!("name,url\n{bad_rows}{rows}"));
    home.get_list(&[]).exits(1).says("Permission denied").says("is a folder").says("No such file");
    assert_has_small_files(&home, 0..300);
    assert_eq!(sshd.logged("Accepted"), 1);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_big_file_far_away_is_split_where_the_server_takes_few_logins_at_once() {
    let sshd = Sshd::serving(Folder::new(), |_| "MaxStartups 2\nMaxSessions 1".into());
    sshd.files.write("f", content("f", 48 * MIB));
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    File::open(sshd.files.join("f")).unwrap().set_modified(yesterday).unwrap();
    let relay = Relay::start(sshd.port(), Duration::from_millis(100));
    let home = Folder::new();
    sshd.trust(&home);
    sshd.give_key(&home, ".ssh/id_ed25519");
    let url = sshd.url("f").replace(&format!(":{}", sshd.port()), &format!(":{}", relay.port()));
    home.haul(&[&url, "-v"]).succeeds().says("splitting the file");
    assert!(home.read("f") == sshd.files.read("f"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_login_s_folder_is_no_part_of_a_kept_path() {
    let (sshd, home) = with_key();
    sshd.files.write("tree/g", "more");
    home.haul(&[&sshd.url("f"), "--keep-paths", "-d", "out"]).succeeds();
    home.haul(&["-r", &sshd.url("tree/"), "--keep-paths", "-d", "out"]).succeeds();
    assert_eq!(home.names("out"), ["f", "tree/g"]);
    home.haul(&[&sshd.url("tree/g").replace("/~/", "/")]).exits(1).says("starts at the server's root");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_tree_with_links_and_odd_names_is_walked() {
    let (sshd, home) = with_key();
    let tree = sshd.files.join("tree");
    (0..450).for_each(|n| sshd.files.write(&format!("tree/many/{n}"), n.to_string()));
    sshd.files.write("tree/a b#?%.txt", "odd");
    sshd.files.write("tree/empty", "");
    fs::write(tree.join(OsStr::from_bytes(b"caf\xe9")), "latin").unwrap();
    for (target, name) in [("../f", "link"), (".", "loop"), ("nothing", "dangling")] {
        symlink(target, tree.join(name)).unwrap();
    }
    home.haul(&["-r", &sshd.url("tree/"), "-d", "out"]).succeeds().says("loop").says("dangling");
    let names = home.names("out");
    assert_eq!(names.len(), 454);
    let others = names.iter().filter(|name| !name.contains("many/"));
    assert_eq!(
        Vec::from_iter(others.map(|name| home.read(&format!("out/{name}")))),
        [&b"odd"[..], b"latin", b"", b"bytes"]
    );
}
