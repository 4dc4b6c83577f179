//! Fetches URLs into memory from async code, and uses each as soon as it has come: `into_memory URL...`.

#![allow(clippy::print_stdout)]

use haul_engine::{Downloader, Event, Item};

#[tokio::main]
async fn main() -> Result<(), haul_engine::Error> {
    let urls = Vec::from_iter(std::env::args().skip(1));
    let mut builder = Downloader::new()?.fetch().max_size(100 << 20);
    let mut events = builder.events();
    let job = builder.start(urls.clone().into_iter().map(Item::new))?;

    // Files come as they finish. An item's id is its position in the list.
    while let Some(event) = events.recv().await {
        match event {
            Event::Done { id, data: Some(data), .. } => {
                let lines = data.iter().filter(|&&byte| byte == b'\n').count();
                println!("{}: {} bytes, {lines} lines", urls[id.index() as usize], data.len());
            }
            Event::Failed(failure) => println!("{}: {}", failure.url, failure.cause),
            _ => {}
        }
    }
    let progress = job.await?;
    println!("{} of {} fetched", progress.done, progress.total);
    Ok(())
}
