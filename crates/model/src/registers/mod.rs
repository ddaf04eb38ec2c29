//! The hardware's per-wave registers (`SQ_WAVE_*`), and what they say about a wave.

mod fields;
mod meaning;
mod modelled;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use fields::Field;
pub use meaning::WaitCounts;
pub use modelled::WaveFacts;

use crate::{Family, Word};

macro_rules! registers {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Register {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Register {
            pub const ALL: &[Register] = &[$(Register::$variant,)*];

            /// The hardware's name, without `SQ_WAVE_`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Register::$variant => $name,)*
                }
            }

            /// The inverse of [`Register::name`].
            pub fn from_name(name: &str) -> Option<Register> {
                match name {
                    $($name => Some(Register::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

// In an order that agrees with the kernel's wave record on every generation.
registers! {
    Status "STATUS" PcLo "PC_LO" PcHi "PC_HI" ExecLo "EXEC_LO" ExecHi "EXEC_HI"
    HwId "HW_ID" HwId1 "HW_ID1" HwId2 "HW_ID2" InstDw0 "INST_DW0" InstDw1 "INST_DW1"
    GprAlloc "GPR_ALLOC" LdsAlloc "LDS_ALLOC" Trapsts "TRAPSTS" IbSts "IB_STS" IbSts2 "IB_STS2"
    TbaLo "TBA_LO" TbaHi "TBA_HI" TmaLo "TMA_LO" TmaHi "TMA_HI" IbDbg0 "IB_DBG0" IbDbg1 "IB_DBG1"
    M0 "M0" Mode "MODE" StatePriv "STATE_PRIV" ExcpFlagPriv "EXCP_FLAG_PRIV" ExcpFlagUser "EXCP_FLAG_USER"
    TrapCtrl "TRAP_CTRL" Active "ACTIVE" ValidAndIdle "VALID_AND_IDLE"
    DvgprAllocLo "DVGPR_ALLOC_LO" DvgprAllocHi "DVGPR_ALLOC_HI" SchedMode "SCHED_MODE"
}

impl Family {
    /// The registers of the kernel's wave record, in its order, after the word that gives the record's type.
    #[rustfmt::skip]
    pub fn record(self) -> &'static [Register] {
        use Register::*;
        match self {
            Family::Gfx6 | Family::Gfx7 | Family::Gfx8 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId, InstDw0, InstDw1, GprAlloc, LdsAlloc, Trapsts, IbSts,
                TbaLo, TbaHi, TmaLo, TmaHi, IbDbg0, M0, Mode,
            ],
            Family::Gfx9 | Family::Gfx90a | Family::Gfx942 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId, InstDw0, InstDw1, GprAlloc, LdsAlloc, Trapsts, IbSts,
                IbDbg0, M0, Mode,
            ],
            Family::Gfx1010 | Family::Gfx1030 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, InstDw0, GprAlloc, LdsAlloc, Trapsts, IbSts,
                IbSts2, IbDbg1, M0, Mode,
            ],
            Family::Gfx11 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, GprAlloc, LdsAlloc, Trapsts, IbSts, IbSts2,
                IbDbg1, M0, Mode,
            ],
            Family::Gfx12 => &[
                Status, PcLo, PcHi, ExecLo, ExecHi, HwId1, HwId2, GprAlloc, LdsAlloc, IbSts, IbSts2, IbDbg1, M0,
                Mode, StatePriv, ExcpFlagPriv, ExcpFlagUser, TrapCtrl, Active, ValidAndIdle, DvgprAllocLo,
                DvgprAllocHi, SchedMode,
            ],
        }
    }
}

/// The raw registers of one wave, as far as its source gave them.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Registers {
    /// Whose layout the bit fields have.
    pub family: Family,
    present: u32,
    values: [u32; Register::ALL.len()],
}

impl Registers {
    pub fn new(family: Family) -> Registers {
        Registers { family, ..Registers::default() }
    }

    /// Takes the kernel's wave record without its first word. Older kernels give fewer words.
    pub fn from_record(family: Family, words: &[u32]) -> Registers {
        let mut registers = Registers::new(family);
        family.record().iter().zip(words).for_each(|(&register, &value)| registers.set(register, value));
        registers
    }

    pub fn get(&self, register: Register) -> Option<u32> {
        (self.present >> register as u32 & 1 == 1).then(|| self.values[register as usize])
    }

    pub fn set(&mut self, register: Register, value: u32) {
        self.present |= 1 << register as u32;
        self.values[register as usize] = value;
    }

    pub fn remove(&mut self, register: Register) {
        self.present &= !(1 << register as u32);
        self.values[register as usize] = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// In the order of the kernel's record.
    pub fn iter(&self) -> impl Iterator<Item = (Register, u32)> {
        Register::ALL.iter().filter_map(|&register| Some((register, self.get(register)?)))
    }

    /// `None` if the register is absent, or has no such field in this family.
    pub fn field(&self, register: Register, name: &str) -> Option<u32> {
        let value = self.get(register)?;
        Some(register.field(self.family, name)?.read(value))
    }

    /// Does nothing if the register has no such field in this family. An absent register starts from zero.
    pub fn set_field(&mut self, register: Register, name: &str, value: u32) {
        if let Some(field) = register.field(self.family, name) {
            self.set(register, field.write(self.get(register).unwrap_or(0), value));
        }
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.family)?;
        f.debug_map().entries(self.iter().map(|(register, value)| (register, Word(value)))).finish()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    family: Family,
    values: BTreeMap<Register, Word>,
}

impl From<Registers> for Stored {
    fn from(registers: Registers) -> Stored {
        Stored { family: registers.family, values: registers.iter().map(|(name, value)| (name, Word(value))).collect() }
    }
}

impl From<Stored> for Registers {
    fn from(stored: Stored) -> Registers {
        let mut registers = Registers::new(stored.family);
        stored.values.into_iter().for_each(|(register, value)| registers.set(register, value.0));
        registers
    }
}
