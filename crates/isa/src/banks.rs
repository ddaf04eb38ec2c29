//! The four banks of 256 VGPRs that gfx1250 has.
//!
//! An instruction has eight bits for a VGPR's number. Two more come from the wave's MODE: a pair for each of the three
//! sources, and one for the destination. Code sets them to constants with `s_set_vgpr_msb`, so they follow from the
//! paths that lead to an instruction. A `BankMap` works that out once, and every reader of the code then sees whole
//! register numbers. Nothing is left to do when the code runs.

use crate::Target;

/// Two bits for each of the three sources, and then two for the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Banks {
    pub(crate) bits: u8,
    /// The bits on which the paths to an instruction disagree.
    pub(crate) unsure: u8,
}

impl Banks {
    /// Where MODE has them. It has the destination's first.
    pub const IN_MODE: u32 = 0xff << 12;
    pub(crate) const UNKNOWN: Banks = Banks { bits: 0, unsure: !0 };

    pub fn as_in_mode(self) -> u32 {
        u32::from(self.bits.rotate_left(2)) << 12
    }

    pub(crate) fn merged(self, other: Banks) -> Banks {
        let unsure = self.unsure | other.unsure | self.bits ^ other.bits;
        Banks { bits: self.bits & !unsure, unsure }
    }
}

impl Target {
    pub fn has_banks(self) -> bool {
        self.max_vgprs() > 256
    }
}
