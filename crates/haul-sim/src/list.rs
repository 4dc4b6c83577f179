//! The list that a simulation downloads, and what must become of each of its rows.

use std::time::SystemTime;

use bytes::Bytes;
use haul_engine::{CauseKind, Checksum, Item, Place};

use crate::random::Random;
use crate::web::{EntityTag, FileId, SizeClass, Web, WebFile, noise, url};

pub(crate) const LIST_NAME: &str = "list.csv";
/// No version of any file is this long, so haul cannot take a foreign file for one by its length.
const FOREIGN_LENGTH: usize = 7;
/// Files that want one name often have this length, so that neither size nor date tells them apart.
const LOOKALIKE_LENGTH: usize = 1000;
/// haul's suffixes, as in `data-3fa9c1d2.csv`, have at least this many hex digits.
const SUFFIX_DIGITS: usize = 8;

/// How a row must end once nothing goes wrong any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Saved(FileId),
    /// It is the same as the row with this index.
    Repeats(usize),
    Fails(CauseKind),
}

#[derive(Debug)]
pub(crate) struct ListRow {
    pub(crate) item: Item,
    pub(crate) fate: Fate,
    /// The name that the list, the server or the URL gives it.
    pub(crate) name: String,
    /// Whether another row wants that name too.
    pub(crate) may_get_suffix: bool,
}

/// What the files are saved in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Folder,
    Shards,
}

/// A file that is in the folder before the first run.
pub(crate) struct ForeignFile {
    pub(crate) name: String,
    pub(crate) content: Bytes,
    pub(crate) modified: SystemTime,
}

pub(crate) struct RowList {
    pub(crate) rows: Vec<ListRow>,
    pub(crate) foreign: Vec<ForeignFile>,
}

struct ListMaker<'a> {
    list: RowList,
    output: Output,
    web: &'a Web,
    now: SystemTime,
    random: &'a mut Random,
    /// How many unnamed rows in a hundred share a name.
    clash_percent: u32,
    server_named_percent: u32,
}

impl RowList {
    /// Makes up a list, and puts its files on the web.
    pub(crate) fn new(output: Output, web: &Web, now: SystemTime, random: &mut Random) -> Self {
        // More than 16 files in a batch are synced in another way than fewer.
        let length = if random.chance(16) { random.within(25..50) } else { random.within(1..10) };
        let large_files = random.pick(&[0, 0, 0, 1, 1, 2]);
        let list = Self { rows: Vec::new(), foreign: Vec::new() };
        let clash_percent = random.pick(&[0, 40, 100]);
        let server_named_percent = if output == Output::Folder { random.pick(&[0, 20, 20, 80]) } else { 0 };
        let mut maker = ListMaker { list, output, web, now, random, clash_percent, server_named_percent };
        if maker.random.chance(70) {
            maker.add_unrelated_file("notes.txt");
        }
        for index in 0..length {
            let size = match index {
                _ if index < large_files => SizeClass::Large,
                _ if maker.random.chance(4) => SizeClass::Empty,
                _ => SizeClass::Small,
            };
            let mut row = maker.row(index, size);
            row.item.place = Some(Place::new(LIST_NAME, index as u64 + 1));
            maker.list.rows.push(row);
        }
        maker.list
    }

    pub(crate) fn items(&self) -> Vec<Item> {
        self.rows.iter().map(|row| row.item.clone()).collect()
    }

    /// The index and the file of each row that must be saved.
    pub(crate) fn to_save(&self) -> impl Iterator<Item = (usize, FileId)> {
        self.rows.iter().enumerate().filter_map(|(index, row)| match row.fate {
            Fate::Saved(file) => Some((index, file)),
            Fate::Repeats(_) | Fate::Fails(_) => None,
        })
    }

    pub(crate) fn find_to_save(&self, url: &str) -> Option<(usize, FileId)> {
        self.to_save().find(|(index, _)| self.rows[*index].item.url == url)
    }

    pub(crate) fn is_foreign(&self, name: &str) -> bool {
        self.foreign.iter().any(|foreign| foreign.name == name)
    }

    pub(crate) fn meant_to_fail(&self) -> usize {
        self.rows.iter().filter(|row| matches!(row.fate, Fate::Fails(_))).count()
    }
}

impl ListRow {
    pub(crate) fn may_be_called(&self, name: &str) -> bool {
        let (stem, extension) = self.name.rsplit_once('.').unwrap_or((&self.name, ""));
        let suffix = || name.strip_prefix(stem)?.strip_prefix('-')?.strip_suffix(extension)?.strip_suffix('.');
        let is_suffix = |digits: &str| digits.len() >= SUFFIX_DIGITS && digits.chars().all(|c| c.is_ascii_hexdigit());
        name == self.name || self.may_get_suffix && suffix().is_some_and(is_suffix)
    }

    fn new(item: Item, fate: Fate, name: impl Into<String>) -> Self {
        Self { item, fate, name: name.into(), may_get_suffix: false }
    }
}

fn checksum_of(bytes: &[u8], random: &mut Random) -> Checksum {
    let text = if random.chance(50) {
        format!("blake3:{}", blake3::hash(bytes))
    } else {
        format!("crc32:{:08x}", crc32fast::hash(bytes))
    };
    text.parse().expect("haul knows both algorithms")
}

impl ListMaker<'_> {
    fn row(&mut self, index: usize, size: SizeClass) -> ListRow {
        let file = WebFile::new(size, self.web.host_count(), self.now, self.random);
        if self.random.chance(self.server_named_percent) {
            return self.row_named_by_server(index, file);
        }
        let earlier = Vec::from_iter(self.list.to_save().map(|(index, _)| index));
        match self.random.within(0..100) {
            0..8 if !earlier.is_empty() => {
                let index = self.random.pick(&earlier);
                let row = &self.list.rows[index];
                ListRow::new(row.item.clone(), Fate::Repeats(index), &row.name)
            }
            8..20 if size != SizeClass::Large => self.failing_row(index, file),
            20..40 => self.row_named_by_url(index, file),
            40..44 if self.output == Output::Folder => self.row_with_copy(index, file),
            _ => self.named_row(index, file),
        }
    }

    fn add_unrelated_file(&mut self, name: &str) {
        let content = noise(FOREIGN_LENGTH, self.random);
        self.list.foreign.push(ForeignFile { name: name.into(), content, modified: self.now });
    }

    /// A row whose file the user has fetched already, with another program.
    fn row_with_copy(&mut self, index: usize, mut file: WebFile) -> ListRow {
        // An update accepts such a file only if its date, and from then on a validator, shows it to be the server's.
        file.serving.etag = EntityTag::Strong;
        file.may_change = false;
        let name = format!("copy{index}.bin");
        let version = file.current().clone();
        self.list.foreign.push(ForeignFile { name: name.clone(), content: version.bytes, modified: version.modified });
        let host = file.host;
        file.has_checksum = false;
        let id = self.web.publish(file);
        let mut item = Item::new(url(host, id, "get")).named(&name);
        if self.random.chance(30) {
            item.checksum = Some(checksum_of(&self.web.file(id).current().bytes, self.random));
        }
        ListRow::new(item, Fate::Saved(id), name)
    }

    /// A row without a name for `file`, whose URL ends in `path`.
    fn publish(&mut self, mut file: WebFile, path: &str) -> ListRow {
        let hosts = self.web.host_count();
        let host = file.host;
        let has_mirror = hosts > 1 && !file.serving.is_missing && self.random.chance(15);
        file.serving.is_missing |= has_mirror && self.random.chance(30);
        let checksum = if file.has_checksum { Some(checksum_of(&file.current().bytes, self.random)) } else { None };
        let id = self.web.publish(file);
        let mut item = Item::new(url(host, id, path));
        item.checksum = checksum;
        if has_mirror {
            item.mirrors.push(url((host + 1) % hosts, id, path));
        }
        ListRow::new(item, Fate::Saved(id), path)
    }

    fn named_row(&mut self, index: usize, file: WebFile) -> ListRow {
        let own_folder = format!("folder{index}/");
        let name = format!("{}file{index}.bin", self.random.pick(&["", "", "a/", "a/b/", &own_folder]));
        let row = self.publish(file, "get");
        ListRow::new(row.item.named(&name), row.fate, name)
    }

    fn row_named_by_url(&mut self, index: usize, file: WebFile) -> ListRow {
        if !self.random.chance(self.clash_percent) {
            return self.publish(file, &format!("page{index}.xml"));
        }
        let name = self.random.pick(&["data.csv", "data.csv", "DATA.csv"]);
        ListRow { may_get_suffix: true, ..self.publish(file, name) }
    }

    fn row_named_by_server(&mut self, index: usize, mut file: WebFile) -> ListRow {
        let may_get_suffix = self.random.chance(self.clash_percent);
        let name = if may_get_suffix { "report.txt".into() } else { format!("paper{index}.txt") };
        file.serving.suggested_name = Some(name.clone());
        if may_get_suffix && file.size == SizeClass::Small && self.random.chance(70) {
            file.versions[0].bytes = noise(LOOKALIKE_LENGTH, self.random);
        }
        ListRow { name, may_get_suffix, ..self.publish(file, "download") }
    }

    fn failing_row(&mut self, index: usize, mut file: WebFile) -> ListRow {
        let is_named = |row: &&ListRow| row.item.name.is_some() && matches!(row.fate, Fate::Saved(_));
        let taken_name = self.list.rows.iter().find(is_named).map(|row| row.name.clone());
        let choice = self.random.within(0..7);
        file.serving.is_missing = choice == 0;
        file.has_checksum = false;
        let mut row = self.named_row(index, file);
        let kind = match (choice, taken_name) {
            (0, _) => CauseKind::Status(404),
            (1, _) => {
                row.item.checksum = Some(checksum_of(b"another file", self.random));
                CauseKind::Checksum
            }
            (2, _) => {
                row.item.name = Some("../outside.bin".into());
                CauseKind::BadName
            }
            (3, Some(name)) => {
                row.item.name = Some(name);
                CauseKind::BadName
            }
            (4 | 5, _) if self.output == Output::Folder => {
                self.add_unrelated_file(&row.name);
                CauseKind::Exists
            }
            _ => {
                row.item = Item::new(format!("no URL {index}"));
                CauseKind::BadRow
            }
        };
        ListRow { fate: Fate::Fails(kind), ..row }
    }
}
