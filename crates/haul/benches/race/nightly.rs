//! The nightly update of a mirror in which little has changed, against rclone and wget2.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use haul_testkit::{Folder, KIB, Nginx, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, describe_leads, file_count_or, median, ram_disk, timed};

pub(crate) const ALL: &[ScaleCase] = &[("nightly", against_rclone_and_wget2)];

const FILES: usize = 100_000;
const FILES_PER_FOLDER: usize = 1000;
/// Each night one file in this many changes, and one in each folder leaves the list.
const CHANGE_EVERY: usize = 100;
const NIGHTS: usize = 5;
const MOST_SECONDS: u32 = 120;
/// The date of the first files, in seconds since 1970. Each night is a day later.
const FIRST_DATE: u64 = 1_700_000_000;
const DAY: u64 = 86_400;

/// A server's files, and the list of them.
struct Site {
    folder: Folder,
    nginx: Nginx,
    files: usize,
    night: usize,
}

struct Mirror {
    /// The tool, and the folder that it keeps.
    name: &'static str,
    script: String,
    prunes: bool,
    trials: Vec<Trial>,
}

fn name_of(number: usize) -> String {
    format!("{}/{number}.bin", number / FILES_PER_FOLDER)
}

impl Site {
    fn new(files: usize) -> Self {
        let folder = Folder::inside(&ram_disk());
        fs::create_dir(folder.join("site")).unwrap();
        let site = Self { nginx: Nginx::start(&folder.join("site")), folder, files, night: 0 };
        (0..files).for_each(|number| site.write_file(number));
        site
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.nginx.port())
    }

    fn has_left(&self, number: usize) -> bool {
        number % FILES_PER_FOLDER >= FILES_PER_FOLDER - self.night
    }

    fn listed(&self) -> impl Iterator<Item = usize> {
        (0..self.files).filter(|&number| !self.has_left(number))
    }

    fn write_file(&self, number: usize) {
        let name = format!("site/{}", name_of(number));
        self.folder.write(&name, content(&format!("{number} {}", self.night), 2 * KIB));
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(FIRST_DATE + DAY * self.night as u64);
        File::options().write(true).open(self.folder.join(&name)).unwrap().set_modified(date).unwrap();
    }

    /// rclone takes no list for a sync, so each folder gets a page of links too.
    fn write_list_and_pages(&self) {
        let url = self.url();
        self.folder.write("list", String::from_iter(self.listed().map(|n| format!("{url}{}\n", name_of(n)))));
        let link = |target: String| format!("<a href=\"{target}\">{target}</a>\n");
        let mut pages = vec![String::new(); self.files.div_ceil(FILES_PER_FOLDER)];
        for number in self.listed() {
            pages[number / FILES_PER_FOLDER] += &link(format!("{number}.bin"));
        }
        self.folder.write("site/index.html", String::from_iter((0..pages.len()).map(|n| link(format!("{n}/")))));
        for (number, page) in pages.iter().enumerate() {
            self.folder.write(&format!("site/{number}/index.html"), page);
        }
    }

    fn next_night(&mut self) {
        self.night += 1;
        for number in self.listed().filter(|number| number % CHANGE_EVERY == self.night) {
            self.write_file(number);
        }
        self.write_list_and_pages();
    }

    fn update(&self, mirror: &Mirror) -> Trial {
        let Mirror { name, script, prunes, .. } = mirror;
        let trial = timed(&self.folder, script, MOST_SECONDS).unwrap_or_else(|why| panic!("{name}: {why}"));
        for number in 0..self.files {
            let file = name_of(number);
            let found = fs::read(self.folder.join(&format!("{name}/{file}"))).ok();
            let is_gone = *prunes && self.has_left(number);
            let expected = (!is_gone).then(|| self.folder.read(&format!("site/{file}")));
            assert!(found == expected, "{name} has {file} wrong");
        }
        trial
    }
}

fn against_rclone_and_wget2() -> ResultRows {
    let files = file_count_or(FILES);
    assert!(files >= FILES_PER_FOLDER, "with fewer files, nginx would serve old ones from its cache of open files");
    let mut site = Site::new(files);
    let mirror = |name, prunes, script: String| Mirror { name, script, prunes, trials: Vec::new() };
    // rclone lists 8 folders at once, and asks about 8 files in each. wget2 cannot remove what has left the list.
    let rclone = format!("rclone sync :http: rclone --http-url {} --config /dev/null -q --transfers 32", site.url());
    let wget2 = "wget2 --no-config -q -N -i list -x -nH -P wget2 --max-threads 32 --no-robots";
    let mut mirrors = [
        mirror("haul", true, "exec \"$0\" -i list -d haul --keep-paths --update --prune".into()),
        mirror("rclone", true, format!("exec {rclone}")),
        mirror("wget2", false, format!("exec {wget2}")),
    ];

    // The peers go by the files' dates alone, so a copy is as good as their own first run.
    for peer in &mirrors[1..] {
        let copied = Command::new("cp").args(["-a", "site", peer.name]).current_dir(site.folder.path()).status();
        assert!(copied.unwrap().success());
    }
    site.write_list_and_pages();
    site.update(&mirrors[0]);
    for night in 0..NIGHTS {
        site.next_night();
        for turn in 0..mirrors.len() {
            let index = (turn + night) % mirrors.len();
            let trial = site.update(&mirrors[index]);
            mirrors[index].trials.push(trial);
        }
    }

    let [haul, rclone, wget2] = mirrors.map(|mirror| median(mirror.trials));
    let result = describe_leads(haul, &[("rclone", rclone), ("wget2", wget2)]);
    let title =
        format!("`--update --prune` of {} files, of which 1% have changed", haul_core::text::grouped(files as u64));
    vec![(title.leak(), result)]
}
