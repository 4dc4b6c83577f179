//! A Bloom filter of names, which spares most new names a look-up in the database.

/// 8 MiB. By the usual formula, about one new name in 15 is looked up in vain at 10,000,000 names. With many more, all
/// are, which costs time and nothing else.
const WORDS: usize = 1 << 20;
const BITS_PER_NAME: usize = 3;

pub(super) struct NameFilter(Vec<u64>);

/// The word that stands for a name, and its bits there. One word takes one cache miss.
fn position(folded: &str) -> (usize, u64) {
    let hash = *blake3::hash(folded.as_bytes()).as_bytes();
    let [a, b, c, d, rest @ ..] = hash;
    let mut bits = 0;
    for &byte in &rest[..BITS_PER_NAME] {
        bits |= 1 << (u32::from(byte) % u64::BITS);
    }
    (u32::from_le_bytes([a, b, c, d]) as usize % WORDS, bits)
}

impl NameFilter {
    pub(super) fn new() -> Self {
        Self(vec![0; WORDS])
    }

    pub(super) fn insert(&mut self, folded: &str) {
        let (word, bits) = position(folded);
        self.0[word] |= bits;
    }

    /// False means that the name has never been inserted.
    pub(super) fn may_contain(&self, folded: &str) -> bool {
        let (word, bits) = position(folded);
        self.0[word] & bits == bits
    }
}
