//! Small pictures into shards, against img2dataset.

use std::fs::{self, File};

use haul_testkit::{Folder, KIB, Nginx, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, median, ram_disk, timed};

pub(crate) const ALL: &[ScaleCase] = &[("shards", against_img2dataset)];

const PICTURES: usize = 20_000;
const PER_SHARD: usize = 5000;
const TRIALS: usize = 3;
const MOST_SECONDS: u32 = 300;

/// Neither tool is asked to decode, so any bytes do for a picture.
fn against_img2dataset() -> ResultRows {
    let folder = Folder::inside(&ram_disk());
    let picture = content("picture", 16 * KIB);
    folder.write("site/file", &picture);
    let nginx = Nginx::start(&folder.join("site"));
    let row = |n| format!("http://127.0.0.1:{}/same/file/{n}.jpg,picture {n}\n", nginx.port());
    folder.write("list.csv", format!("url,caption\n{}", String::from_iter((0..PICTURES).map(row))));

    let haul = format!("exec \"$0\" -i list.csv -d out --shards --chunk {PER_SHARD}");
    // Without the variable, one of its libraries looks for a newer version of itself on the internet.
    let peer = format!(
        "NO_ALBUMENTATIONS_UPDATE=1 img2dataset --url_list list.csv --input_format csv --caption_col caption \
         --output_folder out --output_format webdataset --processes_count $(nproc) --thread_count 16 \
         --number_sample_per_shard {PER_SHARD} --compute_hash None --extract_exif False --disable_all_reencoding True"
    );
    let run = |script: &str| {
        let trial = timed(&folder, script, MOST_SECONDS).unwrap();
        assert_eq!(whole_pictures(&folder, &picture), PICTURES);
        fs::remove_dir_all(folder.join("out")).unwrap();
        trial
    };
    let (haul, peer): (Vec<Trial>, Vec<Trial>) = (0..TRIALS).map(|_| (run(&haul), run(&peer))).unzip();
    let [haul, peer] = [haul, peer].map(median);
    let result = format!(
        "{:.2} s, {:.1} CPU s; **{:.1}x** img2dataset, which takes {:.1} s",
        haul.seconds,
        haul.cpu,
        peer.seconds / haul.seconds,
        peer.seconds
    );
    vec![("20,000 pictures of 16 KiB into shards, as they are", result)]
}

fn whole_pictures(folder: &Folder, picture: &[u8]) -> usize {
    let files = fs::read_dir(folder.join("out")).unwrap().map(|entry| entry.unwrap().path());
    let mut whole = 0;
    for shard in files.filter(|path| path.extension().is_some_and(|extension| extension == "tar")) {
        for member in tar::Archive::new(File::open(shard).unwrap()).entries().unwrap() {
            let mut bytes = Vec::new();
            std::io::copy(&mut member.unwrap(), &mut bytes).unwrap();
            whole += usize::from(bytes == picture);
        }
    }
    whole
}
