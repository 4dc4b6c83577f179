//! `--shards --pictures`, where every row is a sample.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_pictures::{Options, OutputFormat};
use haul_testkit::{FakeSqs, Folder, Moto, Origin, Reply, Request, S3, SqsQuirks, aws_variables, sha256, wait_until};
use serde_json::{Value, json};

use crate::run::*;
use crate::shards::{litter, members};

const GET: &[&str] = &["get", "-i", "list.jsonl", "-d", "out", "--shards", "--pictures"];

/// A GIF of 2 by 1 pixels, whose colour depends on `path`.
fn gif(path: &str) -> Vec<u8> {
    let colour = hex::decode(&sha256(path.as_bytes())[..6]).unwrap();
    [b"GIF89a\x02\0\x01\0\x80\0\0", &colour[..], b"\0\0\0,\0\0\0\0\x02\0\x01\0\0\x02\x02\x04\x0a\0;"].concat()
}

fn png(path: &str) -> Vec<u8> {
    let mut options = Options::default();
    options.format = Some(OutputFormat::Png);
    haul_pictures::process(&gif(path), &options).unwrap().encoded.unwrap()
}

/// A path with `gone` in it is missing, and one with `png` is a PNG.
fn picture(request: &Request) -> Reply {
    match request.path() {
        path if path.contains("gone") => Reply::status(404),
        path if path.contains("png") => Reply::file(request, png(path)),
        path => Reply::file(request, gif(path)),
    }
}

fn with_json_rows(rows: impl IntoIterator<Item = Value>) -> Folder {
    let folder = Folder::new();
    folder.write("list.jsonl", String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
    folder
}

/// A list whose captions are the numbers of its rows.
fn with_paths(origin: &Origin, paths: &[&str]) -> Folder {
    with_json_rows(paths.iter().enumerate().map(|(n, path)| json!({"url": origin.url(path), "TEXT": n.to_string()})))
}

fn get(folder: &Folder, flags: &[&str]) -> Ended {
    folder.haul(&[GET, flags].concat())
}

struct Sample {
    shard: String,
    key: String,
    extension: String,
    picture: Vec<u8>,
    json: Value,
    caption: String,
}

/// The samples in `out`, in the order in which a loader gets them.
fn samples(folder: &Folder) -> Vec<Sample> {
    let mut samples = Vec::new();
    for shard in folder.names("out").into_iter().filter(|name| name.ends_with(".tar")) {
        for sample in members(folder, &format!("out/{shard}")).chunks(3) {
            let (key, extension) = sample[0].0.split_once('.').unwrap();
            assert_eq!([&sample[1].0, &sample[2].0], [&format!("{key}.json"), &format!("{key}.txt")]);
            samples.push(Sample {
                shard: shard.clone(),
                key: key.into(),
                extension: extension.into(),
                picture: sample[0].1.clone(),
                json: serde_json::from_slice(&sample[1].1).unwrap(),
                caption: String::from_utf8(sample[2].1.clone()).unwrap(),
            });
        }
    }
    samples
}

/// Asserts that the samples are those of a list made by `with_paths`, in its order.
#[track_caller]
fn assert_has_rows(folder: &Folder, paths: &[&str]) {
    let rows = paths.iter().enumerate().filter(|(_, path)| !path.contains("gone"));
    let found = Vec::from_iter(samples(folder).into_iter().map(|sample| (sample.caption, sample.picture)));
    assert_eq!(found, Vec::from_iter(rows.map(|(n, path)| (n.to_string(), gif(path)))));
    folder.haul(&["verify", "-d", "out"]).says("no damage");
    assert_eq!(litter(folder), [""; 0]);
}

fn report(folder: &Folder, flags: &[&str]) -> Ended {
    folder.haul(&[&["report", "--to", "out", "--format", "jsonl"], flags].concat()).succeeds()
}

#[test]
fn a_sample_has_its_pictures_facts_and_its_columns_with_their_types() {
    let origin = Origin::answering(picture).start();
    let url = origin.url("/photo?id=5");
    let sum = sha256(&gif("/photo"));
    let folder = with_json_rows([
        json!({"url": url, "TEXT": "A cat", "nsfw": false, "width": 9, "HEIGHT": 0.5, "key": "k", "sha256": sum}),
        json!({"url": origin.url("/other"), "tags": ["a"]}),
    ]);
    get(&folder, &["--image-size", "8"]).succeeds();
    let [first, second] = &samples(&folder)[..] else { panic!("there are not two samples") };
    let expected = json!({
        "key": "000000000000", "name": "photo", "url": url, "caption": "A cat", "status": "done",
        "bytes": first.picture.len(), "width": 8, "height": 8, "original_width": 2, "original_height": 1, "sha256": sum,
        "TEXT": "A cat", "nsfw": false, "list_width": 9, "HEIGHT": 0.5, "list_key": "k", "list_sha256": sum, "tags": null,
    });
    assert_eq!((&first.json, &*first.extension, &*first.caption, &*second.caption), (&expected, "jpg", "A cat", ""));
    let fields =
        |sample: &Sample| std::collections::BTreeSet::from_iter(sample.json.as_object().unwrap().keys().cloned());
    assert_eq!(fields(first), fields(second));
    let row = &report(&folder, &[]).json_lines()[0];
    assert_eq!(json!([row["nsfw"], row["key"], row["list_key"]]), json!([false, "000000000000", "k"]));
    folder.haul(&["verify", "-d", "out"]).succeeds();
}

#[test]
fn a_url_is_fetched_once_for_all_its_rows_in_any_chunk_and_any_later_run() {
    let origin = Origin::answering(picture).start();
    let mut paths = vec!["/a", "/a", "/gone", "/b", "/a", "/gone", "/c", "/b", "/a", "/c"];
    let folder = with_paths(&origin, &paths);
    get(&folder, &["--chunk", "3"]).exits(1).says("2 of 10").never_says("Left out");
    assert_has_rows(&folder, &paths);
    assert_eq!(origin.requests(), 4);

    paths.push("/b");
    folder.write("list.jsonl", with_paths(&origin, &paths).read("list.jsonl"));
    get(&folder, &["--chunk", "3"]).exits(1);
    assert_has_rows(&folder, &paths);
    assert_eq!((origin.requests(), folder.counts()), (5, [11, 9, 2, 0]));
}

#[test]
fn rows_that_are_alike_or_share_a_name_are_samples_all_the_same() {
    let origin = Origin::answering(picture).start();
    let folder = with_json_rows(["/a", "/a", "/a", "/b"].map(|path| json!({"url": origin.url(path), "name": "cat"})));
    assert_eq!(get(&folder, &["--dry-run"]).succeeds().says("4 items").json_lines().len(), 4);
    get(&folder, &[]).succeeds();
    get(&folder, &[]).succeeds().says("Nothing new");
    assert_eq!(Vec::from_iter(samples(&folder).iter().map(|sample| sample.json["name"].clone())), ["cat"; 4]);
    assert_eq!(origin.requests(), 2);
}

#[test]
fn a_slow_row_keeps_its_place_and_holds_up_no_other() {
    let is_released = Arc::new(AtomicBool::new(false));
    let released = is_released.clone();
    let origin = Origin::answering(move |request| {
        wait_until("the slow row is released", || request.path() != "/slow" || released.load(SeqCst));
        picture(request)
    })
    .start();
    let paths = ["/slow", "/a", "/b", "/slow", "/c", "/a", "/d"];
    let folder = with_paths(&origin, &paths);
    let run = folder.spawn(&[GET, &["--chunk", "3"]].concat());
    wait_until("the last shard is stored", || folder.join("out/shard-000002.tar").exists() && origin.requests() == 5);
    is_released.store(true, SeqCst);
    finish(run).succeeds();
    assert_has_rows(&folder, &paths);
    assert_eq!(origin.requests(), 5);
}

#[test]
fn a_cured_row_keeps_its_key_and_a_run_that_cures_nothing_adds_no_file() {
    let is_cured = Arc::new(AtomicBool::new(false));
    let cured = is_cured.clone();
    let origin = Origin::answering(move |request| {
        if request.path() == "/late" && !cured.load(SeqCst) { Reply::status(404) } else { picture(request) }
    })
    .start();
    let folder = with_paths(&origin, &["/a", "/late", "/b", "/late"]);
    let places = || {
        let rows = report(&folder, &[]).json_lines();
        Value::from_iter(rows.iter().map(|row| json!([row["TEXT"], row["shard"], row["key"]])))
    };
    get(&folder, &[]).exits(1);
    assert_eq!(places()[1], json!(["1", null, "000000000001"]));
    get(&folder, &[]).exits(1).says("404");
    assert_eq!(folder.names("out"), ["shard-000000.jsonl", "shard-000000.tar"]);

    // A report of the failures is a list too.
    is_cured.store(true, SeqCst);
    folder.write("failed.jsonl", report(&folder, &["--failed"]).stdout);
    folder.haul(&["-i", "failed.jsonl", "-d", "out", "--shards", "--pictures"]).succeeds();
    get(&folder, &[]).succeeds().says("Nothing new");
    let samples = samples(&folder);
    assert_eq!(
        places(),
        Value::from_iter(samples.iter().map(|sample| json!([sample.caption, sample.shard, sample.key])))
    );
    let keys = Vec::from_iter(samples.iter().map(|sample| &sample.key));
    assert_eq!(keys, ["000000000000", "000000000002", "000000000001", "000000000003"]);
    assert!(samples[0].json.as_object().unwrap().keys().eq(samples[3].json.as_object().unwrap().keys()));

    std::fs::remove_file(folder.join(&format!("out/{}", samples[3].shard))).unwrap();
    let before = places();
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds();
    assert_eq!(places(), before);
    folder.haul(&["verify", "-d", "out"]).succeeds();
}

#[test]
fn a_repair_keeps_the_order_and_fetches_only_pictures_that_no_shard_has() {
    // A sample has three members, each a header and one block.
    const SAMPLE: usize = 6 * 512;
    let origin = Origin::answering(picture).start();
    let paths = ["/a", "/b", "/c", "/d", "/a", "/e"];
    let folder = with_paths(&origin, &paths);
    get(&folder, &["--chunk", "3"]).succeeds();
    let mut tar = folder.read("out/shard-000001.tar");
    tar[520] ^= 1;
    tar[SAMPLE + 520] ^= 1;
    folder.write("out/shard-000001.tar", tar);
    folder.haul(&["verify", "-d", "out"]).exits(1);
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds();
    assert_has_rows(&folder, &paths);
    assert_eq!(origin.requests(), 6);
}

#[test]
fn a_repeat_of_a_picture_that_is_damaged_or_gone_fetches_it_again() {
    let origin = Origin::answering(picture).start();
    let folder = with_paths(&origin, &["/a", "/b"]);
    get(&folder, &["--chunk", "1"]).succeeds();
    let mut tar = folder.read("out/shard-000000.tar");
    tar[526] ^= 1;
    folder.write("out/shard-000000.tar", tar);
    std::fs::remove_file(folder.join("out/shard-000001.tar")).unwrap();
    let paths = ["/a", "/b", "/a", "/b"];
    folder.write("list.jsonl", with_paths(&origin, &paths).read("list.jsonl"));
    get(&folder, &[]).succeeds();
    assert_eq!(origin.requests(), 4);
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds();
    assert_has_rows(&folder, &paths);
}

#[test]
fn a_shard_whose_run_died_before_its_reports_gives_them_back() {
    let origin = Origin::answering(picture).start();
    let folder = with_paths(&origin, &["/a", "/b", "/a"]);
    get(&folder, &[]).succeeds();
    let before = (folder.read("out/shard-000000.jsonl"), report(&folder, &[]).stdout);
    folder
        .shell("rm out/shard-000000.jsonl out/.haul/fleet/chunks/*/report.* out/.haul/fleet/chunks/*/pic*")
        .succeeds();
    get(&folder, &[]).succeeds();
    assert!((folder.read("out/shard-000000.jsonl"), report(&folder, &[]).stdout) == before);
    let paths = ["/a", "/b", "/a", "/b"];
    folder.write("list.jsonl", with_paths(&origin, &paths).read("list.jsonl"));
    get(&folder, &[]).succeeds();
    assert_has_rows(&folder, &paths);
    assert_eq!(origin.requests(), 2);
}

#[test]
fn a_picture_has_the_extension_of_its_content_and_mixed_formats_get_one_warning() {
    let origin = Origin::answering(picture).start();
    let folder = with_paths(&origin, &["/a.jpg", "/png", "/b", "/png.php"]);
    let ended = get(&folder, &["--chunk", "2"]).succeeds();
    assert_eq!(ended.stderr.matches("--image-format jpg").count(), 1);
    assert_eq!(
        Vec::from_iter(samples(&folder).into_iter().map(|sample| sample.extension)),
        ["gif", "png", "gif", "png"]
    );
}

#[test]
fn plain_shards_keep_columns_as_text_count_the_repeats_and_take_a_caption_column() {
    let origin = Origin::answering(picture).start();
    let folder = with_json_rows(["A", "B", "C"].map(|alt| json!({"url": origin.url("/a"), "alt": alt, "nsfw": false})));
    let get = |column| folder.haul(&["-i", "list.jsonl", "-d", "out", "--shards", "--caption-column", column]);
    get("text").exits(2).says("there is no column `text`; the columns are url, alt, nsfw");
    get("ALT").succeeds().says("Left out 2 repeated rows");
    let [sample] = &samples(&folder)[..] else { panic!("there is not one sample") };
    assert_eq!((&*sample.caption, &sample.json["nsfw"]), ("A", &json!("false")));
    assert_eq!(report(&folder, &[]).json_lines()[0].get("key"), None);
}

#[test]
fn a_worker_makes_the_same_samples() {
    let sqs = FakeSqs::start(SqsQuirks::default());
    let origin = Origin::answering(picture).start();
    let paths = ["/a", "/gone", "/a", "/b", "/a"];
    let folder = with_paths(&origin, &paths);
    let run = |arguments: &[&str]| {
        let mut command = folder.command(HAUL, arguments);
        command.envs(aws_variables(sqs.origin.port())).env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo"));
        finish(command.spawn().unwrap()).succeeds()
    };
    run(&["submit", "-i", "list.jsonl", "--to", "out", "--shards", "--pictures"]).says("Sent 5 items");
    run(&["worker", "--exit-when-idle"]);
    assert_has_rows(&folder, &paths);
    assert_eq!(origin.requests(), 3);
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn workers_fetch_a_url_once_for_its_rows_in_all_chunks() {
    let moto = Moto::start();
    let queue = moto.queue("work");
    let origin = Origin::answering(picture).hosts(2).start();
    let path = |n: usize| format!("/{}", n % 10);
    let folder = with_json_rows((0..40).map(|n| json!({"url": origin.url_at(n % 2, &path(n)), "TEXT": n.to_string()})));
    let spawn = |arguments: &[&str]| {
        folder.command(HAUL, arguments).envs(aws_variables(moto.port())).env("HAUL_QUEUE", &queue).spawn().unwrap()
    };
    let submit = ["submit", "-i", "list.jsonl", "--to", "out", "--shards", "--pictures"];
    finish(spawn(&[&submit[..], &["--chunk", "4", "--host-workers", "2"]].concat())).succeeds();
    for worker in [(); 2].map(|()| spawn(&["worker", "--exit-when-idle"])) {
        finish(worker).succeeds();
    }
    let samples = samples(&folder);
    let row_of = |sample: &Sample| sample.caption.parse::<usize>().unwrap();
    assert!(samples.iter().all(|sample| sample.picture == gif(&path(row_of(sample)))));
    assert!(samples.chunk_by(|a, b| a.shard == b.shard).all(|shard| shard.is_sorted_by_key(row_of)));
    assert_eq!((samples.len(), origin.requests()), (40, 10));
}

#[test]
#[ignore = "needs SeaweedFS; scripts/test runs it"]
fn repeats_are_copied_from_a_shard_in_a_bucket() {
    let s3 = S3::start();
    let origin = Origin::answering(picture).start();
    let paths = ["/a", "/b", "/b", "/a"];
    let folder = with_paths(&origin, &paths);
    let flags = ["-i", "list.jsonl", "--to", "s3://bucket/run", "--shards", "--pictures", "--chunk", "2"];
    finish(folder.command(HAUL, &flags).envs(aws_variables(s3.port())).spawn().unwrap()).succeeds();
    folder.write("copy.tar", s3.get("run/shard-000001.tar").unwrap());
    let members = members(&folder, "copy.tar");
    assert_eq!((&members[0].1, &members[3].1, origin.requests()), (&gif("/b"), &gif("/a"), 2));
}

#[test]
#[ignore = "needs Python's webdataset, datasets and Pillow; scripts/test runs it"]
fn webdataset_and_hugging_face_load_a_picture_set() {
    let origin = Origin::answering(picture).start();
    // The first chunk has no good row, and one row has neither a caption nor a score.
    let paths = ["/gone1", "/gone2", "/a", "/png", "/a", "/b"];
    let row = |(n, path): (usize, &str)| match n {
        3 => json!({"URL": origin.url(path), "nsfw": true}),
        _ => json!({"URL": origin.url(path), "TEXT": format!("row {n}"), "nsfw": false, "score": 0.5}),
    };
    let folder = with_json_rows(paths.into_iter().enumerate().map(row));
    get(&folder, &["--chunk", "2", "--image-size", "16"]).exits(1);
    let script = "import glob, json, datasets, webdataset
shards = sorted(glob.glob('out/shard-*.tar'))
for loaded in (
    webdataset.WebDataset(shards, shardshuffle=False).decode('pil'),
    datasets.load_dataset('webdataset', data_files=shards, split='train'),
):
    print(json.dumps([[s['__key__'], s['jpg'].size, s['txt'], s['json']['nsfw'], s['json']['score']] for s in loaded]))";
    let mut python = folder.command("python3", &["-c", script]);
    python.envs([("HF_HUB_OFFLINE", "1"), ("HF_DATASETS_OFFLINE", "1")]);
    let expected = json!([
        ["000001000000", [16, 16], "row 2", false, 0.5],
        ["000001000001", [16, 16], "", true, null],
        ["000002000000", [16, 16], "row 4", false, 0.5],
        ["000002000001", [16, 16], "row 5", false, 0.5],
    ]);
    assert_eq!(finish(python.spawn().unwrap()).succeeds().json_lines(), [expected.clone(), expected]);
}

#[test]
fn a_row_that_comes_back_in_a_csv_report_has_its_types_and_headings_again() {
    let is_cured = Arc::new(AtomicBool::new(false));
    let is_up = is_cured.clone();
    let origin =
        Origin::answering(move |request| if is_up.load(SeqCst) { picture(request) } else { Reply::status(404) });
    let origin = origin.start();
    let columns =
        json!({"TEXT": "a cat", "nsfw": false, "tags": ["a"], "score": -0.5, "zip": "10", "Status": 1, "no": null});
    let mut row = columns.clone();
    row["url"] = origin.url("/a").into();
    let folder = with_json_rows([row]);
    get(&folder, &[]).exits(1);
    folder.write("failed.csv", folder.haul(&["report", "--to", "out", "--failed"]).stdout);
    is_cured.store(true, SeqCst);
    folder.haul(&["get", "-i", "failed.csv", "-d", "out", "--shards", "--pictures"]).succeeds();
    let [sample] = &samples(&folder)[..] else { panic!("there is not one sample") };
    for (heading, value) in columns.as_object().unwrap() {
        assert_eq!(sample.json.get(heading), Some(value), "{heading}");
    }
}

#[test]
fn a_name_is_only_text() {
    let origin = Origin::answering(picture).start();
    let names = ["AC/DC: Live?", "/abs", "../x.zip", "AC/DC: Live?"];
    let folder = with_json_rows(names.map(|name| json!({"name": name, "url": origin.url("/a")})));
    get(&folder, &[]).succeeds();
    assert_eq!(Vec::from_iter(samples(&folder).into_iter().map(|sample| sample.json["name"].clone())), names);
    folder.haul(&["verify", "-d", "out"]).says("no damage");
    assert_eq!(origin.requests(), 1);
}

#[test]
fn likely_captions_and_changed_columns_are_warned_of() {
    let origin = Origin::answering(picture).start();
    let list = |label: &str| with_json_rows([json!({"url": origin.url("/a"), "alt": "x", "label": label})]);
    let folder = list("cat");
    get(&folder, &[]).succeeds().says("if `alt` holds them");
    get(&folder, &[]).succeeds().never_says("other columns");
    folder.write("list.jsonl", list("dog").read("list.jsonl"));
    get(&folder, &[]).succeeds().says("the set has 1 row of this list already");
}

#[test]
fn without_shards_repeated_rows_are_counted() {
    let origin = Origin::answering(picture).start();
    let folder = with_paths(&origin, &["/a", "/a", "/a"]);
    folder.haul(&["get", "-i", "list.jsonl", "-d", "out", "--pictures"]).succeeds().says("2 repeated rows skipped");
}
