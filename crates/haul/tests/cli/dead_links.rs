//! Lists of pictures in which some hosts are dead.

use std::net::TcpListener;

use haul_testkit::{Folder, Origin, Reply, UnusedPort, wait_until};

use crate::run::*;

/// A GIF of one black pixel.
const PICTURE: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
/// More than the requests that run at once.
const SILENT_HOSTS: usize = 300;

/// Listeners that never accept. The system completes the handshakes, and so the hosts are silent.
fn silent_hosts(count: usize) -> Vec<TcpListener> {
    (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect()
}

fn url_on(host: &TcpListener, n: usize) -> String {
    format!("http://{}/{n}.gif", host.local_addr().unwrap())
}

fn with_urls(urls: impl Iterator<Item = String>) -> Folder {
    with_rows(urls.enumerate().map(|(n, url)| format!("{n}.gif,{url},")))
}

fn live_urls(origin: &Origin, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|n| origin.url(&format!("/{n}.gif")))
}

#[test]
fn live_rows_are_fetched_while_the_silent_hosts_before_them_are_waited_for() {
    for layout in [&[][..], &["--shards", "--chunk", "300"], &["--shards", "--chunk", "10"]] {
        let silent = silent_hosts(SILENT_HOSTS);
        let live = Origin::answering(|_| Reply::new(200, PICTURE.to_vec())).start();
        let folder = with_urls(silent.iter().map(|host| url_on(host, 0)).chain(live_urls(&live, 100)));
        let haul = folder.spawn(&[GET_LIST, layout, &["--pictures", "--timeout", "1h", "--retries", "0"]].concat());
        wait_until("the live rows have been asked for", || live.requests() == 100);
        // This breaks the connections.
        drop(silent);
        finish(haul).exits(1).says("300 of 400 items failed");
    }
}

#[test]
fn dead_hosts_are_given_up_and_their_rows_are_counted_by_cause() {
    for layout in [&[][..], &["--shards", "--chunk", "500"]] {
        let silent = silent_hosts(1);
        let refusing = UnusedPort::reserve();
        let live = Origin::answering(|_| Reply::new(200, PICTURE.to_vec())).start();
        let urls = (0..1500).map(|n| url_on(&silent[0], n)).chain((0..200).map(|n| refusing.url(&format!("/{n}"))));
        let folder = with_urls(urls.chain(live_urls(&live, 10)));
        let ended = folder.get_list(&[layout, &["--pictures", "--timeout", "1s"]].concat()).exits(1);
        let ended = ended.says("1,700 of 1,710 items failed").says("1,500  timed out (timeout)").says("list.csv:2 ");
        ended.says("200  host not reached (unreachable)").says("list.csv:1502 ").never_says("list.csv:5 ");

        silent[0].set_nonblocking(true).unwrap();
        let connections = silent[0].incoming().map_while(Result::ok).count();
        assert!((4..=16).contains(&connections), "{connections}");
    }
}
