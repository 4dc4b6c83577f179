//! `haul submit` and `haul worker`, on a queue that costs next to nothing.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Duration;

use haul_testkit::{Folder, KIB, Nginx, Origin, Relay, Reply, aws_variables, content};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::run::Haul;
use crate::scale::{ResultRows, ScaleCase, describe};
use crate::trial::{Trial, ram_disk, timed};

pub(crate) const ALL: &[ScaleCase] = &[("fleet-submit", submit), ("fleet-worker", worker)];

/// Hands each message out once, in order. An emulator of all of SQS would take the cores from haul.
fn queue() -> Origin {
    let messages = Mutex::new(VecDeque::new());
    let answer = move |action: &str, body: Value| match action {
        "AmazonSQS.SendMessageBatch" => {
            let entries = body["Entries"].as_array().unwrap();
            messages.lock().extend(entries.iter().map(|entry| entry["MessageBody"].clone()));
            json!({"Successful": entries})
        }
        "AmazonSQS.ReceiveMessage" => {
            let message = messages.lock().pop_front();
            // A poll of an empty queue takes its time.
            std::thread::sleep(Duration::from_millis(if message.is_some() { 0 } else { 50 }));
            message.map_or(json!({}), |message| json!({"Messages": [{"Body": message, "ReceiptHandle": "receipt"}]}))
        }
        _ => json!({"Attributes": {"ApproximateNumberOfMessages": messages.lock().len().to_string()}}),
    };
    Origin::answering(move |request| {
        let reply = answer(request.header("x-amz-target").unwrap(), serde_json::from_slice(&request.body).unwrap());
        Reply::new(200, reply.to_string())
    })
    .start()
}

fn on_queue(folder: &Folder, queue: &Origin, arguments: &str) -> Trial {
    let url = reqwest::Url::parse(&queue.url("/0/haul.fifo")).unwrap();
    let variables = aws_variables(url.port().unwrap()).into_iter().map(|(name, value)| format!("{name}={value} "));
    let command = format!("exec env {} \"$0\" {arguments}", String::from_iter(variables));
    timed(folder, &format!("{command} --queue {url}"), 900).unwrap()
}

fn write_list(folder: &Folder, rows: usize, url: impl Fn(usize) -> String) {
    let mut list = BufWriter::new(File::create(folder.join("list")).unwrap());
    (0..rows).for_each(|row| writeln!(list, "{}", url(row)).unwrap());
    list.flush().unwrap();
}

fn status(folder: &Folder) -> Value {
    folder.haul(&["status", "--to", "out", "--json"]).succeeds().json_lines().remove(0)
}

fn submit() -> ResultRows {
    const ROWS: usize = 10_000_000;
    let folder = Folder::inside(&ram_disk());
    let queue = queue();
    write_list(&folder, ROWS, |row| format!("http://{}/pictures/{row}.jpg", Nginx::host(row % 10_000)));
    let trial = on_queue(&folder, &queue, "submit -i list --to out");
    assert_eq!(status(&folder)["pending"], ROWS);
    vec![("`submit` of 10,000,000 rows on 10,000 hosts", describe(trial))]
}

fn worker() -> ResultRows {
    const FILES: usize = 100_000;
    const FILE: usize = 32 * KIB;
    let folder = Folder::inside(&ram_disk());
    let queue = queue();
    folder.write("site/file", content("picture", FILE));
    let nginx = Nginx::start(&folder.join("site"));
    let hosts = [(); 16].map(|()| Relay::start(nginx.port(), Duration::from_millis(50)));
    write_list(&folder, FILES, |row| format!("http://127.0.0.1:{}/same/file/{row}.jpg", hosts[row % 16].port()));
    on_queue(&folder, &queue, "submit -i list --to out --shards");
    let trial = on_queue(&folder, &queue, "worker --exit-when-idle");
    let status = status(&folder);
    assert_eq!([&status["done"], &status["bytes"]], [FILES, FILES * FILE]);
    vec![(
        "One worker packs 100,000 files of 32 KiB into shards, from 16 hosts 50 ms away",
        format!("{}; {:.0} files a second, {:.1} CPU s", describe(trial), FILES as f64 / trial.seconds, trial.cpu),
    )]
}
