//! Accounts, tokens and sessions, and what the server says about itself.

use haul_testkit::books;
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::server::*;

on_both_stores!(tokens_work_until_they_are_revoked, a_link_works_once_and_signing_in_is_throttled);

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
