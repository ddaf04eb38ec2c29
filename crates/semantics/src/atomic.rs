//! What read-modify-write operations compute.

use wavetrap_isa::op::{Action, Atomic, MemoryOp, Space, Type};

use crate::mode::Mode;
use crate::value::{Float, Lane, Real, Single, Word};

/// The adder of LDS follows the wave's denormal mode. That of global memory has a rule of its own.
pub fn in_mode(op: &MemoryOp, mode: Mode) -> MemoryOp {
    let follows_mode = op.space == Space::Lds && op.action == Action::Atomic(Atomic::Add, Type::F32);
    if follows_mode && mode.flushes_inputs(Type::F32) {
        return MemoryOp { action: Action::Atomic(Atomic::FlushingAdd, Type::F32), ..*op };
    }
    *op
}

/// The new value in memory. 32-bit values come extended with zeros.
#[inline(always)]
pub fn combine(op: Atomic, ty: Type, old: u64, [data, second]: [u64; 2]) -> u64 {
    use Atomic::*;
    let single = |bits: u64| Single::<Lane>::of(f32::from_bits(bits as u32));
    let signed = |bits: u64| if ty == Type::I32 { i64::from(bits as i32) } else { bits as i64 };
    match op {
        CompareSwap { expected_first } => {
            let (new, expected) = if expected_first { (second, data) } else { (data, second) };
            let is_equal = match ty {
                Type::F32 => single(old).get() == single(expected).get(),
                Type::F64 => f64::from_bits(old) == f64::from_bits(expected),
                _ => old == expected,
            };
            if is_equal { new } else { old }
        }
        PackedAdd => [0, 16].into_iter().fold(0, |sum, shift| {
            let [a, b] = [old, data].map(|bits| Word::<Lane>::of(bits as u32 >> shift));
            let half = match ty {
                Type::F16 => (Single::from_half(a) + Single::from_half(b)).to_half(),
                _ => (Single::from_bits(a << 16) + Single::from_bits(b << 16)).to_bf16(),
            };
            sum | u64::from(half.0.word) << shift
        }),
        FlushingAdd => (single(old).flushed() + single(data).flushed()).flushed().get().wide_bits(),
        Add | Min | Max if ty == Type::F32 => of_floats::<f32>(op, old, data),
        Add | Min | Max if ty == Type::F64 => of_floats::<f64>(op, old, data),
        Min if ty.is_signed() => signed(old).min(signed(data)) as u64,
        Max if ty.is_signed() => signed(old).max(signed(data)) as u64,
        Min => old.min(data),
        Max => old.max(data),
        Swap => data,
        Add => old.wrapping_add(data),
        Sub => old.wrapping_sub(data),
        ReverseSub => data.wrapping_sub(old),
        SubClamp => old.saturating_sub(data),
        SubIfEnough => old.checked_sub(data).unwrap_or(old),
        And => old & data,
        Or => old | data,
        Xor => old ^ data,
        SwapMarkedWords => {
            let marked = (data >> 31 & 0x1_0000_0001) * u64::from(u32::MAX);
            old & !marked | data & marked & 0x7fff_ffff_7fff_ffff
        }
        Arrive => {
            const COUNT: u64 = (1 << 29) - 1;
            let state = u64::from((old as u32).wrapping_sub(data as u32));
            let is_complete = data & COUNT > old & COUNT;
            old >> 32 << 32 | if is_complete { state & !COUNT | old >> 32 & 0xffff } else { state }
        }
        MaskOr => old & !data | second,
        Increment if old >= data => 0,
        Increment => old + 1,
        Decrement if old == 0 || old > data => data,
        Decrement => old - 1,
        Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
    }
}

#[inline(always)]
fn of_floats<F: Float>(op: Atomic, old: u64, data: u64) -> u64 {
    let [old, data] = [old, data].map(|bits| Real::<Lane, F>::of(F::from_wide_bits(bits)));
    let new = match op {
        Atomic::Min => old.min(data),
        Atomic::Max => old.max(data),
        _ => old + data,
    };
    new.get().wide_bits()
}
