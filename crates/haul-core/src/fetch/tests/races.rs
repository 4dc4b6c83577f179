//! How close a split file comes to what its server allows, on made-up time.

use super::network::{Lap, MIB, Network, Server};
use super::*;

fn download(mebibytes: f64, server: Server) -> Lap {
    Network::new(server).download(mebibytes, OPTIONS)
}

#[test]
fn a_short_throttled_file_is_done_before_sixteen_connections_from_the_start_could_be() {
    for mebibytes in [32.0, 48.0, 200.0] {
        for latency_in_millis in [1, 20, 100] {
            let lap = download(mebibytes, Server { latency_in_millis, ..Server::at(|_| 6.0 * MIB) });
            let on_sixteen = 2.0 * latency_in_millis as f64 / 1000.0 + mebibytes / (16.0 * 6.0);
            assert!(lap.seconds < on_sixteen && lap.requests <= 40, "{mebibytes} MiB, {latency_in_millis} ms: {lap:?}");
        }
    }
}

#[test]
fn connections_that_crawl_are_replaced_and_hold_up_no_end() {
    let rates: [fn(u32) -> f64; 3] = [
        |connection| if connection % 4 == 3 { MIB / 4.0 } else { 2.0 * MIB },
        |connection| if connection % 5 == 0 { MIB / 4.0 } else { 2.0 * MIB },
        |connection| if connection % 7 == 2 { MIB / 64.0 } else { 2.0 * MIB },
    ];
    for rate in rates {
        for mebibytes in [180.0, 192.0, 210.0] {
            let lap = download(mebibytes, Server { latency_in_millis: 30, cap: 16, ..Server::at(rate) });
            assert!(lap.seconds < 1.12 * mebibytes / (16.0 * 2.0) && lap.refused <= 20, "{mebibytes} MiB: {lap:?}");
        }
    }
}

#[test]
fn a_cap_is_learned_with_few_refusals_and_then_used() {
    for cap in [1, 2, 4, 8, 15, 24] {
        for latency_in_millis in [1, 100] {
            let lap = download(96.0, Server { latency_in_millis, cap, ..Server::at(|_| 6.0 * MIB) });
            let at_the_cap = 96.0 / (6.0 * cap as f64) + 4.0 * latency_in_millis as f64 / 1000.0;
            assert!(lap.seconds < 1.2 * at_the_cap && lap.refused <= 20, "cap {cap}, {latency_in_millis} ms: {lap:?}");
        }
    }
}

#[test]
fn a_small_file_and_a_fast_near_one_take_one_request() {
    assert_eq!(download(1.0, Server { latency_in_millis: 100, ..Server::at(|_| MIB) }).requests, 1);
    assert_eq!(download(48.0, Server::at(|_| 120.0 * MIB)).requests, 1);
    assert_eq!(download(2048.0, Server::at(|_| 500.0 * MIB)).requests, 1);
}

#[test]
fn splitting_costs_next_to_nothing_where_the_link_is_the_limit() {
    for mebibytes in [10.0, 50.0, 500.0] {
        for latency_in_millis in [1, 20, 100] {
            let lap = download(mebibytes, Server { latency_in_millis, link: 10.0 * MIB, ..Server::at(|_| f64::MAX) });
            let on_one = latency_in_millis as f64 / 1000.0 + mebibytes / 10.0;
            assert!(lap.seconds < 1.05 * on_one, "{mebibytes} MiB, {latency_in_millis} ms: {lap:?}");
            let has_time_to_narrow = mebibytes == 500.0 && latency_in_millis <= 20;
            assert!(!has_time_to_narrow || lap.near_the_end <= 4, "{mebibytes} MiB, {latency_in_millis} ms: {lap:?}");
        }
    }
}

#[test]
fn a_first_burst_does_not_hide_a_throttle() {
    for burst in [MIB, 8.0 * MIB] {
        let lap = download(400.0, Server { latency_in_millis: 20, link: 100.0 * MIB, burst, ..Server::at(|_| MIB) });
        assert!(lap.seconds < 400.0 / 32.0 * 1.2, "{lap:?}");
    }
}

#[test]
fn the_next_file_of_a_host_starts_from_what_the_last_has_shown() {
    let mut throttled = Network::new(Server::at(|_| 6.0 * MIB));
    let [first, second] = [96.0; 2].map(|mebibytes| throttled.download(mebibytes, OPTIONS));
    assert!(second.seconds < first.seconds - 0.015, "{first:?} {second:?}");

    let mut narrow = Network::new(Server { link: 10.0 * MIB, ..Server::at(|_| f64::MAX) });
    let [first, second] = [30.0; 2].map(|mebibytes| narrow.download(mebibytes, OPTIONS));
    assert!(first.peak > 1 && second.peak == 1, "{first:?} {second:?}");
}

#[test]
fn a_file_that_is_hashed_or_written_in_order_gains_too() {
    let in_order = FetchOptions { order: WriteOrder::InOrder, ..OPTIONS };
    for options in [WITH_CHECKSUM, in_order] {
        let lap = Network::new(Server { latency_in_millis: 10, ..Server::at(|_| 6.0 * MIB) }).download(400.0, options);
        assert!(lap.seconds < 1.3 * 400.0 / (32.0 * 6.0), "{lap:?}");
    }
}
