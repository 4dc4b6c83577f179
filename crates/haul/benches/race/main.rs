//! Races haul against curl and aria2 on the same work in one run. `scripts/bench` starts it.
//!
//! `race [--trials N] [--write] [CASE]...` runs the cases whose keys start with any `CASE`. `--write` puts the results of
//! a whole run into the docs.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

mod bucket;
mod cases;
mod chart;
mod daemon;
mod fleet;
mod floor;
mod ftp;
mod nightly;
mod photo;
mod pipeline;
mod python;
mod scale;
mod server_load;
mod sftp;
mod shards;
mod static_build;
mod table;
mod trees;
mod trial;

// The tests' ways to run the command and its server, of which the benchmark needs a few.
#[allow(dead_code)]
#[path = "../../tests/cli/daemon/client.rs"]
mod rpc_client;
#[allow(dead_code)]
#[path = "../../tests/cli/run.rs"]
mod run;
#[allow(unused)]
#[path = "../../tests/cli/server.rs"]
mod server;

use std::path::Path;

use table::Race;
use trial::Tool;

/// Single trials on a shared machine are off by a fifth, so a verdict takes the median of this many.
const DEFAULT_TRIALS: usize = 7;

/// As in the command, since one case runs the engine in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let mut trials = DEFAULT_TRIALS;
    let mut writes = false;
    let mut chosen = Vec::new();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--trials" | "--laps" => {
                trials = arguments.next().and_then(|trials| trials.parse().ok()).expect("--trials takes a number")
            }
            floor::ARGUMENT => {
                let site = arguments.next().unwrap();
                return floor::bare_loop(&site, arguments.next().unwrap().parse().unwrap());
            }
            "--write" => writes = true,
            _ => chosen.push(argument),
        }
    }
    assert!(!writes || chosen.is_empty(), "--write takes a whole run");
    let is_chosen = |key: &str| chosen.is_empty() || chosen.iter().any(|start| key.starts_with(start));

    let mut races = Vec::new();
    for (key, title, prepare) in cases::ALL.iter().filter(|case| is_chosen(case.0)) {
        eprintln!("{key}");
        let work = prepare();
        let mut race = Race { title, trials: Default::default() };
        for index in trial::turns(Tool::ALL.len(), trials) {
            if race.trials[index].iter().all(Result::is_ok) {
                race.trials[index].push(trial::run(Tool::ALL[index], &work));
            }
        }
        races.push(race);
    }
    let alone = [
        shards::ALL,
        python::ALL,
        daemon::ALL,
        nightly::ALL,
        ftp::ALL,
        sftp::ALL,
        trees::ALL,
        bucket::ALL,
        floor::ALL,
        static_build::ALL,
        pipeline::ALL,
        scale::ALL,
        server_load::ALL,
        fleet::ALL,
    ]
    .concat()
    .into_iter()
    .filter(|case| is_chosen(case.0));
    let alone = alone.inspect(|case| eprintln!("{}", case.0)).flat_map(|case| case.1());
    let results = table::render(&races, &alone.collect(), trials);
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
    let failures =
        Vec::from_iter(races.iter().flat_map(|race| &race.trials[0]).filter_map(|trial| trial.as_ref().err()));
    assert!(failures.is_empty(), "haul failed: {failures:?}");
}
