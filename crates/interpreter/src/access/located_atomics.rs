//! The atomics of a located access. Each of the usual ones has a loop of its own, with its operation inlined.

use wavetrap_isa::op::{Atomic, Type};
use wavetrap_machine::{AddressSpace, Wave, lanes_of, prefetch_for_write};

use super::atomic;
use crate::code::{Located, Uop};

/// # Safety
/// The lanes must be valid and aligned at their offsets.
#[inline(never)]
pub(super) unsafe fn run(wave: &mut Wave, uop: &Uop, op: (Atomic, Type), located: &Located) {
    let is_shared = located.space == AddressSpace::Global;
    let place = |lane: usize| located.address(lane) as *mut u8;
    if is_shared {
        // Each atomic waits for the one before. So their lines are asked for together, mostly from other cores.
        lanes_of(located.lanes).for_each(|lane| prefetch_for_write(place(lane)));
    }
    macro_rules! with_own_loops {
        ($($op:ident $ty:ident),*) => {
            match (op, is_shared) {
                _ if uop.form.op.parts() > 1 => {}
                $(((Atomic::$op, Type::$ty), true) => return words(wave, uop, (Atomic::$op, Type::$ty), true, located.lanes, place),
                ((Atomic::$op, Type::$ty), false) => return words(wave, uop, (Atomic::$op, Type::$ty), false, located.lanes, place),)*
                _ => {}
            }
        };
    }
    // SAFETY: the caller vouches for each lane's place.
    unsafe {
        with_own_loops!(Add U32, Add F32, Sub U32, Increment U32, Min U32, Min I32, Max U32, Max I32, Or U32);
        for lane in lanes_of(located.lanes) {
            for part in 0..uop.form.op.parts() {
                let place = place(lane).wrapping_offset(uop.form.distance_to(part) as isize);
                atomic::run_lane(wave, uop, op, part, lane, place, is_shared);
            }
        }
    }
}

/// # Safety
/// As for [`run`], for an operation with one word of data.
#[inline(always)]
unsafe fn words(
    wave: &mut Wave,
    uop: &Uop,
    op: (Atomic, Type),
    is_shared: bool,
    lanes: u64,
    place: impl Fn(usize) -> *mut u8,
) {
    let rows = wave.vectors.as_mut_ptr();
    let [data, olds] = [uop.src[2].at.into(), uop.dst.chunk()].map(|chunk| rows.wrapping_add(chunk).cast::<u32>());
    for lane in lanes_of(lanes) {
        // SAFETY: the caller vouches for the place, and lowering has checked both registers.
        unsafe {
            *olds.add(lane) = atomic::update(place(lane), false, is_shared, op, [(*data.add(lane)).into(), 0]) as u32
        };
    }
}
