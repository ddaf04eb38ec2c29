//! Where a wave sits on the chip.

use serde::{Deserialize, Serialize};

use crate::family::Family;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    /// The compute die, on chips that have several.
    pub xcc: Option<u8>,
    pub se: u8,
    /// The shader array.
    pub sh: u8,
    /// The compute unit, or from gfx10 the work-group processor.
    pub cu: u8,
    pub simd: u8,
    pub wave: u8,
}

impl Slot {
    /// The numbers that a name such as `se0.sa1.wgp2` gives, in the order of [`Slot::levels`].
    pub fn parse_levels<'a>(parts: impl Iterator<Item = &'a str>) -> Option<[Option<u8>; 6]> {
        let mut levels = [None; 6];
        for part in parts {
            let (word, number) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
            levels[Slot::level(word)?] = Some(number.parse().ok()?);
        }
        Some(levels)
    }

    /// Only the die may be missing.
    pub fn from_levels([xcc, se, sh, cu, simd, wave]: [Option<u8>; 6]) -> Option<Slot> {
        Some(Slot { xcc, se: se?, sh: sh?, cu: cu?, simd: simd?, wave: wave? })
    }

    /// The numbers from the die down to the wave.
    pub fn levels(self) -> [u8; 6] {
        [self.xcc.unwrap_or(0), self.se, self.sh, self.cu, self.simd, self.wave]
    }

    /// Which of [`Slot::levels`] a word of a slot's name stands for.
    fn level(word: &str) -> Option<usize> {
        let words: [&[&str]; 6] = [&["xcc"], &["se"], &["sh", "sa"], &["cu", "wgp"], &["simd"], &["wave"]];
        words.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(word)))
    }

    /// Such as `se0.sh0.cu2.simd0.wave0`, or `xcc1.se0...`, or from gfx10 `se0.sa0.wgp3.simd1.wave0`.
    pub fn name(self, family: Family) -> String {
        let Slot { xcc, se, sh, cu, simd, wave } = self;
        let die = xcc.map(|xcc| format!("xcc{xcc}.")).unwrap_or_default();
        let (array, unit) = if family.is_rdna() { ("sa", "wgp") } else { ("sh", "cu") };
        format!("{die}se{se}.{array}{sh}.{unit}{cu}.simd{simd}.wave{wave}")
    }
}
