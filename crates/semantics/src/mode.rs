//! The MODE register. An instruction is translated for one value of it.

use wavetrap_isa::Target;
use wavetrap_isa::op::Type;

pub const DX10_CLAMP: u32 = 1 << 8;
pub const IEEE: u32 = 1 << 9;
pub const SATURATES_F16: u32 = 1 << 23;
pub const INDEXING: u32 = 1 << 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode(pub u32);

impl Mode {
    /// Each field has two bits for f32, then two for f16 and f64.
    fn field(self, first: u32, ty: Type) -> u32 {
        self.0 >> (first + if ty == Type::F32 { 0 } else { 2 }) & 3
    }

    /// To nearest, up, down or toward zero. Results in bf16 ignore the mode.
    pub fn rounding(self, ty: Type) -> u32 {
        if ty == Type::Bf16 { 0 } else { self.field(0, ty) }
    }

    pub fn flushes_inputs(self, ty: Type) -> bool {
        ty != Type::Bf16 && self.field(4, ty) & 1 == 0
    }

    pub fn flushes_results(self, ty: Type) -> bool {
        ty != Type::Bf16 && self.field(4, ty) & 2 == 0
    }

    pub fn is_ieee(self, target: Target) -> bool {
        target.has_ieee_and_clamp_modes() && self.0 & IEEE != 0
    }

    pub fn clamps_nan(self, target: Target) -> bool {
        !target.has_ieee_and_clamp_modes() || self.0 & DX10_CLAMP != 0
    }

    pub fn saturates_f16(self) -> bool {
        self.0 & SATURATES_F16 != 0
    }

    pub fn is_indexing(self) -> bool {
        self.0 & INDEXING != 0
    }

    /// The bits that translation reads, side by side.
    #[inline(always)]
    pub fn translation_bits(self) -> u16 {
        (self.0 & 0x3ff | (self.0 & SATURATES_F16) >> 13 | (self.0 & INDEXING) >> 16) as u16
    }
}
