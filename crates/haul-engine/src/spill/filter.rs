//! A Bloom filter of hashes, which has all bits of one hash in one word and so takes one cache miss.

/// By the usual formula this has about one absent hash in 90 looked for in vain.
const BITS_PER_HASH: usize = 12;
const BITS_SET: u32 = 4;
/// 32 MiB. With more hashes than that is meant for, more are looked for in vain, which costs time and nothing else.
const MOST_WORDS: usize = 4 << 20;

pub(crate) struct HashFilter(Vec<u64>);

impl HashFilter {
    pub(crate) fn with_capacity(hashes: usize) -> Self {
        Self(vec![0; (hashes * BITS_PER_HASH / u64::BITS as usize).clamp(1, MOST_WORDS)])
    }

    /// The high bits choose the word, so that sorted hashes fill the filter from front to back.
    fn word_and_bits(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.0.len() as u128) >> u64::BITS;
        let bit = |nth: u32| 1_u64 << ((hash >> (nth * u64::BITS.ilog2())) % u64::from(u64::BITS));
        (word as usize, (0..BITS_SET).fold(0, |bits, nth| bits | bit(nth)))
    }

    pub(crate) fn insert(&mut self, hash: u64) {
        let (word, bits) = self.word_and_bits(hash);
        self.0[word] |= bits;
    }

    /// False means that the hash has never been inserted.
    pub(crate) fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = self.word_and_bits(hash);
        self.0[word] & bits == bits
    }
}
