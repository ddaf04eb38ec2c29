//! Read-modify-write operations. In global memory they are the host's own atomics, so other workers and the host
//! program see them as such. LDS belongs to one worker and needs none.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavetrap_isa::op::{Atomic, Space, Type};
use wavetrap_machine::Wave;
use wavetrap_semantics::atomic::combine;
use wavetrap_semantics::places::Source;

use crate::code::{AccessForm, Read, Registers, Uop};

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
    let is_wide = uop.form.op.dwords() == 2;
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
    let dwords = uop.form.op.dwords();
    let read = |source: &Source, first: usize| {
        let high = if dwords == 2 { source.lane(wave, first + 1, lane) } else { 0 };
        u64::from(high) << 32 | u64::from(source.lane(wave, first, lane))
    };
    let data = read(AccessForm::data(uop, part), 0);
    let second = match op {
        Atomic::CompareSwap { .. } if uop.form.op.space != Space::Lds => read(&uop.src[2], dwords),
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
            // OpenCL's `atomic_inc`, which needs no loop.
            (true, false) if op == Atomic::Increment && data[0] == u64::from(u32::MAX) => {
                AtomicU32::from_ptr(place.cast()).fetch_add(1, SeqCst).into()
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
