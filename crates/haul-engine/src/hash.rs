//! Computes checksums.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_lc_rs::digest;
use crc_fast::CrcAlgorithm;
use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::{Algorithm, Checksum};
use md5::Digest as _;

use crate::platform::disk::ReadAt;

/// Small enough to stay in the processor's cache between being read and being hashed.
const BLOCK: u64 = 256 << 10;
/// A message shows this many hex digits of a checksum, or as many as it takes to show a difference. A CRC-32 has eight.
const SHOWN_DIGITS: usize = 8;

/// Takes one checksum of bytes that come in pieces.
pub struct Hasher {
    algorithm: Algorithm,
    state: HashState,
}

enum HashState {
    /// aws-lc has assembly for processors without SHA instructions, at twice the speed of portable code.
    Sha(Box<digest::Context>),
    Md5(md5::Md5),
    Blake3(Box<blake3::Hasher>),
    /// With the length of the checksum in bytes.
    Crc(Box<crc_fast::Digest>, usize),
}

impl Hasher {
    /// A hasher that has seen no bytes.
    pub fn new(algorithm: Algorithm) -> Self {
        let sha = |algorithm| HashState::Sha(Box::new(digest::Context::new(algorithm)));
        let crc = |algorithm, bytes| HashState::Crc(Box::new(crc_fast::Digest::new(algorithm)), bytes);
        let state = match algorithm {
            Algorithm::Sha512 => sha(&digest::SHA512),
            Algorithm::Sha384 => sha(&digest::SHA384),
            Algorithm::Sha224 => sha(&digest::SHA224),
            Algorithm::Sha1 => sha(&digest::SHA1_FOR_LEGACY_USE_ONLY),
            Algorithm::Md5 => HashState::Md5(md5::Md5::new()),
            Algorithm::Blake3 => HashState::Blake3(Box::default()),
            Algorithm::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc, 4),
            Algorithm::Crc32c => crc(CrcAlgorithm::Crc32Iscsi, 4),
            Algorithm::Crc64Nvme => crc(CrcAlgorithm::Crc64Nvme, 8),
            _ => sha(&digest::SHA256),
        };
        Self { algorithm, state }
    }

    /// Takes the next bytes.
    pub fn update(&mut self, data: &[u8]) {
        match &mut self.state {
            HashState::Sha(state) => state.update(data),
            HashState::Md5(state) => state.update(data),
            HashState::Blake3(state) => drop(state.update(data)),
            HashState::Crc(state, _) => state.update(data),
        }
    }

    /// The checksum of the bytes so far.
    pub fn checksum(&self) -> Checksum {
        let checksum = |digest: &[u8]| Checksum::new(self.algorithm, digest).expect("each state fits its algorithm");
        match &self.state {
            HashState::Sha(state) => checksum(state.clone().finish().as_ref()),
            HashState::Md5(state) => checksum(&state.clone().finalize()),
            HashState::Blake3(state) => checksum(state.finalize().as_bytes()),
            HashState::Crc(state, bytes) => checksum(&state.finalize().to_be_bytes()[size_of::<u64>() - bytes..]),
        }
    }
}

/// Compares what a file hashes to with what `who` says that it should.
pub fn compare(found: &Checksum, expected: &Checksum, who: &str) -> Result<(), Cause> {
    if found == expected {
        return Ok(());
    }
    let algorithm = found.algorithm();
    let found = found.hex();
    let expected = expected.hex();
    let equal_digits = found.bytes().zip(expected.bytes()).take_while(|(a, b)| a == b).count();
    let digits = (equal_digits + 1).max(SHOWN_DIGITS);
    let short = |hex: &str| format!("{}{}", &hex[..digits], if digits < hex.len() { "…" } else { "" });
    Err(Cause::new(CauseKind::Checksum, format!("{algorithm} is {}, {who} says {}", short(&found), short(&expected))))
}

/// Reads a range block by block. It fails with `Interrupted` once `stop` is set.
pub(crate) fn read_range(
    file: &dyn ReadAt,
    range: Range<u64>,
    stop: &AtomicBool,
    mut take: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; (range.end - range.start).min(BLOCK) as usize];
    for offset in range.clone().step_by(BLOCK as usize) {
        if offset > range.start && stop.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let block = &mut buffer[..(range.end - offset).min(BLOCK) as usize];
        file.read_exact_at(block, offset)?;
        take(block);
    }
    Ok(())
}

/// What a whole file hashes to.
pub struct Checksums {
    /// The number of its bytes.
    pub size: u64,
    /// Their CRC-32.
    pub crc32: u32,
    /// Their checksum under each algorithm that was asked for.
    pub checksums: Vec<Checksum>,
}

/// Reads a file to its end and hashes it. It fails with `Interrupted` once `stop` is set.
pub fn read_checksums(file: impl Read, algorithms: &[Algorithm], stop: &AtomicBool) -> io::Result<Checksums> {
    let mut reader = BufReader::with_capacity(BLOCK as usize, file);
    let mut size = 0;
    let mut crc = crc32fast::Hasher::new();
    let mut hashers: Vec<Hasher> = algorithms.iter().copied().map(Hasher::new).collect();
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            let checksums = hashers.iter().map(Hasher::checksum).collect();
            return Ok(Checksums { size, crc32: crc.finalize(), checksums });
        }
        if size > 0 && stop.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        size += length as u64;
        crc.update(block);
        for hasher in &mut hashers {
            hasher.update(block);
        }
        reader.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_algorithm_gives_its_published_check_value() {
        for (input, expected) in [
            ("abc", "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
            (
                "abc",
                "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
            ),
            (
                "abc",
                "sha384:cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7",
            ),
            ("abc", "sha224:23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7"),
            ("abc", "sha1:a9993e364706816aba3e25717850c26c9cd0d89d"),
            ("abc", "md5:900150983cd24fb0d6963f7d28e17f72"),
            ("", "blake3:af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262"),
            ("123456789", "crc32:cbf43926"),
            ("123456789", "crc32c:e3069283"),
            ("123456789", "crc64nvme:ae8b14860a799888"),
        ] {
            let expected: Checksum = expected.parse().unwrap();
            let mut hasher = Hasher::new(expected.algorithm());
            hasher.update(input.as_bytes());
            assert_eq!(hasher.checksum(), expected);
        }
    }
}
