//! All that one simulation consists of: a machine, a web, a list, and the flags of the command.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use haul_engine::internals::Platform;
use haul_engine::{CauseKind, Downloader};

use crate::disk::{FileChange, InodeId, ROOT, join};
use crate::executor::{Process, ProcessExecutor};
use crate::file_system::{NOTHING_OUTSIDE, ProcessFileSystem};
use crate::list::{Fate, ForeignFile, Output, RowList};
use crate::machine::Machine;
use crate::random::Random;
use crate::trace::{Violation, require};
use crate::web::{Intent, RequestLimits, Visitor, Web, WebTransport};

/// The folder that the command saves into, on the volume.
pub(crate) const FOLDER: &str = "out";
/// Where haul keeps its own files in that folder.
pub(crate) const STATE_FOLDER: &str = ".haul/";
/// Long enough that no slow connection or delayed task passes for a silent host.
const TIMEOUT: Duration = Duration::from_secs(4);

/// Whether the command syncs. Without that, nothing is promised after a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    NoSync,
}

pub(crate) struct World {
    pub(crate) machine: Arc<Machine>,
    pub(crate) web: Arc<Web>,
    pub(crate) list: RowList,
    pub(crate) output: Output,
    pub(crate) durability: Durability,
    pub(crate) limits: RequestLimits,
    retries: u32,
    /// The inode of each of the list's foreign files.
    foreign_inodes: Vec<InodeId>,
}

impl World {
    pub(crate) fn new(output: Output, random: &mut Random) -> Arc<Self> {
        let machine = Machine::new(random);
        let web = Web::new(machine.clock.clone(), machine.trace.clone(), random.fork());
        let list = RowList::new(output, &web, machine.clock.time_of_day(), random);
        let skips_sync = output == Output::Folder && random.chance(10);
        let world = Self {
            foreign_inodes: write_foreign_files(&machine, &list),
            machine,
            web,
            list,
            output,
            durability: if skips_sync { Durability::NoSync } else { Durability::Synced },
            limits: RequestLimits { per_host: random.pick(&[1, 3, 8, 32, 32]), in_all: random.pick(&[4, 256, 256]) },
            retries: random.pick(&[1, 2, 5]),
        };
        world.describe();
        Arc::new(world)
    }

    fn describe(&self) {
        let Self { machine, list, output, durability, limits, retries, .. } = self;
        let rows = list.rows.len();
        machine
            .trace
            .headline(format_args!("{rows} rows into {output:?}, {durability:?}, {limits:?}, {retries} retries"));
        for (index, row) in list.rows.iter().enumerate() {
            machine.trace.detail(format_args!("row {index}: {} as {}, {:?}", row.item.url, row.name, row.fate));
            if let Fate::Saved(file) = row.fate {
                machine.trace.detail(format_args!("    {:?}", self.web.file(file).serving));
            }
        }
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.machine.mount().join(FOLDER)
    }

    /// The real engine, on one process's view of this world.
    pub(crate) fn downloader(&self, process: &Arc<Process>, intent: Intent) -> Downloader {
        let visitor = Visitor { process: process.clone(), intent, limits: self.limits };
        let platform = Platform {
            executor: Arc::new(ProcessExecutor { queue: self.machine.queue.clone(), process: process.clone() }),
            file_system: Arc::new(ProcessFileSystem { machine: self.machine.clone(), process: process.clone() }),
            transport: Arc::new(WebTransport { web: self.web.clone(), visitor }),
        };
        let builder = Downloader::builder().per_host(self.limits.per_host).jobs(self.limits.in_all);
        builder.retries(self.retries).timeout(TIMEOUT).build_on(platform).expect("the settings are valid")
    }

    /// The bytes of the file under `name` in the folder.
    pub(crate) fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.machine.storage.lock().volume.read(&join(FOLDER, name)).map(Vec::from)
    }

    /// The names of the files in the folder that haul has written, once the others are found to be as they were.
    pub(crate) fn written_names(&self) -> Result<Vec<String>, Violation> {
        let volume = &self.machine.storage.lock().volume;
        for (ForeignFile { name, content, .. }, inode) in self.list.foreign.iter().zip(&self.foreign_inodes) {
            let path = join(FOLDER, name);
            let is_untouched = volume.find(ROOT, &path) == Ok(*inode) && volume.read(&path) == Some(content);
            require!(is_untouched, "nothing that haul did not write is changed", "{name} was");
        }
        let mut names = Vec::new();
        for (path, _) in volume.files() {
            let Some(name) = path.strip_prefix(FOLDER).and_then(|name| name.strip_prefix('/')) else {
                return Err(Violation::new(NOTHING_OUTSIDE, format!("there is {path}")));
            };
            if !self.list.foreign.iter().any(|foreign| foreign.name == name) {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    /// Checks the cause with which a row has failed.
    pub(crate) fn check_failure(&self, index: usize, kind: CauseKind) -> Result<(), Violation> {
        use CauseKind::{BadReply, Broken, Changed, Checksum, Silent, Status, Unreachable};
        let row = &self.list.rows[index];
        let is_from_web = match kind {
            Status(_) | Unreachable | Broken | Silent | BadReply | Changed => true,
            Checksum => matches!(row.fate, Fate::Saved(file) if self.web.file(file).was_sent_wrong),
            _ => false,
        };
        require!(
            row.fate == Fate::Fails(kind) || is_from_web && self.web.has_faults(),
            "a row fails only for a fault of its own or of its host",
            "row {index}, {:?}, failed as `{}`",
            row.fate,
            kind.code()
        );
        Ok(())
    }
}

fn write_foreign_files(machine: &Machine, list: &RowList) -> Vec<InodeId> {
    let volume = &mut machine.storage.lock().volume;
    let write = |foreign: &ForeignFile| {
        let path = &join(FOLDER, &foreign.name);
        volume.create_dirs_durably(path.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        let inode = volume.create_file(volume.entry(ROOT, path)?)?;
        volume.file(inode)?.change(FileChange::Write { offset: 0, bytes: foreign.content.clone() });
        volume.file(inode)?.change(FileChange::modified(foreign.modified));
        volume.sync_all();
        rustix::io::Result::Ok(inode)
    };
    list.foreign.iter().map(write).collect::<Result<_, _>>().expect("foreign files have names of their own")
}
