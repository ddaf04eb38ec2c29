//! The formats of values that lie packed in registers: matrix elements, the terms of dot products, small floats.

use crate::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F64,
    F32,
    /// An f32 of which only ten bits of the fraction count.
    Xf32,
    F16,
    Bf16,
    /// OCP's E4M3 and E5M2.
    Fp8,
    Bf8,
    /// gfx942's forms of those: a bias larger by one, no infinity, and NaN in the place of -0.
    Fp8Fnuz,
    Bf8Fnuz,
    /// A scale of eight bits, with no sign.
    E5m3,
    /// E2M3, E3M2 and E2M1.
    Fp6,
    Bf6,
    Fp4,
    Integer {
        bits: u8,
        signed: bool,
    },
}

impl Format {
    /// `iu8` and `iu4` have their sign from a modifier, which is `is_negated`.
    pub(super) fn from_name(name: &str, target: Target, is_negated: bool) -> Option<Format> {
        let is_fnuz = target.has_fnuz_fp8();
        Some(match name {
            "f64" => Format::F64,
            "f32" => Format::F32,
            "xf32" => Format::Xf32,
            "f16" => Format::F16,
            "bf16" => Format::Bf16,
            "fp8" if is_fnuz => Format::Fp8Fnuz,
            "bf8" if is_fnuz => Format::Bf8Fnuz,
            "fp8" => Format::Fp8,
            "bf8" => Format::Bf8,
            "fp6" => Format::Fp6,
            "bf6" => Format::Bf6,
            "fp4" | "f4" => Format::Fp4,
            _ => {
                let digits = name.trim_start_matches(['i', 'u']);
                let signed = if name.starts_with("iu") { is_negated } else { name.starts_with('i') };
                Format::Integer { bits: digits.parse().ok().filter(|_| digits != name)?, signed }
            }
        })
    }

    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Format::F64 => 64,
            Format::F32 | Format::Xf32 => 32,
            Format::F16 | Format::Bf16 => 16,
            Format::Fp8 | Format::Bf8 | Format::Fp8Fnuz | Format::Bf8Fnuz | Format::E5m3 => 8,
            Format::Fp6 | Format::Bf6 => 6,
            Format::Fp4 => 4,
            Format::Integer { bits, .. } => bits.into(),
        }
    }

    /// Whether dot and matrix products of such values take denormals as zero and give none, whatever the mode.
    pub fn is_flushed_in_products(self, target: Target) -> bool {
        match self {
            Format::F16 => target.f16_products_flush(),
            Format::Bf16 => target.bf16_products_flush(),
            _ => false,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        !matches!(self, Format::Integer { .. })
    }
}
