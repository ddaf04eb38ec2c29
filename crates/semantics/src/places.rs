//! Where a wave keeps values, and how an instruction's operands map to those places.
//!
//! The scalar file is an array of words. The vector file is an array of chunks, each a word for 32 lanes; a register is
//! a row of one chunk or two. Both files go on past the target's registers, for what steps pass to each other.

use std::ops::Range;

use wavetrap_isa::op::Type;
use wavetrap_isa::{InlineFloat, Operand, Special, Sreg, Vreg};

use crate::mode::Mode;
use crate::value::f16_from_f32;

/// Flat addresses with these high words are in LDS and in scratch. No host address has them.
pub const SHARED_APERTURE: u64 = 0x0001_0000_0000_0000;
pub const PRIVATE_APERTURE: u64 = 0x0002_0000_0000_0000;

/// Where pointers to private memory name a wave and a lane, this is the high word of the first wave's first lane.
/// The wave's number is in its low bits, and the lane's from bit [`PRIVATE_LANE_BIT`] on.
pub const SHARED_PRIVATE_MEMORY: u32 = 0x2000_0000;
pub const PRIVATE_LANE_BIT: u32 = 20;

/// Places in the scalar file beyond the target's registers, so that every source and result is a register.
pub mod hidden {
    /// A pair that is never written. A constant is this, with bits flipped.
    pub const ZERO: u8 = 128;
    /// A pair that holds 1: the lane mask of the scalar unit's float arithmetic.
    pub const FIRST_LANE: u8 = 130;
    /// 0 or 1, and then a zero.
    pub const SCC: u8 = 132;
    /// A pair: the flat address of the wave's private memory, on a chip that has one for each wave.
    pub const FLAT_SCRATCH: u8 = 134;
    pub const TEMPORARIES: std::ops::Range<u8> = 136..158;
    /// 0 or 1.
    pub const IN_CLUSTER: u8 = 158;
    /// Takes what is written to `null`.
    pub const SINK: u8 = 160;
    /// Rows after the kernel's own: each lane's number, then temporaries.
    pub const ROWS: u16 = 24;
}

/// Why an instruction cannot be translated. It faults only if it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It names a vector register that the descriptor does not allocate.
    UnallocatedRegister,
    /// Which part of it is not implemented.
    Unsupported(&'static str),
}

pub type Translated<T = ()> = Result<T, Refusal>;
pub const UNSUPPORTED: Refusal = Refusal::Unsupported("this instruction");
pub const ODD_OPERAND: Refusal = Refusal::Unsupported("this kind of operand");
const NO_ROOM: Refusal = Refusal::Unsupported("this mix of modifiers");

/// How a kernel's vector registers are laid out: a row each, and the hidden rows after them.
#[derive(Clone, Copy, Debug)]
pub struct RegisterFile {
    pub vgprs: u16,
    pub first_agpr: u16,
    pub rows: u16,
    /// How many chunks make a row.
    pub halves: u16,
}

impl RegisterFile {
    /// How many VGPRs and how many AGPRs.
    pub fn counts(&self) -> (u16, u16) {
        (self.first_agpr.min(self.vgprs), self.rows - self.first_agpr)
    }

    /// The row of `first`, if the kernel has `count` registers from there on.
    #[inline]
    pub fn row(&self, first: Vreg, count: u16) -> Option<u16> {
        let (row, end) = match first.as_agpr() {
            Some(agpr) => (self.first_agpr + agpr, self.rows),
            None => (first.0, self.vgprs),
        };
        (row + count <= end).then_some(row)
    }
}

/// The first chunk of a vector register. Only [`Places`] makes one, after checking it against the kernel's registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row(u16);

impl Row {
    #[inline(always)]
    pub fn chunk(self) -> usize {
        self.0.into()
    }
}

/// An operand. Its value is `register & keep ^ flip`: that gives constants, `abs`, `neg` and inversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// For the low and the high word. Of a vector register, only float operands use `keep` and `flip`.
    pub flip: [u32; 2],
    /// For the word with the sign.
    pub keep: u32,
    /// A chunk of the vector file, or a place in the scalar file.
    pub at: u16,
    pub is_vector: bool,
    /// `abs` or `neg` has changed `keep` or `flip`.
    pub has_modifiers: bool,
}

impl Source {
    pub const ZERO: Source = Source::scalar(hidden::ZERO);

    pub const fn scalar(at: u8) -> Source {
        Source { flip: [0; 2], keep: !0, at: at as u16, is_vector: false, has_modifiers: false }
    }

    pub const fn vector(row: Row) -> Source {
        Source { flip: [0; 2], keep: !0, at: row.0, is_vector: true, has_modifiers: false }
    }

    pub const fn constant(value: u64) -> Source {
        Source { flip: [value as u32, (value >> 32) as u32], ..Source::ZERO }
    }

    #[inline]
    pub fn as_constant(&self) -> Option<u64> {
        let is_constant = !self.is_vector && self.at == u16::from(hidden::ZERO);
        is_constant.then(|| u64::from(self.flip[1]) << 32 | u64::from(self.flip[0]))
    }

    /// Of a scalar source.
    pub const fn inverted(self) -> Source {
        Source { flip: [!self.flip[0], !self.flip[1]], ..self }
    }
}

/// The places that one instruction can use.
pub struct Places {
    pub file: RegisterFile,
    /// An instruction that sets the MODE register to a constant changes it here.
    pub mode: Mode,
    /// The lane mask of the steps that are added from now on.
    pub exec: u8,
    pub(crate) free_rows: Range<u16>,
    free_scalars: Range<u8>,
}

impl Places {
    pub fn new(file: RegisterFile, mode: Mode) -> Places {
        let free_rows = file.rows + 1..file.rows + hidden::ROWS;
        Places { file, mode, exec: Sreg::EXEC.0, free_rows, free_scalars: hidden::TEMPORARIES }
    }

    /// Vector registers that last until the end of the instruction.
    pub fn temporary(&mut self, count: u16) -> Translated<Row> {
        let first = self.free_rows.start;
        self.free_rows.nth(usize::from(count) - 1).ok_or(NO_ROOM)?;
        Ok(self.row_at(first))
    }

    /// A scalar pair that lasts until the end of the instruction.
    pub fn temporary_pair(&mut self) -> Translated<u8> {
        Ok(self.free_scalars.nth(1).ok_or(NO_ROOM)? - 1)
    }

    /// A register that holds each lane's number.
    pub fn lane_numbers(&self) -> Source {
        Source::vector(self.row_at(self.file.rows))
    }

    /// Stands for the vector result of a step that has none.
    pub fn no_row(&self) -> Row {
        self.row_at(self.file.rows + 1)
    }

    fn row_at(&self, row: u16) -> Row {
        Row(row * self.file.halves)
    }

    /// The register `count` places after `row`, which must belong to the same operand or temporary.
    pub fn after(&self, row: Row, count: u16) -> Row {
        Row(row.0 + count * self.file.halves)
    }

    /// The first of `count` vector registers.
    pub fn row(&self, operand: Operand, count: u16) -> Translated<Row> {
        let Operand::Vector { first, .. } = operand else { return Err(ODD_OPERAND) };
        Ok(self.row_at(self.file.row(first, count).ok_or(Refusal::UnallocatedRegister)?))
    }

    /// The place in the scalar file for a result of `count` registers.
    pub fn scalar_dst(&self, operand: Operand, count: u8) -> Translated<u8> {
        match operand {
            Operand::None | Operand::Scalar { first: Sreg::NULL, .. } => Ok(hidden::SINK),
            // A run of registers must reach neither `null` nor the hidden places.
            Operand::Scalar { first, .. } if first.0 + count <= if first < Sreg::NULL { 125 } else { 128 } => {
                Ok(first.0)
            }
            _ => Err(Refusal::Unsupported("this kind of destination")),
        }
    }

    /// The place for a lane mask.
    pub fn mask_dst(&self, operand: Operand) -> Translated<u8> {
        self.scalar_dst(operand, self.file.halves as u8)
    }

    /// An operand that needs no step to be read as `ty`. A 16-bit value is in the low half.
    pub(crate) fn source(&self, operand: Operand, ty: Type) -> Translated<Source> {
        let is_wide = ty.bits() == 64;
        let wide_or_low = |value: u64| Source::constant(if is_wide { value } else { value & 0xffff_ffff });
        Ok(match operand {
            Operand::None | Operand::Scalar { first: Sreg::NULL, .. } => Source::ZERO,
            Operand::Scalar { first, .. } => Source::scalar(first.0),
            Operand::Vector { .. } => Source::vector(self.row(operand, 1 + u16::from(is_wide))?),
            Operand::Int(value) => Source::constant(i64::from(value) as u64),
            Operand::Float(value) => Source::constant(float_bits(value, ty)),
            Operand::Literal(bits) => Source::constant(match ty {
                Type::F64 => u64::from(bits) << 32,
                Type::I64 => i64::from(bits as i32) as u64,
                _ => bits.into(),
            }),
            Operand::WideLiteral([low, high]) => wide_or_low(u64::from(high) << 32 | u64::from(low)),
            Operand::Special(Special::FlatScratchBaseHigh) if !is_wide => Source::scalar(hidden::FLAT_SCRATCH + 1),
            Operand::Special(Special::FlatScratchBase | Special::FlatScratchBaseHigh) => {
                Source::scalar(hidden::FLAT_SCRATCH)
            }
            Operand::Special(Special::InCluster) => Source::scalar(hidden::IN_CLUSTER),
            Operand::Special(Special::Scc) => Source::scalar(hidden::SCC),
            Operand::Special(Special::SharedBase) => wide_or_low(SHARED_APERTURE),
            Operand::Special(Special::SharedLimit) => wide_or_low(SHARED_APERTURE | 0xffff_ffff),
            Operand::Special(Special::PrivateBase) => wide_or_low(PRIVATE_APERTURE),
            Operand::Special(Special::PrivateLimit) => wide_or_low(PRIVATE_APERTURE | 0xffff_ffff),
            Operand::Special(_) => return Err(Refusal::Unsupported("this graphics operand")),
        })
    }
}

pub fn float_bits(constant: InlineFloat, ty: Type) -> u64 {
    use InlineFloat::*;
    let value: f64 = match constant {
        Half => 0.5,
        MinusHalf => -0.5,
        One => 1.0,
        MinusOne => -1.0,
        Two => 2.0,
        MinusTwo => -2.0,
        Four => 4.0,
        MinusFour => -4.0,
        // The hardware's constant is one unit short of the nearest double.
        InverseTwoPi => f64::from_bits(0x3fc4_5f30_6dc9_c882),
    };
    match ty {
        Type::F64 | Type::U64 | Type::I64 => value.to_bits(),
        Type::F16 => f16_from_f32(value as f32).into(),
        Type::Bf16 => ((value as f32).to_bits() >> 16).into(),
        _ => (value as f32).to_bits().into(),
    }
}
