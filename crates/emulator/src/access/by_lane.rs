//! The accesses of a located window that are no whole dwords: bytes, shorts and atomics.

use wavetrap_isa::op::{Action, Atomic, Type};

use super::fast::{Window, distance_to_part, half_of};
use super::{AddressSpace, atomic, placed, stored};
use crate::code::Uop;
use crate::simd::Chunk;
use crate::{Wave, lanes_of};

/// # Safety
/// The window's lanes must be valid at their offsets, and an atomic's aligned.
#[inline(never)]
pub(super) unsafe fn run(wave: &mut Wave, uop: &Uop, window: &Window, offsets: &[Chunk; 2]) {
    let op = &uop.plan.op;
    for (half, offsets) in offsets.iter().enumerate().take(wave.halves()) {
        let lanes = Lanes { base: window.host, offsets, mask: half_of(window.lanes, half) };
        let (data, result) = (usize::from(uop.src[2].at) + half, uop.dst.chunk() + half);
        let is_local_word = window.space == AddressSpace::Lds && op.bytes == 4 && op.pair_scale.is_none();
        // SAFETY: the caller vouches for each lane's place.
        unsafe {
            match op.action {
                _ if lanes.mask == 0 => {}
                Action::Load => {
                    let raw = if op.bytes == 1 { lanes.load::<u8>() } else { lanes.load::<u16>() };
                    let old = wave.chunk_mut(result);
                    let is_active = |lane: usize| lanes.mask & 1 << lane != 0;
                    *old = match op.signed || op.half.is_some() || lanes.mask != !0 {
                        false => raw,
                        true => {
                            let new = Chunk::from_fn(|lane| placed(op, raw.0[lane], old.0[lane]));
                            Chunk::from_fn(|lane| if is_active(lane) { new.0[lane] } else { old.0[lane] })
                        }
                    };
                }
                Action::Store => {
                    let values = Chunk::from_fn(|lane| stored(op, wave.chunk(data).0[lane]));
                    if op.bytes == 1 {
                        lanes.store(values.0.map(|v| v as u8))
                    } else {
                        lanes.store(values.0.map(|v| v as u16))
                    }
                }
                Action::Atomic(atomic, ty) => {
                    let mut update = |change: &dyn Fn(&Chunk, &mut Chunk)| {
                        let values = *wave.chunk(data);
                        change(&values, wave.chunk_mut(result));
                    };
                    // Each of the usual ones in LDS gets a loop of its own, with its operation inlined.
                    macro_rules! with_own_loops {
                        ($($op:ident $ty:ident),*) => {
                            match (atomic, ty) {
                                $((Atomic::$op, Type::$ty) if is_local_word => update(&|values, olds| {
                                    lanes.update(values, olds, |old, value| atomic::combine(Atomic::$op, Type::$ty, old, [value, 0]))
                                }),)*
                                _ => any_atomic(wave, uop, (atomic, ty), &lanes, half, window.space == AddressSpace::Global),
                            }
                        };
                    }
                    with_own_loops!(Add U32, Add F32, Sub U32, Increment U32, Min U32, Min I32, Max U32, Max I32, Or U32);
                }
            }
        }
    }
}

/// # Safety
/// As for [`run`].
unsafe fn any_atomic(wave: &mut Wave, uop: &Uop, op: (Atomic, Type), lanes: &Lanes, half: usize, is_shared: bool) {
    for lane in lanes.active() {
        for part in 0..uop.plan.parts() {
            let place = lanes.place::<u8>(lane).wrapping_offset(distance_to_part(uop, part));
            // SAFETY: the caller vouches for the place.
            unsafe { atomic::run_lane(wave, uop, op, part, 32 * half + lane, place, is_shared) }
        }
    }
}

/// Half a window. Its methods are unsafe for one reason: the active lanes' places must be valid.
struct Lanes<'a> {
    base: *mut u8,
    offsets: &'a Chunk,
    mask: u32,
}

impl Lanes<'_> {
    #[inline(always)]
    fn active(&self) -> impl Iterator<Item = usize> {
        lanes_of(self.mask.into()).map(|lane| lane % 32)
    }

    #[inline(always)]
    fn place<T>(&self, lane: usize) -> *mut T {
        self.base.wrapping_add(self.offsets.0[lane] as usize).cast()
    }

    #[inline(always)]
    fn is_contiguous<T>(&self) -> bool {
        let expected = |lane: usize| self.offsets.0[0].wrapping_add((lane * size_of::<T>()) as u32);
        self.mask == !0 && (0..32).fold(0, |odd, lane| odd | self.offsets.0[lane] ^ expected(lane)) == 0
    }

    #[inline(always)]
    unsafe fn load<T: Copy + Into<u32>>(&self) -> Chunk {
        let mut values = Chunk::ZERO;
        // SAFETY: the caller vouches for the active lanes, which are all lanes where they are contiguous.
        unsafe {
            if self.is_contiguous::<T>() {
                let run = self.place::<[T; 32]>(0).read_unaligned();
                return Chunk::from_fn(|lane| run[lane].into());
            }
            self.active().for_each(|lane| values.0[lane] = self.place::<T>(lane).read_unaligned().into());
        }
        values
    }

    #[inline(always)]
    unsafe fn store<T: Copy>(&self, values: [T; 32]) {
        // SAFETY: as in `load`.
        unsafe {
            if self.is_contiguous::<T>() {
                return self.place::<[T; 32]>(0).write_unaligned(values);
            }
            self.active().for_each(|lane| self.place::<T>(lane).write_unaligned(values[lane]));
        }
    }

    #[inline(always)]
    unsafe fn update(&self, values: &Chunk, olds: &mut Chunk, combine: impl Fn(u64, u64) -> u64) {
        for lane in self.active() {
            // SAFETY: the caller vouches for the place, and LDS belongs to this thread.
            unsafe {
                olds.0[lane] = self.place::<u32>(lane).read_unaligned();
                self.place::<u32>(lane).write_unaligned(combine(olds.0[lane].into(), values.0[lane].into()) as u32);
            }
        }
    }
}
