//! Races haul against curl and aria2 on the same work in one run. `scripts/bench` starts it.
//!
//! `race [--laps N] [--write] [CASE]...` runs the cases whose keys start with any `CASE`. `--write` puts the results of
//! a whole run into the docs.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

mod cases;
mod chart;
mod crowd;
mod fleet;
mod lap;
mod scale;
mod table;

// The tests' ways to run the command and its server, of which the benchmark needs a few.
#[allow(dead_code)]
#[path = "../../tests/cli/run.rs"]
mod run;
#[allow(unused)]
#[path = "../../tests/cli/server.rs"]
mod server;

use std::path::Path;

use lap::Tool;
use table::Race;

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (mut laps, mut writes, mut chosen) = (5, false, Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--laps" => laps = arguments.next().and_then(|laps| laps.parse().ok()).expect("--laps takes a number"),
            "--write" => writes = true,
            _ => chosen.push(argument),
        }
    }
    assert!(!writes || chosen.is_empty(), "--write takes a whole run");
    let is_chosen = |key: &str| chosen.is_empty() || chosen.iter().any(|start| key.starts_with(start));

    let mut races = Vec::new();
    for (key, title, prepare) in cases::ALL.iter().filter(|case| is_chosen(case.0)) {
        eprintln!("{key}");
        let (work, mut race) = (prepare(), Race { title, laps: Default::default() });
        // The tools take turns, and take turns to go first, so that a noisy minute hits them alike.
        for round in 0..laps {
            for index in (0..Tool::ALL.len()).map(|turn| (turn + round) % Tool::ALL.len()) {
                if race.laps[index].iter().all(Result::is_ok) {
                    race.laps[index].push(lap::run(Tool::ALL[index], &work));
                }
            }
        }
        races.push(race);
    }
    let alone = [scale::ALL, crowd::ALL, fleet::ALL].concat().into_iter().filter(|case| is_chosen(case.0));
    let alone = alone.inspect(|case| eprintln!("{}", case.0)).flat_map(|case| case.1());
    let results = table::render(&races, &alone.collect(), laps);
    println!("{results}");

    if writes {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
        let page = std::fs::read_to_string(docs.join("performance.md")).unwrap();
        let [before, _, after] = page.splitn(3, "<!-- results -->").collect::<Vec<_>>()[..] else {
            panic!("the page has lost its marks")
        };
        std::fs::write(
            docs.join("performance.md"),
            format!("{before}<!-- results -->\n{results}<!-- results -->{after}"),
        )
        .unwrap();
        std::fs::write(docs.join("performance.svg"), chart::render(&races)).unwrap();
    }
    let failures = Vec::from_iter(races.iter().flat_map(|race| &race.laps[0]).filter_map(|lap| lap.as_ref().err()));
    assert!(failures.is_empty(), "haul failed: {failures:?}");
}
