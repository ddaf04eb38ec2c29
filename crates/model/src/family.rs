//! Chips grouped by the layout of their wave registers.

use std::fmt;

use serde::{Deserialize, Serialize};
use wavetrap_isa::{Isa, Target};

/// One layout of the registers that a driver or a dump shows. Dumps seldom name a chip, and may come from one whose
/// code we do not decode, so this is no [`Target`]. For what its waves can do, ask [`Family::nearest_target`].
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
        match target.isa() {
            Isa::Gfx803 => Family::Gfx8,
            Isa::Gfx900 | Isa::Gfx906 | Isa::Gfx908 => Family::Gfx9,
            Isa::Gfx90a => Family::Gfx90a,
            Isa::Gfx942 | Isa::Gfx950 => Family::Gfx942,
            Isa::Gfx1010 => Family::Gfx1010,
            Isa::Gfx1030 => Family::Gfx1030,
            Isa::Gfx1100 | Isa::Gfx1151 => Family::Gfx11,
            Isa::Gfx1201 | Isa::Gfx1250 => Family::Gfx12,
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

    /// The target that decodes this family's code when the exact chip is unknown. gfx6 and gfx7 have none.
    pub fn typical_target(self) -> Option<Target> {
        Target::all().find(|&target| Family::of(target) == self)
    }

    /// The target whose features hold for all chips of the family, as far as their waves' registers go.
    pub fn nearest_target(self) -> Target {
        self.typical_target().or_else(|| Family::Gfx8.typical_target()).expect("gfx8 has a target")
    }

    /// Pairs of compute units form work-group processors, and waves can have 32 lanes.
    pub fn is_rdna(self) -> bool {
        self.nearest_target().pairs_compute_units()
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
        for target in Target::all_with_siblings() {
            assert_eq!(Family::from_name(target.name()), Some(Family::of(target)), "{target}");
        }
        for name in ["gfx", "gfx5", "sm_90", "gfx9é", "gfx1300"] {
            assert_eq!(Family::from_name(name), None);
        }
    }
}
