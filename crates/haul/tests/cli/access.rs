//! Certificates, logins, cookies, proxies and the settings file, and where secrets may not go.

use std::process::Command;
use std::time::Duration;

use haul_testkit::{Authority, Folder, Origin, Reply, Request, ServerProcess, UnusedPort};

use crate::run::*;

/// `ann:pw` in Basic authentication.
const ANN: &str = "Basic YW5uOnB3";

/// An origin whose first host redirects to a second origin, and sets a cookie on the way.
fn redirecting() -> (Origin, Origin) {
    let target = Origin::answering(small).start();
    let elsewhere = target.url("/blob?X-Amz-Signature=a%2Fb");
    let front = Origin::answering(move |request| match request.path() {
        "/start" => Reply::redirect("/next").header("Set-Cookie", "way=1"),
        _ => Reply::redirect(&elsewhere.replace("127.0.0.1", "localhost")),
    });
    (front.start(), target)
}

#[test]
fn credentials_stay_with_their_origin_and_escapes_go_out_unchanged() {
    let (front, target) = redirecting();
    let flags = ["-H", "X-Key: secret", "-H", "Accept: a/b", "--user", "ann:pw", "--user-agent", "tool/1"];
    Folder::new().haul(&[&[front.url("/start").as_str()][..], &flags].concat()).succeeds();
    let headers = |request: &Request| {
        ["x-key", "authorization", "cookie", "accept", "user-agent"]
            .map(|name| request.header(name).unwrap_or("-").to_owned())
    };
    assert_eq!(headers(&front.log()[1]), ["secret", ANN, "way=1", "a/b", "tool/1"]);
    assert_eq!(headers(&target.log()[0]), ["-", "-", "-", "a/b", "tool/1"]);
    assert_eq!(target.log()[0].target, "/blob?X-Amz-Signature=a%2Fb");
}

#[test]
fn netrc_and_cookies_go_to_the_hosts_that_they_name() {
    let (front, target) = redirecting();
    let folder = Folder::new();
    folder.write(".netrc", "machine localhost login ann password pw");
    folder.write("cookies.txt", "127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\ts1\n");
    folder.haul(&[&front.url("/next"), "--netrc", "--cookies", "cookies.txt"]).succeeds();
    let first = &front.log()[0];
    let second = &target.log()[0];
    assert_eq!([first.header("cookie"), first.header("authorization")], [Some("session=s1"), None]);
    assert_eq!([second.header("cookie"), second.header("authorization")], [None, Some(ANN)]);
}

#[test]
fn secrets_and_control_characters_stay_out_of_messages() {
    let origin = Origin::answering(|_| Reply::status(403)).start();
    let url = origin.url("/f?token=hunter2").replace("://", "://ann:hunter2@");
    let folder = with_rows([format!("a,{url},"), "b,junk\x1b[2J,".into()]);
    for flags in [&[][..], &["--json"]] {
        folder.get_list(flags).exits(1).says("403 Forbidden").never_says("hunter2").never_says("\x1b");
    }
    folder.write("bad.toml", "[host.a]\nuser = hunter2");
    folder.write("typed.toml", "[host.a]\nheaders = \"Key: hunter2\"");
    for flags in [
        ["-H", "hunter2"],
        ["-H", "A: hunter2\n"],
        ["--user", "hunter2"],
        ["--proxy", "ftp://ann:hunter2@a"],
        ["--config", "bad.toml"],
        ["--config", "typed.toml"],
    ] {
        assert_ne!(folder.get_list(&flags).never_says("hunter2").code, Some(0));
    }
}

#[test]
fn an_untrusted_certificate_gets_its_advice_once_and_can_be_trusted() {
    let authority = Authority::new();
    let origin = Origin::answering(small).secured_by(&authority).start();
    let folder = with_list(&origin, 50);
    let ended = folder.haul_with(&[("SSL_CERT_FILE", &Authority::new().cacert())], GET_LIST).exits(1);
    assert_eq!((ended.stderr.matches("--cacert").count(), origin.requests()), (1, 0), "{}", ended.stderr);
    folder.get_list(&["--cacert", "list.csv"]).exits(2).says("no certificate");
    folder.get_list(&["--cacert", &authority.cacert()]).succeeds();
    if cfg!(target_os = "linux") {
        folder.haul_with(&[("SSL_CERT_FILE", &authority.cacert())], &[&origin.url("/f")]).succeeds();
    }
}

#[test]
#[ignore = "needs IPv6 on loopback; scripts/test runs it"]
fn an_ipv6_address_is_no_pattern() {
    let origin = Origin::answering(small).on_ipv6().start();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/f")]).succeeds();
    assert_eq!(folder.read("f"), small_file("/f"));
}

#[test]
fn the_settings_file_gives_a_host_its_own_limit_and_headers() {
    let origin = Origin::answering(|request| small(request).after(Duration::from_millis(10))).hosts(2).start();
    let folder = with_rows((0..80).map(|n| format!("f{n},{},", origin.url_at(n % 2, &format!("/{n}")))));
    let host = origin.url("").replace("http://", "");
    folder.write(
        ".config/haul/config.toml",
        format!(
            "user-agent = 'mine'\ntimeout = 9\n[host.'{host}']\nper-host = 1\nuser = 'ann:pw'\nheaders = ['X-Key: k']"
        ),
    );
    folder.get_list(&[]).succeeds();
    for request in origin.log() {
        let own = |value| Some(value).filter(|_| request.host == 0);
        assert_eq!(
            ["x-key", "authorization", "user-agent"].map(|name| request.header(name)),
            [own("k"), own(ANN), Some("mine")]
        );
        assert!(request.host == 1 || request.active == 1);
    }
    folder.write(".config/haul/config.toml", "\nper_host = 1");
    folder.get_list(&[]).exits(2).says("config.toml:2").says("per-host");
    folder.get_list(&["--no-config"]).succeeds();
}

#[test]
fn the_proxy_variables_are_followed_and_a_dead_proxy_is_named() {
    let origin = Origin::answering(small).start();
    let proxy = Origin::serving(b"proxied").start();
    let dead = UnusedPort::reserve();
    let fetch = |variables: &[(&str, &str)], flags: &[&str]| {
        Folder::new().haul_with(variables, &[&[&origin.url("/f"), "-o", "-"], flags].concat())
    };
    let through = proxy.url("").replace("://", "://ann:pw@");
    assert_eq!(fetch(&[("HTTP_PROXY", &through)], &[]).succeeds().stdout, b"proxied");
    assert_eq!((&proxy.log()[0].target, proxy.log()[0].header("proxy-authorization")), (&origin.url("/f"), Some(ANN)));
    for no_proxy in ["a.test, 127.0.0.1", &origin.url("").replace("http://", ""), "127.0.0.0/8", "*"] {
        assert_eq!(fetch(&[("all_proxy", &through), ("NO_PROXY", no_proxy)], &[]).succeeds().stdout, small_file("/f"));
    }
    assert_eq!(fetch(&[("http_proxy", &through)], &["--proxy", ""]).succeeds().stdout, small_file("/f"));
    fetch(&[("http_proxy", &dead.url(""))], &["--retries", "0"])
        .exits(1)
        .says(&format!("the proxy 127.0.0.1:{}", dead.port()));
}

/// Fetches over HTTP and TLS with the right login, and is refused with a wrong one.
fn goes_through(scheme: &str, proxy: &ServerProcess) {
    let authority = Authority::new();
    for origin in [Origin::answering(small).start(), Origin::answering(small).secured_by(&authority).start()] {
        let folder = with_rows(
            (0..20).map(|n| format!("f{n},{},", origin.url(&format!("/{n}")).replace("127.0.0.1", "localhost"))),
        );
        let get = |login: &str| {
            folder.get_list(&[
                "--proxy",
                &format!("{scheme}://{login}@127.0.0.1:{}", proxy.port),
                "--cacert",
                &authority.cacert(),
            ])
        };
        get("ann:wrong").exits(1).never_says("wrong");
        assert_eq!(origin.requests(), 0);
        get("ann:pw").succeeds();
        assert_has_small_files(&folder, 0..20);
        assert!(origin.log().iter().all(|request| request.header("proxy-authorization").is_none()));
    }
}

#[test]
#[ignore = "needs tinyproxy; scripts/test runs it"]
fn a_real_http_proxy_carries_plain_and_tls_requests() {
    let home = Folder::new();
    let proxy = ServerProcess::start(|port| {
        home.write(
            "conf",
            format!("Port {port}\nListen 127.0.0.1\nBasicAuth ann pw\nMaxClients 100\nLogLevel Critical\n"),
        );
        home.command("tinyproxy", &["-d", "-c", "conf"])
    });
    goes_through("http", &proxy);
}

#[test]
#[ignore = "needs microsocks; scripts/test runs it"]
fn a_real_socks_proxy_carries_plain_and_tls_requests() {
    let proxy = ServerProcess::start(|port| {
        let mut command = Command::new("microsocks");
        command
            .args(["-i", "127.0.0.1", "-p", &port.to_string(), "-u", "ann", "-P", "pw"])
            .stderr(std::process::Stdio::null());
        command
    });
    goes_through("socks5", &proxy);
    goes_through("socks5h", &proxy);
}

#[test]
fn look_ups_obey_the_proxy_and_certificate_settings() {
    let authority = Authority::new();
    let knows_every_book = |request: &Request| haul_testkit::books::answer(request, |_| true);
    let secured = Origin::answering(knows_every_book).secured_by(&authority).start();
    let proxy = Origin::answering(|request| {
        let mut passed_on = request.clone();
        passed_on.target = request.target.replace("http://library.invalid", "");
        haul_testkit::books::answer(&passed_on, |_| true)
    })
    .start();
    let look_up = |library: &str, flags: &[&str]| {
        let folder = Folder::new();
        folder.write("isbns.txt", haul_testkit::books::isbn(0));
        folder.write("proxy.toml", format!("proxy = '{}'", proxy.url("")));
        folder.write("ca.toml", format!("cacert = '{}'", authority.cacert()));
        let command = ["books", "isbns.txt", "--state", "state", "--open-library", library];
        folder.haul(&[&command, flags].concat()).succeeds().says("1 of 1 row");
    };
    look_up(&secured.url(""), &["--cacert", &authority.cacert()]);
    look_up(&secured.url(""), &["--config", "ca.toml"]);
    assert_eq!(secured.requests(), 2);
    look_up("http://library.invalid", &["--proxy", &proxy.url("")]);
    look_up("http://library.invalid", &["--config", "proxy.toml"]);
    assert_eq!(proxy.requests(), 2);
}
