//! `--shards` on one machine.

use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, OnceLock};

use haul_testkit::{Folder, MIB, Origin, Reply, content, sha256, wait_until};
use serde_json::{Value, json};

use crate::chunks::{origin_naming_files, with_clashing_names};
use crate::run::*;

pub(crate) fn members(folder: &Folder, shard: &str) -> Vec<(String, Vec<u8>)> {
    let member = |mut member: tar::Entry<_>| {
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).unwrap();
        (member.path().unwrap().display().to_string(), bytes)
    };
    tar::Archive::new(&folder.read(shard)[..]).entries().unwrap().map(Result::unwrap).map(member).collect()
}

/// The name and the file of every sample in `out`, sorted.
pub(crate) fn samples(folder: &Folder) -> Vec<(String, Vec<u8>)> {
    let mut samples = Vec::new();
    for shard in folder.names("out").iter().filter(|name| name.ends_with(".tar")) {
        let members = members(folder, &format!("out/{shard}"));
        for sample in members.chunk_by(|a, b| a.0.split('.').next() == b.0.split('.').next()) {
            let json: Value = serde_json::from_slice(&sample[1].1).unwrap();
            samples.push((json["name"].as_str().unwrap().to_owned(), sample[0].1.clone()));
        }
    }
    samples.sort();
    samples
}

#[track_caller]
fn assert_has_each_row_once(folder: &Folder, count: u64) {
    let mut expected = Vec::from_iter((0..count).map(|n| (format!("f{n}"), small_file(&format!("/{n}")))));
    expected.sort();
    assert!(samples(folder) == expected);
    assert_eq!(folder.counts(), [count, count, 0, 0]);
    folder.haul(&["verify", "-d", "out"]).succeeds().says("no damage").never_says("only the length");
}

/// What is in `.haul` beside the records.
pub(crate) fn litter(folder: &Folder) -> Vec<String> {
    folder.names("out/.haul").into_iter().filter(|name| !name.starts_with("fleet/")).collect()
}

/// An origin that answers a request for `path` only once the gate is open.
fn origin_holding(path: &'static str) -> (Origin, ReplyGate) {
    let gate = ReplyGate::default();
    let held = gate.clone();
    let origin = Origin::answering(move |request| {
        if request.path() == path {
            held.0.wait();
        }
        small(request)
    });
    (origin.start(), gate)
}

#[derive(Clone, Default)]
struct ReplyGate(Arc<OnceLock<()>>);

impl ReplyGate {
    fn open(&self) {
        self.0.get_or_init(|| ());
    }
}

fn with_captions(origin: &Origin, paths: &[&str]) -> Folder {
    let folder = Folder::new();
    let row = |path: &&str| format!("{},A picture of {path},k\n", origin.url(path));
    folder.write("list.csv", format!("url,caption,key\n{}", String::from_iter(paths.iter().map(row))));
    folder
}

#[test]
fn a_shard_holds_each_file_beside_its_columns_and_has_a_report() {
    let origin = Origin::answering(|request| {
        if request.path() == "/gone.jpg" && request.nth < 4 { Reply::status(404) } else { small(request) }
    })
    .start();
    let folder = with_captions(&origin, &["/a.b.JPG", "/gone.jpg", "/c.json", "/d"]);
    let flags = ["--shards", "--chunk", "2"];
    folder.get_list(&flags).exits(1).says("list.csv:3");
    assert_eq!(
        folder.names("out"),
        ["shard-000000.jsonl", "shard-000000.tar", "shard-000001.jsonl", "shard-000001.tar"]
    );

    let first = members(&folder, "out/shard-000000.tar");
    assert_eq!(
        Vec::from_iter(first.iter().map(|member| &member.0)),
        ["000000000000.jpg", "000000000000.json", "000000000000.txt"]
    );
    assert_eq!((&first[0].1, &first[2].1[..]), (&small_file("/a.b.JPG"), &b"A picture of /a.b.JPG"[..]));
    let described: Value = serde_json::from_slice(&first[1].1).unwrap();
    assert_eq!([&described["key"], &described["list_key"], &described["name"]], ["000000000000", "k", "a.b.JPG"]);
    assert!(members(&folder, "out/shard-000001.tar").iter().any(|member| member.0 == "000001000000.data.json"));
    assert!(
        String::from_utf8(folder.read("out/shard-000000.jsonl")).unwrap().lines().nth(1).unwrap().contains("http_404")
    );

    folder.get_list(&flags).succeeds().says("3 files already there");
    assert_eq!(
        (members(&folder, "out/shard-000002.tar").len(), folder.counts(), origin.requests()),
        (3, [4, 4, 0, 0], 5)
    );
}

#[test]
fn a_kill_leaves_no_partial_shard_and_the_next_run_no_litter() {
    let (origin, gate) = origin_holding("/75");
    let folder = with_list(&origin, 100);
    let flags = [GET_LIST, &["--shards", "--chunk", "50"]].concat();
    let mut first = folder.spawn(&flags);
    wait_until("only one file is missing", || origin.requests() == 100 && folder.counts() == [100, 50, 0, 50]);
    first.kill().and_then(|()| first.wait()).unwrap();
    assert_eq!(folder.names("out"), ["shard-000000.jsonl", "shard-000000.tar"]);
    assert_eq!(litter(&folder).len(), 1);

    gate.open();
    folder.haul(&flags).succeeds();
    assert_has_each_row_once(&folder, 100);
    assert_eq!(origin.requests(), 150);
    assert_eq!(litter(&folder), [""; 0]);
}

#[test]
fn a_second_run_waits_for_the_first_and_fetches_nothing_twice() {
    let (origin, gate) = origin_holding("/35");
    let folder = with_list(&origin, 45);
    let flags = [GET_LIST, &["--shards", "--chunk", "15"]].concat();
    let first = folder.spawn(&flags);
    wait_until("the first run is in its last shard", || origin.requests() == 45);
    let mut second = folder.spawn(&flags);
    let mut said = BufReader::new(second.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.contains("another run is writing")));

    gate.open();
    finish(first).succeeds();
    finish(second).succeeds();
    assert_has_each_row_once(&folder, 45);
    assert_eq!(origin.requests(), 45);
}

#[test]
fn a_shard_whose_run_died_before_its_report_is_kept_and_its_failed_row_retried() {
    let origin =
        Origin::answering(
            |request| {
                if request.path() == "/1" && request.nth < 3 { Reply::status(404) } else { small(request) }
            },
        )
        .start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--shards"]).exits(1).says("list.csv:3");
    let shard = folder.read("out/shard-000000.tar");
    folder.shell("rm out/shard-000000.jsonl out/.haul/fleet/chunks/*/report.*").succeeds();
    folder.get_list(&["--shards"]).succeeds();
    assert_eq!(origin.requests(), 4);
    assert!(folder.read("out/shard-000000.tar") == shard);
    assert_eq!(String::from_utf8(folder.read("out/shard-000000.jsonl")).unwrap().matches("\"done\"").count(), 2);
    assert_has_each_row_once(&folder, 3);
}

#[test]
fn shards_need_no_temporary_folder_even_for_a_big_file() {
    let big = content("big", 20 * MIB);
    let origin = Origin::serving(&big).start();
    let folder = with_list(&origin, 1);
    folder.haul_with(&[("TMPDIR", "/nonexistent")], &[GET_LIST, &["--shards"]].concat()).succeeds();
    assert!(samples(&folder) == [("f0".into(), big)]);
    assert_eq!(litter(&folder), [""; 0]);
}

#[test]
fn verify_finds_each_kind_of_damage_and_repair_fetches_only_what_is_lost() {
    const SHARD: &str = "out/shard-000001.tar";
    // A sample takes a header and four blocks for its file, and a header and one block for its JSON.
    const SAMPLE: usize = 7 * 512;
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 12);
    folder.get_list(&["--shards", "--chunk", "4"]).succeeds();
    type Damage = fn(&mut Vec<u8>);
    let cases: [(Damage, &str, usize); 5] = [
        (|tar| tar[SAMPLE + 600] ^= 1, "bytes have changed", 1),
        (|tar| tar[SAMPLE - 500] ^= 1, "the sample has changed", 1),
        (|tar| tar[3 * SAMPLE + 2] ^= 1, "a header that haul did not write", 1),
        (|tar| tar.truncate(2 * SAMPLE + 700), "cut short", 2),
        (|tar| tar.truncate(4 * SAMPLE), "cut short", 0),
    ];
    let mends = |words: &str, lost: usize| {
        let before = origin.requests();
        folder.haul(&["verify", "-d", "out"]).exits(1).says("shard-000001").says(words).says("--repair -d out");
        folder.haul(&["verify", "--to", "out", "--repair"]).succeeds().says("Repacked 1 shard");
        assert_eq!(origin.requests() - before, lost, "{words}");
        assert_has_each_row_once(&folder, 12);
    };
    for (damage, words, lost) in cases {
        let mut tar = folder.read(SHARD);
        damage(&mut tar);
        folder.write(SHARD, tar);
        mends(words, lost);
    }
    std::fs::remove_file(folder.join(SHARD)).unwrap();
    mends("the shard is missing", 4);
    std::fs::remove_file(folder.join("out/shard-000001.jsonl")).unwrap();
    mends("report is missing", 0);
    folder.write("out/shard-000001.jsonl", "junk\n");
    mends("a line of JSON for each row", 0);
}

#[test]
fn a_sample_that_cannot_be_repaired_goes_to_a_later_shard() {
    let origin =
        Origin::answering(|request| if request.nth == 3 { Reply::status(404) } else { small(request) }).start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--shards"]).succeeds();
    let mut tar = folder.read("out/shard-000000.tar");
    tar[600] ^= 1;
    folder.write("out/shard-000000.tar", tar);
    folder.haul(&["verify", "-d", "out", "--repair"]).exits(1).says("404");
    assert_eq!(folder.counts(), [3, 2, 1, 0]);
    assert_eq!(samples(&folder).len(), 2);
    folder.get_list(&["--shards"]).succeeds();
    assert_has_each_row_once(&folder, 3);
}

#[test]
fn a_sample_gets_the_name_that_a_folder_would_give_its_file() {
    let origin = origin_naming_files();
    let folder = with_clashing_names(&origin);
    folder.haul(&["-i", "list.csv", "-d", "plain", "--trust-server-names"]).succeeds();
    let file = |name: String| (name.clone(), folder.read(&format!("plain/{name}")));
    let expected = Vec::from_iter(folder.names("plain").into_iter().map(file));

    folder.get_list(&["--shards", "--chunk", "7", "--trust-server-names"]).succeeds();
    assert_eq!(Vec::from_iter(samples(&folder).into_iter().map(|sample| sample.0)), folder.names("plain"));
    assert!(samples(&folder) == expected);
    assert!(members(&folder, "out/shard-000000.tar").iter().any(|member| member.0 == "000000000005.pdf"));
    let before = origin.requests();
    folder.get_list(&["--shards"]).succeeds().says("Nothing new");
    assert_eq!(origin.requests(), before);
    folder.haul(&["verify", "-d", "out"]).succeeds();
}

/// An origin on which the paths with `gone` in them are missing, and a list whose first chunk of two has only those.
fn with_a_failed_first_chunk() -> (Origin, Folder) {
    let origin =
        Origin::answering(|request| if request.path().contains("gone") { Reply::status(404) } else { small(request) });
    let origin = origin.start();
    let rows = ["/gone1", "/gone2", "/a.JPEG", "/b.png", "/c"].map(|path| json!({"url": origin.url(path)}));
    let mut rows = Vec::from(rows);
    rows[2]["caption"] = "A cat".into();
    let folder = Folder::new();
    folder.write("list.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    (origin, folder)
}

const GET_SHARDS: &[&str] = &["-i", "list.jsonl", "-d", "out", "--shards", "--chunk", "2"];
const UNIFORM: &[&str] = &["--uniform-shards", "jpg"];

/// The fields of the samples in each shard in `out`, in the order of their rows.
fn fields(folder: &Folder) -> Vec<String> {
    let fields_in = |shard: String| {
        let mut members = members(folder, &format!("out/{shard}"));
        members.sort();
        Vec::from_iter(members.iter().map(|member| member.0.split_once('.').unwrap().1)).join(" ")
    };
    folder.names("out").into_iter().filter(|name| name.ends_with(".tar")).map(fields_in).collect()
}

#[test]
fn by_default_files_keep_their_extensions_and_the_shards_numbers_have_no_gap() {
    let (_origin, folder) = with_a_failed_first_chunk();
    folder.haul(GET_SHARDS).exits(1);
    assert_eq!(fields(&folder), ["", "jpeg json txt json png", "bin json"]);
    folder.haul(&[GET_SHARDS, UNIFORM].concat()).exits(2).says("packed without this --uniform-shards");
}

#[test]
fn uniform_shards_have_the_same_fields_in_every_sample_and_none_is_empty() {
    let (_origin, folder) = with_a_failed_first_chunk();
    folder.haul(&[GET_SHARDS, &["--uniform-shards", "tar.gz"]].concat()).exits(2).says("letters or digits");
    folder.haul(&[GET_SHARDS, UNIFORM].concat()).exits(1);
    let expected = ["jpg json txt jpg json txt", "jpg json txt"];
    assert_eq!(fields(&folder), expected);
    assert!(folder.join("out/shard-000000.jsonl").exists());

    // A repair and a later run keep to it without the flag.
    std::fs::remove_file(folder.join("out/shard-000002.tar")).unwrap();
    folder.haul(&["verify", "-d", "out", "--repair"]).says("Repacked 1 shard");
    folder.haul(GET_SHARDS).exits(1).says("404");
    assert_eq!(fields(&folder), expected);
    assert_eq!(folder.counts(), [5, 3, 2, 0]);
    folder.haul(&["verify", "-d", "out"]).says("no damage");
}

#[test]
fn a_uniform_chunk_without_a_shard_is_known_by_its_report_after_a_kill() {
    let (_origin, folder) = with_a_failed_first_chunk();
    folder.haul(&[GET_SHARDS, UNIFORM].concat()).exits(1);
    folder.shell("rm out/.haul/fleet/chunks/000000000/report.*").succeeds();
    folder.haul(GET_SHARDS).exits(1).says("404").never_says("did not write");
    assert_eq!(folder.counts(), [5, 3, 2, 0]);
}

#[test]
fn shards_refuse_an_update() {
    let origin = Origin::answering(small).start();
    with_list(&origin, 1).get_list(&["--shards", "--update"]).exits(2).says("--update does not go with shards");
}

/// The sample was left by haul 0.1.0, which was killed with two of four shards done and one of their rows failed.
#[test]
fn shards_that_the_first_release_left_half_done_go_on_whole() {
    let folder = Folder::new();
    tar::Archive::new(&include_bytes!("shards-1-half-done.tar")[..]).unpack(folder.path()).unwrap();
    let done_before = ["out/shard-000000.tar", "out/shard-000001.tar"].map(|name| folder.read(name));
    assert_eq!(folder.counts(), [12, 5, 1, 6]);
    // The sample's URLs name a host that does not exist, so the origin acts as a proxy.
    let proxy =
        Origin::answering(|request| Reply::file(request, format!("the file at {}", request.target).into_bytes()));
    let proxy = proxy.start();
    folder.get_list(&["--shards", "--chunk", "3", "--proxy", &proxy.url("")]).succeeds().says("5 files already there");

    assert_eq!(proxy.requests(), 7);
    assert_eq!(folder.counts(), [12, 12, 0, 0]);
    assert!(["out/shard-000000.tar", "out/shard-000001.tar"].map(|name| folder.read(name)) == done_before);
    let list = String::from_utf8(folder.read("list.csv")).unwrap();
    let urls = list.lines().skip(1).map(|row| row.split(',').next().unwrap());
    let mut expected = Vec::from_iter(urls.map(|url| format!("the file at {url}").into_bytes()));
    let mut files = Vec::from_iter(samples(&folder).into_iter().map(|sample| sample.1));
    expected.sort();
    files.sort();
    assert_eq!(files, expected);
    assert_eq!(litter(&folder), [""; 0]);
    folder.haul(&["verify", "-d", "out"]).succeeds().says("for 5 files").says("only the length was compared");
}

#[test]
fn a_shard_that_appears_meanwhile_is_replaced_only_with_overwrite() {
    for (flags, code) in [(&["--shards"][..], 1), (&["--shards", "--overwrite"], 0)] {
        let folder = Folder::new();
        let shard = folder.join("out/shard-000000.tar");
        let origin = Origin::answering(move |request| {
            if request.nth == 0 {
                std::fs::write(&shard, "mine").unwrap();
            }
            small(request)
        })
        .start();
        folder.write("list.csv", origin.url("/0"));
        folder.get_list(flags).exits(code);
        assert_eq!(folder.read("out/shard-000000.tar") == b"mine", code == 1);
        folder.get_list(flags).succeeds();
        assert_eq!(folder.counts(), [1, 1, 0, 0]);
    }
}

#[test]
#[ignore = "needs Python's webdataset; scripts/test runs it"]
fn webdataset_reads_the_shards() {
    let origin = Origin::answering(small).start();
    let paths = ["/a.b.jpg", "/c.json", "/d"];
    let folder = with_captions(&origin, &paths);
    folder.get_list(&["--shards", "--chunk", "2"]).succeeds();
    let script = "import hashlib, json, webdataset
samples = webdataset.WebDataset('out/shard-{000000..000001}.tar', shardshuffle=False)
for sample in sorted(samples, key=lambda sample: sample['__key__']):
    [field] = [field for field in sample if field not in ('json', 'txt') and not field.startswith('__')]
    print(json.dumps([field, hashlib.sha256(sample[field]).hexdigest(), json.loads(sample['json'])['url'], sample['txt'].decode()]))";
    let samples = finish(folder.command("python3", &["-c", script]).spawn().unwrap()).succeeds().json_lines();
    let sample = |(field, path): (&str, &str)| {
        json!([field, sha256(&small_file(path)), origin.url(path), format!("A picture of {path}")])
    };
    assert_eq!(samples, Vec::from_iter(["jpg", "data.json", "bin"].into_iter().zip(paths).map(sample)));
}
