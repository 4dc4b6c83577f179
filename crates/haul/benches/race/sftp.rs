//! One big file over SFTP, against OpenSSH's `sftp`.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, SystemTime};

use haul_testkit::{Folder, MIB, Sshd, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, Workload, describe_leads, median, ram_disk, run_script, turns};

pub(crate) const ALL: &[ScaleCase] = &[("sftp", against_openssh)];

/// `HAUL_BENCH_MIB` gives another size, for a quick try.
const SIZE_IN_MIB: usize = 1024;
const TRIALS: usize = 5;
/// A file that has only just been written has no version that can be proved, and so is not split.
const AGE: Duration = Duration::from_secs(86_400);

fn against_openssh() -> ResultRows {
    let size = std::env::var("HAUL_BENCH_MIB").map_or(SIZE_IN_MIB, |size| size.parse().unwrap());
    let block = content("sftp", MIB);
    let sshd = Sshd::serving(Folder::inside(&ram_disk()), |_| String::new());
    let mut file = File::create(sshd.files.join("0")).unwrap();
    (0..size).for_each(|_| file.write_all(&block).unwrap());
    file.set_modified(SystemTime::now() - AGE).unwrap();
    sshd.trust(&sshd.state);

    let (key, hosts) = (sshd.state.join("user"), sshd.state.join(".ssh/known_hosts"));
    let sftp = |flags: &str| {
        let login = format!("-F /dev/null -i {key:?} -o UserKnownHostsFile={hosts:?} -o UpdateHostKeys=no");
        format!("exec sftp -q {login} {flags} -P {} {}@127.0.0.1:0 out/0", sshd.port(), sshd.user)
    };
    let scripts = [
        format!("exec \"$0\" '{}' -d out --ssh-key {key:?} --known-hosts {hosts:?}", sshd.url("0")),
        sftp(""),
        sftp("-c aes128-gcm@openssh.com"),
    ];
    let work = Workload {
        site: sshd.url(""),
        count: 1,
        file: (block.into(), size),
        sha256: None,
        cacert: None,
        parallel: 1,
        is_on_disk: false,
        servers: Vec::new(),
    };
    let mut trials: [Vec<Trial>; 3] = Default::default();
    for index in turns(scripts.len(), TRIALS) {
        let script = &scripts[index];
        trials[index].push(run_script("", script, &work).unwrap_or_else(|why| panic!("{script}: {why}")));
    }

    let [haul, usual, tuned] = trials.map(median);
    let result = describe_leads(haul, &[("`sftp`", usual), ("`sftp` with haul's cipher", tuned)]);
    vec![(format!("{} over SFTP", haul_core::text::size((size * MIB) as u64)).leak(), result)]
}
