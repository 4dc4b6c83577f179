//! Where files and their records go: a folder, or a prefix in a bucket.

pub(crate) mod bucket;
mod folder;
mod upload;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use bucket::Bucket;
pub(crate) use upload::Upload;

use crate::{Error, Result};

/// A place for files. Names have `/` between their parts, and a file is either whole or not there.
#[derive(Clone)]
pub struct Output(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Folder(PathBuf),
    Bucket(Bucket),
}

/// A file that appears when it is committed, and leaves nothing if it is dropped.
pub(crate) trait Draft: Write + Send {
    /// Returns false if a file is there that `replaces` does not allow to go.
    fn commit(self: Box<Self>, replaces: bool) -> Result<bool>;
}

impl Output {
    /// Opens a folder or `s3://bucket/prefix`, with the process's `AWS_*` variables. A bucket is checked at once.
    pub fn open(to: &str) -> Result<Self> {
        // At the start of a command, a store that does not answer is most likely at another address.
        Self::reach(to).map_err(|error| if let Error::Service(why) = error { Error::Setting(why) } else { error })
    }

    /// The same, but a store that does not answer may come back.
    pub(crate) fn reach(to: &str) -> Result<Self> {
        match to.split_once("://") {
            Some((scheme, place)) if scheme.eq_ignore_ascii_case("s3") => {
                Ok(Self(Kind::Bucket(Bucket::open(place, &haul_aws::process_variable)?)))
            }
            Some(("file", path)) => Self::folder(Path::new(path)),
            None if Self::is_path(to) => Self::folder(Path::new(to)),
            _ => Err(Error::Setting("write the output as a folder, or as s3://BUCKET/PREFIX".into())),
        }
    }

    /// Whether `to` is a plain path, and not a URL or a mistyped one.
    pub fn is_path(to: &str) -> bool {
        !to.contains("://") && !to.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("s3:"))
    }

    /// A folder, which is made when something is written to it.
    pub fn folder(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::Setting(format!("the output folder: {error}")))?;
        Ok(Self(Kind::Folder(path)))
    }

    /// The folder, if it is one.
    pub fn as_folder(&self) -> Option<&Path> {
        if let Kind::Folder(path) = &self.0 { Some(path) } else { None }
    }

    /// A place inside this one.
    pub fn inner(&self, name: &str) -> Self {
        Self(match &self.0 {
            Kind::Folder(path) => Kind::Folder(path.join(name)),
            Kind::Bucket(bucket) => Kind::Bucket(bucket.inner(name)),
        })
    }

    /// A file's size and bytes, if it is there.
    pub fn read(&self, name: &str) -> Result<Option<(u64, Box<dyn Read + Send>)>> {
        match &self.0 {
            Kind::Folder(path) => folder::read(&path.join(name)),
            Kind::Bucket(bucket) => bucket.read(name),
        }
    }

    pub(crate) fn read_all(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, mut file)) = self.read(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(Error::unwrapped)?;
        Ok(Some(bytes))
    }

    /// Writes a small file. Returns false if one is there that `replaces` does not allow to go.
    pub(crate) fn write(&self, name: &str, bytes: Vec<u8>, replaces: bool) -> Result<bool> {
        match &self.0 {
            Kind::Folder(path) => folder::write(path, name, &bytes, replaces),
            Kind::Bucket(bucket) => haul_aws::RUNTIME.block_on(bucket.put(name, bytes, None, replaces)),
        }
    }

    /// Starts a file of any size.
    pub(crate) fn draft(&self, name: &str, owner: &str) -> Result<Box<dyn Draft>> {
        Ok(match &self.0 {
            Kind::Folder(path) => Box::new(folder::Temporary::new(path, name, owner)?),
            Kind::Bucket(bucket) => Box::new(Upload::new(bucket.clone(), name, None)),
        })
    }

    /// Calls `each` with the name of every file under `folder`, relative to that.
    pub(crate) fn list(&self, folder: &str, each: &mut dyn FnMut(&str)) -> Result<()> {
        match &self.0 {
            Kind::Folder(path) => folder::list(&path.join(folder), each),
            Kind::Bucket(bucket) => bucket.list(folder, each),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        match &self.0 {
            Kind::Folder(path) => folder::remove(&path.join(name), |path| std::fs::remove_file(path)),
            Kind::Bucket(bucket) => bucket.remove(name),
        }
    }

    /// Removes everything under `folder`.
    pub fn remove_all(&self, folder: &str) -> Result<()> {
        match &self.0 {
            Kind::Folder(path) => folder::remove(&path.join(folder), |path| std::fs::remove_dir_all(path)),
            Kind::Bucket(bucket) => bucket.remove_all(folder),
        }
    }

    /// Removes the unfinished files that dead workers have left for `owner`. A bucket's life-cycle rule does that there.
    pub fn sweep(&self, owner: &str) {
        self.as_folder().into_iter().for_each(|path| folder::sweep(path, owner));
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Kind::Folder(path) => path.display().fmt(f),
            Kind::Bucket(bucket) => bucket.fmt(f),
        }
    }
}
