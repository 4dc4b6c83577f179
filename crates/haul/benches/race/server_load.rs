//! `haul serve` with many people on it.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use haul_testkit::books::{self, isbn};
use reqwest::blocking::Client;

use crate::scale::{ResultRows, ScaleCase};
use crate::server::{Api, Server, client};

pub(crate) const ALL: &[ScaleCase] = &[("serve-load", server_load), ("serve-upload", upload)];

const USERS: usize = 50;
const BOOKS: usize = 1000;
const PAGES_A_USER: usize = 4;
const MEASURED: Duration = Duration::from_secs(40);

fn peak_mib(server: &Server) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.as_ref().unwrap().id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    peak.trim().parse::<f64>().unwrap() / 1024.0
}

/// Makes an account, and returns its API and its browser's cookie.
fn sign_up(server: &Server, name: &str) -> (Api, String) {
    let added = server.haul_user(&["add", name]).succeeds();
    let link = added.stderr.split_whitespace().last().unwrap();
    let reply = client().post(link).form(&[("password", "a long password")]).send().unwrap();
    let cookie = reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    (Api { url: server.url.clone(), token: added.text().trim().into() }, cookie)
}

/// Does what a progress page does: it fetches itself again after each event. Returns how often, once the server ends.
fn keep_page_open(client: &Client, url: &str, cookie: &str, job: &str, is_over: &AtomicBool) -> usize {
    let get = |path: String| client.get(format!("{url}{path}")).header("cookie", cookie).send()?.error_for_status();
    let lines = BufReader::new(get(format!("/api/v1{job}/events")).unwrap()).lines().map_while(Result::ok);
    let events = lines.filter(|line| line.starts_with("data:"));
    let pages = events.map_while(|_| get(job.into()).and_then(|page| page.text()).ok());
    let count = pages.inspect(|page| assert!(page.contains("data-events"))).count();
    assert!(is_over.load(SeqCst), "a page has lost its events");
    count
}

fn server_load() -> ResultRows {
    let library = books::open_library();
    let mut server = Server::start(&library, &[], &[]);
    let users = Vec::from_iter((0..USERS).map(|user| sign_up(&server, &format!("user{user}"))));
    let import = |user: usize| users[user].0.upload("/imports", (user * BOOKS..).take(BOOKS).map(isbn));
    let jobs = Vec::from_iter((0..USERS).map(import));
    let is_over = AtomicBool::new(false);
    let client = Client::builder().no_proxy().timeout(None).build().unwrap();

    let (mut times, peak, refreshes) = std::thread::scope(|scope| {
        let pages = Vec::from_iter((0..USERS * PAGES_A_USER).map(|page| {
            let client = &client;
            let is_over = &is_over;
            let (api, cookie) = &users[page % USERS];
            let job = &jobs[page % USERS];
            scope.spawn(move || keep_page_open(client, &api.url, cookie, job, is_over))
        }));
        let began = Instant::now();
        let mut times = Vec::new();
        for ((api, _), job) in users.iter().zip(&jobs).cycle().take_while(|_| began.elapsed() < MEASURED) {
            let asked = Instant::now();
            let reply = client.get(format!("{}/api/v1{job}", api.url)).bearer_auth(&api.token).send().unwrap();
            reply.error_for_status().unwrap().bytes().unwrap();
            times.push(asked.elapsed().as_secs_f64() * 1000.0);
            std::thread::sleep(Duration::from_millis(10));
        }
        let peak = peak_mib(&server);
        let is_served = users.iter().zip(&jobs).all(|((api, _), job)| api.get(job)["done"].as_u64() > Some(0));
        is_over.store(true, SeqCst);
        server.kill();
        assert!(is_served, "a user has had no turn");
        (times, peak, pages.into_iter().map(|page| page.join().unwrap()).sum::<usize>())
    });
    times.sort_by(f64::total_cmp);
    let [median, slow] = [50, 99].map(|percentile| times[times.len() * percentile / 100]);
    let rate = refreshes as f64 / MEASURED.as_secs_f64();
    vec![(
        "50 users import 1,000 books each, with 200 progress pages open",
        format!(
            "status in {median:.1} ms, {slow:.1} ms at the 99th percentile, {peak:.0} MiB; {rate:.0} pages a second"
        ),
    )]
}

fn upload() -> ResultRows {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let list = Vec::from_iter((0..100_000).map(isbn));
    let began = Instant::now();
    let job = user.upload("/imports", list);
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(user.get(&job)["total"], 100_000);
    vec![("An upload of 100,000 ISBNs", format!("answered in {seconds:.2} s, {:.0} MiB", peak_mib(&server)))]
}
