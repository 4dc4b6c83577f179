//! The limits on a download's time and speed.

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const MAX_TIME: FetchOptions = FetchOptions { max_time: Some(Duration::from_secs(20)), ..OPTIONS };
const MIN_SPEED: FetchOptions = FetchOptions { min_speed: Some(3), max_connections: 1, ..OPTIONS };

fn endless() -> ReplyKind {
    content(Version::default(), BodySpan::Whole)
}

fn reading(driver: &mut Driver, reply: ReplyKind) -> FetchRequest {
    let request = driver.request();
    driver.head(&request, reply);
    request
}

/// Calls `each_second` for up to a minute. If the request is aborted meanwhile, it ends it and says after how long.
fn seconds_to_abort(
    driver: &mut Driver,
    request: &FetchRequest,
    each_second: impl Fn(&mut Driver, u32),
) -> Option<u32> {
    for second in 1..=60 {
        driver.now += SECOND;
        each_second(driver, second);
        driver.fetch.handle_tick(driver.now);
        if driver.fetch.poll_abort().is_some() {
            let _ = driver.end(request);
            return Some(second);
        }
    }
    None
}

fn sending(request: &FetchRequest, count: usize) -> impl Fn(&mut Driver, u32) {
    move |driver, _| {
        driver.fetch.handle_data(driver.now, request.id, count);
    }
}

#[test]
fn an_endless_body_fails_under_either_limit_in_any_destination() {
    for order in [WriteOrder::ByPosition, WriteOrder::InOrder, WriteOrder::Stream] {
        for (options, seconds) in [(MAX_TIME, 21), (MIN_SPEED, 10)] {
            let mut driver = Driver::new(FetchOptions { order, ..options }, &["http://a/f"]);
            let request = reading(&mut driver, endless());
            assert_eq!(seconds_to_abort(&mut driver, &request, sending(&request, 1)), Some(seconds));
            assert_eq!(driver.failure(), CauseKind::TooSlow);
        }
    }
}

#[test]
fn the_time_of_all_tries_adds_up_and_the_waits_between_them_do_not() {
    let mut driver = Driver::new(MAX_TIME, &["http://a/f"]);
    driver.now += 100 * SECOND;
    let first = reading(&mut driver, whole(V1));
    driver.now += 15 * SECOND;
    driver.fetch.handle_data(driver.now, first.id, 40);
    let _ = driver.end(&first);
    driver.now += 100 * SECOND;
    let second = driver.request();
    assert_eq!(seconds_to_abort(&mut driver, &second, |_, _| {}), Some(6));
    assert_eq!(driver.failure(), CauseKind::TooSlow);
}

#[test]
fn waiting_for_other_files_counts_against_no_limit() {
    let mut driver = Driver::new(FetchOptions { min_speed: Some(3), ..MAX_TIME }, &["http://a/f"]);
    let request = reading(&mut driver, endless());
    driver.fetch.handle_data(driver.now, request.id, 1);
    driver.fetch.handle_blocked(driver.now, request.id);
    assert_eq!(seconds_to_abort(&mut driver, &request, |driver, _| driver.fetch.handle_waiting_for_room()), None);
}

#[test]
fn the_users_rate_limit_counts_against_the_time_but_not_the_speed() {
    for (options, expected) in [(MAX_TIME, Some(21)), (MIN_SPEED, None)] {
        let mut driver = Driver::new(options, &["http://a/f"]);
        let request = reading(&mut driver, endless());
        let throttled = |driver: &mut Driver, _| {
            driver.fetch.handle_data(driver.now, request.id, 1);
            driver.fetch.handle_blocked(driver.now, request.id);
        };
        assert_eq!(seconds_to_abort(&mut driver, &request, throttled), expected);
    }
}

#[test]
fn a_late_reply_and_a_body_in_bursts_are_not_too_slow() {
    let mut driver = Driver::new(MIN_SPEED, &["http://a/f"]);
    let request = driver.request();
    let in_bursts = |driver: &mut Driver, second| {
        if second == 25 {
            driver.head(&request, endless());
        } else if second > 25 && second % 8 == 0 {
            driver.fetch.handle_data(driver.now, request.id, 1000);
        }
    };
    assert_eq!(seconds_to_abort(&mut driver, &request, in_bursts), None);
}

#[test]
fn a_slow_file_gets_a_new_connection_and_then_the_next_mirror() {
    let mut driver = Driver::new(FetchOptions { has_checksum: true, ..MIN_SPEED }, &["http://a/f", "http://b/f"]);
    for reply in [whole(V1), part(5..100, V1)] {
        let request = reading(&mut driver, reply);
        assert_eq!(request.address.host().authority(), "a");
        assert_eq!(seconds_to_abort(&mut driver, &request, sending(&request, 1)), Some(5));
    }
    assert_eq!(driver.serve(part(10..100, V1), 90).url, "http://b/f");
    assert!(driver.is_complete());
}

#[test]
fn bytes_that_are_still_being_looked_at_count_towards_the_speed() {
    for (count, expected) in [(1, Some(10)), (1000, None)] {
        let mut driver = Driver::new(MIN_SPEED, &["http://a/f"]);
        let request = driver.request();
        let held = |driver: &mut Driver, _| driver.fetch.handle_unplaced_bytes(driver.now, request.id, count);
        assert_eq!(seconds_to_abort(&mut driver, &request, held), expected);
    }
}

#[test]
fn where_trickles_fail_they_get_as_long_as_the_timeout_and_silence_is_retried() {
    let options = FetchOptions { fails_trickles: true, max_connections: 1, ..OPTIONS };
    for (bytes_a_second, seconds, has_failed) in [(1, Some(31), true), (2000, None, false)] {
        let mut driver = Driver::new(options, &["http://a/f"]);
        let request = reading(&mut driver, endless());
        assert_eq!(seconds_to_abort(&mut driver, &request, sending(&request, bytes_a_second)), seconds);
        assert_eq!(driver.fetch.is_over(), has_failed);
    }
    let mut driver = Driver::new(options, &["http://a/f"]);
    let request = reading(&mut driver, endless());
    assert_eq!(seconds_to_abort(&mut driver, &request, |_, _| {}), Some(31));
    assert!(!driver.fetch.is_over());
}
