//! The folders that downloads may go to, and where `dir` and `out` lead in them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use haul_core::name::{STATE_FOLDER, SafeName};
use haul_os::paths::{canonical, plain};

use crate::error::{Error, Refusal};
use crate::options::{Options, bad_value};

pub(crate) struct Folders {
    /// The folder of a download that has no `dir`.
    usual: Place,
    /// Without links, like `state`.
    allowed: Vec<PathBuf>,
    state: PathBuf,
}

/// The folder of one download.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// The folder of its job: an allowed one, or a file system that is mounted below one. It has no links.
    pub(crate) root: PathBuf,
    pub(crate) subfolder: Option<SafeName>,
    /// What clients call it.
    pub(crate) shown: String,
}

impl Place {
    /// The path for clients of a file that has `name` in the root.
    pub(crate) fn path_of(&self, name: &str) -> String {
        let subfolder = self.subfolder.as_ref().map_or(0, |subfolder| subfolder.as_str().len() + 1);
        join(&self.shown, name.get(subfolder..).unwrap_or(name))
    }
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// Makes a folder if it is missing, and returns its path without links.
pub(crate) fn create(folder: &Path) -> Result<PathBuf, Error> {
    fs::create_dir_all(folder).and_then(|()| canonical(folder)).map_err(Error::folder(folder))
}

fn device(path: &Path) -> Option<u64> {
    haul_os::file::id_at(path).ok().map(|id| id.device)
}

impl Folders {
    pub(crate) fn new(usual: &Path, others: &[PathBuf], state: PathBuf) -> Result<Self, Error> {
        let shown = std::path::absolute(usual).map_err(Error::folder(usual))?;
        let Some(shown) = shown.to_str() else {
            return Err(Error::Setting(format!("{} is not UTF-8, so no client could name it", shown.display())));
        };
        let usual = Place { root: create(usual)?, subfolder: None, shown: shown.into() };
        let mut allowed = vec![usual.root.clone()];
        for folder in others {
            allowed.push(create(folder)?);
        }
        Ok(Self { usual, allowed, state })
    }

    pub(crate) fn usual(&self) -> &Place {
        &self.usual
    }

    pub(crate) fn allowed(&self) -> &[PathBuf] {
        &self.allowed
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    /// Where a download with these options goes. This looks at the disk, so the answer can change.
    pub(crate) fn place(&self, options: &Options) -> Result<Place, Refusal> {
        let place = match options.get("dir") {
            Some(dir) => self.resolve(dir).or_else(|why| bad_value("dir", why))?,
            None => self.usual.clone(),
        };
        if let Some(out) = options.get("out") {
            let name = SafeName::from_list(out).or_else(|cause| bad_value("out", &cause.to_string()))?;
            let subfolder = place.subfolder.as_ref().map_or("", SafeName::as_str);
            let below_root = Path::new(subfolder).join(name.as_str());
            self.check_is_not_own(&place.root, &below_root).or_else(|why| bad_value("out", why))?;
        }
        Ok(place)
    }

    /// Checks `dir` and `out`, and puts `dir` as clients will see it.
    pub(crate) fn settle(&self, options: &mut Options) -> Result<(), Refusal> {
        let shown = self.place(options)?.shown;
        let dir = Some(shown.as_str()).filter(|&shown| shown != self.usual.shown);
        if dir != options.get("dir") {
            options.set("dir", dir.unwrap_or_default());
        }
        Ok(())
    }

    fn check_is_not_own(&self, root: &Path, below_root: &Path) -> Result<(), &'static str> {
        let has_records = below_root.iter().any(|part| part.eq_ignore_ascii_case(STATE_FOLDER));
        if has_records || root.join(below_root).starts_with(&self.state) {
            return Err("it is among haul's own records");
        }
        Ok(())
    }

    fn resolve(&self, dir: &str) -> Result<Place, &'static str> {
        let outside = "it is outside the folders that `haul daemon` was given with -d and --allow-dir";
        let given = Path::new(&self.usual.shown).join(dir);
        let with_real_path = |part: &Path| Some((canonical(part).ok()?, given.strip_prefix(part).ok()?));
        let (existing, missing) = given.ancestors().find_map(with_real_path).ok_or(outside)?;
        if missing.components().any(|part| !matches!(part, Component::Normal(_))) {
            return Err(outside);
        }
        let containing = self.allowed.iter().filter(|allowed| existing.starts_with(allowed));
        let allowed = containing.max_by_key(|allowed| allowed.as_os_str().len()).ok_or(outside)?;
        if !existing.is_dir() || haul_os::folder::check_is_writable(&existing).is_err() {
            return Err("it is not a folder that the daemon may write to");
        }
        let real = existing.join(missing);
        self.check_is_not_own(allowed, real.strip_prefix(allowed).map_err(|_| outside)?)?;

        // A file is finished by a rename, which cannot leave its file system.
        let is_near = |folder: &&Path| folder.starts_with(allowed) && device(folder) == device(&existing);
        let root = existing.ancestors().take_while(is_near).last().ok_or(outside)?;
        let below_root =
            real.strip_prefix(root).ok().filter(|path| path.to_str().is_some()).ok_or("it is not UTF-8")?;
        let below_root = haul_os::name_of(below_root);
        let below_root = below_root.trim_end_matches('/');
        let shown = given.to_string_lossy().into_owned();
        if below_root.is_empty() {
            return Ok(Place { root: root.into(), subfolder: None, shown });
        }
        let subfolder = SafeName::from_list(below_root).map_err(|_| "it is no usable name for a folder")?;
        let is_renamed = subfolder.as_str() != below_root;
        let shown = if is_renamed { join(&plain(root), subfolder.as_str()) } else { shown };
        Ok(Place { root: root.into(), subfolder: Some(subfolder), shown })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use haul_testkit::Folder;

    use super::*;

    fn place(home: &Folder, dir: &str, out: &str) -> Result<Place, Refusal> {
        let state = create(&home.join("out/state")).unwrap();
        let folders = Folders::new(&home.join("out"), &[home.join("other")], state).unwrap();
        let mut options = Options::default();
        options.set("dir", dir);
        options.set("out", out);
        folders.place(&options)
    }

    #[test]
    fn a_relative_dir_is_below_the_usual_folder_and_need_not_exist() {
        let home = Folder::new();
        let place = place(&home, "a/b/", "").unwrap();
        assert_eq!(place.subfolder.as_ref().unwrap().as_str(), "a/b");
        assert_eq!(Path::new(&place.path_of("a/b/c")), home.join("out/a/b/c"));
    }

    #[test]
    fn a_link_counts_as_where_it_leads() {
        let home = Folder::new();
        home.write("out/file", "");
        home.write("beside/file", "");
        symlink(home.join("beside"), home.join("out/away")).unwrap();
        symlink(home.join("other"), home.join("out/across")).unwrap();
        assert!(place(&home, "away/new", "").is_err());
        assert!(place(&home, "across/new", "").unwrap().root.ends_with("other"));
    }

    #[test]
    fn nothing_leads_out_or_into_the_records() {
        let home = Folder::new();
        home.write("out/file", "");
        for dir in ["..", "../out2", "new/../../x", "/", ".haul", "a/.HAUL/b", "state", "state/a", "file", "file/a"] {
            assert!(place(&home, dir, "").is_err(), "{dir}");
        }
        for out in ["../a", "/a", "a/../../b", "..\\a", ".haul/a", "a/.haul/b", "state/queue.sqlite", "a/"] {
            assert!(place(&home, "", out).is_err(), "{out}");
        }
    }
}
