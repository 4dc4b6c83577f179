//! A plan driven by hand, and at random.

use std::iter::empty;
use std::ops::Range;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::request::RequestId;

const MIB: u64 = 1 << 20;

#[test]
fn a_new_request_takes_so_much_of_what_will_finish_last_that_both_end_together() {
    let mut plan = RangePlan::new(100 * MIB, &[]);
    let now = Instant::now();
    assert_eq!(plan.assign(now, RequestId(0), empty()), Some(0..100 * MIB));
    assert_eq!(plan.assign(now, RequestId(1), empty()), Some(50 * MIB..100 * MIB));
    plan.handle_reply(now, RequestId(0), 0..100 * MIB);
    plan.handle_reply(now, RequestId(1), 50 * MIB..100 * MIB);
    plan.handle_bytes(RequestId(0), 5 << 20);
    plan.handle_bytes(RequestId(1), 10 << 20);
    assert_eq!(plan.poll_slow(now + Duration::from_secs(1), Duration::ZERO), []);
    assert_eq!(plan.assign(now, RequestId(2), empty()), Some(20 * MIB..50 * MIB));
}

#[test]
fn the_requests_of_a_hashed_file_stay_together_if_that_saves_time() {
    let starts = |mebibytes, latency_in_millis| {
        let mut plan = RangePlan::new(mebibytes * MIB, &[]);
        let now = Instant::now();
        plan.handle_latency(Duration::from_millis(latency_in_millis));
        plan.assign(now, RequestId(0), empty());
        plan.keep_near_hashing(4);
        [1, 2, 3].map(|id| plan.assign(now, RequestId(id), empty()).unwrap().start / MIB)
    };
    assert_eq!(starts(2000, 1), [50, 100, 150]);
    assert_eq!(starts(2000, 100), [125, 250, 375]);
    assert_eq!(starts(200, 100), [100, 150, 50]);
}

#[test]
fn a_slow_request_is_found_out() {
    let mut plan = RangePlan::new(400 * MIB, &[]);
    let now = Instant::now();
    let slow = RequestId(2);
    for id in (0..4).map(RequestId) {
        let range = plan.assign(now, id, empty()).unwrap();
        plan.handle_reply(now, id, range);
        plan.handle_bytes(id, if id == slow { 100 << 10 } else { 1 << 20 });
    }
    assert_eq!(plan.poll_slow(now + Duration::from_millis(200), Duration::ZERO), []);
    assert_eq!(plan.poll_slow(now + Duration::from_millis(450), Duration::ZERO), [slow]);
}

#[test]
fn a_reply_without_the_first_missing_byte_is_refused() {
    let mut plan = RangePlan::new(10, &[0..4, 8..10]);
    let now = Instant::now();
    let id = RequestId(0);
    assert_eq!(plan.assign(now, id, empty()), Some(4..8));
    assert!(!plan.handle_reply(now, id, 5..8));
    assert!(!plan.handle_reply(now, id, 0..4));
    assert!(plan.handle_reply(now, id, 2..10));
    assert_eq!(plan.handle_bytes(id, 7), PiecePlacement { keep: 2..6, offset: 4, more: false });
}

/// Downloads a file from a server that sends other ranges than asked and breaks off, and returns the ranges written.
fn download_at_random(length: u64, layout: PlanLayout, seed: u64) -> Vec<Range<u64>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut now = Instant::now();
    let mut plan = RangePlan::new(length, &[]);
    let mut replies = Vec::new();
    let mut written = Vec::new();
    let mut next_id = 0;
    while plan.left() > 0 {
        now += Duration::from_millis(random.u64(1..50));
        plan.poll_slow(now, Duration::ZERO);
        match layout {
            PlanLayout::Free => {}
            PlanLayout::InOrder => plan.keep_in_order(8),
            PlanLayout::NearHashing => plan.keep_near_hashing(random.u32(1..=8)),
        }
        let wants_request = replies.len() < 8 && (replies.is_empty() || random.bool());
        if wants_request && let Some(asked) = plan.assign(now, RequestId(next_id), empty()) {
            // The reply may start earlier and end earlier or later than asked.
            let holds = asked.start.saturating_sub(random.u64(..2) * MIB)..random.u64(asked.start + 1..=length);
            assert!(plan.handle_reply(now, RequestId(next_id), holds.clone()));
            replies.push((RequestId(next_id), holds));
            next_id += 1;
        }

        let index = random.usize(..replies.len());
        let (id, reply) = &mut replies[index];
        let count = random.u64(1..MIB).min(reply.end - reply.start);
        let first_missing = plan.first_missing();
        let placement = plan.handle_bytes(*id, count as usize);
        if !placement.keep.is_empty() {
            assert_eq!(reply.start + placement.keep.start as u64, placement.offset);
            assert!(layout != PlanLayout::InOrder || placement.offset < first_missing + LOOKAHEAD + 4 * MIB);
            written.push(placement.offset..placement.offset + placement.keep.len() as u64);
        }
        reply.start += count;
        if !placement.more || reply.is_empty() || random.u8(..) < 10 {
            plan.release(now, *id);
            replies.swap_remove(index);
        }
    }
    written
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PlanLayout {
    Free,
    InOrder,
    NearHashing,
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn ranges_cover_the_file_exactly_once(length in 1..200 * MIB, seed: u64) {
        for layout in [PlanLayout::Free, PlanLayout::InOrder, PlanLayout::NearHashing] {
            let mut written = download_at_random(length, layout, seed);
            written.sort_by_key(|range| range.start);
            let mut covered = 0;
            for range in written {
                prop_assert_eq!(range.start, covered);
                covered = range.end;
            }
            prop_assert_eq!(covered, length);
        }
    }
}
