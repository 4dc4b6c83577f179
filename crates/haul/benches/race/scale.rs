//! haul alone, on lists of millions. Each case gives rows of a title and a result.

use std::fs::File;

use haul_testkit::{Folder, Nginx};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;

use crate::trial::{Trial, ram_disk, timed};

pub(crate) type ResultRows = Vec<(&'static str, String)>;
pub(crate) type ScaleCase = (&'static str, fn() -> ResultRows);

pub(crate) const ALL: &[ScaleCase] = &[("scale-rerun", rerun), ("scale-hosts", many_hosts), ("scale-parquet", parquet)];

const ITEMS: usize = 1_000_000;
const GET: &str = "exec \"$0\" -i list -d out";

pub(crate) fn describe(trial: Trial) -> String {
    format!("{:.1} s, {:.0} MiB", trial.seconds, trial.peak_mib)
}

/// A folder with a list of a million one-byte files, and the nginx that has them.
fn million(hosts: usize) -> (Folder, Nginx) {
    let folder = Folder::inside(&ram_disk());
    folder.write("site/file", "x");
    let nginx = Nginx::on_hosts(&folder.join("site"), hosts);
    let row = |n: usize| format!("{}/{n},http://{}:{}/same/file/{n}\n", n % 1000, Nginx::host(n % hosts), nginx.port());
    folder.write("list", format!("name,url\n{}", (0..ITEMS).map(row).collect::<String>()));
    (folder, nginx)
}

fn assert_all_there(folder: &Folder) {
    assert!((0..ITEMS).all(|n| folder.read(&format!("out/{}/{n}", n % 1000)) == b"x"));
}

fn rerun() -> ResultRows {
    let (folder, nginx) = million(1);
    let first = timed(&folder, GET, 900).unwrap();
    assert_all_there(&folder);
    // With the server gone, any request would fail the run.
    drop(nginx);
    let second = timed(&folder, &format!("{GET} --retries 0"), 900).unwrap();
    let share = 100.0 * second.seconds / first.seconds;
    vec![
        ("1,000,000 files of one byte", describe(first)),
        ("The same list again", format!("{}; {share:.0}% of the first run, no request", describe(second))),
    ]
}

fn many_hosts() -> ResultRows {
    let (folder, _nginx) = million(10_000);
    let trial = timed(&folder, &format!("ulimit -n 1024; {GET}"), 900).unwrap();
    assert_all_there(&folder);
    vec![("1,000,000 files on 10,000 hosts, with 1,024 open files allowed", describe(trial))]
}

fn parquet() -> ResultRows {
    let folder = Folder::inside(&ram_disk());
    let schema = parquet::schema::parser::parse_message_type(
        "message list { required binary url (UTF8); required binary name (UTF8); }",
    );
    let mut file = SerializedFileWriter::new(
        File::create(folder.join("list")).unwrap(),
        schema.unwrap().into(),
        Default::default(),
    )
    .unwrap();
    let mut group = file.next_row_group().unwrap();
    for before in ["http://127.0.0.1/pictures/", ""] {
        let mut column = group.next_column().unwrap().unwrap();
        let cells = Vec::from_iter((0..5 * ITEMS).map(|n| ByteArray::from(format!("{before}{n}.jpg").into_bytes())));
        column.typed::<ByteArrayType>().write_batch(&cells, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().and_then(|_| file.close()).unwrap();
    let first = timed(&folder, "\"$0\" -i list --dry-run | head -n 1 | grep 0.jpg", 900).unwrap();
    let whole = timed(&folder, "\"$0\" -i list --dry-run | wc -l | grep 5000000", 900).unwrap();
    vec![(
        "A dry run of 5,000,000 rows of Parquet",
        format!("{}; the first row after {:.2} s", describe(whole), first.seconds),
    )]
}
