//! FTP, against a scripted server and against real ones.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use haul_testkit::FtpAnswer::{self, Close, Data, Endless, Usual};
use haul_testkit::{FakeFtp, Folder, FtpCommand, FtpServer, FtpTls, KIB, MIB, content};

use crate::run::{Ended, Haul, assert_has_small_files, small_file, with_rows};

/// Dates in seconds since 1970.
const OLD: u64 = 1_700_000_000;
const NEW: u64 = 1_700_000_500;

/// A verb, the answer to it, and what haul must say of that.
type Fault = (&'static str, fn() -> FtpAnswer, &'static str);

/// Writes a file in place, as an upload does.
fn put(path: &Path, bytes: &[u8], date: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::options().write(true).create(true).truncate(false).open(path).unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(date)).unwrap();
}

/// A server's folder with the small files `0`, `1` and so on.
fn small_site(count: usize) -> Folder {
    let site = Folder::new();
    (0..count).for_each(|n| put(&site.join(&n.to_string()), &small_file(&format!("/{n}")), OLD));
    site
}

/// A server's folder with one file, `f`.
fn site_with(bytes: &[u8]) -> Folder {
    let site = Folder::new();
    put(&site.join("f"), bytes, OLD);
    site
}

fn with_small_list(url: &str, count: usize) -> Folder {
    with_rows((0..count).map(|n| format!("f{n},{url}/{n},")))
}

fn scripted(site: &Folder, script: impl Fn(&FtpCommand) -> FtpAnswer + Send + Sync + 'static) -> FakeFtp {
    FakeFtp::serving(site.path()).script(script).start()
}

/// A script that gives `answer` to the first command with this verb.
fn once(verb: &'static str, answer: impl Fn() -> FtpAnswer + Send + Sync) -> impl Fn(&FtpCommand) -> FtpAnswer {
    let is_spent = AtomicBool::new(false);
    move |command| if command.verb == verb && !is_spent.swap(true, SeqCst) { answer() } else { Usual }
}

fn get(url: &str, flags: &[&str]) -> (Folder, Ended) {
    let folder = Folder::new();
    let ended = folder.haul(&[&["get", url, "-d", "out"], flags].concat());
    (folder, ended)
}

#[track_caller]
fn assert_gets(url: &str, flags: &[&str], bytes: &[u8]) {
    let (folder, ended) = get(url, flags);
    ended.succeeds();
    assert!(folder.read("out/f") == bytes, "the file has wrong bytes");
}

#[track_caller]
fn fails(url: &str, flags: &[&str]) -> Ended {
    let (folder, ended) = get(url, &[&["--retries", "0"], flags].concat());
    assert_eq!(folder.names("out"), [""; 0], "{}", ended.stderr);
    ended.exits(1)
}

#[test]
fn a_login_serves_many_files_and_a_full_server_costs_no_attempts() {
    let site = small_site(120);
    let refusals = [
        ("HELLO", "421 There are too many connections from your internet address."),
        ("PASS", "530 Sorry, the maximum number of clients (2) for this user are already connected."),
        ("PASS", "530 Not logged in."),
    ];
    for (verb, refusal) in refusals {
        let server =
            scripted(
                &site,
                move |command| {
                    if command.verb == verb && command.connections > 2 { Close(refusal) } else { Usual }
                },
            );
        let folder = with_small_list(&server.url(""), 120);
        folder.get_list(&["--user", "ann:secret"]).succeeds();
        assert_has_small_files(&folder, 0..120);
        assert!(server.commands("TYPE").len() <= 2, "{refusal}");
        assert!(server.commands("HELLO").len() < 40, "{refusal}");
    }
}

#[test]
fn logins_are_never_mixed_and_an_idle_one_makes_room_for_another() {
    let site = small_site(8);
    let user_of = |n: usize| ["ann", "bob"][n % 2];
    let server = scripted(&site, |command| match &*command.verb {
        "HELLO" if command.connections > 1 => Close("421 Too many connections."),
        _ => Usual,
    });
    let url = |n| server.url(&format!("/{n}")).replace("://", &format!("://{}:secret@", user_of(n)));
    let folder = with_rows((0..8).map(|n| format!("f{n},{},", url(n))));
    folder.get_list(&["--per-host", "1", "--retries", "0"]).succeeds();
    assert_has_small_files(&folder, 0..8);
    for command in server.commands("RETR") {
        assert_eq!(command.user, user_of(command.argument.parse().unwrap()));
    }
    assert!(!server.commands("QUIT").is_empty());
}

#[test]
fn a_wrong_password_is_tried_once_and_never_shown() {
    let site = small_site(50);
    let server = scripted(&site, |command| match &*command.verb {
        "PASS" => FtpAnswer::Reply(format!("530 'PASS {}': login incorrect", command.argument)),
        _ => Usual,
    });
    let folder = with_small_list(&server.url(""), 50);
    let ended = folder.get_list(&["--user", "ann:hush", "-vv"]).exits(1);
    ended.says("sending PASS ***").says("got 331 Password, please.").says("login incorrect").never_says("hush");
    assert_eq!(server.commands("PASS").len(), 1);
}

#[test]
fn a_login_comes_from_netrc_and_is_otherwise_anonymous() {
    let site = site_with(b"x");
    let server = FakeFtp::serving(site.path()).start();
    assert_gets(&server.url("/f"), &[], b"x");
    site.write("netrc", "machine 127.0.0.1 login ann password secret\n");
    assert_gets(&server.url("/f"), &["--netrc-file", site.join("netrc").to_str().unwrap()], b"x");
    assert_eq!(Vec::from_iter(server.commands("RETR").into_iter().map(|command| command.user)), ["anonymous", "ann"]);
}

#[test]
fn line_breaks_are_never_sent() {
    let site = site_with(b"x");
    let server = FakeFtp::serving(site.path()).start();
    for (path, user) in [("/f%0D%0ADELE%20f", "ann:secret"), ("/f", "ann:secret\r\nDELE f")] {
        assert_ne!(get(&server.url(path), &["--user", user]).1.code, Some(0));
    }
    assert!(server.commands("HELLO").is_empty());
}

#[test]
fn a_server_needs_only_the_oldest_commands() {
    let site = small_site(5);
    let knows = ["HELLO", "USER", "PASS", "TYPE", "PASV", "RETR", "SENT"];
    let server = scripted(&site, move |command| if knows.contains(&&*command.verb) { Usual } else { "502 No.".into() });
    let folder = with_small_list(&server.url(""), 5);
    folder.get_list(&["--per-host", "1", "--retries", "0"]).succeeds();
    assert_has_small_files(&folder, 0..5);
    assert_eq!(server.commands("EPSV").len(), 1);
}

#[test]
fn pasv_is_tried_where_the_port_of_epsv_cannot_be_reached() {
    let site = site_with(b"x");
    let closed = haul_testkit::UnusedPort::reserve();
    let reply = format!("229 Passive (|||{}|)", closed.port());
    let server = scripted(&site, move |command| if command.verb == "EPSV" { (*reply).into() } else { Usual });
    assert_gets(&server.url("/f"), &["--retries", "0"], b"x");
}

#[test]
fn a_server_that_loses_pipelined_commands_gets_one_at_a_time() {
    let site = small_site(5);
    let server = FakeFtp::serving(site.path()).losing_pipelined_commands().start();
    let folder = with_small_list(&server.url(""), 5);
    folder.get_list(&["--retries", "0"]).succeeds();
    assert_has_small_files(&folder, 0..5);
}

#[test]
fn a_connection_that_the_server_closes_between_files_costs_no_attempt() {
    let site = small_site(6);
    for goodbye in ["", "421 Timeout."] {
        let has_checked = AtomicBool::new(false);
        // The first `SIZE` after a transfer belongs to it, and the second to the next file.
        let server = scripted(&site, move |command| {
            let is_next_file = command.verb == "SIZE" && command.transfers > 0 && has_checked.fetch_xor(true, SeqCst);
            if is_next_file { Close(goodbye) } else { Usual }
        });
        let folder = with_small_list(&server.url(""), 6);
        folder.get_list(&["--per-host", "1", "--retries", "0"]).succeeds();
        assert_has_small_files(&folder, 0..6);
        assert_eq!(server.commands("PASS").len(), 6);
    }
}

#[test]
fn a_transfer_is_whole_only_with_its_226_and_its_length() {
    let faults: [Fault; 4] = [
        ("SENT", || "451 Read error.".into(), "451 Read error."),
        ("SENT", || Close(""), "closed the connection"),
        ("RETR", || Data(b"12345678901".into()), "more bytes than it says"),
        ("RETR", || Data(Vec::new()), "sent 0 of 10 bytes"),
    ];
    let site = site_with(b"1234567890");
    for (verb, answer, words) in faults {
        let server = scripted(&site, move |command| if command.verb == verb { answer() } else { Usual });
        fails(&server.url("/f"), &[]).says(words);
        assert_gets(&scripted(&site, once(verb, answer)).url("/f"), &[], b"1234567890");
    }
    let empty = site_with(b"");
    let server = scripted(&empty, |command| if command.verb == "SENT" { "451 Read error.".into() } else { Usual });
    fails(&server.url("/f"), &[]).says("451 Read error.");
}

#[test]
fn a_cut_transfer_is_resumed_or_without_rest_started_over() {
    let bytes = content("ftp", 200 * KIB);
    let site = site_with(&bytes);
    for has_rest in [true, false] {
        let start = bytes[..100 * KIB].to_vec();
        let cut = once("RETR", move || Data(start.clone()));
        let server = scripted(
            &site,
            move |command| if command.verb == "REST" && !has_rest { "502 No.".into() } else { cut(command) },
        );
        assert_gets(&server.url("/f"), &[], &bytes);
        assert_eq!(server.commands("REST")[0].argument, (100 * KIB).to_string());
    }
}

#[test]
fn a_file_that_changes_while_it_is_sent_is_fetched_again() {
    for (old_length, new_length) in [(KIB, KIB), (MIB, MIB), (MIB, 2 * MIB), (MIB, KIB)] {
        let site = site_with(&content("old", old_length));
        let path = site.join("f");
        let replace = move || {
            put(&path, &content("new", new_length), NEW);
            Usual
        };
        assert_gets(&scripted(&site, once("SENT", replace)).url("/f"), &[], &content("new", new_length));
    }
}

#[test]
fn a_big_file_is_split_and_never_mixed_with_its_next_version() {
    let site = site_with(&content("old", 12 * MIB));
    let path = site.join("f");
    let new = content("new", 12 * MIB);
    // The second connection has seen the old version by now, and the first is in the middle of it.
    let replace = move || {
        put(&path, &new, NEW);
        Usual
    };
    let server = FakeFtp::serving(site.path()).rate(MIB).script(once("REST", replace)).start();
    assert_gets(&server.url("/f"), &[], &content("new", 12 * MIB));
}

#[test]
fn an_update_transfers_only_what_has_changed() {
    let site = small_site(10);
    let server = FakeFtp::serving(site.path()).start();
    let folder = with_small_list(&server.url(""), 10);
    folder.get_list(&[]).succeeds();
    put(&site.join("3"), &content("new", 2 * KIB), NEW);
    folder.get_list(&["--update"]).succeeds();
    assert!(folder.read("out/f3") == content("new", 2 * KIB));
    assert_eq!(server.commands("RETR").len(), 11);
}

#[test]
fn refusals_and_nonsense_are_told_in_the_servers_words() {
    let site = site_with(b"x");
    site.write("sub/g", "x");
    let server = FakeFtp::serving(site.path()).start();
    fails(&server.url("/missing"), &[]).says("550 No such file.");
    fails(&server.url("/sub"), &[]).says("is a folder");
    fails(&scripted(&site, once("RETR", || "550 Failed to open file.".into())).url("/f"), &["--json"])
        .says("550 Failed");
    let greeting = |answer: fn() -> FtpAnswer| scripted(&site, move |_| answer());
    fails(&greeting(|| Endless).url("/f"), &[]).says("does not end");
    fails(&greeting(|| "SSH-2.0-\x1b[2J".into()).url("/f"), &[]).says("does not speak FTP").never_says("\x1b[2J");
}

#[test]
fn ftp_tls_never_falls_back_to_clear_text() {
    let site = site_with(b"x");
    let server = FakeFtp::serving(site.path()).start();
    fails(&server.url("/f"), &["--ftp-tls", "--user", "ann:secret"]).says("does not offer TLS");
    assert!(server.commands("USER").is_empty());
}

#[test]
fn paths_start_at_the_logins_folder_unless_they_start_with_a_slash() {
    let site = site_with(b"x");
    let server = FakeFtp::serving(site.path()).start();
    for (path, sent) in [("/f", "f"), ("//f", "/f"), ("/%2Ff", "/f")] {
        assert_gets(&server.url(path), &["-o", "f"], b"x");
        assert_eq!(server.commands("RETR").last().unwrap().argument, sent);
    }
}

/// Fetches names that servers are apt to misread, a big file, an empty one, and files that are missing in between.
fn fetches_odd_names(start: impl Fn(&Path) -> FtpServer, flags: &[&str]) {
    let site = Folder::new();
    let names: [&[u8]; 7] = [b"a b", b" lead", b"-l", b"*[x]?", b"20240101120000 x", "größe+100%".as_bytes(), b"empty"];
    let bytes_of = |n: usize| content("odd", [9 * MIB, KIB, KIB, KIB, 300 * KIB, KIB, 0][n]);
    for (n, name) in names.iter().enumerate() {
        put(&site.path().join(OsStr::from_bytes(name)), &bytes_of(n), OLD);
    }
    let server = start(site.path());
    let url =
        |name: &[u8]| server.url(&format!("/{}", String::from_iter(name.iter().map(|byte| format!("%{byte:02X}")))));
    let rows = names.iter().enumerate().map(|(n, name)| format!("f{n},{},\nm{n},{}{n},", url(name), url(b"missing")));
    let folder = with_rows(rows);
    let cacert = server.authority.cacert();
    let ended = folder.get_list(&[&["--cacert", &cacert, "--per-host", "1", "--retries", "0", "-vv"], flags].concat());
    assert_eq!(ended.stderr.matches("sending PASS").count(), 1, "{}", ended.stderr);
    assert_eq!(folder.counts(), [14, 7, 7, 0], "{}", ended.stderr);
    (0..names.len()).for_each(|n| assert!(folder.read(&format!("out/f{n}")) == bytes_of(n), "f{n} has wrong bytes"));
}

#[test]
#[ignore = "needs vsftpd"]
fn vsftpd_serves_one_login_with_every_kind_of_tls() {
    for tls in [FtpTls::None, FtpTls::Explicit, FtpTls::ExplicitTls12, FtpTls::Implicit] {
        let flags: &[&str] = if matches!(tls, FtpTls::None | FtpTls::Implicit) { &[] } else { &["--ftp-tls"] };
        fetches_odd_names(|root| FtpServer::vsftpd(root, tls, ""), flags);
    }
}

#[test]
#[ignore = "needs pyftpdlib"]
fn pyftpdlib_serves_one_login_with_and_without_tls() {
    fetches_odd_names(|root| FtpServer::pyftpdlib(root, FtpTls::None), &["--user", "ann:secret"]);
    fetches_odd_names(|root| FtpServer::pyftpdlib(root, FtpTls::Explicit), &["--ftp-tls"]);
}

#[test]
#[ignore = "needs vsftpd"]
fn vsftpd_is_split_within_its_limit_over_tls() {
    let bytes = content("ftp", 12 * MIB);
    let site = site_with(&bytes);
    let server = FtpServer::vsftpd(site.path(), FtpTls::Explicit, "max_per_ip=3\nanon_max_rate=2000000");
    fails(&server.url("/f"), &[]).says("--ftp-tls");
    fails(&server.url("/f"), &["--ftp-tls"]).says("--cacert");
    let (folder, ended) = get(&server.url("/f"), &["--ftp-tls", "--cacert", &server.authority.cacert(), "-vv"]);
    ended.succeeds().says("sending REST");
    assert!(folder.read("out/f") == bytes);
}

#[test]
fn a_tree_is_listed_in_whichever_form_the_server_has() {
    let site = Folder::new();
    site.write("pub/a b", "x");
    let dos = || Data(b"01-05-24  12:00PM                    1 a b\r\n".into());
    let mlsd = || Data(b"type=cdir; /pub\r\ntype=file;size=1; a b".into());
    type Script = Box<dyn Fn(&str, &str) -> FtpAnswer + Send + Sync>;
    let scripts: [Script; 4] = [
        Box::new(move |verb, _| if verb == "LIST" { dos() } else { Usual }),
        Box::new(|verb, argument| if (verb, argument) == ("LIST", "-a") { Data(Vec::new()) } else { Usual }),
        Box::new(
            |verb, argument| if (verb, argument) == ("LIST", "-a") { "450 -a: No such file".into() } else { Usual },
        ),
        Box::new(move |verb, _| match verb {
            "LIST" => Data(b"A_B.TXT;1  2  5-JAN-2024 12:00\r\n".into()),
            "MLSD" => mlsd(),
            _ => Usual,
        }),
    ];
    for script in scripts {
        let server = scripted(&site, move |command| script(&command.verb, &command.argument));
        let (folder, ended) = get(&server.url("/pub/"), &["-r", "--retries", "0"]);
        ended.succeeds();
        assert_eq!(folder.names("out"), ["a b"]);
    }
}

#[test]
fn a_listing_that_is_not_whole_is_a_failure() {
    let site = Folder::new();
    site.write("pub/f", "x");
    let faults: [Fault; 4] = [
        ("SENT", || "451 Read error.".into(), "451 Read error."),
        ("SENT", || "226 Output truncated to 1 matches".into(), "truncated"),
        ("LIST", || Data(b"what is this\r\n".into()), "what is this"),
        ("LIST", || Data(vec![b'x'; MIB]), "does not end"),
    ];
    for (verb, answer, words) in faults {
        let server = scripted(
            &site,
            move |command| if command.verb == verb && command.argument == "-a" { answer() } else { Usual },
        );
        get(&server.url("/pub/"), &["-r", "--retries", "0"]).1.exits(1).says(words);
    }
}

#[test]
#[ignore = "needs vsftpd and pyftpdlib"]
fn real_trees_are_walked_past_their_loops() {
    let site = Folder::new();
    for name in ["pub/-a/[x]*/ lead", "pub/sub/a b", "pub/.hidden", "beside"] {
        put(&site.join(name), b"x", OLD);
    }
    fs::create_dir(site.join("pub/empty")).unwrap();
    symlink("..", site.join("pub/sub/loop")).unwrap();
    symlink("sub/a b", site.join("pub/latest")).unwrap();
    let vsftpd = FtpServer::vsftpd(site.path(), FtpTls::Explicit, "");
    for server in [vsftpd, FtpServer::pyftpdlib(site.path(), FtpTls::Explicit)] {
        let flags = ["-r", "--ftp-tls", "--cacert", &server.authority.cacert()];
        let (folder, ended) = get(&server.url("/pub/"), &flags);
        ended.succeeds();
        assert_eq!(folder.names("out").len(), 3, "{:?}", folder.names("out"));
        for name in ["sub/a b", "latest", ".hidden"] {
            assert_eq!(folder.read(&format!("out/{name}")), b"x");
        }
        fails(&server.url("/missing/"), &flags).says("550");
    }
}

#[test]
#[ignore = "needs vsftpd"]
fn vsftpd_gives_names_in_latin_1_and_no_unreadable_folder_as_empty() {
    let site = Folder::new();
    put(&site.path().join(OsStr::from_bytes(b"pub/caf\xe9")), b"x", OLD);
    put(&site.join("pub/closed/f"), b"x", OLD);
    fs::set_permissions(site.join("pub/closed"), fs::Permissions::from_mode(0o711)).unwrap();
    let server = FtpServer::vsftpd(site.path(), FtpTls::None, "anon_world_readable_only=YES");
    let (folder, ended) = get(&server.url("/pub/"), &["-r"]);
    ended.exits(1).says("failed to open directory");
    assert_eq!(folder.names("out"), ["caf%E9"]);
}
