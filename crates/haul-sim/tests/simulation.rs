//! Runs the simulation for many seeds. `HAUL_SIM_SEEDS=N` runs the first N, and `HAUL_SIM_SEED=N` that one alone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, thread};

use haul_sim::{Report, Situation, Violation, simulate};
use parking_lot::Mutex;

/// As many as take well under a minute in a debug build.
const DEFAULT_SEEDS: u64 = 500;
/// The default seeds must reach each situation this often, so that it does not hang on one lucky seed.
const FEWEST_VISITS: u64 = 5;
/// After this many failures no more seeds are begun. A few show which promises are affected.
const MOST_FAILURES: usize = 30;
/// haul's run numbers and hashes have at least this many digits.
const LONG_NUMBER: usize = 8;

/// What a range of seeds came to.
#[derive(Default)]
struct Summary {
    /// How many seeds reached each situation.
    visits: BTreeMap<Situation, u64>,
    failures: BTreeMap<u64, Report>,
}

static DEFAULT_SUMMARY: LazyLock<Summary> = LazyLock::new(|| run(0..DEFAULT_SEEDS));

fn run(seeds: Range<u64>) -> Summary {
    let next = AtomicU64::new(seeds.start);
    let summary = Mutex::new(Summary::default());
    let work = || {
        while let seed = next.fetch_add(1, Relaxed)
            && seed < seeds.end
            && summary.lock().failures.len() < MOST_FAILURES
        {
            let report = simulate(seed);
            let mut summary = summary.lock();
            for situation in &report.reached {
                *summary.visits.entry(*situation).or_default() += 1;
            }
            if report.violation.is_some() {
                summary.failures.insert(seed, report);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    summary.into_inner()
}

fn number_from(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn violation_of(report: &Report) -> &Violation {
    report.violation.as_ref().expect("only reports of failures are kept")
}

/// Fails with the `lines` of the first seed that failed, and a count of the others.
fn assert_no_failure(summary: &Summary, lines: fn(&Report) -> Vec<&str>) {
    let Some((seed, report)) = summary.failures.first_key_value() else { return };
    let mut seeds_by_promise = BTreeMap::<&str, Vec<u64>>::new();
    for (seed, report) in &summary.failures {
        seeds_by_promise.entry(violation_of(report).promise).or_default().push(*seed);
    }
    let mut message = lines(report).join("\n");
    message += &format!("\n\nseed {seed}: {}\n", violation_of(report));
    message += &format!("For its whole trace: HAUL_SIM_SEED={seed} scripts/test rust promises\n");
    for (promise, seeds) in seeds_by_promise {
        message += &format!("{} broke \"{promise}\": {:?}\n", seeds.len(), &seeds[..seeds.len().min(10)]);
    }
    panic!("\n{message}");
}

#[test]
fn the_promises_hold() {
    if let Some(seed) = number_from("HAUL_SIM_SEED") {
        assert_no_failure(&run(seed..seed + 1), Report::trace);
    } else if let Some(count) = number_from("HAUL_SIM_SEEDS") {
        assert_no_failure(&run(0..count), Report::story);
    } else {
        assert_no_failure(&DEFAULT_SUMMARY, Report::story);
    }
}

#[test]
fn the_default_seeds_reach_every_situation() {
    let visits = &DEFAULT_SUMMARY.visits;
    let is_rare = |situation: &&Situation| visits.get(situation).is_none_or(|count| *count < FEWEST_VISITS);
    let rare = Vec::from_iter(Situation::ALL.iter().filter(is_rare));
    assert!(rare.is_empty(), "too few seeds reach {rare:?}; all counts: {visits:?}");
}

/// The trace without the names that haul makes from the real time of day and from the scratch folder's path.
fn portable_trace(seed: u64) -> Vec<String> {
    let is_real = |word: &&str| {
        word.starts_with("sim") || word.len() >= LONG_NUMBER && word.bytes().all(|c| c.is_ascii_hexdigit())
    };
    let words =
        |line: &str| Vec::from_iter(line.split([' ', '/', '.', '-', ':']).filter(|word| !is_real(word))).join(" ");
    simulate(seed).trace().into_iter().map(words).collect()
}

#[test]
fn a_seed_gives_the_same_trace_twice() {
    for seed in 0..40 {
        let first = portable_trace(seed);
        let second = portable_trace(seed);
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
        assert_ne!(first, portable_trace(seed + 1000), "another seed must give another trace");
    }
}
