//! The pages' forms over HTTP: repeats, refusals and ended sessions, for browsers and for scripts. `browser/` tries the
//! same on every form in Chromium.

use haul_testkit::{Postgres, books};
use reqwest::Method;

use crate::agent::{Agent, PASSWORD, between, location};
use crate::server::*;

/// Sends a form six times at once, to the servers in turn, and returns what all the copies end with.
fn at_once<T: Send + PartialEq + std::fmt::Debug>(
    browser: &Agent,
    servers: &[&Server],
    send: impl Fn(&mut Agent, usize) -> T + Sync,
) -> T {
    let mut results = std::thread::scope(|scope| {
        let copies = Vec::from_iter((0..6).map(|copy| {
            let mut browser = Agent { url: servers[copy % servers.len()].url.clone(), ..browser.clone() };
            let send = &send;
            scope.spawn(move || send(&mut browser, copy))
        }));
        Vec::from_iter(copies.into_iter().map(|copy| copy.join().unwrap()))
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results.remove(0)
}

fn assert_forms_act_once(servers: &[&Server]) {
    let user = servers[0].user("user");
    let mut browser = Agent::signed_in(servers[0], "user");
    let count = |list: &str| user.get(&format!("/{list}"))[list].as_array().unwrap().len();

    let mut form = browser.fill("/", &[("text", &books::isbn(0))]);
    let job = at_once(&browser, servers, |browser, copy| {
        location(&browser.upload("/imports", &form, &format!("edge{copy}")))
    });
    assert_eq!((location(&browser.upload("/imports", &form, "later")), count("jobs")), (job, 1));
    form.last_mut().unwrap().1 = books::isbn(1);
    browser.upload("/imports", &form, "edge");
    assert_eq!(count("jobs"), 2, "another list from the same page is no repeat");

    let form = browser.fill("/account", &[("name", "script")]);
    let token = at_once(&browser, servers, |browser, _| {
        let address = location(&browser.post("/account/tokens", &form));
        let token = between(&browser.page(&address), "class=\"token\">", '<').to_owned();
        assert!(!address.contains(&token) && !browser.page(&address).contains(&token));
        token
    });
    assert_eq!((Api { url: user.url.clone(), token }.status(Method::GET, "/jobs"), count("tokens")), (200, 2));

    let form = browser.fill("/account", &[("current", PASSWORD), ("password", "another password")]);
    at_once(&browser, servers, |browser, _| {
        let address = location(&browser.post("/account/password", &form));
        assert!(browser.page(&address).contains("Your password is changed"));
        browser.cookies["haul_session"].clone()
    });
}

#[test]
fn a_form_that_arrives_many_times_at_two_servers_acts_once() {
    let library = books::open_library();
    let first = Server::start(&library, &[], &[]);
    let second = Server::start(&library, &["--data", first.folder.join("haul-data").to_str().unwrap()], &[]);
    assert_forms_act_once(&[&first, &second]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_form_that_arrives_many_times_at_two_servers_acts_once_on_postgres() {
    let postgres = Postgres::start();
    let library = books::open_library();
    let [first, second] = [(); 2].map(|()| Server::start(&library, &[], &[("HAUL_DATABASE", postgres.url())]));
    assert_forms_act_once(&[&first, &second]);
    let mut browser = Agent::signed_in(&first, "user");
    let form = browser.fill("/", &[("text", "no numbers")]);
    let address = location(&browser.upload("/imports", &form, "edge"));
    assert!(Agent { url: second.url.clone(), ..browser }.page(&address).contains("no numbers</textarea>"));
}

#[test]
fn a_page_that_stays_open_can_be_used_for_new_actions() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let mut browser = Agent::signed_in(&server, "user");
    let job = user.upload("/imports", (0..5000).map(books::isbn));
    let first_tab = browser.fill(&job, &[]);
    let second_tab = browser.fill(&job, &[]);
    for (action, form) in [("pause", &first_tab), ("resume", &second_tab)].repeat(2) {
        browser.post(&format!("{job}/{action}"), form);
        assert_eq!(user.get(&job)["state"] == "paused", action == "pause");
    }

    let sign_in = browser.fill("/sign-in", &[("name", "user"), ("password", PASSWORD)]);
    for _ in 0..2 {
        browser.post("/sign-in", &sign_in);
        let sign_out = browser.fill("/account", &[]);
        assert_eq!(location(&browser.post("/sign-out", &sign_out)), "/sign-in");
    }
}

#[test]
fn a_pasted_list_outlasts_the_session_and_nothing_secret_is_stored() {
    let library = books::open_library();
    let mut server = Server::start(&library, &["-vv"], &[]);
    server.user("user");
    let mut browser = Agent::signed_in(&server, "user");
    let form = browser.fill("/account", &[("name", "script")]);
    let address = location(&browser.post("/account/tokens", &form));
    let token = between(&browser.page(&address), "class=\"token\">", '<').to_owned();

    let pasted = "https://files.test/a?signature=only-mine";
    let form = browser.fill("/?files", &[("text", pasted)]);
    server.haul_user(&["revoke", "user"]).succeeds();
    let sign_in = location(&browser.upload("/downloads", &form, "edge"));
    let wrong = browser.fill(&sign_in, &[("name", "user"), ("password", "nearly the password")]);
    let sign_in_again = location(&browser.post(&sign_in, &wrong));
    assert!(!browser.page(&sign_in_again).contains("nearly the password"));
    let right = browser.fill(&sign_in_again, &[("name", "user"), ("password", PASSWORD)]);
    let filled = location(&browser.post(&sign_in, &right));
    assert!(browser.page(&filled).contains(pasted));

    let mut other_browser = browser.clone();
    other_browser.cookies.retain(|name, _| name == "haul_session");
    assert!(!other_browser.page(&filled).contains(pasted));

    let files = server.folder.names("");
    let stored =
        String::from_iter(files.iter().map(|name| String::from_utf8_lossy(&server.folder.read(name)).into_owned()));
    let mut log = server.kill();
    for secret in [pasted, &token, PASSWORD, "nearly the password", &browser.cookies["haul_session"]] {
        assert!(!stored.contains(secret), "{secret}");
        log = log.never_says(secret);
    }
}

#[test]
fn signing_in_never_leads_to_another_site() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    server.user("user");
    let mut browser = Agent::signed_in(&server, "user");
    let form = vec![("name", "user".into()), ("password", PASSWORD.into())];
    let ends = ["/jobs", "//a.test", "/%5Ca.test", "/%09/a.test", "https://a.test"]
        .map(|next| location(&browser.post(&format!("/sign-in?next={next}"), &form)));
    assert_eq!(ends, ["/jobs", "/", "/", "/", "/"]);
    assert_eq!([browser.get("//a.test/").status(), browser.get("/save?file=//a.test").status()], [404, 404]);
}

#[test]
fn a_script_gets_the_statuses_and_pages_of_the_first_release() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    server.user("user");
    let mut script = Agent { accept: "*/*", ..Agent::signed_in(&server, "user") };
    let key = script.fill("/account", &[]).remove(0);
    let with_key = |name, value: &str| vec![key.clone(), (name, value.to_owned())];

    let tokens = [(); 2].map(|()| {
        let reply = script.post("/account/tokens", &with_key("name", "script"));
        assert_eq!(reply.status(), 200);
        between(&reply.text().unwrap(), "class=\"token\">", '<').to_owned()
    });
    assert_ne!(tokens[0], tokens[1]);
    let refused = script.upload("/imports", &with_key("text", "no numbers"), "edge");
    assert_eq!(refused.status(), 422);
    assert!(refused.text().unwrap().contains("no numbers</textarea>"));
    assert_eq!(script.post("/account/password", &with_key("password", "short")).status(), 422);
    assert_eq!(script.upload("/imports", &vec![("text", books::isbn(0))], "edge").status(), 403);
    assert!(location(&script.upload("/imports", &with_key("text", &books::isbn(0)), "edge")).starts_with("/jobs/"));

    script.cookies.clear();
    assert_eq!(location(&script.upload("/imports", &with_key("text", &books::isbn(0)), "edge")), "/sign-in");
    let export = script.get("/api/v1/books.csv");
    assert_eq!(export.status(), 401);
    assert_eq!(export.headers()["content-type"], "application/problem+json");
}
