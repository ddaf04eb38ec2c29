//! The kinds of machine code, and how the generated tables tell them apart.

use crate::form::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub const fn lanes(self) -> usize {
        match self {
            WaveSize::Wave32 => 32,
            WaveSize::Wave64 => 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
    TypedBuffer,
    Image,
    Tensor,
    Export,
    Interpolate,
    LdsDirect,
}

/// An encoding, or a variant such as its DPP: the words in which `word & mask == pattern`.
pub struct Layout {
    pub encoding: Encoding,
    pub mask: u128,
    pub pattern: u128,
    pub opcode: Field,
}

pub const fn layout(encoding: Encoding, mask: u128, pattern: u128, opcode: Field) -> Layout {
    Layout { encoding, mask, pattern, opcode }
}

pub struct Source {
    pub chip: &'static str,
    pub wave_size: WaveSize,
    /// In the order in which they must be tried.
    pub layouts: &'static [Layout],
    /// An index into `SOURCES`.
    pub extends: Option<usize>,
    pub text: &'static str,
}
