//! Files of checksums, as `sha256sum` and its kin write them in GNU or BSD style.

use haul_core::checksum::{Algorithm, Checksum};

use crate::bytes::Bytes;
use crate::error::{Problem, Result};
use crate::text::Text;
use crate::{Error, Input, Source};

const MOST_ENTRIES: usize = 50_000_000;

/// A hash of a name. At 96 bits, two names in one file do not share one.
type Key = [u8; 12];

/// The checksums of a file, by name. An entry takes about 70 bytes.
pub struct Sums {
    /// Sorted. Each name is here whole, and by its last part if it has folders.
    index: Vec<(Key, u32)>,
    entries: Vec<(Algorithm, u32, u8)>,
    digests: Vec<u8>,
}

/// The whole name and its last part get different keys, so that `a` is never taken for `sub/a`.
fn key(name: &str, is_whole: bool) -> Key {
    let hash = blake3::Hasher::new().update(&[u8::from(is_whole)]).update(name.as_bytes()).finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}

fn plain(name: &str) -> String {
    name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// A line's checksum and name. A line with nothing but a checksum has the empty name.
fn entry(line: &str, assumed: Option<Algorithm>) -> Option<(std::result::Result<Checksum, String>, String)> {
    let (line, is_escaped) = line.strip_prefix('\\').map_or((line, false), |line| (line, true));
    let bsd = line
        .rsplit_once('=')
        .and_then(|(front, hex)| Some((front.trim_end().strip_suffix(')')?.split_once('(')?, hex.trim())));
    let is_hex = |text: &str| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (checksum, name) = match bsd.filter(|(_, hex)| is_hex(hex)) {
        Some(((algorithm, name), hex)) => {
            (Checksum::parse(&format!("{}:{hex}", algorithm.replace("SHA2-", "SHA")), None), name)
        }
        None => {
            let (hex, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            let name = name.trim_start_matches([' ', '\t']);
            let checksum = Checksum::parse(hex, assumed.filter(|_| hex.len() == 64));
            is_hex(hex.rsplit(':').next()?).then_some((checksum, name.strip_prefix('*').unwrap_or(name)))?
        }
    };
    let unescaped =
        || name.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\r", "\r")).collect::<Vec<_>>().join("\\");
    Some((checksum.map_err(|error| error.to_string()), if is_escaped { plain(&unescaped()) } else { plain(name) }))
}

impl Sums {
    /// Reads a file of checksums. Other lines, such as those of a PGP signature, are passed over.
    pub fn read(source: &Source, input: Input) -> std::result::Result<Self, Error> {
        Self::parse(source, input).map_err(|problem| problem.of(&source.label))
    }

    fn parse(source: &Source, input: Input) -> Result<Self> {
        // BLAKE3 is as long as SHA-256, so only the file's name tells them apart.
        let file = source.label.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let assumed =
            (file.starts_with("b3sum") || file.contains("blake3") || file.ends_with(".b3") || file.ends_with(".b3sum"))
                .then_some(Algorithm::Blake3);
        let mut text = Text::decode(Bytes::open(input)?, source.encoding)?;
        let mut sums = Self { index: Vec::new(), entries: Vec::new(), digests: Vec::new() };
        while let Some(line) = text.next_line()? {
            let Some((checksum, name)) = entry(line.text.trim(), assumed) else { continue };
            let checksum = checksum.map_err(|why| Problem::at(line.number, why))?;
            if name.contains('\u{fffd}') {
                return Err(Problem::at(line.number, crate::items::undecodable("name")));
            }
            if sums.entries.len() >= MOST_ENTRIES {
                return Err(Problem::new(
                    "it has more than the limit of 50 million checksums; give them as a column of the list",
                ));
            }
            let number = sums.entries.len() as u32;
            sums.index.push((key(&name, true), number));
            sums.index.extend(name.rsplit_once('/').map(|(_, last)| (key(last, false), number)));
            sums.entries.push((checksum.algorithm(), sums.digests.len() as u32, checksum.digest().len() as u8));
            sums.digests.extend(checksum.digest());
        }
        if sums.entries.is_empty() {
            return Err(Problem::new("it has no checksum; a line should be `HEX  name` or `SHA256 (name) = HEX`"));
        }
        sums.index.sort_unstable();
        Ok(sums)
    }

    /// The best checksum under a key, unless different files have that key.
    fn find(&self, key: Key) -> Option<Checksum> {
        let from = self.index.partition_point(|entry| entry.0 < key);
        let found = self.index[from..].iter().take_while(|entry| entry.0 == key).take(64).filter_map(|&(_, number)| {
            let (algorithm, at, length) = self.entries[number as usize];
            Checksum::new(algorithm, &self.digests[at as usize..][..length.into()])
        });
        let best = found.clone().min_by_key(|checksum| checksum.algorithm() as usize)?;
        found.filter(|other| other.algorithm() == best.algorithm()).all(|other| other == best).then_some(best)
    }

    /// The checksum of the file with this path: under the longest end of the path that is listed, else under the one
    /// listed name that ends in the same file name.
    pub fn of_path(&self, path: &str) -> Option<Checksum> {
        let path = plain(path);
        let mut ends = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1)).map(|at| &path[at..]);
        let last = path.rsplit('/').next().filter(|last| !last.is_empty())?;
        ends.find_map(|end| self.find(key(end, true))).or_else(|| self.find(key(last, false)))
    }

    /// The checksum under exactly this name.
    pub fn of_name(&self, name: &str) -> Option<Checksum> {
        self.find(key(&plain(name), true))
    }

    /// The checksum, if the file has just one. It then fits a download of one file, whatever that is called.
    pub fn only(&self) -> Option<Checksum> {
        self.index.first().filter(|_| self.entries.len() == 1).and_then(|entry| self.find(entry.0))
    }
}
