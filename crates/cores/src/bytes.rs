//! Little-endian fields of records, and bit fields of words.

/// A record that is too short reads as zeros, as those of older drivers do.
pub fn u64_at(record: &[u8], offset: usize) -> u64 {
    record.iter().skip(offset).take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub fn u32_at(record: &[u8], offset: usize) -> u32 {
    u64_at(record, offset) as u32
}

pub fn put_u64(record: &mut [u8], offset: usize, value: u64) {
    record[offset..][..8].copy_from_slice(&value.to_le_bytes());
}

pub fn put_u32(record: &mut [u8], offset: usize, value: u32) {
    record[offset..][..4].copy_from_slice(&value.to_le_bytes());
}

pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// From the lowest bit to the highest, both included.
#[derive(Clone, Copy)]
pub struct Bits(pub u32, pub u32);

impl Bits {
    pub fn most(self) -> u32 {
        u32::MAX >> (31 - (self.1 - self.0))
    }

    pub fn of(self, word: u32) -> u32 {
        word >> self.0 & self.most()
    }

    pub fn is_set(self, word: u32) -> bool {
        self.of(word) != 0
    }

    /// A word that has `value` here, and zeros elsewhere.
    pub fn with(self, value: impl Into<u32>) -> u32 {
        (value.into() & self.most()) << self.0
    }
}
