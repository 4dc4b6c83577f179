//! What the server says about a job while it runs and after it has ended, and how a download's files come back.

use std::io::{Cursor, Read};
use std::time::Duration;

use haul_testkit::{MIB, Origin, Reply, books, content, wait_until};
use reqwest::Method;
use serde_json::{Value, json};

use crate::downloads::LOOPBACK;
use crate::run::*;
use crate::server::*;

on_both_stores!(
    a_big_file_shows_its_bytes_through_a_silence_and_a_pause,
    a_job_stays_cancelled_until_its_cancelled_rows_are_tried_again,
    servers_name_files_only_when_asked_and_never_two_alike,
    a_file_that_may_be_a_page_is_saved_with_a_warning,
);

/// Sends a list as text with one more field, and returns the status and the reply.
fn paste(user: &Api, lines: &[String], field: &str, value: &str) -> (u16, Value) {
    let part = |name, value| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
    let body = part("text", lines.join("\n")) + &part(field, value.into()) + "--edge--\r\n";
    let request = user.request(Method::POST, "/downloads").header("content-type", "multipart/form-data; boundary=edge");
    let reply = request.body(body).send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap())
}

fn path_of(job: &Value) -> String {
    format!("/jobs/{}", job["id"].as_str().unwrap())
}

fn archive(user: &Api, job: &str) -> zip::ZipArchive<Cursor<Vec<u8>>> {
    zip::ZipArchive::new(Cursor::new(user.bytes(&format!("{job}/archive")))).unwrap()
}

fn a_big_file_shows_its_bytes_through_a_silence_and_a_pause(store: StoreVariables) {
    let origin = Origin::answering(|request| match request.path() {
        "/big" => Reply::file(request, content("big", 4 * MIB)).at_rate(MIB).hang_after(2 * MIB),
        _ => Reply::file(request, "small"),
    })
    .start();
    let library = books::open_library();
    let server = Server::start(&library, &[&LOOPBACK[..], &["--per-host", "1"]].concat(), store);
    let user = server.user("user");
    let job = user.upload("/downloads", ["/small", "/big", "/big"].map(|path| origin.url(path)));

    let moving =
        user.until(&job, |job| job["expected_bytes"] == 4 * MIB + 5 && job["bytes_per_second"].as_u64() > Some(0));
    assert!(moving["eta_seconds"].is_u64() && moving["is_stalled"] == false, "{moving}");
    assert_eq!([&moving["bytes"], &moving["repeated"]], [5, 1]);

    let silent = user.until(&job, |job| job["is_stalled"] == true);
    assert!(silent["reason"].as_str().unwrap().starts_with("Nothing has come from 127.0.0.1"), "{silent}");
    assert_eq!([&silent["state"], &silent["eta_seconds"]], [&json!("running"), &Value::Null]);

    let paused = user.act(&job, "pause");
    assert_eq!(paused["partial_files"], json!([{"name": "big", "received": 2 * MIB, "length": 4 * MIB}]));
    assert_eq!([&paused["received_bytes"], &paused["bytes_per_second"]], [&json!(2 * MIB + 5), &Value::Null]);
    let mut archive = archive(&user, &job);
    assert_eq!(archive.len(), 1);
    let date = archive.by_name("small").unwrap().last_modified().unwrap();
    assert_eq!((date.year(), date.month(), date.day()), (2025, 1, 1));

    let cancelled = user.act(&job, "cancel");
    assert_eq!([&cancelled["received_bytes"], &cancelled["partial_files"]], [&json!(5), &json!([])]);
}

fn a_job_stays_cancelled_until_its_cancelled_rows_are_tried_again(store: StoreVariables) {
    let origin = Origin::answering(|request| match request.path() {
        "/gone" => Reply::status(404),
        "/quick" => small(request),
        _ => small(request).after(Duration::from_secs(60)),
    })
    .start();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, store);
    let user = server.user("user");
    let job = user.upload("/downloads", ["/gone", "/a", "/b"].map(|path| origin.url(path)));
    user.until(&job, |job| job["failed"] == 1);
    let cancelled = user.act(&job, "cancel");
    assert_eq!((counts(&cancelled), &cancelled["cancelled"]), ([3, 0, 3, 0], &json!(2)));

    user.correct(&job, 2, &origin.url("/quick"));
    let retried = user.until(&job, |job| job["waiting"] == 0);
    assert_eq!([&retried["state"], &retried["cancelled"]], [&json!("cancelled"), &json!(1)]);
    user.correct(&job, 3, &origin.url("/quick"));
    assert_eq!(user.finished(&job), [3, 2, 1, 0]);
}

fn servers_name_files_only_when_asked_and_never_two_alike(store: StoreVariables) {
    let origin = Origin::answering(|request| {
        let id = request.target.split_once("id=").map_or("", |(_, id)| id);
        let name = match id {
            "" => return Reply::new(200, "listed"),
            "1" | "2" | "299" => "report.txt".into(),
            "3" => "LISTED.txt".into(),
            id => format!("{id}.txt"),
        };
        let reply = Reply::new(200, id.as_bytes().to_vec());
        let delay = Duration::from_secs(if id == "silent" { 60 } else { 0 });
        reply.header("Content-Disposition", &format!("attachment; filename={name}")).after(delay)
    })
    .start();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, store);
    let user = server.user("user");
    let url = |id| origin.url(&format!("/download?id={id}"));
    let names = |job: &str| {
        let rows = user.get(&format!("{job}/rows"))["rows"].take();
        Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned()))
    };

    let plain = user.upload("/downloads", [url(1)]);
    user.finished(&plain);
    assert_eq!(names(&plain), ["download"]);
    assert_eq!(paste(&user, &[url(1)], "server_names", "perhaps").0, 422);

    let (_, short) = paste(&user, &[url(1), url(2), url(1)], "server_names", "true");
    assert_eq!([&short["name"], &short["server_names"]], [&json!("Pasted text"), &json!(true)]);
    assert!(short["preview"].as_str().unwrap().starts_with("download?id=1, download?id=2 and 1 more from 127.0.0.1"));
    let short = path_of(&short);
    assert_eq!(user.finished(&short), [3, 3, 0, 0]);
    let [first, second, repeat] = &names(&short)[..] else { panic!("there are three rows") };
    let [suffixed, plain] = [first.min(second), first.max(second)];
    assert!(plain == "report.txt" && suffixed.starts_with("report-") && repeat == first, "{first} {second} {repeat}");
    assert_eq!([1, 2].map(|row| user.bytes(&format!("{short}/rows/{row}/file"))), [b"1", b"2"]);

    // A named file does not wait for the rows before it.
    let behind = path_of(&paste(&user, &[origin.url("/download?id=silent"), url(4)], "server_names", "true").1);
    assert!(user.until(&behind, |job| job["done"] == 1)["waiting"] == 1 && names(&behind)[1] == "4.txt");
    user.act(&behind, "cancel");

    // These rows fill two chunks, which run side by side.
    let long = Vec::from_iter((1..300).map(url).chain([origin.url("/listed.txt")]));
    let long = path_of(&paste(&user, &long, "server_names", "true").1);
    assert_eq!(user.finished(&long), [300, 300, 0, 0]);
    let names = names(&long);
    assert!(names[2].starts_with("LISTED-") && names[3] == "4.txt" && names[299] == "listed.txt", "{names:?}");
    let mut archive = archive(&user, &long);
    assert_eq!(archive.len(), 300);
    for (name, id) in names.iter().zip(1..300) {
        let mut text = String::new();
        archive.by_name(name).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!(text, id.to_string());
    }
}

fn a_file_that_may_be_a_page_is_saved_with_a_warning(store: StoreVariables) {
    let page = "<!doctype html><html><title>Moved</title></html>";
    let origin = Origin::answering(move |_| Reply::new(200, page).header("Content-Type", "text/html")).start();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, store);
    let user = server.user("user");
    let job = user.upload("/downloads", (10..22).map(|n| origin.url(&format!("/{n}.xyz?token=hidden"))));
    assert_eq!(user.finished(&job), [12, 12, 0, 0]);
    let status = user.get(&job);
    let warnings = status["file_warnings"].as_array().unwrap();
    assert_eq!((warnings.len(), &status["file_warning_count"]), (10, &json!(12)));
    assert!(
        warnings[0].as_str().unwrap().starts_with("10.xyz is ") && !status.to_string().contains("hidden"),
        "{status}"
    );
}

#[test]
fn a_paused_file_keeps_its_servers_name_and_its_bytes() {
    let file = bytes::Bytes::from(content("big", 12 * MIB));
    let served = file.clone();
    let origin = Origin::answering(move |request| {
        let reply = Reply::file(request, served.clone()).header("Content-Disposition", "attachment; filename=big.bin");
        if request.range().is_none() { reply.hang_after(6 * MIB) } else { reply }
    })
    .start();
    let library = books::open_library();
    let server = Server::start(&library, &[&LOOPBACK[..], &["--per-host", "1"]].concat(), &[]);
    let user = server.user("user");
    let job = path_of(&paste(&user, &[origin.url("/download?id=1")], "server_names", "true").1);
    user.until(&job, |job| job["received_bytes"] == 6 * MIB);
    user.act(&job, "pause");
    let metrics = || client().get(format!("{}/metrics", server.url)).send().unwrap().text().unwrap();
    wait_until("the chunk has been given up", || metrics().contains("haul_chunks 0"));
    user.act(&job, "resume");
    assert_eq!(user.finished(&job), [1, 1, 0, 0]);
    assert_eq!(user.get(&format!("{job}/rows"))["rows"][0]["name"], "big.bin");
    assert!(user.bytes(&format!("{job}/rows/1/file")) == file && origin.log()[1].range().unwrap().start > 0);
}

#[test]
fn an_import_counts_its_repeats_and_tells_of_a_silent_service() {
    let library = Origin::answering(|_| Reply::status(200).after(Duration::from_secs(60))).start();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let job = user.upload("/imports", [0, 1, 0, 0].map(books::isbn));
    let silent = user.until(&job, |job| job["is_stalled"] == true);
    assert!(silent["reason"].as_str().unwrap().starts_with("No answer has come from Open Library"), "{silent}");
    assert_eq!(silent["repeated"], 2);
}
