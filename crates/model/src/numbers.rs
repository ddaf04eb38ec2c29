//! Addresses and lane masks. In JSON both are strings such as `"0x1f"`, since a double cannot hold 64 bits.

use std::fmt;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

/// A GPU virtual address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub fn from_halves(high: u32, low: u32) -> Address {
        Address(u64::from(high) << 32 | u64::from(low))
    }

    /// The 48 bits that the hardware translates. Some logs extend the sign above them.
    pub fn low_48_bits(self) -> Address {
        Address(self.0 & ((1 << 48) - 1))
    }

    /// Wraps round, so that no address in a file can make it panic.
    pub fn plus(self, bytes: u64) -> Address {
        Address(self.0.wrapping_add(bytes))
    }

    /// How far this address lies into the `size` bytes from `start`, if it is among them.
    pub fn offset_in(self, start: Address, size: u64) -> Option<u64> {
        self.0.checked_sub(start.0).filter(|&offset| offset < size)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#x}", self.0))
    }
}

/// One bit for each lane of a wave. `{}` prints ranges such as `0,8-63`; `{:x}` prints the bits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneMask(pub u64);

impl LaneMask {
    pub const NONE: LaneMask = LaneMask(0);
    pub const ALL: LaneMask = LaneMask(u64::MAX);

    /// Lanes 0 to `count - 1`.
    pub fn first(count: usize) -> LaneMask {
        if count >= 64 { LaneMask::ALL } else { LaneMask((1 << count) - 1) }
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, lane: usize) -> bool {
        lane < 64 && self.0 >> lane & 1 == 1
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..64).filter(move |&lane| self.contains(lane))
    }
}

impl fmt::Display for LaneMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.pad("none");
        }
        let lanes: Vec<u64> = (0..64).filter(|&lane| self.contains(lane as usize)).collect();
        f.pad(&crate::words::number_ranges(&lanes))
    }
}

macro_rules! hexadecimal_in_json {
    ($name:ident, $inner:ty) => {
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(&format_args!("{:#x}", self.0))
                } else {
                    self.0.serialize(serializer)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if !deserializer.is_human_readable() {
                    return <$inner>::deserialize(deserializer).map($name);
                }
                let text = String::deserialize(deserializer)?;
                let value = text.strip_prefix("0x").and_then(|digits| <$inner>::from_str_radix(digits, 16).ok());
                value
                    .map($name)
                    .ok_or_else(|| de::Error::invalid_value(de::Unexpected::Str(&text), &"a number like 0x1f"))
            }
        }
    };
}

/// The content of a 32-bit register.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(pub u32);

hexadecimal_in_json!(Address, u64);
hexadecimal_in_json!(LaneMask, u64);
hexadecimal_in_json!(Word, u32);

/// Stores a list of words as little-endian bytes, which is smaller and faster than a list of numbers.
pub(crate) mod packed_words {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(words: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u32>, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_prints_as_ranges_of_lanes() {
        assert_eq!(LaneMask(!0xff).to_string(), "8-63");
        assert_eq!(LaneMask::ALL.to_string(), "0-63");
        assert_eq!(LaneMask(0x8000_0000_0000_0035).to_string(), "0,2,4-5,63");
        assert_eq!(LaneMask::NONE.to_string(), "none");
    }

    #[test]
    fn json_keeps_all_64_bits() {
        let text = serde_json::to_string(&Address(u64::MAX - 1)).unwrap();
        assert_eq!(text, "\"0xfffffffffffffffe\"");
        assert_eq!(serde_json::from_str::<Address>(&text).unwrap(), Address(u64::MAX - 1));
        assert!(serde_json::from_str::<Address>("\"12\"").is_err());
    }
}
