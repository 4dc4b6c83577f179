//! Accounts, tokens and sessions, and what the server says about itself.

use std::io::Read;

use haul_db::{Database, params};
use haul_testkit::{Body, Folder, MIB, Origin, Reply, books};
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::downloads::LOOPBACK;
use crate::run::*;
use crate::server::*;

on_both_stores!(
    tokens_work_until_they_are_revoked,
    a_link_works_once_and_signing_in_is_throttled,
    a_new_link_ends_the_one_before_it,
    a_name_signs_in_however_it_is_spelt,
    tokens_are_told_apart_and_may_end_with_the_password
);

const PASSWORD: &str = "a long password";

fn tokens_work_until_they_are_revoked(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("Ünal");
    let other = server.user("other");
    server.haul_user(&["add", "üNAL"]).exits(2).says("already");
    let made: Value =
        user.request(Method::POST, "/tokens").json(&json!({"label": "script"})).send().unwrap().json().unwrap();
    let second = Api { url: user.url.clone(), token: made["token"].as_str().unwrap().into() };
    let path = format!("/tokens/{}", made["id"]);
    assert_eq!(
        (&second.get("/account")["name"], &user.get("/tokens")["tokens"][1]["token"]),
        (&json!("Ünal"), &Value::Null)
    );
    assert_eq!(
        [other.status(Method::DELETE, &path), user.status(Method::DELETE, &path), second.status(Method::GET, "/jobs")],
        [404, 204, 401]
    );

    server.haul_user(&["revoke", "ünal"]).succeeds();
    server.haul_user(&["remove", "other"]).succeeds();
    assert_eq!([user.status(Method::GET, "/jobs"), other.status(Method::GET, "/jobs")], [401, 401]);
    assert_eq!(server.haul_user(&["list"]).text(), "Ünal\n");
}

fn post(url: &str, headers: &[(&str, &str)], fields: &[(&str, &str)]) -> Response {
    headers
        .iter()
        .fold(client().post(url), |request, header| request.header(header.0, header.1))
        .form(fields)
        .send()
        .unwrap()
}

fn a_link_works_once_and_signing_in_is_throttled(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let link = server.haul_user(&["add", "user"]).stderr.split_whitespace().last().unwrap().to_owned();
    let choose = |password| post(&link, &[], &[("password", password)]).status().as_u16();
    assert_eq!([choose("short"), choose(PASSWORD), choose("another password")], [422, 303, 410]);

    let sign_in = |password| {
        post(&format!("{}/sign-in", server.url), &[], &[("name", "USER"), ("password", password)]).status().as_u16()
    };
    assert_eq!(
        ["wrong", PASSWORD, "1", "2", "3", "4", "5", PASSWORD].map(sign_in),
        [422, 303, 422, 422, 422, 422, 422, 429]
    );
}

fn new_link(server: &Server, name: &str) -> String {
    server.haul_user(&["link", name]).succeeds().text().trim().into()
}

/// Uses a link, and returns the cookie of the session that it starts.
fn choose_password(link: &str) -> String {
    let reply = post(link, &[], &[("password", PASSWORD)]);
    reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into()
}

/// The name of the account that a spelling signs in to.
fn signs_in_as(server: &Server, spelling: &str) -> Option<String> {
    let reply = post(&format!("{}/sign-in", server.url), &[], &[("name", spelling), ("password", PASSWORD)]);
    let cookie = reply.headers().get("set-cookie")?.to_str().unwrap().split(';').next().unwrap();
    let account = client().get(format!("{}/api/v1/account", server.url)).header("cookie", cookie).send().unwrap();
    account.json::<Value>().unwrap()["name"].as_str().map(Into::into)
}

fn a_new_link_ends_the_one_before_it(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    server.user("user");
    server.user("other");
    let links = ["other", "user", "user"].map(|name| new_link(&server, name));
    assert_eq!(links.map(|link| client().get(link).send().unwrap().status().as_u16()), [200, 410, 200]);
}

fn a_name_signs_in_however_it_is_spelt(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let names = [("लक्ष्मी", "लक्ष्मी", "लक्ष्मी "), ("O’Neil", "O’Neil", "o'neil"), ("Jose\u{301}", "José", "JOSÉ")];
    for (given, stored, respelt) in names {
        server.user(given);
        choose_password(&new_link(&server, respelt));
        assert_eq!([given, respelt].map(|spelling| signs_in_as(&server, spelling).unwrap()), [stored, stored]);
        server.haul_user(&["add", respelt]).exits(2).says("already");
    }
    assert_eq!(signs_in_as(&server, "Jose"), None);
}

#[test]
fn accounts_of_the_first_release_sign_in_although_their_names_now_fold_otherwise() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let database = Database::sqlite(&server.folder.join("haul-data/haul.sqlite")).unwrap();
    let names = ["Ann  Lee", "Ann Lee", "Ｋｅｎ"];
    for name in names {
        let sql = "INSERT INTO account (name, folded_name) VALUES ($1, $2)";
        database.write(|tx| tx.execute(sql, params![name, &*name.to_lowercase()])).unwrap();
        choose_password(&new_link(&server, name));
    }
    assert_eq!(names.map(|name| signs_in_as(&server, name).unwrap()), names);
    assert_eq!(signs_in_as(&server, "ken").unwrap(), "Ｋｅｎ");
    server.haul_user(&["add", "Ken"]).exits(2).says("already");
}

fn tokens_are_told_apart_and_may_end_with_the_password(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let spare = server.haul_user(&["token", "user", "--label", "nightly"]).succeeds().text();
    let tokens = user.get("/tokens")["tokens"].clone();
    assert!(user.token.ends_with(tokens[0]["ending"].as_str().unwrap()) && tokens[0]["last_used_at"].is_string());
    assert!(spare.trim().ends_with(tokens[1]["ending"].as_str().unwrap()) && tokens[1]["last_used_at"].is_null());
    assert_eq!(tokens[1]["label"], "nightly");

    choose_password(&new_link(&server, "user"));
    let statuses_after = |change: Value| {
        let changed = user.request(Method::PUT, "/account/password").json(&change).send().unwrap();
        [changed.status().as_u16(), user.status(Method::GET, "/jobs")]
    };
    assert_eq!(statuses_after(json!({"current": "wrong", "new": PASSWORD, "revoke_tokens": true})), [422, 200]);
    assert_eq!(statuses_after(json!({"current": PASSWORD, "new": PASSWORD})), [204, 200]);
    assert_eq!(statuses_after(json!({"current": PASSWORD, "new": PASSWORD, "revoke_tokens": true})), [204, 401]);
}

#[test]
fn open_streams_end_with_their_token_or_session() {
    // More than the sockets' buffers hold, so that the server is still sending it.
    const FILE_BYTES: u64 = 48 << 20;
    let library = Origin::answering(|_| Reply::status(503)).start();
    let origin = Origin::answering(|_| Reply::new(200, Body::Sparse(FILE_BYTES))).start();
    let server = Server::start(&library, &LOOPBACK, &[]);
    let user = server.user("user");
    let cookie = choose_password(&new_link(&server, "user"));
    let download = user.upload("/downloads", [origin.url("/big")]);
    assert_eq!(user.finished(&download), [1, 1, 0, 0]);
    // A paused job has no events, and its stream never ends by itself.
    let import = user.upload("/imports", [books::isbn(0)]);
    user.act(&import, "pause");

    let open = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().error_for_status().unwrap();
    let by_token = open(user.request(Method::GET, &format!("{import}/events")));
    let by_session = open(client().get(format!("{}/api/v1{import}/events", server.url)).header("cookie", cookie));
    let mut file = open(user.request(Method::GET, &format!("{download}/rows/1/file")));
    server.haul_user(&["revoke", "user"]).succeeds();
    for events in [by_token, by_session] {
        events.text().unwrap();
    }
    // A slow reader, who needs five seconds for the whole file.
    let mut piece = vec![0; MIB];
    let broken = (0..FILE_BYTES / MIB as u64).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        file.read_exact(&mut piece).is_err()
    });
    assert!(broken, "the whole file was sent");
}

#[test]
fn an_account_in_a_folder_that_no_server_has_used_is_made_with_a_warning() {
    let folder = Folder::new();
    for name in ["first", "second"] {
        let added = folder.haul(&["user", "add", name]).succeeds().says("no server has used").says("haul-data");
        assert!(added.text().starts_with("haul_") && added.text().lines().count() == 1);
        assert!(added.stderr.split_whitespace().last().unwrap().contains("/welcome/"));
    }
}

#[test]
fn a_link_for_the_first_account_that_has_died_says_what_to_do() {
    let library = books::open_library();
    let mut server = Server::start(&library, &[], &[]);
    let printed_link =
        |ended: Ended| ended.stderr.split_whitespace().find(|word| word.contains("/welcome/")).unwrap().to_owned();
    let refusal = |link: &str| {
        let reply = client().get(link).send().unwrap();
        assert_eq!(reply.status(), 410);
        reply.text().unwrap()
    };
    let replaced = printed_link(server.kill());
    server.run();
    assert!(refusal(&replaced).contains("restart the server"));

    let overtaken = printed_link(server.kill());
    server.haul_user(&["add", "script"]).succeeds().says("no longer works").never_says("no server has used");
    server.run();
    assert!(refusal(&overtaken).contains("has made one since"));
    server.kill().says("No account has a password yet");
}

#[test]
fn a_cookie_alone_changes_nothing_and_no_secret_is_stored() {
    let library = books::open_library();
    let mut server = Server::start(&library, &["--public-url", "https://haul.test"], &[]);
    let user = server.user("user");
    let at = |path: &str| format!("{}{path}", server.url);
    let link = server.haul_user(&["link", "user"]).text().trim().replace("https://haul.test", &server.url);
    let set = post(&link, &[], &[("password", PASSWORD)]).headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(["HttpOnly", "SameSite=Lax", "Secure"].iter().all(|flag| set.contains(flag)), "{set}");
    let cookie = ("cookie", set.split(';').next().unwrap());
    let account = || client().get(at("/account")).header(cookie.0, cookie.1).send().unwrap();
    let page = account().text().unwrap();
    let key = [("key", page.split("name=\"key\" value=\"").nth(1).unwrap().split('"').next().unwrap())];

    let refused = [
        post(&at("/sign-out"), &[cookie], &[]),
        post(&at("/sign-out"), &[cookie, ("origin", "https://other.test")], &key),
        post(&at("/sign-in"), &[("sec-fetch-site", "same-site")], &[("name", "user"), ("password", PASSWORD)]),
        post(&at("/api/v1/imports"), &[cookie], &[]),
    ];
    assert_eq!(refused.map(|reply| reply.status().as_u16()), [403, 403, 403, 401]);
    assert_eq!(post(&at("/sign-out"), &[cookie, ("origin", "https://haul.test")], &key).status(), 303);
    assert_eq!(account().headers()["location"], "/sign-in");

    let stored = String::from_iter(
        server.folder.names("").iter().map(|name| String::from_utf8_lossy(&server.folder.read(name)).into_owned()),
    );
    assert!(
        stored.contains("$argon2id$")
            && [PASSWORD, &user.token, &cookie.1[13..]].iter().all(|secret| !stored.contains(secret))
    );
    server.kill().never_says(&user.token);
}

#[test]
fn every_route_is_documented_needs_a_token_and_refuses_in_json() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let nobody = Api { url: server.url.clone(), token: "wrong".into() };
    let document = nobody.get("/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    assert!(
        ["imports", "downloads", "jobs/{id}", "jobs/{id}/events", "books"]
            .iter()
            .all(|path| paths.contains_key(&format!("/api/v1/{path}")))
    );
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        assert!(document["components"]["schemas"][reference.split('"').next().unwrap()].is_object(), "{reference}");
    }
    let refusal = |api: &Api, method: &str, path: &str| {
        let reply = api.request(method.to_uppercase().parse().unwrap(), path).send().unwrap();
        assert_eq!(reply.headers()["content-type"], "application/problem+json", "{path}");
        reply.json::<Value>().unwrap()["status"].as_u64().unwrap()
    };
    for (path, methods) in paths {
        let path = path["/api/v1".len()..]
            .replace("{action}", "pause")
            .replace("{id}", "1")
            .replace("{number}", "1")
            .replace("{isbn}", "1");
        methods
            .as_object()
            .unwrap()
            .keys()
            .for_each(|method| assert_eq!(refusal(&nobody, method, &path), 401, "{path}"));
    }
    let mistakes = [
        ("get", "/nothing"),
        ("get", "/imports"),
        ("post", "/imports"),
        ("get", "/books?cursor=x"),
        ("post", "/tokens"),
        ("get", "/jobs/x"),
    ];
    assert_eq!(mistakes.map(|(method, path)| refusal(&user, method, path)), [404, 405, 400, 400, 415, 404]);
}

#[test]
fn the_log_tells_decisions_and_requests_and_no_secret() {
    let library = books::open_library();
    let mut server = Server::start(&library, &["-vv"], &[]);
    let user = server.user("user");
    let link = server.haul_user(&["link", "user"]).text().trim().to_owned();
    let cookie = post(&link, &[], &[("password", PASSWORD)]).headers()["set-cookie"].to_str().unwrap().to_owned();
    let cookie = cookie.split(';').next().unwrap();
    client().get(format!("{}/account", server.url)).header("cookie", cookie).send().unwrap();
    client().get(format!("{link}/mistyped")).send().unwrap();
    user.finished(&user.upload("/imports", [books::isbn(0)]));

    let mut log = server.kill().says("took a chunk").says(r#"method=POST route="/welcome/{secret}" status=303"#);
    for secret in [PASSWORD, &user.token, cookie.split_once('=').unwrap().1, link.rsplit('/').next().unwrap()] {
        log = log.never_says(secret);
    }
}
