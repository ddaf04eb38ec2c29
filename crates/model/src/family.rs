//! Chips grouped by the layout of their wave registers.

use std::fmt;

use serde::{Deserialize, Serialize};
use wavetrap_isa::{Generation, Target};

use crate::Register;

/// A generation, split where its wave registers differ. Unlike [`Target`], it covers chips whose code we
/// do not decode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Gfx6,
    Gfx7,
    Gfx8,
    #[default]
    Gfx9,
    /// GC 9.4.2.
    Gfx90a,
    /// GC 9.4.3 and its successors.
    Gfx942,
    Gfx1010,
    Gfx1030,
    Gfx11,
    Gfx12,
}

impl Family {
    pub const ALL: [Family; 10] = {
        use Family::*;
        [Gfx6, Gfx7, Gfx8, Gfx9, Gfx90a, Gfx942, Gfx1010, Gfx1030, Gfx11, Gfx12]
    };

    pub fn of(target: Target) -> Family {
        Family::from_name(target.name()).unwrap_or_else(|| Family::of_generation(target.generation()))
    }

    /// The most common family of a generation.
    pub fn of_generation(generation: Generation) -> Family {
        match generation {
            Generation::Gfx6 => Family::Gfx6,
            Generation::Gfx7 => Family::Gfx7,
            Generation::Gfx8 => Family::Gfx8,
            Generation::Gfx9 => Family::Gfx9,
            Generation::Gfx10 => Family::Gfx1030,
            Generation::Gfx11 => Family::Gfx11,
            Generation::Gfx12 => Family::Gfx12,
        }
    }

    /// Takes a processor (`gfx1101`, `gfx90a:xnack-`), a generic target (`gfx9-4-generic`) or a
    /// generation (`gfx9`, `gfx10.3`).
    pub fn from_name(name: &str) -> Option<Family> {
        let version = name.split(':').next()?.strip_prefix("gfx")?.trim_end_matches("-generic");
        if version.len() <= 2 || version.contains(['.', '-']) {
            let mut numbers = version.split(['.', '-']).map(str::parse::<u32>);
            let major = numbers.next()?.ok()?;
            let minor = numbers.next().unwrap_or(Ok(if major == 10 { 3 } else { 0 })).ok()?;
            return Family::from_gc_version(major, minor, numbers.next().unwrap_or(Ok(3)).ok()?);
        }
        let (major, rest) = version.split_at_checked(version.len() - 2)?;
        let minor_and_stepping = u32::from_str_radix(rest, 16).ok()?;
        match (major.parse().ok()?, minor_and_stepping) {
            (9, 0x0a) => Some(Family::Gfx90a),
            (major, rest) => Family::from_gc_version(major, rest >> 4, 3),
        }
    }

    /// Takes the version of the GC block, as the kernel reports it. That is not the number in a target's name.
    pub fn from_gc_version(major: u32, minor: u32, revision: u32) -> Option<Family> {
        Some(match (major, minor, revision) {
            (6, ..) => Family::Gfx6,
            (7, ..) => Family::Gfx7,
            (8, ..) => Family::Gfx8,
            (9, 4, 2) => Family::Gfx90a,
            (9, 4, 3..) | (9, 5.., _) => Family::Gfx942,
            (9, ..) => Family::Gfx9,
            (10, ..3, _) => Family::Gfx1010,
            (10, ..) => Family::Gfx1030,
            (11, ..) => Family::Gfx11,
            (12, ..) => Family::Gfx12,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        ["gfx6", "gfx7", "gfx8", "gfx9", "gfx90a", "gfx942", "gfx10.1", "gfx10.3", "gfx11", "gfx12"][self as usize]
    }

    pub fn generation(self) -> Generation {
        match self {
            Family::Gfx6 => Generation::Gfx6,
            Family::Gfx7 => Generation::Gfx7,
            Family::Gfx8 => Generation::Gfx8,
            Family::Gfx9 | Family::Gfx90a | Family::Gfx942 => Generation::Gfx9,
            Family::Gfx1010 | Family::Gfx1030 => Generation::Gfx10,
            Family::Gfx11 => Generation::Gfx11,
            Family::Gfx12 => Generation::Gfx12,
        }
    }

    /// From gfx10, pairs of compute units form work-group processors, and waves can have 32 lanes.
    pub fn is_rdna(self) -> bool {
        self >= Family::Gfx1010
    }

    /// The target that decodes this family's code when the exact chip is unknown. gfx6 and gfx7 have none.
    pub fn typical_target(self) -> Option<Target> {
        let names = ["", "", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
        Target::from_name(names[self as usize])
    }

    /// The registers of the kernel's wave record, in its order, after the word that gives the record's type.
    #[rustfmt::skip]
    pub fn record(self) -> &'static [Register] {
        use Register::*;
        match self.generation() {
            Generation::Gfx6 | Generation::Gfx7 | Generation::Gfx8 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId, InstDw0, InstDw1, GprAlloc, LdsAlloc, Trapsts, IbSts,
                TbaLo, TbaHi, TmaLo, TmaHi, IbDbg0, M0, Mode,
            ],
            Generation::Gfx9 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId, InstDw0, InstDw1, GprAlloc, LdsAlloc, Trapsts, IbSts,
                IbDbg0, M0, Mode,
            ],
            Generation::Gfx10 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, InstDw0, GprAlloc, LdsAlloc, Trapsts, IbSts,
                IbSts2, IbDbg1, M0, Mode,
            ],
            Generation::Gfx11 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, GprAlloc, LdsAlloc, Trapsts, IbSts, IbSts2,
                IbDbg1, M0, Mode,
            ],
            Generation::Gfx12 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, GprAlloc, LdsAlloc, IbSts, IbSts2, IbDbg1, M0,
                Mode, StatePriv, ExcpFlagPriv, ExcpFlagUser, TrapCtrl, Active, ValidAndIdle, DvgprAllocLo,
                DvgprAllocHi, SchedMode,
            ],
        }
    }

    /// How many waves one SIMD can hold.
    pub fn slots_per_simd(self) -> u8 {
        match self {
            Family::Gfx90a | Family::Gfx942 => 8,
            Family::Gfx1010 => 20,
            _ if self.is_rdna() => 16,
            _ => 10,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_chips_and_generations_give_their_family() {
        for (name, family) in [
            ("gfx601", Family::Gfx6),
            ("gfx90c", Family::Gfx9),
            ("gfx908", Family::Gfx9),
            ("gfx90a:xnack-", Family::Gfx90a),
            ("gfx950", Family::Gfx942),
            ("gfx9-4-generic", Family::Gfx942),
            ("gfx1013", Family::Gfx1010),
            ("gfx1036", Family::Gfx1030),
            ("gfx1151", Family::Gfx11),
        ] {
            assert_eq!(Family::from_name(name), Some(family), "{name}");
        }
        for family in Family::ALL {
            assert_eq!(Family::from_name(family.name()), Some(family));
        }
        for target in Target::all() {
            assert_eq!(Family::of(target).generation(), target.generation());
        }
        for name in ["gfx", "gfx5", "sm_90", "gfx9é", "gfx1300"] {
            assert_eq!(Family::from_name(name), None);
        }
    }
}
