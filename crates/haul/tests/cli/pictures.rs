//! `--pictures` and its flags, into a folder, a bucket and a pipe, and on workers.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use haul_pictures::{Format, Options, OutputFormat};
use haul_testkit::{Conditions, FakeS3, FakeSqs, Folder, Origin, Reply, SqsQuirks, aws_variables, sha256};
use parking_lot::Mutex;
use serde_json::Value;

use crate::run::*;

const BUCKET: &str = "s3://bucket/run";
const RESIZE: [&str; 2] = ["--image-size", "16"];
const PAGE: &str = "<!doctype html><title>Gone</title>";

fn png(width: u32, height: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let pixels = Vec::from_iter((0..width * height).map(|index| (index * 7) as u8));
    png::Encoder::new(&mut file, width, height).write_header().unwrap().write_image_data(&pixels).unwrap();
    file
}

fn jpeg(width: u32, height: u32) -> Vec<u8> {
    let mut options = Options::default();
    options.format = Some(OutputFormat::Jpg);
    haul_pictures::process(&png(width, height), &options).unwrap().encoded.unwrap()
}

/// A PNG whose header claims 900 million pixels.
fn huge_png() -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, 30_000, 30_000).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0; 16]).unwrap();
    drop(writer);
    file
}

fn shape(file: &[u8]) -> (Format, u32, u32) {
    let picture = haul_pictures::process(file, &Options::default()).unwrap();
    (picture.format, picture.size.width, picture.size.height)
}

/// By path: a file and its version. A path that has `noai` in it is opted out.
type SiteFiles = BTreeMap<String, (Vec<u8>, usize)>;

/// An output, a site whose files can be changed, and the folder that haul runs in.
struct PictureSet {
    to: &'static str,
    folder: Folder,
    s3: FakeS3,
    site: Origin,
    files: Arc<Mutex<SiteFiles>>,
}

fn folder_and_bucket() -> [PictureSet; 2] {
    ["out", BUCKET].map(PictureSet::new)
}

impl PictureSet {
    fn new(to: &'static str) -> Self {
        let files = Arc::new(Mutex::new(SiteFiles::new()));
        let served = files.clone();
        let site = Origin::answering(move |request| {
            let Some((file, version)) = served.lock().get(request.path()).cloned() else { return Reply::status(404) };
            let tag = if request.path().contains("noai") { "noarchive, NoAI" } else { "otherbot: noindex" };
            Reply::version(request, file, version).header("X-Robots-Tag", tag)
        });
        Self { to, folder: Folder::new(), s3: FakeS3::start(Conditions::Honoured, |_| None), site: site.start(), files }
    }

    fn serve(&self, path: &str, file: impl Into<Vec<u8>>) {
        let mut files = self.files.lock();
        let version = files.get(path).map_or(1, |(_, version)| version + 1);
        files.insert(path.into(), (file.into(), version));
    }

    /// Writes the list. Each row is a name, which may be empty, and a path.
    fn list(&self, rows: &[(&str, &str)]) {
        let rows = rows.iter().map(|(name, path)| format!("{name},{}\n", self.site.url(path)));
        self.folder.write("list.csv", format!("name,url\n{}", String::from_iter(rows)));
    }

    fn haul(&self, arguments: &[&str]) -> Ended {
        let mut command = self.folder.command(HAUL, arguments);
        finish(command.args(["--to", self.to]).envs(aws_variables(self.s3.origin.port())).spawn().unwrap())
    }

    fn get(&self, flags: &[&str]) -> Ended {
        self.haul(&[&["get", "-i", "list.csv"], flags].concat())
    }

    fn names(&self) -> Vec<String> {
        if self.to != BUCKET {
            return self.folder.names("out");
        }
        let keys = self.s3.etags().into_keys().filter(|key| !key.contains(".haul"));
        keys.map(|key| key["run/".len()..].into()).collect()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        if self.to == BUCKET {
            self.s3.get(&format!("run/{name}")).unwrap()
        } else {
            self.folder.read(&format!("out/{name}"))
        }
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        if self.to == BUCKET {
            self.s3.put(&format!("run/{name}"), bytes);
        } else {
            self.folder.write(&format!("out/{name}"), bytes);
        }
    }

    /// The values of `field` in the report, sorted.
    fn reported(&self, field: &str) -> Vec<String> {
        sorted(&self.haul(&["report", "--format", "jsonl"]).succeeds().json_lines(), field)
    }

    /// How many requests the site gets while `run` runs.
    fn requests_during(&self, run: impl FnOnce() -> Ended) -> usize {
        let before = self.site.requests();
        run();
        self.site.requests() - before
    }
}

fn sorted(lines: &[Value], field: &str) -> Vec<String> {
    let mut values = Vec::from_iter(lines.iter().filter_map(|line| line[field].as_str().map(str::to_owned)));
    values.sort();
    values
}

#[test]
fn each_row_that_gives_no_picture_fails_alone_with_its_cause_and_one_request() {
    for set in folder_and_bucket() {
        let whole = jpeg(64, 48);
        let rows: [(&str, &[u8], &str); 8] = [
            ("/good.png", &png(40, 20), ""),
            ("/page.jpg", PAGE.as_bytes(), "not_image"),
            ("/empty.jpg", b"", "not_image"),
            ("/half.jpg", &whole[..whole.len() - 100], "not_image"),
            ("/pixel.png", &png(1, 1), "filtered"),
            ("/banner.png", &png(90, 10), "filtered"),
            ("/huge.png", &huge_png(), "too_large"),
            ("/noai.jpg", &whole, "opted_out"),
        ];
        for (path, file, _) in rows {
            set.serve(path, file);
        }
        set.list(&rows.map(|(path, ..)| ("", path)));
        let flags = [&RESIZE[..], &["--min-image-size", "8", "--max-aspect", "3"]].concat();
        set.get(&flags).exits(1).says("a web page").never_says("--allow-html").never_says("--max-size");
        assert_eq!((set.names(), set.site.requests()), (vec!["good.jpg".to_owned()], rows.len()));
        assert_eq!(shape(&set.read("good.jpg")), (Format::Jpeg, 16, 16));
        let report = set.haul(&["report", "--format", "jsonl"]).json_lines();
        for (path, _, cause) in rows {
            let line = report.iter().find(|line| line["url"] == set.site.url(path)).unwrap();
            assert_eq!(line["cause_code"].as_str().unwrap_or_default(), cause, "{path}");
        }

        // Filters that let more through cure their rows, and cannot be taken back.
        set.get(&[&RESIZE[..], &["--ignore-opt-out"]].concat()).exits(1);
        assert_eq!(set.names(), ["banner.jpg", "good.jpg", "noai.jpg", "pixel.jpg"]);
        set.get(&flags).exits(2).says("--pictures --image-size 16 --ignore-opt-out;");
    }
}

#[test]
fn without_pictures_an_opt_out_and_a_false_extension_change_nothing() {
    let set = PictureSet::new("out");
    set.serve("/noai.jpg", png(4, 4));
    set.list(&[("", "/noai.jpg")]);
    set.get(&[]).succeeds();
    assert_eq!(set.read("noai.jpg"), png(4, 4));
}

#[test]
fn a_picture_that_is_kept_as_it_came_gets_its_true_extension_and_is_found_again() {
    for set in folder_and_bucket() {
        for path in ["/a.jpg", "/a.png", "/b.bin", "/c"] {
            set.serve(path, png(4, path.len() as u32));
        }
        set.serve("/d", jpeg(4, 4));
        set.list(&[("", "/a.jpg"), ("", "/a.png"), ("", "/b.bin"), ("x/1.5", "/c"), ("d.PNG", "/d")]);
        let foreseen = sorted(&set.get(&["--pictures", "--check"]).succeeds().json_lines(), "name");
        let saved = sorted(&set.get(&["--pictures", "--json"]).succeeds().json_lines(), "name");
        let names = set.names();
        assert!(names[0].starts_with("a-") && names[0].ends_with(".png"), "{names:?}");
        assert_eq!(names[1..], ["a.png", "b.png", "d.jpg", "x/1.5.png"]);
        assert_eq!([&foreseen, &saved, &set.reported("name")], [&names; 3]);
        assert_eq!((set.read("x/1.5.png"), set.read("d.jpg")), (png(4, 2), jpeg(4, 4)));

        assert_eq!(set.requests_during(|| set.get(&["--pictures"]).succeeds()), 0);
        let events = set.get(&["--pictures", "--update", "--prune", "--json"]).succeeds().json_lines();
        assert_eq!((sorted(&events, "name"), set.names()), (Vec::new(), names));
        set.haul(&["verify"]).succeeds().says("Checked 5 files");
    }
}

#[test]
fn names_that_differ_only_in_their_extension_clash() {
    let set = PictureSet::new("out");
    set.list(&[("", "/a.png"), ("", "/a.gif"), ("b.png", "/1"), ("b.jpg", "/2")]);
    let ended = set.get(&["--image-format", "webp", "--dry-run"]).exits(1).says("but for any extension");
    let names = sorted(&ended.json_lines(), "name");
    assert!(names[0].starts_with("a-") && names[0].ends_with(".webp"), "{names:?}");
    assert_eq!(names[1..], ["a.webp", "b.webp"]);
}

#[test]
fn a_list_s_checksum_and_size_are_those_of_the_original() {
    for set in folder_and_bucket() {
        let file = png(40, 20);
        set.serve("/a", file.clone());
        let row = |name, sum: &[u8]| format!("{name},{},{},{}\n", set.site.url("/a"), sha256(sum), file.len());
        set.folder.write("list.csv", format!("name,url,sha256,length\n{}", row("a", &file)));
        let flags = [&RESIZE[..], &["--size-column", "length"]].concat();
        set.get(&flags).succeeds();
        let result = set.read("a.jpg");
        assert_eq!(set.requests_during(|| set.get(&flags).succeeds()), 0);
        assert_eq!(set.requests_during(|| set.get(&[&flags[..], &["--update"]].concat()).succeeds()), 0);
        set.haul(&["verify"]).succeeds();

        set.write("a.jpg", &vec![0; result.len()]);
        set.haul(&["verify"]).exits(1).says("a.jpg");
        set.haul(&["verify", "--repair"]).succeeds();
        assert_eq!(set.read("a.jpg"), result);

        set.folder.write("list.csv", format!("name,url,sha256,length\n{}", row("b", &result)));
        set.get(&flags).exits(1).says("the list says");
        assert_eq!(set.names(), ["a.jpg"]);
    }
}

#[test]
fn a_mirror_of_pictures_is_updated_and_pruned_and_its_command_gets_the_final_names() {
    for set in folder_and_bucket() {
        for path in ["/a.png", "/b.png", "/c.png"] {
            set.serve(path, png(40, 20));
        }
        set.folder.write("hook.sh", r#"echo "${1##*/}" >> seen"#);
        let flags = ["--image-size", "16", "--resize", "fit", "--update", "--prune", "--max-prune", "9"];
        let flags = [&flags[..], &["--exec", "sh hook.sh {}"]].concat();
        set.list(&[("", "/a.png"), ("", "/b.png"), ("", "/c.png")]);
        set.get(&flags).succeeds();
        assert_eq!(shape(&set.read("a.jpg")), (Format::Jpeg, 16, 8));

        set.serve("/a.png", png(20, 40));
        set.list(&[("", "/a.png"), ("", "/b.png")]);
        set.folder.write("seen", "");
        set.get(&flags).succeeds();
        assert_eq!(shape(&set.read("a.jpg")), (Format::Jpeg, 8, 16));
        assert_eq!(set.names(), ["a.jpg", "b.jpg"]);
        assert_eq!(set.folder.read("seen"), b"a.jpg\n");

        // A row that has failed keeps its picture, although the names differ in their extensions.
        set.serve("/a.png", PAGE);
        set.folder.write("list.csv", format!("name,url\n,{}\nb.png,nonsense\n", set.site.url("/a.png")));
        set.get(&flags).exits(1);
        assert_eq!(set.names(), ["a.jpg", "b.jpg"]);
        assert_eq!(shape(&set.read("a.jpg")), (Format::Jpeg, 8, 16));
    }
}

#[test]
fn a_kept_picture_that_changes_its_format_gets_another_name_with_a_warning() {
    for set in folder_and_bucket() {
        set.serve("/a", png(4, 4));
        set.list(&[("a", "/a")]);
        set.get(&["--pictures"]).succeeds();
        set.serve("/a", jpeg(4, 4));
        set.get(&["--pictures", "--update"]).succeeds().says("a.png has another format now");
        assert_eq!((set.reported("name"), set.read("a.jpg")), (vec!["a.jpg".to_owned()], jpeg(4, 4)));
    }
}

#[test]
fn a_run_with_other_options_is_refused_before_any_request() {
    for set in folder_and_bucket() {
        set.serve("/a.png", png(40, 20));
        set.list(&[("", "/a.png")]);
        set.get(&RESIZE).succeeds();
        for flags in [&[][..], &["--pictures"], &["--image-size", "32"], &["--image-size", "16", "--quality", "50"]] {
            set.get(flags).exits(2).says("--pictures --image-size 16;");
            set.get(&[flags, &["--check"]].concat()).exits(2);
        }
        set.get(&["--image-size", "16", "--image-format", "jpg", "--resize", "pad"]).succeeds();
        assert_eq!(set.site.requests(), 1);
    }
    for set in folder_and_bucket() {
        set.serve("/a.png", png(40, 20));
        set.list(&[("", "/a.png")]);
        set.get(&[]).succeeds();
        set.get(&RESIZE).exits(2).says("choose another");
    }
}

#[test]
fn without_a_ledger_a_file_counts_as_the_item_s_only_if_it_has_the_bytes_of_the_result() {
    let file = jpeg(40, 20);
    let origin = Origin::serving(&file).start();
    let url = origin.url("/a.jpg");
    let folder = Folder::new();
    folder.haul(&[&url]).succeeds();
    let checksum = format!("sha256:{}", sha256(&file));
    for flags in [&[][..], &["--checksum", &checksum], &["--update"]] {
        folder.haul(&[&[&url, "--image-size", "16"], flags].concat()).exits(1).says("--overwrite");
    }
    assert_eq!(folder.read("a.jpg"), file);

    let resize = [&url, "-d", "small", "--image-size", "16"];
    folder.haul(&resize).succeeds();
    folder.haul(&resize).succeeds().says("already there");
    assert_eq!(shape(&folder.read("small/a.jpg")), (Format::Jpeg, 16, 16));
}

#[test]
fn a_compressed_reply_is_unpacked_before_the_step_and_a_pipe_gets_the_result() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&png(40, 20)).unwrap();
    let packed = packed.finish().unwrap();
    let origin = Origin::answering(move |_| Reply::new(200, packed.clone()).header("Content-Encoding", "gzip")).start();
    let ended = Folder::new().haul(&[&origin.url("/a"), "-o", "-", "--resize", "crop", "--image-format", "png"]);
    assert_eq!(shape(&ended.succeeds().stdout), (Format::Png, 256, 256));
}

#[test]
fn what_is_no_picture_is_refused_by_its_first_bytes() {
    let origin = Origin::answering(|_| Reply::new(200, vec![7; 1 << 20]).hang_after(4096)).start();
    Folder::new().haul(&[&origin.url("/radio"), "--pictures", "--retries", "0"]).exits(1).says("not a JPEG");
}

#[test]
fn a_worker_gets_the_options_in_a_message_that_an_older_one_refuses() {
    let set = PictureSet::new("out");
    set.serve("/a.png", png(40, 20));
    set.list(&[("", "/a.png")]);
    let sqs = FakeSqs::start(SqsQuirks::default());
    let run = |arguments: &[&str]| {
        let mut command = set.folder.command(HAUL, arguments);
        command.envs(aws_variables(sqs.origin.port())).env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo"));
        finish(command.spawn().unwrap())
    };
    run(&["submit", "-i", "list.csv", "--to", "out", "--image-size", "16", "--image-format", "webp"]).succeeds();
    let has_format_2 = |body: &[u8]| String::from_utf8_lossy(body).contains(r#"{\"haul\":2,"#);
    assert!(sqs.origin.log().iter().any(|request| has_format_2(&request.body)));
    run(&["worker", "--exit-when-idle"]).succeeds();
    assert_eq!(shape(&set.read("a.webp")), (Format::Webp, 16, 16));
    set.haul(&["verify"]).succeeds();
}

#[test]
fn bad_values_and_flags_that_do_not_go_with_pictures_are_refused() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    let cases: [(&[&str], &str); 10] = [
        (&["--image-size", "0"], "--image-size"),
        (&["--image-size", "256x256"], "--image-size"),
        (&["--resize", "stretch"], "pad, crop or fit"),
        (&["--image-format", "gif"], "jpg, png or webp"),
        (&["--quality", "101"], "--quality"),
        (&["--max-aspect", "0.5"], "from 1 up"),
        (&["--max-aspect", "NaN", "--shards"], "from 1 up"),
        (&["--pictures", "--trust-server-names"], "does not go with pictures"),
        (&["--ignore-opt-out", "--allow-html"], "does not go with pictures"),
        (&["--pictures", "--shards", "--uniform-shards", "jpg"], "--image-format"),
    ];
    for (flags, words) in cases {
        folder.get_list(flags).exits(2).says(words);
    }
    assert_eq!((origin.requests(), folder.join("out").exists()), (0, false));
}
