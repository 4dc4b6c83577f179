//! Small files into a Python program's memory, against aiohttp.

use haul_testkit::{Folder, KIB, Nginx, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{describe_leads, median, ram_disk, timed, turns};

pub(crate) const ALL: &[ScaleCase] = &[("python", against_aiohttp)];

const FILES: usize = 20_000;
const TRIALS: usize = 5;
const MOST_SECONDS: u32 = 120;
/// The program, which checks every file's bytes and so fails the trial if one is wrong.
const PROGRAM: &str = include_str!("fetch.py");

fn against_aiohttp() -> ResultRows {
    let python = std::env::var("HAUL_PYTHON").expect("HAUL_PYTHON names a Python that has haul and aiohttp");
    let folder = Folder::inside(&ram_disk());
    folder.write("site/file", content("file", 4 * KIB));
    folder.write("fetch.py", PROGRAM);
    let nginx = Nginx::start(&folder.join("site"));
    let site = format!("http://127.0.0.1:{}/same/file", nginx.port());

    let tools = ["haul", "aiohttp"];
    let mut trials = [Vec::new(), Vec::new()];
    for index in turns(tools.len(), TRIALS) {
        let script = format!("exec '{python}' fetch.py {} {site} {FILES} site/file", tools[index]);
        trials[index].push(timed(&folder, &script, MOST_SECONDS).unwrap());
    }
    let [haul, aiohttp] = trials.map(median);
    vec![("20,000 files of 4 KiB through `haul.fetch`", describe_leads(haul, &[("aiohttp", aiohttp)]))]
}
