//! Files of checksums, as `sha256sum` and the like write them in GNU or BSD style.

use haul_core::checksum::{Algorithm, Checksum, ChecksumError};

use crate::error::{Error, ListProblem, Result, TOO_LONG, undecodable};
use crate::input::{Input, PeekedInput};
use crate::source::ListSource;
use crate::text::TextReader;

/// Keeps the offsets of digests, of up to 64 bytes each, within a `u32`. docs/lists.md gives it as a limit.
const MOST_ENTRIES: usize = 50_000_000;
/// Bounds a look-up in a file that lists one name very often.
const MOST_MATCHES: usize = 64;
/// Shorter runs of hex digits are words or numbers, and no attempt at a checksum. MD5 has twice as many.
const FEWEST_HEX_DIGITS: usize = 16;
/// The hex digits of both SHA-256 and BLAKE3.
const AMBIGUOUS_HEX_DIGITS: usize = 64;

/// A hash of a name. At 96 bits, two names in one file do not share one.
type NameHash = [u8; 12];

/// The checksums of a file, by name. An entry takes about 70 bytes.
pub struct Sums {
    /// Sorted, with the number of each name's entry. Each name is here whole, and by its last part if it has folders.
    index: Vec<(NameHash, u32)>,
    entries: Vec<StoredDigest>,
    digests: Vec<u8>,
}

/// Where a digest is in `Sums::digests`.
struct StoredDigest {
    algorithm: Algorithm,
    offset: u32,
    length: u8,
}

/// A whole name and a last part hash differently, so that `a` is never taken for `sub/a`.
#[derive(Clone, Copy)]
enum NameKind {
    LastPart,
    Whole,
}

fn name_hash(name: &str, kind: NameKind) -> NameHash {
    let hash = blake3::Hasher::new().update(&[kind as u8]).update(name.as_bytes()).finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}

/// A path with forward slashes, and without empty parts or `.`.
fn normalized(name: &str) -> String {
    name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

fn is_hex(text: &str) -> bool {
    text.len() >= FEWEST_HEX_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

struct SumLine {
    checksum: std::result::Result<Checksum, ChecksumError>,
    /// Empty if the line has nothing but a checksum.
    name: String,
}

impl SumLine {
    fn parse(line: &str, assumed: Option<Algorithm>) -> Option<Self> {
        // A backslash before the line means that the name has escapes in it.
        let unmarked = line.strip_prefix('\\').unwrap_or(line);
        let mut parsed = Self::parse_bsd(unmarked).or_else(|| Self::parse_gnu(unmarked, assumed))?;
        if line.starts_with('\\') {
            let parts = parsed.name.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\r", "\r"));
            parsed.name = parts.collect::<Vec<_>>().join("\\");
        }
        parsed.name = normalized(&parsed.name);
        Some(parsed)
    }

    /// `SHA256 (name) = HEX`.
    fn parse_bsd(line: &str) -> Option<Self> {
        let (front, hex) = line.rsplit_once('=')?;
        let (algorithm, name) = front.trim_end().strip_suffix(')')?.split_once('(')?;
        let hex = hex.trim();
        if !is_hex(hex) {
            return None;
        }
        let checksum = Checksum::parse(&format!("{}:{hex}", algorithm.replace("SHA2-", "SHA")), None);
        Some(Self { checksum, name: name.into() })
    }

    /// `HEX  name` or `HEX *name`.
    fn parse_gnu(line: &str, assumed: Option<Algorithm>) -> Option<Self> {
        let (hex, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        if !is_hex(hex.rsplit(':').next()?) {
            return None;
        }
        let name = name.trim_start_matches([' ', '\t']);
        let algorithm = if hex.len() == AMBIGUOUS_HEX_DIGITS { assumed } else { None };
        Some(Self { checksum: Checksum::parse(hex, algorithm), name: name.strip_prefix('*').unwrap_or(name).into() })
    }
}

impl Sums {
    /// Reads a file of checksums. Other lines, such as those of a PGP signature, are passed over.
    pub fn read(source: &ListSource, input: Input) -> std::result::Result<Self, Error> {
        Self::parse(source, input).map_err(|problem| problem.in_list(&source.label))
    }

    fn parse(source: &ListSource, input: Input) -> Result<Self> {
        // BLAKE3 is as long as SHA-256, so only the file's name tells them apart.
        let file = source.label.rsplit(std::path::is_separator).next().unwrap_or_default().to_ascii_lowercase();
        let assumed =
            (file.starts_with("b3sum") || file.contains("blake3") || file.ends_with(".b3") || file.ends_with(".b3sum"))
                .then_some(Algorithm::Blake3);
        let mut text = TextReader::decode(PeekedInput::open(input)?, source.encoding)?;
        let mut sums = Self { index: Vec::new(), entries: Vec::new(), digests: Vec::new() };
        while let Some(line) = text.next_line()? {
            if line.overlong.is_some() {
                return Err(ListProblem::at(line.number, TOO_LONG));
            }
            let Some(SumLine { checksum, name }) = SumLine::parse(line.text.trim(), assumed) else { continue };
            let checksum = checksum.map_err(|error| ListProblem::at(line.number, error.to_string()))?;
            if name.contains(char::REPLACEMENT_CHARACTER) {
                return Err(ListProblem::at(line.number, undecodable("name")));
            }
            if sums.entries.len() >= MOST_ENTRIES {
                return Err(ListProblem::new(
                    "it has more than the limit of 50 million checksums; give them as a column of the list",
                ));
            }
            sums.add(&name, &checksum);
        }
        if sums.entries.is_empty() {
            return Err(ListProblem::new("it has no checksum; a line should be `HEX  name` or `SHA256 (name) = HEX`"));
        }
        sums.index.sort_unstable();
        Ok(sums)
    }

    fn add(&mut self, name: &str, checksum: &Checksum) {
        let number = self.entries.len() as u32;
        self.index.push((name_hash(name, NameKind::Whole), number));
        if let Some((_, last)) = name.rsplit_once('/') {
            self.index.push((name_hash(last, NameKind::LastPart), number));
        }
        self.entries.push(StoredDigest {
            algorithm: checksum.algorithm(),
            offset: self.digests.len() as u32,
            length: checksum.digest().len() as u8,
        });
        self.digests.extend(checksum.digest());
    }

    /// The best checksum under a name, unless different files have that name.
    fn find(&self, name: NameHash) -> Option<Checksum> {
        let from = self.index.partition_point(|(hash, _)| *hash < name);
        let matches = self.index[from..].iter().take_while(|(hash, _)| *hash == name).take(MOST_MATCHES);
        let found = matches.filter_map(|&(_, number)| {
            let entry = &self.entries[number as usize];
            Checksum::new(entry.algorithm, &self.digests[entry.offset as usize..][..entry.length.into()])
        });
        // The algorithms are declared best first.
        let best = found.clone().min_by_key(|checksum| checksum.algorithm() as usize)?;
        let is_unambiguous = found.filter(|other| other.algorithm() == best.algorithm()).all(|other| other == best);
        is_unambiguous.then_some(best)
    }

    /// The checksum of the file with this path: under the longest end of the path that is listed, else under the one
    /// listed name that ends in the same file name.
    pub fn of_path(&self, path: &str) -> Option<Checksum> {
        let path = normalized(path);
        let mut ends = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1)).map(|at| &path[at..]);
        let last = path.rsplit('/').next().filter(|last| !last.is_empty())?;
        ends.find_map(|end| self.find(name_hash(end, NameKind::Whole)))
            .or_else(|| self.find(name_hash(last, NameKind::LastPart)))
    }

    /// The checksum under exactly this name.
    pub fn of_name(&self, name: &str) -> Option<Checksum> {
        self.find(name_hash(&normalized(name), NameKind::Whole))
    }

    /// The checksum, if the file has just one. It then fits a download of one file, whatever that is called.
    pub fn only(&self) -> Option<Checksum> {
        if self.entries.len() != 1 {
            return None;
        }
        let (name, _) = self.index.first()?;
        self.find(*name)
    }
}
