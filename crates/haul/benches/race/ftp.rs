//! Many small files from an FTP server that is far away, against lftp, aria2 and wget. wget2 has no FTP.

use std::time::Duration;

use bytes::Bytes;
use haul_core::text::grouped;
use haul_testkit::{Folder, FtpRelay, FtpServer, FtpTls, KIB, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, Workload, median, ram_disk, run_script};

pub(crate) const ALL: &[ScaleCase] = &[("ftp", against_lftp_aria2_and_wget)];

/// `HAUL_BENCH_FILES` gives another number, for a quick try.
const FILES: usize = 2000;
const ROUND_TRIP: Duration = Duration::from_millis(50);
/// As many as haul opens to one host at the most. The peers are told so, and haul has to find out.
const CONNECTIONS: u32 = 32;
const TRIALS: usize = 3;

fn against_lftp_aria2_and_wget() -> ResultRows {
    let count = std::env::var("HAUL_BENCH_FILES").map_or(FILES, |files| files.parse().unwrap());
    let file = Bytes::from(content("ftp", 8 * KIB));
    let root = Folder::inside(&ram_disk());
    (0..count).for_each(|number| root.write(&format!("pub/{number}"), &file));
    let server = FtpServer::vsftpd(root.path(), FtpTls::None, "");
    let relay = FtpRelay::start(server.port(), ROUND_TRIP);
    let site = relay.url("/pub");
    let list = String::from_iter((0..count).map(|number| format!("{site}/{number}\n")));

    let per_wget = count.div_ceil(CONNECTIONS as usize);
    // lftp is fastest when it mirrors the folder, which gives it all sizes and dates at once, and pipelines commands.
    let mirror = format!("set ftp:sync-mode off; open {site}; mirror --parallel={CONNECTIONS} . out");
    let tools = [
        ("haul", "exec \"$0\" -i list -d out".to_owned()),
        ("lftp", format!("exec lftp --norc -c '{mirror}'")),
        ("aria2", format!("exec aria2c --no-conf --quiet --file-allocation=none -j {CONNECTIONS} -i list -d out")),
        ("wget", format!("exec xargs -a list -n {per_wget} -P {CONNECTIONS} wget --no-config -q -P out")),
    ];
    let work = Workload {
        site,
        count,
        file: (file, 1),
        sha256: None,
        cacert: None,
        parallel: CONNECTIONS,
        is_on_disk: false,
        servers: Vec::new(),
    };
    let mut trials = tools.each_ref().map(|_| Vec::new());
    for round in 0..TRIALS {
        for index in (0..tools.len()).map(|turn| (turn + round) % tools.len()) {
            let (name, script) = &tools[index];
            trials[index].push(run_script(&list, script, &work).unwrap_or_else(|why| panic!("{name}: {why}")));
        }
    }

    let [Trial { seconds, cpu, peak_mib }, peers @ ..] = trials.map(median);
    let mut result = format!("{seconds:.2} s, {cpu:.1} CPU s, {peak_mib:.0} MiB");
    for ((name, _), peer) in tools[1..].iter().zip(peers) {
        result += &format!("; **{:.2}x** {name}, which takes {:.2} s", peer.seconds / seconds, peer.seconds);
    }
    vec![(format!("{} files of 8 KiB over FTP, 50 ms away", grouped(count as u64)).leak(), result)]
}
