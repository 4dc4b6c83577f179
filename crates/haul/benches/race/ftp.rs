//! Many small files from an FTP server that is far away, against lftp, aria2 and wget. wget2 has no FTP.

use std::time::Duration;

use bytes::Bytes;
use haul_core::text::grouped;
use haul_testkit::{Folder, FtpRelay, FtpServer, FtpTls, KIB, content};

use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Workload, describe_leads, file_count_or, median, ram_disk, run_script, turns};

pub(crate) const ALL: &[ScaleCase] = &[("ftp", against_lftp_aria2_and_wget)];

const FILES: usize = 2000;
const ROUND_TRIP: Duration = Duration::from_millis(50);
/// As many as haul opens to one host at the most. The peers are told so, and haul has to find out.
const CONNECTIONS: u32 = 32;
const TRIALS: usize = 3;

fn against_lftp_aria2_and_wget() -> ResultRows {
    let count = file_count_or(FILES);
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
    for index in turns(tools.len(), TRIALS) {
        let (name, script) = &tools[index];
        trials[index].push(run_script(&list, script, &work).unwrap_or_else(|why| panic!("{name}: {why}")));
    }

    let [haul, lftp, aria2, wget] = trials.map(median);
    let result = describe_leads(haul, &[("lftp", lftp), ("aria2", aria2), ("wget", wget)]);
    vec![(format!("{} files of 8 KiB over FTP, 50 ms away", grouped(count as u64)).leak(), result)]
}
