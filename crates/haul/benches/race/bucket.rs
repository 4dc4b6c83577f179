//! Many small objects below one prefix of a bucket, against s5cmd and rclone.

use std::fs;

use haul_testkit::{Folder, KIB, S3, aws_variables, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, describe_leads, file_count_or, median, ram_disk, timed, turns};

pub(crate) const ALL: &[ScaleCase] = &[("bucket", against_s5cmd_and_rclone)];

const OBJECTS: usize = 10_000;
const OBJECTS_PER_FOLDER: usize = 100;
const UPLOADERS: usize = 8;
const ROUNDS: usize = 5;
const MOST_SECONDS: u32 = 120;

fn name_of(number: usize) -> String {
    format!("{}/{number}.bin", number / OBJECTS_PER_FOLDER)
}

fn object(name: &str) -> Vec<u8> {
    content(name, 8 * KIB)
}

fn fill(s3: &S3, objects: usize) {
    std::thread::scope(|scope| {
        for first in 0..UPLOADERS {
            scope.spawn(move || {
                for name in (first..objects).step_by(UPLOADERS).map(name_of) {
                    s3.put(&format!("data/{name}"), &object(&name));
                }
            });
        }
    });
}

fn fetch(s3: &S3, command: &str, objects: usize) -> Trial {
    let folder = Folder::inside(&ram_disk());
    let variables = String::from_iter(aws_variables(s3.port()).iter().map(|(name, value)| format!("{name}={value} ")));
    let script = format!("export HOME=\"$PWD\" {variables}; exec {command}");
    let trial = timed(&folder, &script, MOST_SECONDS).unwrap_or_else(|why| panic!("{command}: {why}"));
    for name in (0..objects).map(name_of) {
        let saved = fs::read(folder.join(&format!("out/{name}"))).ok();
        assert!(saved == Some(object(&name)), "{command} has {name} wrong");
    }
    trial
}

fn against_s5cmd_and_rclone() -> ResultRows {
    let objects = file_count_or(OBJECTS);
    let s3 = S3::start();
    fill(&s3, objects);
    let commands = [
        "\"$0\" -r s3://bucket/data/ -d out",
        "s5cmd --log error --endpoint-url $AWS_ENDPOINT_URL cp 's3://bucket/data/*' out/",
        "rclone copy :s3:bucket/data out --config /dev/null -q --s3-provider SeaweedFS --s3-env-auth \
         --s3-endpoint $AWS_ENDPOINT_URL --transfers 64 --fast-list --use-server-modtime",
    ];
    let mut trials = commands.map(|_| Vec::new());
    for index in turns(commands.len(), ROUNDS) {
        trials[index].push(fetch(&s3, commands[index], objects));
    }

    let [haul, s5cmd, rclone] = trials.map(median);
    let result = describe_leads(haul, &[("s5cmd", s5cmd), ("rclone", rclone)]);
    let title = format!("`-r` of {} objects of 8 KiB in a bucket", haul_core::text::grouped(objects as u64));
    vec![(title.leak(), result)]
}
