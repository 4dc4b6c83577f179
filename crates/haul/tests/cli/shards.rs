//! `--shards` on one machine.

use std::io::Read;
use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply, sha256, wait_until};
use serde_json::{Value, json};

use crate::run::*;

fn members(folder: &Folder, shard: &str) -> Vec<(String, Vec<u8>)> {
    let member = |mut member: tar::Entry<_>| {
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).unwrap();
        (member.path().unwrap().display().to_string(), bytes)
    };
    tar::Archive::new(&folder.read(shard)[..]).entries().unwrap().map(Result::unwrap).map(member).collect()
}

fn with_captions(origin: &Origin, paths: &[&str]) -> Folder {
    let (folder, row) = (Folder::new(), |path: &&str| format!("{},A picture of {path},k\n", origin.url(path)));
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
    let origin = Origin::answering(|request| small(request).after(Duration::from_millis(20))).start();
    let (folder, flags) = (with_list(&origin, 200), [GET_LIST, &["--shards", "--chunk", "50", "-j", "2"]].concat());
    let mut first = folder.command(HAUL, &flags).env("TMPDIR", folder.path()).spawn().unwrap();
    wait_until("the second shard is under way", || origin.requests() > 75);
    first.kill().and_then(|()| first.wait()).unwrap();
    let shards = || {
        Vec::from_iter(
            folder
                .names("out")
                .iter()
                .filter(|name| name.ends_with(".tar"))
                .map(|name| members(&folder, &format!("out/{name}")).len()),
        )
    };
    assert!(shards().iter().all(|&members| members == 100));
    folder.haul(&flags).succeeds();
    assert_eq!((shards(), folder.counts()), (vec![100; 4], [200, 200, 0, 0]));
    assert!(folder.names("out/.haul").iter().all(|name| name.starts_with("fleet/")), "{:?}", folder.names("out/.haul"));
}

#[test]
fn a_shard_whose_worker_died_before_its_report_is_kept() {
    let origin =
        Origin::answering(|request| if request.path() == "/1" { Reply::status(404) } else { small(request) }).start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--shards"]).exits(1);
    let shard = folder.read("out/shard-000000.tar");
    folder.shell("rm out/shard-000000.jsonl out/.haul/fleet/chunks/*/report.*").succeeds();
    folder.get_list(&["--shards"]).exits(1).says("list.csv:3");
    assert_eq!((folder.counts(), origin.requests()), ([3, 2, 1, 0], 3));
    assert!(folder.read("out/shard-000000.tar") == shard);
    assert_eq!(String::from_utf8(folder.read("out/shard-000000.jsonl")).unwrap().matches("\"done\"").count(), 2);
    folder.haul(&["verify", "-d", "out"]).exits(2).says("cannot be verified");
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
    let (origin, paths) = (Origin::answering(small).start(), ["/a.b.jpg", "/c.json", "/d"]);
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
