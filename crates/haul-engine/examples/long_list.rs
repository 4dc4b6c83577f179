//! Downloads the URLs on standard input, shows progress, and stops after a time: `long_list FOLDER SECONDS`.

#![allow(clippy::print_stdout)]

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use haul_engine::{Downloader, Error, Event, Item};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [folder, seconds] =
        Vec::from_iter(std::env::args().skip(1)).try_into().map_err(|_| "usage: long_list FOLDER SECONDS")?;
    let deadline = Instant::now() + Duration::from_secs(seconds.parse()?);

    let items = BufReader::new(std::io::stdin()).lines().map(|line| line.map(Item::new));
    let job = Downloader::new()?.job(folder).on_event(|event| {
        if let Event::Failed(failure) = event {
            println!("{} failed: {}", failure.url, failure.cause);
        }
    });
    let job = job.try_start(items)?;

    let monitor = job.monitor();
    while !job.is_finished() {
        let progress = monitor.progress();
        println!("{} of {} done", progress.done, progress.total);
        if Instant::now() > deadline {
            monitor.cancel();
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    match job.wait() {
        Ok(progress) => println!("finished: {} done, {} failed", progress.done, progress.failed),
        Err(Error::Cancelled) => println!("out of time; run it again to go on"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
