//! Download jobs through the server, on each store.

use std::io::{Cursor, Read};

use haul_testkit::{KIB, MIB, Origin, Reply, books, content, wait_until};
use reqwest::Method;

use crate::run::*;
use crate::server::*;

on_both_stores!(files_come_back_singly_as_an_archive_and_in_a_report, a_user_keeps_no_more_than_the_quota);

pub(crate) const LOOPBACK: [&str; 2] = ["--allow-network", "127.0.0.1/32"];

fn files_come_back_singly_as_an_archive_and_in_a_report(store: StoreVariables) {
    let origin =
        Origin::answering(|request| if request.path() == "/gone" { Reply::status(404) } else { small(request) })
            .start();
    let library = books::open_library();
    let at = |path: &str| origin.url(path);
    let server = Server::start(&library, &LOOPBACK, store);
    let user = server.user("user");
    let other = server.user("other");
    let odd = [
        format!("a/pägë.html,{},=1+1", at("/page")),
        format!("b,{},", at("/gone")),
        format!("../up,{},", at("/up")),
        format!("f0,{},", at("/0")),
    ];
    let rows = (0..600).map(|n| format!("f{n},{},", at(&format!("/{n}"))));
    let job = user.upload("/downloads", ["name,url,note".into()].into_iter().chain(odd).chain(rows));
    assert_eq!((user.finished(&job), origin.requests()), ([604, 602, 2, 0], 602));
    assert_eq!(user.get("/account")["bytes"], 601 * 2 * KIB);

    let page = user.request(Method::GET, &format!("{job}/rows/1/file")).send().unwrap();
    let headers = ["content-type", "content-disposition"].map(|name| page.headers()[name].to_str().unwrap().to_owned());
    assert_eq!(
        headers,
        ["application/octet-stream", "attachment; filename=\"p_g_.html\"; filename*=UTF-8''p%C3%A4g%C3%AB%2Ehtml"]
    );
    assert_eq!(page.bytes().unwrap(), small_file("/page"));
    assert_eq!(["/rows/1/file", "/archive"].map(|path| other.status(Method::GET, &format!("{job}{path}"))), [404, 404]);
    assert!(String::from_utf8(user.bytes(&format!("{job}/report"))).unwrap().contains(",2048,done,,2,'=1+1\n"));

    assert_eq!([user.correct(&job, 2, &at("/found")), user.correct(&job, 3, &at("/x/f1"))], [200, 200]);
    assert_eq!(user.finished(&job), [604, 604, 0, 0]);
    let mut archive = zip::ZipArchive::new(Cursor::new(user.bytes(&format!("{job}/archive")))).unwrap();
    assert_eq!(archive.len(), 603);
    for (name, target) in [("a/pägë.html", "/page"), ("b", "/found"), ("f1", "/1")] {
        let mut bytes = Vec::new();
        archive.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, small_file(target));
    }
    assert_eq!(user.status(Method::DELETE, &job), 204);
    wait_until("the files are gone", || {
        server.folder.names("haul-data/files").is_empty() && server.folder.names("haul-data/work").is_empty()
    });
}

fn a_user_keeps_no_more_than_the_quota(store: StoreVariables) {
    let origin = Origin::answering(|request| match request.path() {
        "/endless" => Reply::new(200, haul_testkit::Body::Sparse(1 << 40)).chunked(),
        path => Reply::file(request, content(path, MIB)).at_rate(4 * MIB),
    })
    .start();
    let library = books::open_library();
    let server = Server::start(&library, &[&LOOPBACK[..], &["--quota", "3.5M"]].concat(), store);
    let user = server.user("user");
    assert_eq!(user.finished(&user.upload("/downloads", [origin.url("/endless")])), [1, 0, 1, 0]);
    let job = user.upload("/downloads", (0..6).map(|n| origin.url(&format!("/{n}"))));
    assert_eq!((user.finished(&job), server.folder.names("haul-data/files").len()), ([6, 3, 3, 0], 3));
    assert!(user.get(&format!("{job}/rows?state=failed"))["rows"][0]["cause"].as_str().unwrap().contains("quota"));
    user.status(Method::DELETE, &job);
    assert_eq!(user.finished(&user.upload("/downloads", [origin.url("/9")])), [1, 1, 0, 0]);
}

#[test]
fn a_paused_file_goes_on_from_its_bytes() {
    let library = books::open_library();
    let file = bytes::Bytes::from(content("big", 24 * MIB));
    let served = file.clone();
    let origin = Origin::answering(move |request| Reply::file(request, served.clone()).at_rate(6 * MIB)).start();
    let server = Server::start(&library, &[&LOOPBACK[..], &["--per-host", "1"]].concat(), &[]);
    let user = server.user("user");
    let job = user.upload("/downloads", [origin.url("/big")]);
    user.until(&job, |status| status["receiving"].is_string() && origin.sent() > 6 * MIB);
    user.act(&job, "pause");
    let metrics = || client().get(format!("{}/metrics", server.url)).send().unwrap().text().unwrap();
    wait_until("the chunk has been given up", || metrics().contains("haul_chunks 0"));
    user.act(&job, "resume");
    assert_eq!(user.finished(&job), [1, 1, 0, 0]);
    assert!(user.bytes(&format!("{job}/rows/1/file")) == file && origin.log()[1].range().unwrap().start > 0);
}

#[test]
fn a_row_that_is_corrected_while_its_old_url_is_arriving_gets_the_new_file() {
    let origin =
        Origin::answering(|request| small(request).at_rate(if request.path() == "/old" { 4 * KIB } else { MIB }))
            .start();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, &[]);
    let user = server.user("user");
    let job = user.upload("/downloads", [format!("name,url\nfile,{}", origin.url("/old"))]);
    wait_until("the file is on its way", || origin.requests() > 0);
    user.act(&job, "cancel");
    user.correct(&job, 1, &origin.url("/new"));
    user.finished(&job);
    assert_eq!(user.bytes(&format!("{job}/rows/1/file")), small_file("/new"));
}

#[test]
fn loopback_is_refused_by_name_and_behind_a_redirect_unless_it_is_allowed() {
    let library = books::open_library();
    let hidden = Origin::answering(small).on_ipv6().start();
    let target = hidden.url("/secret");
    let open = Origin::answering(
        move |request| if request.path() == "/away" { Reply::redirect(&target) } else { small(request) },
    )
    .start();

    let closed = Server::start(&library, &[], &[]);
    let user = closed.user("user");
    let spellings = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]
        .map(|host| open.url("/a").replace("127.0.0.1", host));
    let job = user.upload("/downloads", spellings.into_iter().chain([library.url("/a")]));
    assert_eq!((user.finished(&job), open.requests(), library.requests()), ([5, 0, 5, 0], 0, 0));
    assert!(user.get(&format!("{job}/rows"))["rows"][1]["cause"].as_str().unwrap().contains("not allowed"));

    let allowing = Server::start(&library, &LOOPBACK, &[]);
    let user = allowing.user("user");
    assert_eq!(
        (user.finished(&user.upload("/downloads", [open.url("/a"), open.url("/away")])), hidden.requests()),
        ([2, 1, 1, 0], 0)
    );
}
