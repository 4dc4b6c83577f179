//! The engine's disk calls, as one process makes them on the simulated machine.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;
use std::{fmt, io};

use bytes::Bytes;
use haul_core::name::STATE_FOLDER;
use haul_engine::internals::{Disk, DiskFile, FileId, FileSystem, IfTaken, Metadata, OpenMode};
use haul_engine::sink::{ReadAt, Stamp};
use rustix::io::Errno;

use crate::disk::{FileChange, InodeId, ROOT, join};
use crate::executor::Process;
use crate::fault::{DiskCall, Moment};
use crate::machine::{Machine, Storage};
use crate::trace::{Situation, Violation};

pub(crate) const NOTHING_OUTSIDE: &str = "nothing is written outside the folder";

/// One process's access to the machine's storage.
#[derive(Clone)]
pub(crate) struct ProcessFileSystem {
    pub(crate) machine: Arc<Machine>,
    pub(crate) process: Arc<Process>,
}

/// Like a descriptor, it stays with its folder even if that is removed and another gets the name.
struct OpenFolder {
    system: ProcessFileSystem,
    inode: InodeId,
    path: String,
}

struct OpenFile {
    system: ProcessFileSystem,
    inode: InodeId,
    /// The name that it was opened under.
    name: String,
    mode: OpenMode,
    has_lock: AtomicBool,
}

fn stamp(storage: &mut Storage, inode: InodeId) -> Result<Stamp, Errno> {
    let file = &storage.volume.file(inode)?.current;
    Ok(Stamp::new(file.bytes.len() as u64, file.modified))
}

impl ProcessFileSystem {
    /// Makes one call. A fault may strike before or after it, and a dead process's call has no effect.
    fn call<T>(
        &self,
        kind: DiskCall,
        what: fmt::Arguments<'_>,
        effect: impl FnOnce(&mut Storage, Room) -> Result<T, Errno>,
    ) -> io::Result<T> {
        let Self { machine, process } = self;
        machine.pass(process, Moment::Before(kind));
        if !process.is_alive() {
            return Err(Errno::IO.into());
        }
        let room = if machine.is_disk_full() { Err(Errno::NOSPC) } else { Ok(()) };
        let result = effect(&mut machine.storage.lock(), room);
        match &result {
            _ if kind == DiskCall::Read => {}
            Ok(_) => machine.trace.detail(format_args!("{process}: {what}")),
            Err(error) => machine.trace.detail(format_args!("{process}: {what}: {}", error.kind())),
        }
        machine.pass(process, Moment::After(kind));
        Ok(result?)
    }

    fn read<T>(&self, effect: impl FnOnce(&mut Storage) -> Result<T, Errno>) -> io::Result<T> {
        self.call(DiskCall::Read, format_args!("read"), |storage, _| effect(storage))
    }

    fn refuse_outside(&self, path: impl fmt::Display) -> io::Error {
        self.machine.trace.check(Err(Violation::new(NOTHING_OUTSIDE, format!("{} used {path}", self.process))));
        Errno::ACCESS.into()
    }

    fn on_volume<'a>(&self, path: &'a Path) -> io::Result<&'a str> {
        let inside = path.strip_prefix(self.machine.mount()).ok().and_then(Path::to_str);
        inside.ok_or_else(|| self.refuse_outside(path.display()))
    }

    fn now(&self) -> FileChange {
        FileChange::modified(self.machine.clock.time_of_day())
    }
}

/// An error while the disk is full.
type Room = Result<(), Errno>;

impl FileSystem for ProcessFileSystem {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        if path == self.machine.ledger_path() {
            return Ok(());
        }
        let path = self.on_volume(path)?;
        self.call(DiskCall::Create, format_args!("create the folder {path}"), |storage, room| {
            if storage.volume.find(ROOT, path).is_err() {
                room?;
            }
            storage.volume.create_dirs_durably(path).map(drop)
        })
    }

    fn open_folder(&self, path: &Path) -> io::Result<Arc<dyn Disk>> {
        let path = self.on_volume(path)?;
        let inode = self.read(|storage| storage.volume.find(ROOT, path))?;
        Ok(Arc::new(OpenFolder { system: self.clone(), inode, path: path.into() }))
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        self.call(DiskCall::Sync, format_args!("sync {}", self.on_volume(path)?), |storage, _| {
            if !path.exists() {
                return Err(Errno::NOENT);
            }
            storage.ledger.sync_file(path);
            Ok(())
        })
    }
}

impl OpenFolder {
    /// The volume has no links and no `..`, so a name that would leave the folder is caught here.
    fn check_inside(&self, name: &str) -> io::Result<()> {
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(self.system.refuse_outside(name));
        }
        Ok(())
    }

    fn create_file(&self, name: &str) -> io::Result<InodeId> {
        self.system.call(DiskCall::Create, format_args!("create {name}"), |storage, room| {
            let entry = storage.volume.entry(self.inode, name)?;
            let inode = match storage.volume.get(&entry) {
                Ok(inode) => inode,
                Err(_) => room.and_then(|()| storage.volume.create_file(entry))?,
            };
            let file = storage.volume.file(inode)?;
            if !file.current.bytes.is_empty() {
                file.change(FileChange::Resize(0));
            }
            file.change(self.system.now());
            Ok(inode)
        })
    }
}

impl Disk for OpenFolder {
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        self.system.read(|storage| {
            let inode = storage.volume.find(self.inode, name)?;
            Ok(stamp(storage, inode).map_or(Metadata::Dir, Metadata::File))
        })
    }

    fn file_id(&self, name: &str) -> io::Result<FileId> {
        self.system.read(|storage| Ok(FileId { device: 0, inode: storage.volume.find(self.inode, name)? as u64 }))
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        self.check_inside(name)?;
        let inode = match mode {
            OpenMode::Create => self.create_file(name)?,
            OpenMode::Read | OpenMode::Write => self.system.read(|storage| storage.volume.find(self.inode, name))?,
        };
        Ok(Box::new(OpenFile { system: self.system.clone(), inode, name: name.into(), mode, has_lock: false.into() }))
    }

    fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        self.check_inside(from)?;
        self.check_inside(to)?;
        let kind = if from.starts_with(STATE_FOLDER) { DiskCall::Rename } else { DiskCall::Move };
        if kind == DiskCall::Move {
            self.system.machine.trace.reach(Situation::Move);
        }
        self.system.call(kind, format_args!("rename {from} to {to}"), |storage, room| {
            let source = storage.volume.entry(self.inode, from)?;
            let target = storage.volume.entry(self.inode, to)?;
            storage.volume.get(&source)?;
            let is_taken = storage.volume.get(&target).is_ok();
            if is_taken && if_taken == IfTaken::Keep {
                return Err(Errno::EXIST);
            }
            // A new name may need another block of its folder.
            if !is_taken && storage.random.chance(30) {
                room?;
            }
            storage.volume.rename(source, target)?;
            storage.vacated.insert(join(&self.path, from));
            Ok(())
        })
    }

    fn remove_file(&self, name: &str) -> io::Result<()> {
        self.check_inside(name)?;
        let kind = if name.contains(".journal") {
            DiskCall::RemoveJournal
        } else if name.starts_with(STATE_FOLDER) {
            DiskCall::Remove
        } else {
            DiskCall::Prune
        };
        self.system.call(kind, format_args!("remove {name}"), |storage, _| {
            storage.volume.remove_file(storage.volume.entry(self.inode, name)?)?;
            storage.vacated.insert(join(&self.path, name));
            Ok(())
        })
    }

    fn create_dir(&self, name: &str) -> io::Result<()> {
        self.check_inside(name)?;
        self.system.call(DiskCall::Create, format_args!("create the folder {name}"), |storage, room| {
            let entry = storage.volume.entry(self.inode, name)?;
            if storage.volume.get(&entry).is_err() {
                room?;
            }
            storage.volume.create_dir(entry).map(drop)
        })
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        self.check_inside(name)?;
        self.system.call(DiskCall::Remove, format_args!("remove the folder {name}"), |storage, _| {
            storage.volume.remove_dir(storage.volume.entry(self.inode, name)?)
        })
    }

    fn list(&self, name: &str) -> io::Result<Box<dyn Iterator<Item = io::Result<String>> + '_>> {
        let names = self.system.read(|storage| {
            let mut names =
                Vec::from_iter(storage.volume.entries(storage.volume.find(self.inode, name)?)?.keys().cloned());
            storage.random.shuffle(&mut names);
            Ok(names)
        })?;
        Ok(Box::new(names.into_iter().map(Ok)))
    }

    fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        self.metadata(name).map(|_| Some(name.into()))
    }

    fn sync_dir(&self, name: &str) -> io::Result<()> {
        self.system.call(DiskCall::Sync, format_args!("sync the folder {}", join(&self.path, name)), |storage, _| {
            storage.volume.sync_dir(storage.volume.find(self.inode, name)?)
        })
    }

    fn sync_all(&self) -> io::Result<()> {
        if !self.system.machine.has_sync_all {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.system.machine.trace.reach(Situation::LargeBatch);
        self.system.call(DiskCall::Sync, format_args!("sync the file system"), |storage, _| {
            storage.volume.sync_all();
            Ok(())
        })
    }

    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        self.system.read(|storage| {
            let inode = storage.volume.find(self.inode, name)?;
            storage.volume.file(inode)?.current.attributes.get(key).cloned().ok_or(Errno::NODATA)
        })
    }

    fn is_in_memory(&self) -> bool {
        false
    }

    fn capacity(&self) -> u64 {
        0
    }
}

impl ReadAt for OpenFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let is_filled = self.system.read(|storage| {
            let bytes = &storage.volume.file(self.inode)?.current.bytes;
            let wanted = bytes.get(offset as usize..offset as usize + buffer.len());
            Ok(wanted.map(|wanted| buffer.copy_from_slice(wanted)).is_some())
        })?;
        if is_filled || buffer.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.stamp()?.size)
    }
}

impl OpenFile {
    fn check_writable(&self) -> io::Result<()> {
        if self.mode == OpenMode::Read { Err(Errno::BADF.into()) } else { Ok(()) }
    }
}

impl DiskFile for OpenFile {
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.check_writable()?;
        if bytes.is_empty() {
            return Ok(());
        }
        let what = format_args!("write {} bytes at {offset} of {}", bytes.len(), self.name);
        self.system.call(DiskCall::Write, what, |storage, room| {
            // Even allocated bytes can meet a full disk, if the file system copies on write.
            let fitting = if room.is_ok() { bytes.len() } else { storage.random.within(0..bytes.len()) };
            let file = storage.volume.file(self.inode)?;
            file.change(FileChange::Write {
                offset: offset as usize,
                bytes: Bytes::copy_from_slice(&bytes[..fitting]),
            });
            file.change(self.system.now());
            room
        })
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.check_writable()?;
        self.system.call(DiskCall::Write, format_args!("allocate {length} bytes for {}", self.name), |storage, room| {
            let file = storage.volume.file(self.inode)?;
            if length as usize > file.current.bytes.len() {
                room?;
                file.change(FileChange::Resize(length as usize));
            }
            Ok(())
        })
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.system.read(|storage| stamp(storage, self.inode))
    }

    fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.system.call(DiskCall::Write, format_args!("set the time of {}", self.name), |storage, _| {
            storage.volume.file(self.inode)?.change(FileChange::modified(time));
            Ok(())
        })
    }

    fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()> {
        if !self.system.machine.has_attributes {
            return Err(Errno::NOTSUP.into());
        }
        self.system.call(DiskCall::Write, format_args!("set {key} of {}", self.name), |storage, room| {
            room?;
            storage.volume.file(self.inode)?.change(FileChange::Attribute { key: key.into(), value: value.into() });
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.system.call(DiskCall::Sync, format_args!("sync {}", self.name), |storage, _| {
            storage.volume.file(self.inode)?.sync();
            Ok(())
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.system.read(|storage| {
            if !storage.locks.get(&self.inode).is_some_and(|owner| owner.is_alive()) {
                storage.locks.insert(self.inode, self.system.process.clone());
                self.has_lock.store(true, Relaxed);
            }
            Ok(self.has_lock.load(Relaxed))
        })
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        // A dead process's lock has lapsed already, and may be another's by now.
        if self.has_lock.load(Relaxed) && self.system.process.is_alive() {
            self.system.machine.storage.lock().locks.remove(&self.inode);
        }
    }
}
