//! Read-modify-write operations. In global memory they are the host's own atomics, so other workers and the host
//! program see them as such. LDS belongs to one worker and needs none.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavetrap_isa::op::{Action, Atomic, MemoryOp, Space, Type};

use super::Plan;
use crate::Wave;
use crate::alu::real::{self, Real, flush};
use crate::alu::{bf16_from_f32, f16_from_f32, f32_from_f16};
use crate::code::Uop;
use crate::hardware_registers::Mode;

/// The adder of LDS follows the wave's denormal mode. That of global memory has a rule of its own.
pub(super) fn in_mode(op: &MemoryOp, mode: u32) -> MemoryOp {
    let follows_mode = op.space == Space::Lds && op.action == Action::Atomic(Atomic::Add, Type::F32);
    if follows_mode && Mode(mode).flushes_inputs(Type::F32) {
        return MemoryOp { action: Action::Atomic(Atomic::FlushingAdd, Type::F32), ..*op };
    }
    *op
}

/// Runs one lane's operation on `place`, and writes the old value to the lane's destination.
///
/// # Safety
/// `place` must be valid for the operation's bytes, and aligned to them if `is_shared`.
#[inline(always)]
pub(super) unsafe fn run_lane(
    wave: &mut Wave,
    uop: &Uop,
    (op, ty): (Atomic, Type),
    part: usize,
    lane: usize,
    place: *mut u8,
    is_shared: bool,
) {
    let is_wide = uop.plan.op.dwords() == 2;
    // SAFETY: the caller vouches for the place.
    run_lane_with(wave, uop, op, part, lane, |data| unsafe { update(place, is_wide, is_shared, (op, ty), data) });
}

/// The same, with `update` to take the operands and give the old value.
#[inline(always)]
pub(super) fn run_lane_with(
    wave: &mut Wave,
    uop: &Uop,
    op: Atomic,
    part: usize,
    lane: usize,
    update: impl FnOnce([u64; 2]) -> u64,
) {
    let dwords = uop.plan.op.dwords();
    let read = |source: &crate::code::Source, first: usize| {
        let high = if dwords == 2 { source.lane(wave, first + 1, lane) } else { 0 };
        u64::from(high) << 32 | u64::from(source.lane(wave, first, lane))
    };
    let data = read(Plan::data(uop, part), 0);
    let second = match op {
        Atomic::CompareSwap { .. } if uop.plan.op.space != Space::Lds => read(&uop.src[2], dwords),
        Atomic::CompareSwap { .. } | Atomic::MaskOr | Atomic::Wrap => read(&uop.src[3], 0),
        _ => 0,
    };
    let old = update([data, second]);
    for word in 0..dwords {
        wave.lanes_mut(uop.dst, part * dwords + word)[lane] = (old >> (32 * word)) as u32;
    }
}

/// Gives the old value.
///
/// # Safety
/// As for [`run_lane`].
#[inline(always)]
pub(super) unsafe fn update(
    place: *mut u8,
    is_wide: bool,
    is_shared: bool,
    (op, ty): (Atomic, Type),
    data: [u64; 2],
) -> u64 {
    let new = {
        #[inline(always)]
        |old: u64| combine(op, ty, old, data)
    };
    // SAFETY: the caller vouches for the place.
    unsafe {
        match (is_shared, is_wide) {
            (true, false) if op == Atomic::Add && !ty.is_float() => {
                AtomicU32::from_ptr(place.cast()).fetch_add(data[0] as u32, SeqCst).into()
            }
            (true, false) => {
                AtomicU32::from_ptr(place.cast()).update(SeqCst, SeqCst, |old| new(old.into()) as u32).into()
            }
            (true, true) => AtomicU64::from_ptr(place.cast()).update(SeqCst, SeqCst, new),
            (false, false) => {
                let old = place.cast::<u32>().read_unaligned().into();
                place.cast::<u32>().write_unaligned(new(old) as u32);
                old
            }
            (false, true) => {
                let old = place.cast::<u64>().read_unaligned();
                place.cast::<u64>().write_unaligned(new(old));
                old
            }
        }
    }
}

/// 32-bit values come extended with zeros.
#[inline(always)]
pub(super) fn combine(op: Atomic, ty: Type, old: u64, [data, second]: [u64; 2]) -> u64 {
    use Atomic::*;
    let single = |bits: u64| f32::from_bits(bits as u32);
    let signed = |bits: u64| if ty == Type::I32 { i64::from(bits as i32) } else { bits as i64 };
    match op {
        CompareSwap { expected_first } => {
            let (new, expected) = if expected_first { (second, data) } else { (data, second) };
            let is_equal = match ty {
                Type::F32 => single(old) == single(expected),
                Type::F64 => f64::from_bits(old) == f64::from_bits(expected),
                _ => old == expected,
            };
            if is_equal { new } else { old }
        }
        PackedAdd => [0, 16].into_iter().fold(0, |sum, shift| {
            let [a, b] = [old, data].map(|bits| bits as u32 >> shift);
            let half = match ty {
                Type::F16 => f16_from_f32(f32_from_f16(a) + f32_from_f16(b)),
                _ => bf16_from_f32(f32::from_bits(a << 16) + f32::from_bits(b << 16)),
            };
            sum | u64::from(half) << shift
        }),
        FlushingAdd => flush(flush(single(old)) + flush(single(data))).to_bits().into(),
        Add | Min | Max if ty == Type::F32 => of_floats(op, single(old), single(data)).to_bits().into(),
        Add | Min | Max if ty == Type::F64 => of_floats(op, f64::from_bits(old), f64::from_bits(data)).to_bits(),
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
        MaskOr => old & !data | second,
        Increment if old >= data => 0,
        Increment => old + 1,
        Decrement if old == 0 || old > data => data,
        Decrement => old - 1,
        Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
    }
}

fn of_floats<T: Real>(op: Atomic, old: T, data: T) -> T {
    match op {
        Atomic::Min => real::min(old, data),
        Atomic::Max => real::max(old, data),
        _ => old + data,
    }
}
